from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl.cli import main
from hcrl.hercules.layout import Blocks, name_freely
from hcrl.hercules.targets import block_targets
from hcrl.sweeps import run_sweep


@pytest.fixture(scope="module")
def world(sensor_world):
    return hcrl.generate("sensors", **sensor_world.config.to_dict() | {"actions": True})


def test_actions_change_nothing_else_and_decide_the_targets(world, sensor_world):
    fine = world.levels[1]
    assert np.array_equal(fine.observations, sensor_world.levels[1].observations)
    apart = np.linalg.norm(fine.actions[:, None] - fine.actions, axis=-1) + np.eye(len(fine))
    assert (fine.targets[apart.argmin(1)] == fine.targets).all(1).mean() > 0.95


def test_it_splits_a_labelled_level_from_actions_alone(world, sensor_run, tmp_path):
    fine = world.levels[1]
    unlabelled = replace(fine, targets=None, target_names=())
    coarse = replace(sensor_run.pick(0), levels=sensor_run.pick(0).levels[:1])
    settings = {"level": {"steps": 600, "batch_size": 64, "learning_rate": 0.005}}
    hcrl.refine(coarse, unlabelled, out=tmp_path, settings=settings)
    run = hcrl.restore(tmp_path)
    level = run.levels[-1]
    assert level.names == ("c0+c1/z0", "c0+c1/z1", "c2+c3/z0", "c2+c3/z1")
    turned = replace(unlabelled, actions=fine.actions[:, ::-1], action_names=["Y", "x"])
    match = np.corrcoef(block_targets(run, turned)[0].T, fine.targets.T)[:4, 4:]
    assert sorted(match.argmax(1)) == [0, 1, 2, 3] and match.max(1).min() > 0.75
    latents, assignment, _ = hcrl.encode(run, world.test)
    found = np.abs(np.corrcoef(latents[0].T, world.test.factors.T)[: latents.shape[2], -4:])
    assert all(found[assignment[0] == i, j].max() > 0.8 for i, j in enumerate(match.argmax(1)))


def test_actions_that_switch_nothing_give_a_failed_cell_and_a_run_that_says_why(tmp_path, capsys):
    x, path = np.random.default_rng(0).normal(size=(300, 2)), tmp_path / "idle.npz"
    np.savez(path, observations=x, actions=np.ones((300, 1)), latents=x)
    config = hcrl.experiment_config()
    config.update_from_flattened_dict({"autoencoder.kind": "none", "level.steps": 20})
    config.seeds, config.data.levels, config.data.test = (0,), (str(path),), str(path)
    metrics = run_sweep([config], tmp_path / "sweep").set_index("metric").value
    assert metrics[["failed", "diverged", "r2_diag"]].tolist() == [1, 0, 0]
    [run] = (tmp_path / "sweep/waves").iterdir()
    assert main(["diagnose", str(run), str(path)]) == 2
    assert "actions switch no latent" in capsys.readouterr().err


def test_it_needs_actions(sensor_run, sensor_world):
    with pytest.raises(hcrl.InputError, match="no actions"):
        hcrl.refine(sensor_run, sensor_world.levels[1], kind=hcrl.BISCUIT)


def test_a_known_block_in_which_nothing_is_found_stays_whole():
    assignment = np.array([[0, 0, 1, -1]] * 2)
    known = Blocks(("a+b", "c"), assignment, (-1, -1), (("a", "b"), ("c",)), assignment)
    blocks = name_freely(known, [0, 1], np.array([[0, 1, -1, -1], [0, -1, 0, -1]]))
    assert blocks.names == ("a+b/z0", "a+b/z1", "c/z0", "c")
    assert blocks.assignment.tolist() == [[0, 1, 3, -1], [0, -1, 2, -1]]
