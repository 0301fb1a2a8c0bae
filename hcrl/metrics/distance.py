"""The distance between predicted and true factors."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.metrics.checks import check_factors


def factor_distance(
    predicted: ArrayLike, true: ArrayLike, kinds: Sequence[str], scales: ArrayLike | None = None
) -> Float[np.ndarray, "rows factors"]:
    """Absolute error / r if continuous, angle between / π if circular, 1 for a wrong class.

    `scales` gives r, as one number or one for each factor; only continuous factors use theirs.
    By default r is half the range of `true`, or 1 for a constant. A prediction that is not finite
    has distance NaN.
    """
    true = check_factors(true, kinds, min_rows=1)
    predicted = np.asarray(predicted, dtype=np.float64)
    if predicted.shape != true.shape:
        raise InputError(
            f"predicted has shape {predicted.shape}, but true has {true.shape}. "
            "Pass one prediction for each row and factor."
        )
    error = np.where(np.isfinite(predicted), np.abs(predicted - true), np.nan)
    return np.select(
        [np.equal(kinds, "circular"), np.equal(kinds, "categorical")],
        [np.abs((error + np.pi) % (2 * np.pi) - np.pi) / np.pi, np.sign(error)],
        error / _radii(true, kinds, scales),
    )


def triplet_distance(
    predicted: ArrayLike, true: ArrayLike, kinds: Sequence[str], scales: ArrayLike | None = None
) -> Float[np.ndarray, " factors"]:
    """Average `factor_distance` over triplets (HERCULES, appendix B).

    `predicted` is what a supervised encoder reads from the model's recombined frames, and `true`
    holds the factors of each triplet's third frame.
    """
    return factor_distance(predicted, true, kinds, scales).mean(axis=0)


def _radii(true: np.ndarray, kinds: Sequence[str], scales: ArrayLike | None) -> np.ndarray:
    if scales is None:
        half = np.ptp(true, axis=0) / 2
        return np.where(half > 0, half, 1.0)
    radii = np.asarray(scales, dtype=np.float64)
    if radii.shape in ((), (len(kinds),)):
        radii = np.where(np.equal(kinds, "continuous"), radii, 1.0)
        if (np.isfinite(radii) & (radii > 0)).all():
            return radii
    raise InputError(
        f"scales is {scales!r}. Pass one positive number, or one for each of {len(kinds)} factors."
    )
