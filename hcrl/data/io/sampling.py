"""A clock's sampling period, told apart from its jitter, its rounding and its skips."""

from typing import NamedTuple

import numpy as np

LONG_PAUSE = 10

_WINDOW, _FEWEST_STEPS = 16, 40
_ON_THE_PERIOD = 0.3


class Sampling(NamedTuple):
    """`periods` counts, for each step, the periods that it spans: 1 unless samples are missing."""

    period: float
    periods: np.ndarray
    is_even: bool


def find_sampling(steps: np.ndarray, *, counted: bool = False) -> Sampling:
    """Read the steps of a clock; NaN, 0 and negative ones count as one period.

    A clock that has `counted` its samples neither jitters nor is rounded. One with no usual step
    misses samples only where it pauses for `LONG_PAUSE` of its mean steps.
    """
    forward = steps[steps > 0]
    if not len(forward):
        return Sampling(1.0, np.ones(len(steps)), True)
    if not counted and (steady := _steady(forward)):
        (period, longest), is_even = steady, True
    else:
        period, share = _shortest_common(forward)
        is_even = counted or share >= _ON_THE_PERIOD
        usual = forward[forward <= np.quantile(forward, 0.99, method="lower")].mean()
        longest = 1.5 * period if is_even else LONG_PAUSE * usual
    # A stamp that is merely late makes one step long, and the next as much too short.
    spare = np.pad(np.where(steps > 0, np.maximum(period - steps, 0), 0), 1)
    skips = steps - np.maximum(spare[:-2], spare[2:]) > longest
    with np.errstate(over="ignore"):
        periods = np.where(skips, np.maximum(np.rint(steps / period), 2), 1)
    return Sampling(float(period), periods, is_even)


def _steady(steps: np.ndarray) -> tuple[float, float] | None:
    """The period and the longest single step, if the steps' errors do not add up."""
    if len(steps) < _FEWEST_STEPS:
        return None
    sums = np.lib.stride_tricks.sliding_window_view(steps, _WINDOW).sum(axis=1)
    low, high = np.quantile(steps, (0.1, 0.9), method="nearest")
    period, spread = np.median(sums) / _WINDOW, high - low
    if not 0 < spread < np.inf or np.ptp(np.quantile(sums, (0.1, 0.9))) > 1.3 * spread:
        return None
    is_rounded = np.isclose(digits := np.log10(spread), np.rint(digits), atol=1e-3)
    jitters = np.mean(np.abs(steps / period - 1) < 0.15) > 0.2
    if high < 1.7 * period and (is_rounded or jitters):
        return period, max(1.5 * period, high + spread / 2)
    return None


def _shortest_common(steps: np.ndarray) -> tuple[float, float]:
    """The centre of the lowest cluster of steps, and the share of the steps in it."""
    period = np.quantile(steps, 0.2, method="higher")
    for _ in range(20):
        near = steps[np.abs(steps - period) < period / 2]
        if not len(near) or (period := near.mean()) == near[0]:
            break
    return period, len(near) / len(steps)


def steps_of(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each row's value less that of the row before; NaN where a series starts."""
    return np.where(np.diff(series, prepend=-1) == 0, np.diff(values, prepend=np.nan), np.nan)
