import numpy as np
import pytest
from scipy.stats import f_oneway, pearsonr, spearmanr

from hcrl.core.errors import InputError
from hcrl.metrics import dci, mcc

ROWS = 2000
KINDS = ["continuous", "continuous", "circular", "categorical"]


@pytest.fixture(scope="module")
def factors():
    rng = np.random.default_rng(0)
    angle, label = rng.uniform(0, 2 * np.pi, ROWS), rng.integers(4, size=ROWS)
    return np.column_stack([1e6 + 0.01 * rng.normal(size=(ROWS, 2)), angle, label])


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(1).normal(size=(ROWS, 4))


@pytest.fixture(scope="module")
def rotated(factors):
    return factors[:, :2] @ [[1, 1], [1, -1]]


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_mcc_of_true_factors_in_any_order_is_one(factors, noise, method):
    latents = np.column_stack([noise, -factors[:, ::-1], np.ones(ROWS)])
    assert mcc(latents, factors, KINDS, method) == pytest.approx(1)


def test_mcc_ignores_the_zero_of_an_angle_and_the_numbers_of_classes(factors):
    latents = np.column_stack([(factors[:, 2] + 2) % (2 * np.pi), (3 * factors[:, 3] + 2) % 4])
    assert mcc(latents, factors[:, 2:], KINDS[2:]) > 0.975


@pytest.mark.parametrize(("method", "reference"), [("pearson", pearsonr), ("spearman", spearmanr)])
def test_mcc_agrees_with_scipy(noise, method, reference):
    latent = np.exp(noise[:, :1] + noise[:, 1:2])
    expected = reference(latent[:, 0], noise[:, 0])[0]
    assert mcc(latent, noise[:, :1], ["continuous"], method) == pytest.approx(expected)


def test_mcc_of_classes_agrees_with_analysis_of_variance(factors, noise):
    latent = factors[:, 3] % 2 + noise[:, 0]
    ratio = f_oneway(*(latent[factors[:, 3] == c] for c in range(4)))[0] * 3 / (ROWS - 4)
    expected = np.sqrt(ratio / (1 + ratio))
    assert mcc(latent[:, None], factors[:, 3:], KINDS[3:]) == pytest.approx(expected)


def test_mcc_of_mixtures_noise_and_too_few_latents(factors, noise, rotated):
    assert mcc(rotated, factors[:, :2], KINDS[:2]) == pytest.approx(np.sqrt(0.5), abs=0.02)
    assert mcc(noise, factors, KINDS) < 0.07
    assert mcc(factors[:, :1], factors, KINDS) == pytest.approx(1 / 4)


def test_dci_of_true_factors_is_one(factors, noise):
    assert min(dci(np.column_stack([factors, noise]), factors, KINDS)) > 0.99


def test_dci_of_a_rotation_is_informative_but_entangled(factors, rotated):
    score = dci(rotated, factors[:, :2], KINDS[:2])
    assert score.informativeness > 0.97
    assert max(score.disentanglement, score.completeness) < 0.02


def test_dci_of_a_factor_split_in_two_is_disentangled_but_incomplete(noise):
    score = dci(noise, noise[:, :2] + noise[:, 2:], KINDS[:2])
    assert score.disentanglement > 0.97
    assert score.completeness == pytest.approx(1 - np.log(2) / np.log(4), abs=0.03)


def test_dci_of_noise_is_nothing(factors, noise):
    score = dci(noise, factors, KINDS)
    assert score[:2] == (0, 0)
    assert -0.1 < score.informativeness < 0.01


def test_diverged_latents_are_nan(factors, noise):
    assert np.isnan(
        [mcc(noise * np.inf, factors, KINDS), *dci(noise * np.nan, factors, KINDS)]
    ).all()


def test_unknown_method(factors):
    with pytest.raises(InputError, match="kendall"):
        mcc(factors, factors, KINDS, "kendall")
