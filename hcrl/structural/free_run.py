"""Running the mechanism freely from the first rows of some stretches, with noise that is drawn."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy import linalg, signal

from hcrl.structural import mechanism
from hcrl.structural.identification.criterion import START
from hcrl.structural.mechanism import ALONE, QUANTILES, Action, Params, Wiring
from hcrl.structural.series import Series

_MOST_GIVEN, _MEMORY, _UNEXPECTED = 200, 4000, 4.0
# The variance that single precision leaves in a long run.
_ROUNDING = 1e-8


class Stretch(NamedTuple):
    """The rows from `first` are given, and those from `free` up to `stop` are predicted."""

    first: int
    free: int
    stop: int


class Forecast(NamedTuple):
    """[row, column], standardised, for the stretches' `rows` laid end to end.

    Attributes:
        ahead: [row]; 1 on the first row that is predicted, and 0 or less on those given.
        below, above: the deviation to either side, from the noise and from the parameters.
        noise: the variance from the noise alone.
    """

    rows: np.ndarray
    ahead: np.ndarray
    mean: np.ndarray
    below: np.ndarray
    above: np.ndarray
    noise: np.ndarray


def jackknife_variance(members: np.ndarray) -> np.ndarray:
    """Of an estimate, from those [fold, ...] that each left a fold out."""
    return (len(members) - 1) * members.var(0, dtype=np.float64)


def forecast(
    params: Params,
    wiring: Wiring,
    draws: np.ndarray,
    series: Series,
    values: np.ndarray,
    stretches: Sequence[Stretch],
    member: int = 0,
    count: int = 96,
) -> Forecast:
    """From `count` runs of one `member`. `params` and `draws` [equation, quantile] are one seed's.

    Of the predicted rows of `values`, only columns without an equation and overrides are read.
    """
    rows = np.concatenate([np.arange(each.first, each.stop) for each in stretches])
    ahead = np.concatenate([np.arange(each.first, each.stop) - each.free + 1 for each in stretches])
    begins = np.concatenate([np.arange(each.stop - each.first) == 0 for each in stretches])
    own = jax.tree.map(lambda leaf: leaf[member], params)
    residuals = _expected_noise(own, wiring, draws, series, values, rows, ahead, begins)
    chosen = np.r_[np.full(count, member), 1 : len(params["bias"])]
    rng, columns = np.random.default_rng(0), values.shape[1]

    def parts() -> Iterator[tuple[Action, np.ndarray, np.ndarray]]:
        for at in mechanism.in_parts(len(rows)):
            steps = mechanism.record(wiring, series, values, rows[at])
            equation = wiring.equation[steps.flags.astype(int), np.arange(columns)]
            innovations = np.zeros((len(chosen), *equation.shape), "f4")
            innovations[:count] = draws[
                equation, rng.integers(QUANTILES, size=(count, *equation.shape), dtype="i2")
            ]
            innovations[:count] -= innovations[:count].mean(0)  # A linear mean is then exact.
            steps = steps._replace(
                heard=steps.heard * (wiring.lag == START),
                recorded=np.zeros_like(steps.recorded),
                is_set=(equation < 0) | steps.flags | (ahead[at, None] < 1),
                imposed=steps.recorded,
                begins=begins[at],
            )
            yield steps, residuals[at], innovations

    found = []
    for part in mechanism.roll(jax.tree.map(lambda leaf: leaf[chosen], params), wiring, parts()):
        mean, model = part[:count].mean(0, dtype="f8"), jackknife_variance(part[count:]) + _ROUNDING
        gaps = part[:count] - mean.astype("f4")
        noise, lower = (np.square(x).mean(0) for x in (gaps, gaps.clip(max=0)))
        found.append(
            [mean, np.sqrt(2 * lower + model), np.sqrt(2 * (noise - lower).clip(0) + model), noise]
        )
    return Forecast(rows, ahead, *np.concatenate(found, 1)[:, : len(rows)])


def _expected_noise(
    params: Params,
    wiring: Wiring,
    draws: np.ndarray,
    series: Series,
    values: np.ndarray,
    rows: np.ndarray,
    ahead: np.ndarray,
    begins: np.ndarray,
) -> np.ndarray:
    """[row, column]: the mean of the noise to come, given that of the last rows that are known.

    This is how sensor noise is taken out of the state that a free run starts from.
    """
    found = np.zeros((len(rows), values.shape[1]), "f4")
    given = np.flatnonzero((ahead < 1) & (ahead > -_MOST_GIVEN))
    steps = (
        mechanism.record(wiring, series, values, rows[given[at]])
        for at in mechanism.in_parts(len(given))
    )
    found[given] = np.concatenate([mechanism.abduct(params, wiring, each) for each in steps])[
        : len(given)
    ]
    bounds = np.r_[np.flatnonzero(begins), len(rows)]
    for column, equation in enumerate(wiring.equation[ALONE]):
        ar, ma = np.r_[1.0, -params["ar"][equation]], np.r_[1.0, params["ma"][equation]]
        if equation < 0 or not (ar[1:].any() or ma[1:].any()):
            found[:, column] = 0
            continue
        response = signal.lfilter(ma, ar, np.arange(_MEMORY) == 0)
        covariance = signal.correlate(response, response, method="fft")[_MEMORY - 1 :]
        # A residual that rests on rows before the episode counts only if it is of the usual size.
        is_odd = found[:, column] ** 2 > _UNEXPECTED * covariance[0] * draws[equation].var()
        places = series.places[rows]
        is_known = (places > 0) & ((places >= wiring.lag[equation].max()) | ~is_odd)
        is_known &= ~series.flags[rows, series.owner[column]] & (ahead < 1) & (ahead > -_MOST_GIVEN)
        for start, stop in itertools.pairwise(bounds):
            own, steps_ahead = found[start:stop, column], ahead[start:stop]
            at, later = (
                np.flatnonzero(is_known[start:stop]),
                np.flatnonzero(steps_ahead > 0)[: _MEMORY - _MOST_GIVEN],
            )
            matrix = covariance[np.abs(at[:, None] - at)] + 1e-7 * covariance[0] * np.eye(len(at))
            weights = (
                linalg.solve(matrix, own[at].astype("f8"), assume_a="pos")
                if len(at)
                else np.zeros(0)
            )
            own[later] = covariance[later[:, None] - at] @ weights
    return found
