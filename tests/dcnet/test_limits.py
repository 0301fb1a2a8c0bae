"""Crowds, episodes of unlike size, worlds that run away, and runs that learn nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl import dcnet, render_report
from hcrl.cli import main
from hcrl.cli.text import answer as answer_text
from hcrl.data.trajectories.ragged import joined
from hcrl.dcnet import Law

TINY = {"steps": 150, "batch_size": 32, "units": 8, "code": 4}


def spring(pair):
    return -0.02 * pair.offset


def swarm(count, size, length=12):
    """Every body pulls every other with a spring."""
    rng, states = np.random.default_rng(0), []
    place, speed = rng.normal(size=(2, count, size, 2)) * [[[[8.0]]], [[[1.0]]]]
    for _ in range(length):
        states.append(np.concatenate([place, speed], -1))
        speed = speed - 0.02 * size * (place - place.mean(1, keepdims=True))
        place = place + speed
    return np.stack(states, 1)


@pytest.mark.slow
def test_every_spring_acts_however_many_there_are():
    """Two slots are set, training has three springs on a body, and the question has six."""
    law = Law("spring", "physical", {spring: 1.0}, certain=True)
    features = ["x", "y", "u", "v"]
    # The centres lie apart, so that a pull to the origin cannot stand in for the springs.
    states = swarm(40, 4)
    states[..., :2] += 300 * np.random.default_rng(1).normal(size=(40, 1, 1, 2))
    settings = TINY | {"primitives": "drag", "slots": 2, "steps": 20}
    data = hcrl.Trajectories(states, features)
    run = hcrl.fit_dynamics(data, seeds=1, settings=settings, laws=[law], progress=False)
    assert run.config.slots >= 3

    crowd = hcrl.Trajectories(states := swarm(1, 7), features)
    answer = hcrl.whatif(run, crowd, "entity_0.x+=20", samples=0)
    assert (answer.counterfactual.graphs[0] == ~np.eye(7, dtype=bool)).all()
    gained = (answer.counterfactual.states - states)[0, 1, :, 2]
    np.testing.assert_allclose(gained, 0.02 * 20 * np.array([-6, 1, 1, 1, 1, 1, 1]), rtol=0.15)


@pytest.mark.slow
def test_episodes_in_parts_are_answered_and_scored_as_they_are_together(run, episodes):
    places = np.array([1, 4, 5]), np.array([0, 2, 3, 6, 7, 8, 9, 10])
    parted = joined([episodes.take(each) for each in places], places)
    whole, parts = (
        hcrl.whatif(run, each, "remove ball_1", samples=0) for each in (episodes, parted)
    )
    np.testing.assert_allclose(parts.counterfactual.states, whole.counterfactual.states, atol=1e-3)
    assert parts.chains == whole.chains
    whole, parts = (hcrl.evaluate(run, each) for each in (episodes, parted))
    for name in ("observation_mse", "coverage", "shd", "edge_f1"):
        assert parts[name] == pytest.approx(whole[name], rel=1e-4)


def test_rounded_steps_fit_the_run_that_learnt_from_exact_ones(run, episodes):
    exact = replace(run, examples=replace(run.examples, steps=np.arange(40) / 60))
    short = hcrl.Trajectories(episodes.states[:, :3], episodes.features, steps=[0, 0.02, 0.03])
    assert exact.read(short) is short
    paused = replace(episodes, steps=np.arange(40) / 60 + 3600 * (np.arange(40) > 20))
    assert exact.read(paused) is paused
    with pytest.raises(hcrl.InputError, match="apart"):
        exact.read(replace(short, steps=[0, 0.02, 0.04]))


@pytest.fixture(scope="module")
def unstable(run):
    """A disc that is free gains 60% of its speed in each step."""
    free = run.model.constants["free"].copy()
    free[[2, 3], :, [2, 3]] += 0.6
    model = replace(run.model, constants=run.model.constants | {"free": free})
    return replace(run, model=model, programs={})


@pytest.mark.slow
def test_an_outcome_that_runs_away_is_never_an_answer(unstable, episodes):
    """Only in the first two episodes is the step early enough for that."""
    steps = episodes.steps - 38 * (np.arange(len(episodes)) > 1)[:, None]
    data, do = replace(episodes, steps=steps), "ball_1.vx+=1@0"
    answer = hcrl.whatif(unstable, data, do, samples=2)
    assert answer.unanswered == ("0", "1")
    assert "no answer for 2 episode(s): 0, 1" in answer.warnings[0]
    assert answer.counterfactual.present.any((1, 2)).tolist() == [False] * 2 + [True] * 9
    assert np.nanmax(answer.deviation) < np.nanmax(np.abs(data.states))
    assert answer_text(answer.summary()).count("No answer") == 2
    with pytest.raises(hcrl.InputError, match="no answer for 1 episode"):
        hcrl.whatif(unstable, data, do, episode=1)
    assert "no answer for 1 episode" in render_report(unstable, episodes=data.take([0]), do=[do])

    asked = {"do": do, "ask": "ends_above", "entity": "ball_1", "about": "x", "threshold": 1e9}
    questions = pd.DataFrame({"episode": ["0", "2"], **asked, "factual": False, "answer": False})
    scores = hcrl.evaluate(unstable, data, questions=questions)
    assert scores["cf_accuracy"] == [0.5]
    assert "no answer to 50.0% of the questions" in scores["warnings"][0]


def test_a_seed_that_diverged_is_not_asked(run, episodes):
    diverged = replace(run, diverged_at=np.array([7]))
    with pytest.raises(hcrl.InputError, match=r"Seed 0 diverged.*lower learning_rate"):
        hcrl.whatif(diverged, episodes, "remove ball_1")
    with pytest.raises(hcrl.InputError, match="Seed 0 diverged"):
        dcnet.execution_graph(diverged, episodes, 0)


def test_a_run_without_interactions_says_so_when_it_is_asked(run, episodes):
    lonely = replace(run, usage=run.usage * (np.array(run.primitives) == "friction"))
    assert not run.notes_on(episodes)
    assert "no entity acts on another" in lonely.notes_on(episodes)[0]


@pytest.mark.slow
def test_a_training_that_learns_nothing_does_not_end_as_a_success(tmp_path, capsys):
    """Random walks, of which one is far longer than the others."""
    rng = np.random.default_rng(0)
    walks = [rng.normal(size=length).cumsum() for length in [20] * 200 + [2000]]
    rows = [(e, step, "a", x) for e, walk in enumerate(walks) for step, x in enumerate(walk)]
    table = pd.DataFrame(rows, columns=["episode", "step", "entity", "x"])
    table.to_csv(tmp_path / "walks.csv", index=False)
    settings = [f"{key}={value}" for key, value in (TINY | {"primitives": "drift"}).items()]
    command = "dynamics", str(tmp_path / "walks.csv"), "--out", str(tmp_path / "run")
    assert main([*command, "--seeds", "1", "--set", *settings]) == 1
    assert "learnt nothing" in capsys.readouterr().err
    assert hcrl.restore(tmp_path / "run").learnt_nothing
