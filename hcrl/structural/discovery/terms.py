"""The regressors that may explain a variable: others at some lag, their shapes, and time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import signal

from hcrl.structural.discovery import seasonality
from hcrl.structural.series import Series

SHORT_LAGS, REACH = 8, 400
# The time constants of the moving averages, in steps.
SPANS = 4, 16, 64
_MOST_ROWS, _MOST_CELLS, _STRETCHES = 40_000, 2**25, 32
_SMOOTH, _WALK = 0.05, 20
_KNOTS = {"spline": 7, "fine spline": 24}


class Input(NamedTuple):
    """A variable `lag` steps before or, with a `span`, its moving average up to then."""

    source: int
    lag: int
    span: int = 0


class Term(NamedTuple):
    """Columns that enter a regression together.

    Of one input: "line", "curve", "spline" and "fine spline". Of two: "product" and "surface". Of
    none: a "shift", and those of `seasonality.regressors`, each with a `number`.
    """

    kind: str
    inputs: tuple[Input, ...] = ()
    number: int = 0


def line(given: Input) -> Term:
    return Term("line", (given,))


def impulse(given: Input) -> np.ndarray:
    """The weight in an input of each of the last `REACH` readings, newest first."""
    lags = np.arange(REACH) - given.lag
    if not given.span:
        return (lags == 0).astype(np.float64)
    return (lags >= 0) * (1 - np.exp(-1 / given.span)) * np.exp(-np.abs(lags) / given.span)


def longest_episodes(series: Series) -> int:
    """The length of the episode that a typical row is in."""
    return int(np.median(np.bincount(series.episodes)[series.episodes]))


def in_stretches(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`, in evenly spaced runs of consecutive ones."""
    if len(rows) <= most:
        return rows
    starts = np.linspace(0, len(rows) - most // _STRETCHES, _STRETCHES).astype(int)
    return rows[(starts[:, None] + np.arange(most // _STRETCHES)).ravel()]


class Regressors:
    """Every term's columns [column, row], on the `rows` that have `lags` before them."""

    def __init__(self, series: Series, sources: list[int]) -> None:
        self.series, length = series, longest_episodes(series)
        self.lags = int(np.clip(min(length // 5, len(series) // 25), 1, SHORT_LAGS))
        spans = [span for span in SPANS if 3 * span <= length]
        self.inputs = [
            each
            for source in sources
            for each in [Input(source, lag) for lag in range(self.lags + 1)]
            + [Input(source, 1, span) for span in spans]
        ]
        self.width = max((len(series.columns(source)) for source in sources), default=1)
        most = min(_MOST_ROWS, _MOST_CELLS // (3 * self.width * max(len(self.inputs), 1)))
        self.rows = in_stretches(np.flatnonzero(series.places >= self.lags), most)
        self.clock = {
            Term(kind, (), number): columns
            for (kind, number), columns in seasonality.regressors(series, self.rows).items()
        }
        self._values: dict[Input, np.ndarray] = {}
        self._is_binary = [
            len(np.unique(series.standard[series.columns(i)][:, self.rows])) <= 2
            for i in range(len(series.names))
        ]
        now, before = (series.standard[:, self.rows - lag] for lag in (0, 1))
        pace = np.square(now - before).mean(1) / (2 * now.var(1) + 1e-12)
        sizes = np.bincount(series.owner, minlength=len(series.names))
        pace = np.bincount(series.owner, pace, len(sizes)) / sizes.clip(1)
        # Whether it takes many steps to forget its value, and so many that it may be a random walk.
        self.is_smooth = pace < _SMOOTH
        self.wanders = (pace * len(self.rows) < _WALK) & ~series.is_action

    def bends(self, given: Input) -> bool:
        """Whether a line may not do. A shape of a slow average would fit any drift."""
        return not (given.span or self._is_binary[given.source])

    def values(self, given: Input) -> np.ndarray:
        if given not in self._values:
            x = self.series.standard[self.series.columns(given.source)]
            x = self._averaged(x, given.span) if given.span else x
            self._values[given] = x[:, self.series.earlier(self.rows, given.lag)]
        return self._values[given]

    def _averaged(self, x: np.ndarray, span: int) -> np.ndarray:
        """Over the episode so far, with weights that fall by a factor e in `span` steps."""
        keep, places = np.exp(-1 / span), self.series.places
        sums = signal.lfilter([1], [1, -keep], x)
        first = np.arange(len(places)) - places
        before, left = np.pad(sums, ((0, 0), (1, 0)))[:, first], np.exp(-(places + 1) / span)
        return (sums - left * before) * (1 - keep) + left * x[:, first]

    def columns(self, term: Term) -> np.ndarray:
        if not term.inputs:
            return self.clock[term]
        x = self.values(term.inputs[0])
        if term.kind == "line":
            return x
        if term.kind == "curve":
            return _curves(x)
        if term.kind in _KNOTS:
            return np.vstack([_bumps(each, _KNOTS[term.kind]) for each in x])
        y = self.values(term.inputs[1])
        if term.kind == "product":
            return _products(x, y)
        return np.vstack([_products(x, _curves(y)), _products(_curves(x), y)])

    @cached_property
    def dictionary(self) -> np.ndarray:
        """[input, column, row]: each of `inputs` as a line and then as a curve, padded with 0."""
        found = np.zeros((len(self.inputs), 3 * self.width, len(self.rows)))
        for own, given in zip(found, self.inputs, strict=True):
            x = self.values(given)
            own[: len(x)] = x
            if self.bends(given):
                own[self.width : self.width + 2 * len(x)] = _curves(x)
        return found

    @cached_property
    def grams(self) -> np.ndarray:
        """[input, column, column], within each input of the dictionary."""
        return self.dictionary @ self.dictionary.swapaxes(1, 2)


def _curves(x: np.ndarray) -> np.ndarray:
    """A parabola and a saturation, without their linear parts."""
    shapes, centred = np.stack([x**2, np.tanh(1.5 * x)]), x - x.mean(1, keepdims=True)
    slopes = (shapes * centred).mean(-1) / (centred.var(1) + 1e-12)
    shapes -= shapes.mean(-1, keepdims=True) + slopes[..., None] * centred
    return shapes.reshape(-1, x.shape[1])


def _products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x[:, None] * y).reshape(-1, x.shape[1])


def _bumps(x: np.ndarray, count: int) -> np.ndarray:
    """Gaussians, spaced halfway between evenly and by quantiles."""
    sample, shares = x[:: max(1, len(x) // 1000)], np.linspace(0, 1, count)
    knots = (np.quantile(sample, shares) + np.linspace(x.min(), x.max(), count)) / 2
    return np.exp(-0.5 * ((x - knots[:, None]) / (np.gradient(knots)[:, None] + 1e-9)) ** 2)
