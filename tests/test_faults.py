"""Commands that are killed, or run out of room, lose nothing and then end as an unbroken one."""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import hcrl
from hcrl.cli import main
from hcrl.dcnet.storage import weights_digest
from hcrl.hercules.storage import run_digest
from hcrl.training.checkpoints import Checkpoints

DYNAMICS = Path(__file__).parent / "runs/format_1_dynamics"
BRIEF = {
    **{"autoencoder.latents": 4, "autoencoder.units": 16, "autoencoder.steps": 60},
    **{"level.steps": 60, "level.batch_size": 32, "level.flow_layers": 1},
    "checkpoint_seconds": 0,
}
EVOLVING = (
    "formulas=false episodes=6 steps=4 discovery_steps=8 validation_rows=256 checkpoint_seconds=0"
)
SWEEP = """
import hcrl

def get_config():
    config = hcrl.experiment_config()
    config.update_from_flattened_dict({brief!r})
    config.seeds, config.data.levels, config.data.factors = (0,), ({data!r},), "c0,c1,c2,c3"
    return config

def sweep():
    for steps in (40, 60):
        config = get_config()
        config.level.steps = steps
        yield config
"""
WITHOUT_ROOM = """
import os, resource, runpy
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
runpy.run_module("hcrl", run_name="__main__")
"""
KILLED = """
import os, runpy, signal, sys
from hcrl.training.checkpoints import Checkpoints

def save(self, step, tree, save=Checkpoints.save):
    save(self, step, tree)
    if step >= 20 and any("level_1" in folder for folder, _, _ in os.walk(sys.argv[-1])):
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoints.save = save
runpy.run_module("hcrl", run_name="__main__")
"""
KILLS_EACH = 5


@pytest.fixture(scope="module")
def fit(sensor_world, sensor_folder):
    options = ["--factors", "c0,c1,c2,c3", "--seeds", "1"]
    settings = [f"{key}={value}" for key, value in BRIEF.items()]
    return ["fit", str(sensor_folder / "level_1.csv"), *options, "--set", *settings]


def start(command, out, program=("-m", "hcrl")):
    line = [sys.executable, *program, *map(str, command), "--out", str(out)]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def result(out):
    """What a user would take from the folder, or None if hcrl says that it is not whole."""
    if (out / "sweep.json").exists():
        table = out / "results.csv"
        return pd.read_csv(table).value.tolist() if table.exists() else None
    with suppress(hcrl.InputError):
        run = hcrl.restore(out)
        return (run_digest if isinstance(run, hcrl.Run) else weights_digest)(run)
    return None


def finished_stages(out):
    manifests = {path: json.loads(path.read_text()) for path in out.rglob("run.json")}
    counts = {path: len(each["levels"]) + 1 for path, each in manifests.items() if "levels" in each}
    return {(path, stage) for path, stages in counts.items() for stage in range(stages)}


def at_work(process):
    """The moment of its first progress bar. Before that a kill would only find it importing."""
    while process.stderr.read(1) not in (b"%", b""):
        pass
    return time.monotonic()


@pytest.mark.slow
def test_a_full_disk_gets_a_message_and_the_same_command_then_finishes(fit, tmp_path):
    process = start(fit, tmp_path / "run", ("-c", WITHOUT_ROOM))
    log = process.communicate()[1].decode()
    assert process.returncode == 2 and "Cannot write" in log and "Traceback" not in log
    assert result(tmp_path / "run") is None
    for name in ("run", "whole"):
        assert main([*fit, "--out", str(tmp_path / name)]) == 0
    assert result(tmp_path / "run") == result(tmp_path / "whole") is not None
    assert not list(tmp_path.rglob("*partial"))


def test_a_command_killed_in_mid_training_resumes_to_the_same_weights(fit, tmp_path, monkeypatch):
    process = start(fit, out := tmp_path / "run", ("-c", KILLED))
    process.communicate()
    assert process.returncode == -signal.SIGKILL and result(out) is None
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *given: saved.append(given[1]) or save(*given))
    assert main([*fit, "--out", str(out)]) == 0
    resumed = len(saved)
    assert main([*fit, "--out", str(tmp_path / "whole")]) == 0
    assert result(out) == result(tmp_path / "whole") is not None
    assert saved[:resumed] == saved[-resumed:] and saved[0] > 20


def test_a_resume_with_other_data_or_settings_is_refused(fit, tmp_path, capsys, monkeypatch):
    def dies(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("hcrl.hercules.fitting.fit_autoencoder", dies)
    out = ["--out", str(tmp_path / "run")]
    assert main([*fit, *out]) == 130
    table = pd.read_csv(fit[1])
    table.loc[7, "s0"] *= 1.01
    table.to_csv(tmp_path / "edited.csv", index=False)
    assert main(["fit", str(tmp_path / "edited.csv"), *fit[2:], *out]) == 2
    assert "differs in its data" in capsys.readouterr().err
    assert main([*fit, "level.noise=0.5", *out]) == 2
    assert "differs in its level.noise" in capsys.readouterr().err


@pytest.fixture
def command(request, fit, sensor_folder, tmp_path):
    fine = sensor_folder / "level_2.csv"
    if request.param == "fit":
        return [*fit[:2], fine, *fit[2:]]
    if request.param == "refine":
        assert main([*fit, "--out", str(tmp_path / "coarse")]) == 0
        return ["refine", tmp_path / "coarse", fine, "--set", "level.steps=200"]
    if request.param == "sweep":
        (tmp_path / "config.py").write_text(SWEEP.format(brief=BRIEF, data=str(fine)))
        return ["sweep", tmp_path / "config.py"]
    hcrl.generate("collisions", tmp_path / "data", episodes=30, test_episodes=2)
    return ["evolve", DYNAMICS, tmp_path / "data/train.csv", "--set", *EVOLVING.split()]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["fit", "refine", "sweep", "evolve"], indirect=True)
def test_kills_at_random_moments_change_nothing(command, tmp_path):
    began = at_work(process := start(command, tmp_path / "whole"))
    process.communicate()
    seconds, whole = time.monotonic() - began, result(tmp_path / "whole")
    assert process.returncode == 0 and whole
    rng, kills = random.Random(0), 0
    for out in (tmp_path / f"broken {attempt}" for attempt in count()):
        kept = set()
        while result(out) is None:
            at_work(process := start(command, out))
            wait = rng.uniform(0, seconds / 2) if kills < KILLS_EACH else None
            try:
                process.communicate(timeout=wait)
                assert process.returncode == 0
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate()
                kills += 1
            assert kept <= (kept := finished_stages(out))
        assert result(out) == whole
        if kills == KILLS_EACH:
            return
        seconds /= 2
