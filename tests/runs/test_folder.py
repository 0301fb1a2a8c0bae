import json
from pathlib import Path

import chex
import numpy as np
import pytest
from etils import epath

import hcrl
from hcrl import InputError
from hcrl.core.renamed import earlier_path, upgraded
from hcrl.runs.folder import claim


@pytest.fixture
def saved(sensor_run, tmp_path):
    hcrl.save(sensor_run, tmp_path / "run")
    return tmp_path / "run"


def edit(folder, **fields):
    path = folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_restored_run_is_the_saved_one(saved, sensor_run, sensor_world):
    run = hcrl.restore(saved)
    assert (run.seeds, run.config, run.reading) == (
        sensor_run.seeds,
        sensor_run.config,
        sensor_run.reading,
    )
    chex.assert_trees_all_equal(
        *(hcrl.encode(each, sensor_world.test)[:2] for each in (run, sensor_run))
    )
    chex.assert_trees_all_equal(run.levels[1].history, sensor_run.levels[1].history)


def test_the_folder_describes_itself(saved, tiny):
    manifest = json.loads((saved / "run.json").read_text())
    assert manifest["format_version"] == 1
    assert manifest["versions"]["numpy"] == np.__version__
    assert manifest["config"]["level"]["steps"] == tiny["level.steps"]
    assert [level["names"] for level in manifest["levels"]] == [
        ["c0+c1", "c2+c3"],
        ["c0", "c1", "c2", "c3"],
    ]


def test_nothing_overwrites_another_run_or_other_files(saved, image_run, sensor_world, tmp_path):
    before = {path: path.read_bytes() for path in saved.glob("[a-z]*")}
    with pytest.raises(InputError, match="another run"):
        hcrl.save(image_run, saved)
    with pytest.raises(InputError, match="another run"):
        hcrl.fit(sensor_world.levels, out=saved)
    for occupied in (tmp_path, saved / "run.json"):
        with pytest.raises(InputError, match="not a run"):
            hcrl.save(image_run, occupied)
    assert before == {path: path.read_bytes() for path in saved.glob("[a-z]*")}


def test_a_folder_takes_one_writer_at_a_time_and_names_what_changed(tmp_path):
    folder, request = epath.Path(tmp_path), {"level": {"steps": 1}}
    with (
        claim(folder, request, "any"),
        pytest.raises(InputError, match="Another command"),
        claim(folder, request, "any"),
    ):
        pass
    with (
        pytest.raises(InputError, match=r"differs in its level\.steps"),
        claim(folder, {"level": {"steps": 2}}, "any"),
    ):
        pass
    with pytest.raises(InputError, match="not finished"):
        hcrl.restore(folder)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda run: (run / "run.json").unlink(), "not a run"),
        (lambda run: (run / "run.json").write_text("{"), "run.json is missing or damaged"),
        (lambda run: (run / "level_2.npz").unlink(), "level_2.npz is missing or damaged"),
        (lambda run: (run / "level_1.npz").write_bytes(b"PK\x03\x04"), "level_1.npz is missing"),
        (lambda run: np.savez(run / "level_1.npz", x=np.array([{}])), "level_1.npz is missing"),
        (lambda run: edit(run, format_version=99), "Upgrade"),
        (lambda run: edit(run, kind="other"), "kind 'other'"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_message(saved, harm, message):
    harm(saved)
    with pytest.raises(InputError, match=message):
        hcrl.restore(saved)


def test_a_run_of_format_1_still_opens_and_computes_the_same():
    here = Path(__file__).parent
    run, expected = hcrl.restore(here / "format_1"), np.load(here / "format_1_expected.npz")
    latents, assignment, names = hcrl.encode(run, expected["observations"])
    assert names == ("c0", "c1", "c2")
    np.testing.assert_array_equal(assignment, expected["assignment"])
    np.testing.assert_allclose(latents, expected["latents"], atol=1e-3)
    units = expected["decoded"].std((0, 1))
    np.testing.assert_allclose(
        hcrl.decode(run, latents) / units, expected["decoded"] / units, atol=1e-2
    )


def test_a_bridge_of_format_1_on_a_biscuit_level_still_answers_the_same():
    here = Path(__file__).parent
    run, was = (
        hcrl.restore(here / "format_1_bridge"),
        np.load(here / "format_1_bridge_expected.npz"),
    )
    assert [level.kind.name for level in run.variables.levels] == ["hercules", "biscuit"]
    names = run.variables.autoencoder.observation_names
    data = hcrl.Sequences(
        was["observations"],
        observation_names=names,
        actions=was["actions"],
        action_names=["x", "y"],
    )
    now, units = hcrl.whatif(run, data, str(was["do"])).counterfactual, data.observations.std(0)
    assert np.abs((was["counterfactual"] - data.observations) / units).max() > 0.1
    np.testing.assert_allclose(now.observations / units, was["counterfactual"] / units, atol=1e-2)


def test_an_evolved_run_of_format_1_still_opens_whole(tmp_path):
    stored = Path(__file__).parent / "format_1_evolved"
    run = hcrl.restore(stored)
    assert len(run.evolution.log) == 40 and len(run.evolution.removed) == 1
    assert set(run.evolution.removed).isdisjoint(run.primitives)
    hcrl.save(run, tmp_path)
    was, now = (np.load(folder / "dynamics.npz") for folder in (stored, tmp_path))
    now = {earlier_path(key): array for key, array in now.items()}
    assert all(np.array_equal(was[key], now[key], key.endswith("states")) for key in was)
    was, now = (json.loads((folder / "run.json").read_text()) for folder in (stored, tmp_path))
    was["laws"] = list(map(upgraded, was["laws"]))
    assert all(was[key] == now[key] for key in ("evolution", "laws", "schema"))
