import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.metrics import correlations, match_blocks, summarise

ROWS = 2000
KINDS = ["continuous", "continuous", "circular", "categorical"]
WARPED, SPREAD, MIXED, DIVERGED, NOISE = range(5)


@pytest.fixture(scope="module")
def world():
    """Factors in awkward units, and five seeds' latents and assignments."""
    rng = np.random.default_rng(0)
    a, b, u, v = rng.normal(size=(4, ROWS))
    angle, label = rng.uniform(-np.pi, np.pi, ROWS), rng.choice([0, 1, 2, 7], ROWS)
    factors = np.column_stack([40 + 10 * a, 1e6 + 0.01 * b, angle, label])
    latents, assignment = rng.normal(size=(5, ROWS, 8)), np.full((5, 8), -1)

    latents[WARPED, :, :4] = np.column_stack([np.exp(2 * a), factors[:, 1], angle**3, -label])
    assignment[WARPED, :4] = range(4)
    latents[SPREAD] = np.column_stack(
        [
            *(a + np.sin(u), u),
            *(np.tanh((b + v) / 2), np.exp((b - v) / 2)),
            *(np.exp(u / 4) * np.sin(angle), np.exp(u / 4) * np.cos(angle)),
            *(label % 2 + u / 20, label // 2 + v / 20),
        ]
    )
    assignment[SPREAD] = [0, 0, 1, 1, 2, 2, 3, 3]
    blurred = angle + rng.uniform(-np.pi / 2, np.pi / 2, ROWS)
    latents[MIXED, :, :5] = np.column_stack(
        [a + b, 0.25 * b + u, np.sin(blurred), np.cos(blurred), label % 2]
    )
    assignment[MIXED, :5] = [0, 1, 2, 2, 3]
    latents[DIVERGED, 5, 7] = np.inf
    assignment[DIVERGED, 0] = 0
    latents[NOISE, :, 7] = 0.1
    assignment[NOISE] = [0, 1, 1, 1, 1, 1, 1, 2]
    return latents, assignment, factors


@pytest.fixture(scope="module")
def scores(world):
    latents, assignment, factors = world
    return correlations(latents, assignment, 4, factors, KINDS)


@pytest.mark.parametrize("seed", [WARPED, SPREAD])
def test_true_factors_score_perfectly(scores, seed):
    assert np.diag(scores.r2[seed]).min() > 0.995
    assert np.diag(scores.spearman[seed]).min() > 0.995
    assert np.abs(scores.r2[seed][~np.eye(4, dtype=bool)]).max() < 0.02
    assert summarise(scores.r2[seed], np.eye(4)).sep < 0.01
    np.testing.assert_array_equal(match_blocks(scores.r2[seed]), np.eye(4))


def test_a_rotation_by_45_degrees_explains_half(scores):
    np.testing.assert_allclose(scores.r2[MIXED, 0, :2], 0.5, atol=0.05)
    rank_correlation = 6 / np.pi * np.arcsin(np.sqrt(0.5) / 2)
    np.testing.assert_allclose(scores.spearman[MIXED, 0, :2], rank_correlation, atol=0.04)


def test_a_faint_leak_is_not_hidden(scores):
    assert scores.r2[MIXED, 1, 1] == pytest.approx(1 / 17, abs=0.025)


def test_partly_known_angles_and_classes_match_closed_forms(scores):
    assert scores.r2[MIXED, 2, 2] == pytest.approx(1 - (1 / 12) / (1 / 3), abs=0.04)
    assert scores.r2[MIXED, 3, 3] == pytest.approx(1 - (1 / 2) / (3 / 4), abs=0.06)


def test_noise_scores_zero(scores):
    assert np.abs(scores.r2[NOISE]).max() < 0.02
    assert np.abs(scores.spearman[NOISE]).max() < 0.1


def test_an_empty_block_predicts_a_constant(scores):
    assert not scores.r2[NOISE, 3].any()
    assert not scores.spearman[NOISE, 3].any()


def test_only_the_diverged_seed_is_nan(scores):
    for matrix in scores:
        assert np.isnan(matrix[DIVERGED]).all()
        assert np.isfinite(np.delete(matrix, DIVERGED, axis=0)).all()


def test_a_seed_scores_the_same_alone(world, scores):
    latents, assignment, factors = world
    alone = correlations(latents[[MIXED]], assignment[[MIXED]], 4, factors, KINDS)
    difference = np.abs(alone.r2[0] - scores.r2[MIXED]).ravel()
    assert difference[:-1].max() < 2e-3
    # The last block leaves two labels equally likely, so rounding picks between them.
    assert difference[-1] < 0.03


def test_nothing_to_probe(world):
    latents, assignment, factors = world
    assert not correlations(latents[:1], 0 * assignment[:1] - 1, 2, factors, KINDS).r2.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"latents": np.zeros((30, 2))}, "seeds, rows, latents"),
        ({"latents": np.zeros((1, 31, 2))}, "same 30 rows"),
        ({"assignment": [0, 1]}, "each seed and latent"),
        ({"assignment": [[0, 2]]}, "holds 2"),
        ({"blocks": 0}, "at least 1"),
        ({"kinds": ["angle"]}, "'angle'"),
        ({"kinds": ["circular"] * 2}, "2 kinds"),
        ({"kinds": ["categorical"]}, "integers"),
        ({"factors": np.full((30, 1), np.nan)}, "row 0"),
        ({"factors": np.zeros((5, 1))}, "at least 20"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {
        "latents": np.zeros((1, 30, 2)),
        "assignment": [[0, 1]],
        "blocks": 2,
        "factors": np.full((30, 1), 0.5),
        "kinds": ["continuous"],
    }
    with pytest.raises(InputError, match=message):
        correlations(**good | change)
