"""Comparing predicted with true factors of any kind: distances, R² and Spearman's correlation."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.metrics.factors import check_factors, embed, spearman


def factor_distance(
    predicted: ArrayLike, true: ArrayLike, kinds: Sequence[str], scales: ArrayLike | None = None
) -> Float[np.ndarray, "rows factors"]:
    """The distance of each predicted factor from the true one.

    Args:
        predicted, true: [rows, factors].
        kinds: "continuous", "circular" (radians) or "categorical", for each factor.
        scales: r, as one number or one for each factor; only continuous factors use theirs. By
            default it is half the range of `true`, or 1 for a constant.

    Returns:
        The absolute error / r if continuous, the angle between / π if circular, and 1 for a wrong
        class. A prediction that is not finite has distance NaN.

    Example:
        >>> factor_distance([[1, 2]], [[0, 0]], ["continuous", "categorical"], 4).tolist()
        [[0.25, 1.0]]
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

    Args:
        predicted: what a supervised encoder reads from the model's recombined frames.
        true: the factors of each triplet's third frame.
        kinds, scales: as in `factor_distance`.

    Returns:
        The mean distance in each factor.

    Example:
        >>> triplet_distance([[0], [1]], [[0], [0]], ["categorical"]).tolist()
        [0.5]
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


def r2_scores(
    predicted: Float[np.ndarray, "rows factors"],
    true: Float[np.ndarray, "rows factors"],
    kinds: Sequence[str],
    constant: Float[np.ndarray, " factors"],
) -> Float[np.ndarray, " factors"]:
    """1 − mean d² / mean d₀², with d₀ from predicting `constant`. A constant factor scores 0."""
    error, baseline = (
        np.square(factor_distance(guess, true, kinds)).mean(axis=0)
        for guess in (predicted, np.broadcast_to(constant, true.shape))
    )
    varies = np.ptp(true, axis=0) > 0
    return 1 - np.divide(error, baseline, out=np.ones_like(error), where=varies)


def spearman_scores(
    predicted: Float[np.ndarray, "rows factors"],
    true: Float[np.ndarray, "rows factors"],
    kinds: Sequence[str],
) -> Float[np.ndarray, " factors"]:
    """Signed rank correlation: of class indices, and the mean over an angle's sine and cosine."""
    return np.array(
        [
            spearman(embed(guess, kind), embed(column, kind)).mean()
            if kind == "circular"
            else spearman(guess, column)
            for guess, column, kind in zip(predicted.T, true.T, kinds, strict=True)
        ]
    )


def drop_guesses(
    predicted: Float[np.ndarray, "rows factors"],
    true: Float[np.ndarray, "rows factors"],
    kinds: Sequence[str],
    constant: Float[np.ndarray, " factors"],
) -> Float[np.ndarray, "rows factors"]:
    """Put the constant in place of angles and classes that are predicted no better than chance.

    A regression that has learned nothing stays near the mean, and its R² near 0. An angle or a
    class cannot hedge so: the faintest output picks one, and on 1,000 rows such guesses score
    anywhere within about ±0.08.
    """
    keep = [
        kind == "continuous" or _beats_chance(embed(guess, kind, column), embed(column, kind))
        for guess, column, kind in zip(predicted.T, true.T, kinds, strict=True)
    ]
    return np.where(keep, predicted, constant)


def _beats_chance(guess: np.ndarray, true: np.ndarray) -> bool:
    """Is the agreement three standard deviations above that of the same guesses shuffled?"""
    guess, true = guess - guess.mean(axis=0), true - true.mean(axis=0)
    variance = np.sum((guess.T @ guess) * (true.T @ true)) / (len(true) - 1)
    return bool(np.sum(guess * true) > 3 * np.sqrt(max(variance, 1e-12)))
