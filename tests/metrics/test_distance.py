import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.metrics import factor_distance, triplet_distance

KINDS = ["continuous", "circular", "categorical"]
TRUE = np.array([[1e6 - 2, 0.1, 0], [1e6 + 2, -np.pi / 2, 5]])


def test_distances_by_kind():
    predicted = [[1e6 - 1, 2 * np.pi - 0.1, 0], [1e6 + 2, 4.5 * np.pi, 2]]
    expected = [[0.5, 0.2 / np.pi, 0], [0, 1, 1]]
    np.testing.assert_allclose(factor_distance(predicted, TRUE, KINDS), expected, atol=1e-12)
    assert not triplet_distance(TRUE, TRUE, KINDS).any()


@pytest.mark.parametrize("scales", [2.8, [2.8, 0, np.nan]])
def test_scales_apply_to_continuous_factors(scales):
    distance = triplet_distance(TRUE + 1, TRUE, KINDS, scales)
    np.testing.assert_allclose(distance, [1 / 2.8, 1 / np.pi, 1])


def test_unrelated_predictions_score_chance():
    rng = np.random.default_rng(0)
    predicted, true = rng.uniform(0, [85, 2 * np.pi, 4], size=(2, 20_000, 3))
    predicted[:, 2], true[:, 2] = predicted[:, 2] // 1, true[:, 2] // 1
    distance = triplet_distance(predicted, true, KINDS)
    np.testing.assert_allclose(distance, [2 / 3, 1 / 2, 3 / 4], atol=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_diverged_prediction_is_nan(value):
    assert np.isnan(triplet_distance(np.full((2, 3), value), TRUE, KINDS)).all()


@pytest.mark.parametrize(("predicted", "scales"), [(TRUE[:1], None), (TRUE, 0), (TRUE, [1, 1])])
def test_bad_input(predicted, scales):
    with pytest.raises(InputError):
        factor_distance(predicted, TRUE, KINDS, scales)
