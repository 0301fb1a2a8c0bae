"""Scores of single latents against factors: MCC and DCI."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from hcrl.core.errors import InputError
from hcrl.metrics.distance import drop_guesses, r2_scores
from hcrl.metrics.factors import (
    check_factors,
    check_latents,
    embed,
    halves,
    make_heads,
    ranks,
    standardise,
    typical,
)

CUTS = 64
TREES = 20
MIN_LEAF = 5


def mcc(
    latents: ArrayLike,
    factors: ArrayLike,
    kinds: Sequence[str],
    method: Literal["pearson", "spearman"] = "pearson",
) -> float:
    """The mean correlation coefficient, with latents matched to factors one to one.

    It does not depend on where an angle has its zero, nor on how classes are numbered.

    Args:
        latents: [rows, latents].
        factors, kinds: as in `correlations`. A factor left without a latent counts as 0.
        method: correlate the values, or their ranks.

    Returns:
        The mean absolute correlation, or NaN if a latent is not finite.

    Example:
        >>> round(mcc(-factors[:, ::-1], factors, ["continuous", "continuous"]), 3)
        1.0
    """
    if method not in ("pearson", "spearman"):
        raise InputError(f"method is {method!r}. Use 'pearson' or 'spearman'.")
    factors = check_factors(factors, kinds)
    latents = check_latents(latents, len(factors), ("rows", "latents"))
    if not np.isfinite(latents).all():
        return np.nan
    ranked = method == "spearman"
    latents = standardise(ranks(latents) if ranked else latents)
    matrix = np.array(
        [_strength(latents, *pair, ranked) for pair in zip(factors.T, kinds, strict=True)]
    )
    return float(matrix[linear_sum_assignment(matrix, maximize=True)].sum() / len(kinds))


def _strength(
    latents: Float[np.ndarray, "rows latents"], column: np.ndarray, kind: str, ranked: bool
) -> Float[np.ndarray, " latents"]:
    """The absolute correlation of standardised latents with one factor."""
    if kind == "categorical":
        return _correlation_ratio(latents, column)
    readings = _unrolled(column) if kind == "circular" else column[:, None]
    readings = standardise(ranks(readings) if ranked else readings)
    return np.abs(readings.T @ latents).max(axis=0) / len(latents)


def _correlation_ratio(latents: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Pearson's correlation under the numbering of the classes that makes it largest."""
    member = embed(classes, "categorical")
    between = np.square(member.T @ latents) / member.sum(axis=0)[:, None]
    return np.sqrt(between.sum(axis=0) / len(latents))


def _unrolled(angles: np.ndarray) -> Float[np.ndarray, "rows readings"]:
    """The angles as given, and with the circle cut open at evenly spaced places."""
    cuts = np.linspace(0, 2 * np.pi, CUTS, endpoint=False)
    return np.column_stack([angles, (angles[:, None] - cuts) % (2 * np.pi)])


class DCI(NamedTuple):
    disentanglement: float
    completeness: float
    informativeness: float


def dci(latents: ArrayLike, factors: ArrayLike, kinds: Sequence[str]) -> DCI:
    """Disentanglement, completeness and informativeness (Eastwood and Williams, 2018).

    A random forest is fitted for each factor on half the rows. Its importances count in proportion
    to its R², since a forest that predicts nothing still ranks its inputs.

    Args:
        latents, factors, kinds: as in `mcc`.

    Returns:
        `disentanglement`, which is 1 if each latent matters to one factor; `completeness`, which is
        1 if each factor needs one latent; and `informativeness`, the mean R² on the other half.
        All are NaN if a latent is not finite.

    Example:
        >>> dci(factors, factors, ["continuous", "continuous"]).disentanglement > 0.9
        True
    """
    from sklearn.ensemble import RandomForestRegressor  # slow to import

    factors = check_factors(factors, kinds)
    latents = check_latents(latents, len(factors), ("rows", "latents"))
    if not np.isfinite(latents).all():
        return DCI(np.nan, np.nan, np.nan)
    # Trees see only the order, and ranks keep it when scikit-learn rounds to float32.
    latents = ranks(latents)
    fit, test = halves(len(factors))
    heads, targets = make_heads(factors[fit], kinds)
    # Squared error on one-hot classes is Gini impurity, so one kind of forest serves every factor.
    forest = partial(RandomForestRegressor, TREES, min_samples_leaf=MIN_LEAF, random_state=0)
    forests = [forest().fit(latents[fit], targets[:, head.outputs].squeeze()) for head in heads]
    outputs = np.column_stack([each.predict(latents[test]) for each in forests])
    predicted = np.column_stack([head.decode(outputs) for head in heads])

    true, constant = factors[test], typical(factors[fit], kinds)
    r2 = r2_scores(drop_guesses(predicted, true, kinds, constant), true, kinds, constant)
    importance = np.column_stack([each.feature_importances_ for each in forests]) * r2.clip(min=0)
    disentanglement = _concentration(importance) @ importance.sum(axis=1)
    return DCI(
        float(disentanglement / importance.sum()) if importance.any() else 0.0,
        float(_concentration(importance.T).mean()),
        float(r2.mean()),
    )


def _concentration(weights: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, " rows"]:
    """1 − normalised entropy of each row: 1 for a single entry, 0 for even ones or none."""
    total = weights.sum(axis=1, keepdims=True)
    entropy = entr(weights / np.where(total > 0, total, 1.0)).sum(axis=1)
    return np.where(total[:, 0] > 0, 1 - entropy / np.log(max(weights.shape[1], 2)), 0.0)
