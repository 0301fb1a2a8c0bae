"""Free runs on the folds that each jackknife member left out: the verdict, and the intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hcrl.structural.discovery.terms import in_stretches, longest_episodes
from hcrl.structural.free_run import Forecast, Stretch, forecast
from hcrl.structural.mechanism import ALONE, Params, Wiring
from hcrl.structural.series import FOLDS, Series

COVERAGE, NORMAL_QUANTILE = 0.9, 1.645
# Intervals are calibrated apart from each of these numbers of steps ahead on.
HORIZONS = 1, 8, 64
_LONGEST, _GIVEN, _SHORT, _SHORT_COUNT, _MOST_ROWS = 1000, 32, 16, 3, 50_000
_ORDERS, _RUNS = (1, 2, 4, 8), 32
# Held-out errors up to this multiple of the noise's variance are put down to chance.
_CHANCE = 1.3
# Persistence errs by less than this many deviations on a slow column.
_SLOW, _MOST_GROWTH = 0.6, 4
# A link or a curve that adds less than this many rows' noise to the errors is likely to be missed.
_UNSEEN, _LEAST_MISFIT = 120, 0.01


class Calibration(NamedTuple):
    """Each array ends with the column.

    Attributes:
        errors: [3, column]; the root mean square error of a held-out free run, standardised: the
            model's, that of persistence, and that of a linear model of all columns.
        steps: how long those runs are, on average.
        widths: [horizon, column]; how many of a forecast's deviations cover `COVERAGE`.
        misfit: the share of a change by which the model may err: what held-out errors show beyond
            the noise, and what the noise could hide.
    """

    errors: np.ndarray
    steps: np.ndarray
    widths: np.ndarray
    misfit: np.ndarray

    @property
    def is_slow(self) -> np.ndarray:
        """[column]: whether a held-out run is too short to show where its errors level off."""
        return np.asarray((self.errors[1] > 0) & (self.errors[1] < _SLOW))

    def width_at(self, ahead: np.ndarray) -> np.ndarray:
        """[row, column]. A slow column's grows on beyond the runs that were held out."""
        growth = (ahead[:, None] / self.steps).clip(1, _MOST_GROWTH) ** self.is_slow
        return self.widths[np.searchsorted(HORIZONS, ahead.clip(1), "right") - 1] * growth


