import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import r2_score

from hcrl.metrics.distance import drop_guesses, r2_scores, spearman_scores


def test_r2_agrees_with_scikit_learn_and_is_not_clipped():
    true, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
    predicted = true + noise * [0.5, 3]
    r2 = r2_scores(predicted, true, ["continuous"] * 2, true.mean(axis=0))
    np.testing.assert_allclose(r2, r2_score(true, predicted, multioutput="raw_values"))
    assert r2[1] < -1


def test_spearman_agrees_with_scipy_and_keeps_its_sign():
    rng = np.random.default_rng(0)
    true = np.column_stack([rng.normal(size=(200, 2)), rng.integers(3, size=200)])
    predicted = np.round(rng.normal(size=(200, 3)) - true)
    angle = [spearmanr(f(predicted[:, 1]), f(true[:, 1]))[0] for f in (np.sin, np.cos)]
    expected = [spearmanr(predicted[:, i], true[:, i])[0] for i in range(3)]
    expected[1] = np.mean(angle)
    found = spearman_scores(predicted, true, ["continuous", "circular", "categorical"])
    np.testing.assert_allclose(found, expected)
    assert found[0] < -0.5


@pytest.mark.parametrize("kind", ["continuous", "circular", "categorical"])
def test_a_constant_factor_scores_zero(kind):
    true = np.ones((30, 1))
    assert r2_scores(true, true, [kind], true[0]) == 0
    assert spearman_scores(true, true, [kind]) == 0


@pytest.mark.parametrize("kind", ["circular", "categorical"])
def test_guesses_are_dropped_and_weak_knowledge_is_kept(kind):
    rng = np.random.default_rng(0)
    true, guess = rng.integers(6, size=(2, 1000, 1)).astype(float)
    weak = np.where(rng.random((1000, 1)) < 0.15, true, guess)
    assert not drop_guesses(guess, true, [kind], np.zeros(1)).any()
    np.testing.assert_array_equal(drop_guesses(weak, true, [kind], np.zeros(1)), weak)
