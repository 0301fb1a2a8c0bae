"""Each part in examples/ trains from the command line, and works with the other commands."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl import dcnet
from hcrl.cli import main
from hcrl.sweeps.cells import Cell
from hcrl.sweeps.experiment import changed

EXAMPLES = Path(__file__).parents[1] / "examples"
LEVEL, ENCODER, SPRING = (
    EXAMPLES / f"{name}.py" for name in ("sparse_level", "linear_encoder", "spring_primitive")
)
PLUGINS = "--plugin", LEVEL, "--plugin", ENCODER
SHORT = "autoencoder.latents=3", "autoencoder.steps=200", "level.steps=400", "level.noise=0.01"
SHORT += ("level.learning_rate=0.05",)
BRIEF = "primitives=spring", "steps=300", "limit.first=0.5", "space=x,y"


def call(*arguments):
    return main(list(map(str, arguments)))


@pytest.mark.parametrize("path", [LEVEL, ENCODER, SPRING], ids=lambda path: path.stem)
def test_an_example_is_short(path):
    assert len(path.read_text().splitlines()) < 60


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Three variables that interventions move one at a time, mixed linearly into four sensors."""
    rng, rows = np.random.default_rng(0), 2000
    flags, states = rng.integers(6, size=(rows, 1)) == np.arange(3), np.zeros((rows, 3))
    for t in range(1, rows):
        drift = 0.98 * states[t - 1] + rng.normal(0, 0.05, 3)
        states[t] = np.where(flags[t], rng.normal(size=3), drift)
    sensors = states @ np.linalg.qr(rng.normal(size=(4, 3)))[0].T
    columns = ["s0", "s1", "s2", "s3", "do_a", "do_b", "do_c", "a", "b", "c"]
    path = tmp_path_factory.mktemp("log") / "log.csv"
    pd.DataFrame(np.hstack([sensors, flags, states]), columns=columns).to_csv(path, index=False)
    return path


def test_a_level_and_an_encoder_are_fitted_diagnosed_and_reported(log, tmp_path, capsys):
    run, parts = tmp_path / "run", ("--kind", LEVEL, "--encoder", ENCODER)
    fit = "fit", log, "--out", run, "--factors", "a,b,c", "--seeds", 2, *parts
    assert call(*fit, "--set", *SHORT, "level.sparsity=2") == 0
    capsys.readouterr()
    assert call("evaluate", run, log, "--json", *PLUGINS) == 0
    assert min(json.loads(capsys.readouterr().out)["r2_diag"]) > 0.95
    assert call("diagnose", run, log, "--json", *PLUGINS) == 0
    assert json.loads(capsys.readouterr().out)["ok"]
    assert call("report", run, *PLUGINS) == 0
    assert "level.sparsity" in (run / "report.html").read_text()
    assert call("settings", "fit", *parts) == 0
    assert "level.sparsity=1.0  (a number, above 0)" in capsys.readouterr().out


