import time

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, mean_squared_error

from hcrl import InputError, metrics

rng = np.random.default_rng(0)


def test_errors_skip_what_was_not_recorded():
    predicted, true, factual = rng.normal(size=(3, 20))
    expected = mean_squared_error(true[5:], predicted[5:])
    true[:5] = np.nan
    assert metrics.observation_mse(predicted, true) == pytest.approx(expected)
    assert metrics.effect_mse(predicted, true, factual) == pytest.approx(expected)


def test_graph_scores():
    predicted, true = rng.random((2, 5, 7, 4, 4)) < 0.2
    assert metrics.edge_f1(predicted, true) == pytest.approx(
        f1_score(true.ravel(), predicted.ravel())
    )
    assert metrics.edge_f1(true & False, true & False) == 1
    edge = np.array([[0, 1], [0, 0]])
    assert metrics.shd([edge, edge, edge], [edge, edge.T, 0 * edge]) == 1


def test_counterfactual_accuracy_gives_nothing_changes_one_half():
    true, answers = rng.random((2, 200)) < 0.5
    factual = true ^ (rng.random(200) < 0.1)
    assert metrics.cf_accuracy(factual, true, factual) == 0.5
    assert metrics.cf_accuracy(answers, true, factual) == pytest.approx(
        balanced_accuracy_score(true != factual, answers != factual)
    )
    assert metrics.consistency([1, 1, 0, 0], [1, 1, 0, 1]) == 0.75


def test_transfer_is_the_share_of_the_margin_that_is_kept():
    assert metrics.zero_shot_transfer([0.9, 0.7], 0.9) == pytest.approx(0.75)
    assert metrics.compositional_generalisation(0.6, 0.9) == pytest.approx(0.25)
    assert np.isnan(metrics.zero_shot_transfer([0.6], 0.5))


def test_convergence_is_where_an_exponential_has_made_most_of_its_fall():
    samples = np.arange(2000)
    errors = 3 + np.exp(-samples / 100)
    assert metrics.samples_to_convergence(samples, errors) == np.ceil(100 * np.log(20))
    errors[1000] = 3.5
    assert metrics.samples_to_convergence(samples[::-1], errors[::-1]) == 1001


def test_time_per_step_is_the_median_without_the_first_call(monkeypatch):
    clock, lengths = [0.0], iter([9, 0.001, 0.5, 0.002])
    monkeypatch.setattr(time, "perf_counter", lambda: sum(clock))
    assert metrics.time_per_step(lambda: clock.append(next(lengths)), 3) == pytest.approx(2)


def test_arrays_of_different_shapes_are_refused():
    with pytest.raises(InputError, match="shapes"):
        metrics.shd(np.zeros((2, 3, 3)), np.zeros((3, 3)))
