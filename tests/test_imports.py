"""A command loads only the libraries that its work needs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import hcrl
from hcrl.run_kinds import KINDS, kind_of
from tests.structural import plant

RUNS = Path(__file__).parent / "runs"
PROGRAM = """
import json, sys
from hcrl.cli import main
assert main() == 0
print(json.dumps(list(sys.modules)))
"""
FOR_OTHER_WORK = {"distrax", "matplotlib", "orbax", "sklearn", "hcrl.perception"}


def imported(*words):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, *map(str, words)], text=True)
    return set(json.loads(output.splitlines()[-1]))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    plant.log(400).to_csv(path := tmp_path_factory.mktemp("log") / "plant.csv", index=False)
    return path


@pytest.mark.parametrize("line", ["--help", "--version", "whatif --help", "track --help"])
def test_help_needs_no_numerical_library(line):
    assert not imported(*line.split()) & {"numpy", "pandas", "scipy", "jax"}


@pytest.mark.parametrize("command", ["inspect", "graph"])
def test_reading_a_log_and_finding_its_graph_need_no_jax(command, log):
    assert "jax" not in imported(command, log, "--actions", "valve,heater")


def test_describing_trajectories_needs_no_jax(tmp_path):
    rows = (f"{t},{name},{t},{y},1,0" for t in range(30) for y, name in enumerate("ab"))
    (path := tmp_path / "tracks.csv").write_text("\n".join(["step,entity,x,y,vx,vy", *rows]))
    assert "jax" not in imported("inspect", path, "--trajectories")


def test_a_question_about_a_log_loads_no_other_kind_of_run(log, tmp_path):
    hcrl.fit_dynamics(plant.sequences(400), out=tmp_path, seeds=1, progress=False)
    found = imported("whatif", tmp_path, log, "--actions", "valve,heater", "--do", "valve=0.5@200:")
    assert not found & {*FOR_OTHER_WORK, "hcrl.dcnet"}


def test_opening_a_run_of_laws_loads_no_other_kind_of_run():
    program = "import sys, hcrl; hcrl.restore(sys.argv[1]); print(*sys.modules)"
    line = [sys.executable, "-c", program, RUNS / "format_1_dynamics"]
    found = set(subprocess.check_output(line, text=True).split())
    assert not found & {*FOR_OTHER_WORK, "scipy.optimize", "networkx", "hcrl.mechanics"}


@pytest.mark.parametrize("listing", KINDS, ids=lambda each: each.run_type)
def test_each_kind_is_listed_as_it_is(listing):
    kind = listing.load()
    assert listing[1:] == (kind.run_type.__name__, kind.storage.kind, kind.storage.marker)
    assert kind_of(object.__new__(kind.run_type)) is kind


def test_a_class_with_the_name_of_a_run_is_not_one():
    with pytest.raises(hcrl.InputError, match="is not a run"):
        kind_of(type("Dynamics", (), {})())
