"""The mean correlation coefficient (MCC) between single latents and factors."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from hcrl.core.errors import InputError
from hcrl.metrics.checks import check_factors, check_latents
from hcrl.metrics.columns import embed, ranks, standardise

CUTS = 64


def mcc(
    latents: ArrayLike,
    factors: ArrayLike,
    kinds: Sequence[str],
    method: Literal["pearson", "spearman"] = "pearson",
) -> float:
    """Match latents [rows, latents] to factors one to one, and average the absolute correlations.

    The score does not depend on where an angle has its zero, nor on how classes are numbered. A
    factor left without a latent counts as 0. Latents that are not finite give NaN.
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