def test_opening_a_run_imports_nothing_that_is_not_named(log, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    Path("sparse.py").write_text(LEVEL.read_text() + "open('imported', 'w').close()\n")
    short = "autoencoder.kind=none", "level.steps=2"
    fit = "fit", log, "--out", "run", "--ignore", "a,b,c", "--kind", "sparse.py", "--set", *short
    assert call(*fit) == 0
    Path("imported").unlink()
    assert call("report", "run") == 2
    assert "--plugin" in capsys.readouterr().err and not Path("imported").exists()


@pytest.mark.slow
def test_a_sweep_varies_a_plugins_setting_and_sees_an_edit(log, tmp_path):
    kind, config = shutil.copy(LEVEL, tmp_path), tmp_path / "config.py"
    config.write_text(f"""
import hcrl

def sweep():
    config = hcrl.experiment_config(kind={kind!r}, encoder={str(ENCODER)!r})
    config.data.update(levels=({str(log)!r},), test={str(log)!r}, factors="a,b,c")
    for config.level.sparsity in (1.0, 4.0):
        yield config
""")
    sweep = "sweep", config, "--out", tmp_path / "out", "--set", "seeds=1", *SHORT
    assert call(*sweep) == 0
    found = pd.read_csv(tmp_path / "out/results.csv").set_index(["metric", "level.sparsity"])
    assert set(found.method) == {"sparse"} and found.value["r2_diag"].min() > 0.95
    # A Laplace likelihood's optimum rises by the log of the weight, for each of three latents.
    assert np.diff(found.value["loss"]) == pytest.approx(3 * np.log(4), abs=0.2)
    Path(kind).write_text(LEVEL.read_text().replace("- log_det", "- log_det + 100"))
    assert call(*sweep) == 0
    assert pd.read_csv(tmp_path / "out/results.csv").query("metric == 'loss'").value.max() > 50


@pytest.mark.parametrize(
    ("world", "key", "example", "name"),
    [("sensors", "kind", LEVEL, "sparse"), ("collisions", "laws", SPRING, "spring")],
)
def test_a_sweep_sees_an_edit_of_a_file_that_a_key_names(world, key, example, name, tmp_path):
    path = Path(shutil.copy(example, tmp_path))

    def cell():
        return Cell(changed(changed(hcrl.experiment_config(world), {key: str(path)})), 0, "")

    first = cell().name
    assert cell().name == first and cell().settings[key] == name
    path.write_text(example.read_text().replace(".sum(", ".mean("))
    assert cell().name != first


def test_a_file_may_import_the_kind_that_it_changes(tmp_path):
    (path := tmp_path / "own.py").write_text(
        "from hcrl import BISCUIT\nOWN = BISCUIT._replace(name='own')"
    )
    assert hcrl.experiment_config(kind=path).kind == "own"


def springs(episodes, seed, stiffness=0.03, limit=0.04):
    """Two bodies [episode, step, body, x y vx vy], pulled together by a force with a limit."""
    rng = np.random.default_rng(seed)
    x, v = rng.normal(0, 2, (episodes, 2, 2)), rng.normal(0, 0.2, (episodes, 2, 2))
    x += rng.normal(0, 30, (episodes, 1, 2))  # So that a body's own place does not tell the pull.
    states = []
    for _ in range(16):
        states.append(np.concatenate([x, v], -1))
        pull = stiffness * (x[:, ::-1] - x)
        length = np.linalg.norm(pull, axis=-1, keepdims=True) + 1e-9
        v = v + pull * limit * np.tanh(length / limit) / length
        x = x + v
    return np.stack(states, 1)


def table(states):
    index = pd.MultiIndex.from_product(
        [range(len(states)), range(states.shape[1]), ["a", "b"]],
        names=["episode", "step", "entity"],
    )
    return pd.DataFrame(states.reshape(-1, 4), index, ["x", "y", "vx", "vy"]).reset_index()


@pytest.fixture(scope="module")
def sprung(tmp_path_factory):
    folder = tmp_path_factory.mktemp("springs")
    table(springs(100, 0)).to_csv(folder / "train.csv", index=False)
    table(springs(8, 1)).to_csv(folder / "test.csv", index=False)
    train = "dynamics", folder / "train.csv", "--out", folder / "run", "--seeds", 1
    assert call(*train, "--primitive", SPRING, "--set", *BRIEF) == 0
    return folder


@pytest.mark.slow
def test_a_composed_primitive_trains_and_answers(sprung):
    ask = "whatif", sprung / "run", sprung / "test.csv", "--plugin", SPRING, "--samples", 0
    assert call(*ask, "--do", "disable spring", "--out", sprung / "free.csv") == 0
    free, recorded = springs(8, 1, stiffness=0), springs(8, 1)
    found = pd.read_csv(sprung / "free.csv")[["x", "y", "vx", "vy"]].to_numpy().reshape(free.shape)
    assert np.abs(found - free).mean() < 0.25 * np.abs(recorded - free).mean()
    run = hcrl.restore(sprung / "run", plugins=[SPRING])
    limit = dcnet.primitive(run, "spring").parts[1].params["log_limit"]
    assert run.config.limit.first == 0.5 and np.exp(limit) < 0.49  # The true one is lower.
    assert call("report", sprung / "run", "--plugin", SPRING) == 0


def test_a_primitive_is_needed_unchanged_to_open_its_run(sprung, tmp_path):
    (edited := tmp_path / "edited.py").write_text(SPRING.read_text().replace("-0.1 *", "-0.2 *"))
    for plugins, message in (([], "--plugin"), ([edited], "has changed")):
        with pytest.raises(hcrl.InputError, match=message):
            hcrl.restore(sprung / "run", plugins=plugins)


@pytest.mark.slow
def test_a_sweep_takes_a_config_of_hcp_dcnet_and_agrees_with_the_command(sprung, tmp_path):
    (config := tmp_path / "config.py").write_text(f"""
import hcrl

def get_config():
    config = hcrl.experiment_config("trajectories")
    config.data.update(train={str(sprung / "train.csv")!r}, test={str(sprung / "test.csv")!r})
    return config
""")
    sweep = "sweep", config, "--out", tmp_path / "out", "--plugin", SPRING
    assert call(*sweep, "--set", "seeds=1", *BRIEF) == 0
    found = pd.read_csv(tmp_path / "out/results.csv").set_index("metric").value
    run = hcrl.restore(sprung / "run", plugins=[SPRING])
    expected = hcrl.evaluate(run, sprung / "test.csv")
    assert found["observation_mse"] == pytest.approx(expected["observation_mse"][0], rel=1e-4)
    assert (
        found["observation_mse"] < 0.01 * expected["trivial"]["nothing changes"]["observation_mse"]
    )