def _stretches(series: Series, rows: np.ndarray, lags: int) -> Iterator[Stretch]:
    """Up to `_LONGEST` of a fold's rows, each episode's apart, after the rows just before."""
    left = _LONGEST
    for own in np.split(rows, np.flatnonzero(np.diff(series.episodes[rows])) + 1):
        start, length = own[0] - series.places[own[0]], series.places[own[-1]] + 1
        free = max(own[0], start + max(min(_GIVEN, length // 10), min(lags, length // 2), 1))
        if free <= own[-1] and left > _LONGEST // 10:
            stop = min(own[-1] + 1, free + left)
            yield Stretch(max(start, free - max(_GIVEN, lags)), free, stop)
            left -= stop - free


def calibrate(params: Params, wiring: Wiring, draws: np.ndarray, series: Series) -> Calibration:
    """For one seed's `params` [member, ...] and `draws`."""
    values, folds, lags = (
        series.standard.T.astype("f4"),
        series.folds,
        max(int(wiring.lag.max()), 1),
    )
    parts, long, is_long = [], {}, []
    for fold in np.unique(folds).tolist():
        if not (own := list(_stretches(series, np.flatnonzero(folds == fold), lags))):
            continue
        first, long[fold] = own[0], own
        starts = np.linspace(first.free, first.stop - _SHORT, _SHORT_COUNT + 1).astype(int)[1:]
        short = [
            Stretch(i - first.free + first.first, i, i + _SHORT)
            for i in starts
            if i > first.free + _SHORT
        ]
        parts.append(forecast(params, wiring, draws, series, values, own + short, fold + 1, _RUNS))
        is_long.append(np.arange(len(parts[-1].rows)) < sum(each.stop - each.first for each in own))
    found = Forecast(*map(np.concatenate, zip(*parts, strict=True)))
    truth, flags = values[found.rows], series.flags[found.rows][:, series.owner]
    is_judged = (found.ahead[:, None] > 0) & ~flags & (wiring.equation[ALONE] >= 0)
    in_long = is_judged & np.concatenate(is_long)[:, None]

    def mean(x: np.ndarray) -> np.ndarray:
        return np.asarray((x * in_long).sum(0) / in_long.sum(0).clip(1))

    gaps, last = truth - found.mean, values[found.rows - found.ahead.clip(0)]
    squares = mean(gaps**2)
    linear = min(_linear_errors(series, wiring, long), key=lambda each: np.sqrt(each).sum())
    sizes = np.abs(gaps) / np.where(gaps > 0, found.above, found.below)
    horizon, widths = np.searchsorted(HORIZONS, found.ahead, "right") - 1, list[list[float]]()
    for i in range(len(HORIZONS)):
        own_sizes = [
            each[own & (horizon == i)] for each, own in zip(sizes.T, is_judged.T, strict=True)
        ]
        before = widths[-1] if widths else np.full(len(own_sizes), NORMAL_QUANTILE)
        widths.append(
            [
                np.quantile(x, COVERAGE) if len(x) >= 20 else y
                for x, y in zip(own_sizes, before, strict=True)
            ]
        )
    movement = mean((found.mean - mean(found.mean)) ** 2)
    excess = (squares - _CHANCE * mean(found.noise)).clip(0) + squares * _UNSEEN / len(series)
    misfit = np.sqrt(excess / (movement + squares + 1e-12) + _LEAST_MISFIT**2)
    steps = np.mean([each.stop - each.free for own in long.values() for each in own])
    errors = np.sqrt([squares, mean((truth - last) ** 2), linear])
    # A few slow stretches can hardly show that the model's own deviation is too large.
    return Calibration(errors, np.array(steps), np.maximum(widths, 0.95 * NORMAL_QUANTILE), misfit)


def _linear_errors(
    series: Series, wiring: Wiring, stretches: dict[int, list[Stretch]]
) -> Iterator[np.ndarray]:
    """For each order, the mean squared errors [column] of a vector autoregression with inputs."""
    values, folds = series.standard.T, series.folds
    is_free, flags = wiring.equation[ALONE] >= 0, series.flags[:, series.owner]
    every = [(fold, each) for fold, own in stretches.items() for each in own]
    fold_of, (free, stop) = [fold for fold, _ in every], np.array([each[1:] for _, each in every]).T
    for order in (each for each in _ORDERS if each == 1 or 4 * each <= longest_episodes(series)):
        rows = in_stretches(np.flatnonzero(series.places >= order), _MOST_ROWS)
        x = np.hstack(
            [
                *(values[rows - lag] for lag in range(1, order + 1)),
                values[rows] * ~is_free,
                np.ones((len(rows), 1)),
            ]
        )
        if order > 1 and 3 * x.shape[1] > len(x):
            return
        weights = np.zeros((FOLDS, x.shape[1], values.shape[1]))
        for fold in stretches:
            own, y, left_out = (
                x[folds[rows] != fold],
                values[rows[folds[rows] != fold]],
                flags[rows[folds[rows] != fold]],
            )
            gram, crossed = own.T @ own + 1e-3 * np.eye(x.shape[1]), own.T @ (y * ~left_out)
            weights[fold] = np.linalg.solve(gram, crossed)
            for column in np.flatnonzero(left_out.any(0)):
                gone = own[left_out[:, column]]
                weights[fold, :, column] = np.linalg.solve(gram - gone.T @ gone, crossed[:, column])
        window = np.hstack([values[series.earlier(free - 1, lag)] for lag in range(order)])
        totals, matrices = np.zeros((2, values.shape[1])), weights[fold_of]
        for step in range((stop - free).max()):
            at = np.minimum(free + step, stop - 1)
            inputs = np.hstack([window, values[at] * ~is_free, np.ones((len(at), 1))])
            new = (inputs[:, None] @ matrices)[:, 0].clip(*wiring.bounds)
            is_judged = is_free & ~flags[at] & (free + step < stop)[:, None]
            totals += (np.square(new - values[at]) * is_judged).sum(0), is_judged.sum(0)
            window = np.hstack([np.where(is_judged, new, values[at]), window])[:, : window.shape[1]]
        yield totals[0] / totals[1].clip(1)
