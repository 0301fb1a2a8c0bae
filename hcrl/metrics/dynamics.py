"""Scores of predictions, graphs and answers about entities. docs/metrics.md defines each."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError


def _alike(*arrays: ArrayLike, dtype: type = float) -> list[np.ndarray]:
    found: list[np.ndarray] = [np.asarray(array, dtype) for array in arrays]
    if len({array.shape for array in found}) > 1:
        shapes = " and ".join(str(array.shape) for array in found)
        raise InputError(f"The arrays have shapes {shapes}. Pass arrays of one shape.")
    return found


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else np.nan


def observation_mse(predicted: ArrayLike, true: ArrayLike) -> float:
    """The mean squared error over the values that `true` has; NaN marks those it lacks.

    Example:
        >>> observation_mse([1, 5], [3, np.nan])
        4.0
    """
    predicted, true = _alike(predicted, true)
    return _mean(((predicted - true) ** 2)[~np.isnan(true)])


def effect_mse(predicted: ArrayLike, true: ArrayLike, factual: ArrayLike) -> float:
    """The mean squared error of an intervention's effect, which is the outcome less the fact.

    Args:
        predicted, true: the outcomes under the intervention.
        factual: the outcomes without it.

    Example:
        >>> effect_mse([3], [5], [1])
        4.0
    """
    predicted, true, factual = _alike(predicted, true, factual)
    return observation_mse(predicted - factual, true - factual)


def shd(predicted: ArrayLike, true: ArrayLike) -> float:
    """The mean number of directed edges in which graphs [..., source, target] differ.

    Graphs may have cycles, so a reversed edge counts twice.

    Example:
        >>> shd([[0, 1], [0, 0]], [[0, 0], [1, 0]])
        2.0
    """
    predicted, true = _alike(predicted, true, dtype=bool)
    return _mean((predicted != true).sum((-2, -1)))


def edge_f1(predicted: ArrayLike, true: ArrayLike) -> float:
    """F1 over all edges of all steps; 1 if neither has any.

    Example:
        >>> edge_f1([[0, 1], [1, 0]], [[1, 1], [0, 0]])
        0.5
    """
    predicted, true = _alike(predicted, true, dtype=bool)
    total = predicted.sum() + true.sum()
    return float(2 * (predicted & true).sum() / total) if total else 1.0


def cf_accuracy(answers: ArrayLike, true: ArrayLike, factual: ArrayLike) -> float:
    """The mean of two accuracies: where the intervention changes the answer, and where not.

    Args:
        answers, true: yes or no for each question, under its intervention.
        factual: the true answers without it.

    Example:
        >>> cf_accuracy([1, 1, 1], [0, 1, 1], [1, 1, 1])
        0.5
    """
    answers, true, factual = _alike(answers, true, factual, dtype=bool)
    parts = [part for part in (true != factual, true == factual) if part.any()]
    return _mean(np.array([(answers == true)[part].mean() for part in parts]))


def consistency(answers: ArrayLike, related: ArrayLike) -> float:
    """The share of answers that equal those to questions which logic says must have the same.

    Example:
        >>> consistency([True, False], [True, True])
        0.5
    """
    answers, related = _alike(answers, related, dtype=bool)
    return _mean(answers == related)


def zero_shot_transfer(held_out: ArrayLike, familiar: float, chance: float = 0.5) -> float:
    """The share of an accuracy's margin over chance that held-out splits keep, on average.

    Args:
        held_out: the accuracy on each held-out split.
        familiar: the accuracy on data like the training set. At or below `chance`, it gives NaN.

    Example:
        >>> zero_shot_transfer([0.5, 1.0], familiar=1.0)
        0.5
    """
    margin = familiar - chance
    return float((np.asarray(held_out).mean() - chance) / margin) if margin > 0 else np.nan


def compositional_generalisation(combined: float, apart: float, chance: float = 0.5) -> float:
    """`zero_shot_transfer` to scenes that combine what training showed only apart.

    Example:
        >>> compositional_generalisation(combined=0.75, apart=1.0)
        0.5
    """
    return zero_shot_transfer(combined, apart, chance)


def samples_to_convergence(samples: ArrayLike, errors: ArrayLike, tolerance: float = 0.05) -> float:
    """The fewest samples from which on the error has made all but `tolerance` of its whole fall.

    Example:
        >>> samples_to_convergence(samples=[10, 100, 1000], errors=[1.0, 0.21, 0.2])
        100.0
    """
    samples, errors = _alike(samples, errors)
    order = samples.argsort()
    worst_ahead = np.maximum.accumulate(errors[order][::-1])[::-1]
    target = worst_ahead[-1] + tolerance * (worst_ahead[0] - worst_ahead[-1])
    return float(samples[order][np.argmax(worst_ahead <= target)])


def time_per_step(step: Callable[[], object], repeats: int = 50) -> float:
    """The median milliseconds of a call that waits for its result, after a first to compile.

    Example:
        >>> time_per_step(lambda: jax.block_until_ready(step(state)))
    """
    step()
    moments = [time.perf_counter()]
    for _ in range(repeats):
        step()
        moments.append(time.perf_counter())
    return float(1000 * np.median(np.diff(moments)))
