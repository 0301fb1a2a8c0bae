import json
import shutil
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.cli import main
from hcrl.dcnet import Law
from hcrl.dcnet.scenes.encoding import encode
from hcrl.dcnet.scenes.hidden import with_hidden
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.storage import STORAGE

RUNS = Path(__file__).parents[1] / "runs"


def call(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dynamics")
    sizes = "seed=3", "episodes=2", "test_episodes=11"
    assert call("generate", "collisions", "--out", folder, "--set", *sizes) == 0
    shutil.copytree(RUNS / "format_1_dynamics", folder / "run")
    return folder


def test_whatif_prints_its_answer_and_writes_it_in_the_layout_of_the_input(folder, world, capsys):
    question = "whatif", folder / "run", folder / "test.csv", "--do", "remove", "ball_1"
    assert call(*question, "--samples", 1, "--out", folder / "other.csv") == 0
    text = capsys.readouterr().out
    assert all(each in text for each in ("Episode 10", "ball_1 is removed", "±", "is prevented"))
    was, now = (pd.read_csv(folder / name) for name in ("test.csv", "other.csv"))
    was = was[was.entity != "ball_1"].reset_index(drop=True)
    keys = ["episode", "step", "entity", "radius"]
    assert (list(now), now[keys].equals(was[keys])) == (list(was), True)
    truth = world.twins("remove ball_1").states[..., 0]
    truth = truth[~np.isnan(truth)]
    assert np.abs(now.x - truth).mean() < 0.3 * np.abs(was.x - truth).mean()


def test_evaluate_keeps_its_scores_and_a_report_leaves_them(folder, capsys):
    test = folder / "test.csv", "--graphs", folder / "test_graphs.csv"
    assert call("evaluate", folder / "run", *test, "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["shd"][0] < 0.5 < scores["trivial"]["no edges"]["shd"]
    assert call("report", folder / "run", "--test", test[0], "--do", "remove ball_4") == 0
    assert "remove ball_4" in (folder / "run/report.html").read_text()
    assert json.loads((folder / "run/scores/dynamics.json").read_text()) == scores


def test_inspect_finds_each_features_role(folder, capsys):
    assert call("inspect", folder / "test.csv", "--trajectories", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["episodes"], found["positions"], found["rates"]) == (11, ["x", "y"], ["vx", "vy"])
    assert found["statics"] == ["radius", "charge"]


def test_bad_commands_end_with_one_message(folder, capsys):
    run, test = folder / "run", folder / "test.csv"
    for arguments, message in (
        (("whatif", run, test, "--do", "remove ball_1", "--out", test), "is an input"),
        (("whatif", RUNS / "format_1", test, "--do", "remove ball_1"), "run of `hcrl fit`"),
        (("encode", run, test, "--out", folder / "z.npz"), "run of `hcrl dynamics`"),
        (("evaluate", run, test, "--level", 1), "takes no level"),
        (("dynamics", test, "--out", folder / "new", "--set", "slots=1"), "at least 2"),
        (("dynamics", test, "--out", folder / "new", "--set", "entities=4"), "padded size"),
        (("dynamics", test, "--out", run), "holds another run"),
    ):
        assert call(*arguments) == 2
        assert message in capsys.readouterr().err
    assert not (folder / "new").exists()


def test_the_survey_measures_sizes_walls_and_hidden_masses():
    world = hcrl.generate("collisions", episodes=300)
    schema, constants = survey(world.train)
    scenes, covariance = with_hidden(encode(world.train, schema, constants), schema, constants)
    np.testing.assert_allclose(constants["walls"] * constants["scale"][0], 5, atol=0.15)
    episode, _, first, second = np.nonzero(world.train.graphs)
    things = world._scenes("train")
    true = [
        np.log(things[e][i].values["mass"] / things[e][j].values["mass"])
        for e, i, j in zip(episode, first, second, strict=True)
    ]
    masses = scenes.state[:, 0, :, -2]
    assert np.median(np.abs(masses[episode, first] - masses[episode, second] - true)) < 0.08
    assert covariance[episode, first, first].mean() < constants["mass_scatter"] ** 2 / 1.5


def swirl(pair):
    return jnp.array([-1.0, 1.0]) * pair.velocity[::-1]


def test_a_users_primitive_is_trained_stored_and_asked_about(tmp_path):
    """Charged bodies turn by 0.2 radians a step, and the others fly straight on."""
    rng = np.random.default_rng(0)
    charge = rng.random((60, 1, 2)) < 0.3
    speed = np.exp(1j * (rng.uniform(0, 7, charge.shape) + 0.2 * charge * np.arange(12)[:, None]))
    place = speed.cumsum(1) + 30 * rng.normal(size=charge.shape)
    columns = place.real, place.imag, speed.real, speed.imag, charge + 0 * speed.real
    data = hcrl.Trajectories(np.stack(columns, -1), ["x", "y", "u", "v", "charge"])
    law = Law("lorentz", "physical", {swirl: 0.1}, needs=("alone", "moving"))
    settings = {"primitives": "drag", "steps": 200, "batch_size": 32, "slots": 2}
    options = {"seeds": 1, "settings": settings, "laws": [law], "progress": False}
    trained = hcrl.fit_dynamics(data, out=tmp_path / "run", **options)

    with pytest.raises(hcrl.InputError, match="laws="):
        hcrl.restore(tmp_path / "run")
    hcrl.save(trained, tmp_path / "copy")
    copy = hcrl.restore(tmp_path / "copy", laws=[law])
    numbers = [
        [x for x in jax.tree.leaves(STORAGE.arrays(r)) if x.dtype.kind != "U"]
        for r in (trained, copy)
    ]
    chex.assert_trees_all_equal(*numbers)
    turned = hcrl.whatif(trained, data, "entity_0.charge=1", samples=0).counterfactual
    heading = turned.states[:, [0, -1], 0, 2:4] @ [1, 1j]
    np.testing.assert_allclose(np.angle(heading[:, 1] / heading[:, 0]), 2.2, atol=0.25)
