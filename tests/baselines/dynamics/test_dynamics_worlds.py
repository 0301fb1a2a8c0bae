"""A baseline on a world of entities, through the scoring that HCP-DCNet goes through."""

from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl.baselines.dynamics import METHODS, Budget, Trial, fit_baseline, prepare, views
from hcrl.data.interventions import parse_all
from hcrl.dcnet import scoring, trivial


@pytest.fixture(scope="module")
def world():
    return hcrl.generate("collisions", episodes=100, test_episodes=32, steps=24)


@pytest.fixture(scope="module")
def inputs(world):
    return prepare(world.train, rows=4000)


@pytest.fixture(scope="module")
def baseline(inputs):
    budget = Budget(steps=300, batch_size=32, units=24)
    return fit_baseline(METHODS["interaction-network"], inputs, [Trial(0, 0.02, 1)], budget)[0]


def test_a_baseline_beats_the_trivial_answers(world, baseline):
    test, questions = world.split()
    scores, floor = (
        scoring.score(baseline, test, questions),
        trivial.scores(baseline.model, test, None, None),
    )
    assert scores["shd"] < floor["distance threshold"]["shd"] / 2
    assert scores["edge_f1"] > 0.9
    assert scores["cf_accuracy"] > 0.75


def test_abduction_keeps_what_an_intervention_does_not_reach(world, baseline):
    test = world.split().data

    def under(do, keeps_noise=True):
        asked = replace(baseline, keeps_noise=keeps_noise)
        return asked.counterfactuals(test, [parse_all(do)] * len(test))

    def drift(keeps_noise):
        return np.nanmean(np.abs(under("ball_0.x+=1e-6", keeps_noise).states - test.states))

    assert np.array_equal(under("").states, test.states, equal_nan=True)
    assert drift(keeps_noise=True) < drift(keeps_noise=False) / 20
    stopped = under("ball_0.vx=0@10")
    assert np.array_equal(stopped.states[:, :10], test.states[:, :10], equal_nan=True)
    assert not stopped.states[:, 10, 0, 2].any()
    removed = under("remove ball_0")
    assert not removed.present[:, :, 0].any() and not removed.graphs[:, :, 0].any()


def test_what_a_step_recalls_does_not_depend_on_its_outcome(world, inputs):
    frame, step = inputs.frame, 22
    scenes, _ = frame.model.scenes(world.split().data)
    knocked = scenes._replace(state=scenes.state.copy())
    knocked.state[:, step + 1, :, frame.model.schema.rate] += 5
    pasts, clues = zip(
        *(frame.over_episodes(views.memories, {}, s) for s in (scenes, knocked)), strict=True
    )
    assert np.array_equal(pasts[0], pasts[1])
    assert np.array_equal(clues[0][:, step], clues[1][:, step])
    assert not np.array_equal(clues[0][:, 0], clues[1][:, 0])


def test_training_needs_true_graphs(world):
    with pytest.raises(hcrl.InputError, match="no true graphs"):
        prepare(replace(world.train, graphs=None))
