"""Baselines for a free run: ARX, SysIdentPy's polynomial NARX, and two lags in series."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, signal

from hcrl import Sequences
from hcrl.data.windows import places_in

_LAGS, _MOST_TERMS, _VALIDATED, _RUN = 8, 12, 0.25, 250


class Polynomial(NamedTuple):
    """Sensors as `weights` [term, sensor] times products of a window's `factors` [term, degree].

    A window is a 1, the actions of the step, and then all columns at each lag.
    """

    factors: np.ndarray
    weights: np.ndarray


class Record:
    """A log in the units of the one that is trained on."""

    def __init__(self, data: Sequences, train: Sequences) -> None:
        own, known = (np.c_[d.observations, np.asarray(d.actions)] for d in (data, train))
        self.mean, self.scale = known.mean(0), np.where(np.ptp(known, axis=0), known.std(0), 1)
        self.values, self.sensors = (own - self.mean) / self.scale, len(data.observation_names)
        self.bounds = (
            np.array([[2, -1], [-1, 2]]) @ [known.min(0), known.max(0)] - self.mean
        ) / self.scale
        self.places = places_in(data.recordings())
        self.is_usable = places_in(np.asarray(data.episodes)) >= _LAGS
        if data.targets is not None:
            self.is_usable &= ~data.targets.any(1)

    def windows(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        earlier = rows[:, None] - np.minimum(np.arange(1, _LAGS + 1), self.places[rows, None])
        past = values[earlier].reshape(len(rows), -1)
        return np.c_[np.ones(len(rows)), values[rows, self.sensors :], past]

    def free_run(self, model: Polynomial, ahead: np.ndarray) -> np.ndarray:
        """Rows that are `ahead` by 1 or more are predicted, within a range to either side."""
        values, own = self.values.copy(), slice(self.sensors)
        for step in range(1, ahead.max() + 1):
            rows = np.flatnonzero(ahead == step)
            found = self.windows(values, rows)[:, model.factors].prod(-1) @ model.weights
            values[rows, own] = found.clip(*self.bounds[:, own])
        return values[:, own]


# For windows and their sensors: a function that fits each candidate setting.
Candidates = Callable[[np.ndarray, np.ndarray], Iterator[Callable[[], Polynomial]]]


def arx(x: np.ndarray, y: np.ndarray) -> Iterator[Callable[[], Polynomial]]:
    """Ridge regressions on all columns, of several orders."""
    gram, crossed, width = x.T @ x, x.T @ y, (x.shape[1] - 1 + y.shape[1]) // (_LAGS + 1)
    for order in (1, 2, 3, 4, 6, _LAGS):
        size = x.shape[1] - (_LAGS - order) * width
        for ridge in (1e-3, 0.1, 1, 10):
            system = gram[:size, :size] + ridge * np.eye(size), crossed[:size]
            found = Polynomial(np.arange(size)[:, None], np.linalg.solve(*system))
            yield lambda found=found: found  # type: ignore[misc]


def narx(x: np.ndarray, y: np.ndarray) -> Iterator[Callable[[], Polynomial]]:
    """Forward regression picks each sensor's inputs, and then the terms of a polynomial in them."""
    from sysidentpy.basis_function import Polynomial as Basis
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    @cache
    def terms(sensor: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.arange(x.shape[1]) if degree == 1 else np.union1d(terms(sensor, 1)[0], 0)
        if len(inputs) == 1:
            return np.zeros((1, degree), int), y[:, sensor].mean(keepdims=True)
        model = FROLS(
            xlag=[[1]] * (len(inputs) - 1) if len(inputs) > 2 else 1,
            model_type="NFIR",
            info_criteria="bic",
            n_info_values=min(_MOST_TERMS, len(inputs) * degree),
            basis_function=Basis(degree=degree),
            estimator=LeastSquares(),
        )
        # Each input is given a row early and read at lag 1, so that rows need not be consecutive.
        model.fit(X=np.r_[x, x[:1]][:, inputs[1:]], y=np.r_[0, y[:, sensor]][:, None])
        return inputs[(model.final_model // 1000 - 1).clip(0)], model.theta[:, 0]

    def fitted(degree: int) -> Polynomial:
        factors, weights = zip(*(terms(j, degree) for j in range(y.shape[1])), strict=True)
        owner = np.repeat(np.eye(len(weights)), list(map(len, weights)), 0)
        return Polynomial(np.concatenate(factors), owner * np.concatenate(weights)[:, None])

    yield from (lambda degree=degree: fitted(degree) for degree in (1, 2, 3))


def forecast(candidates: Candidates, train: Sequences, test: Sequences, after: int) -> np.ndarray:
    """The test's sensors, with the setting that runs best through the last of the training rows."""
    known, new = Record(train, train), Record(test, train)
    rows, cut = np.flatnonzero(known.is_usable), int((1 - _VALIDATED) * len(train))
    x, y = known.windows(known.values, rows), known.values[rows, : known.sensors]
    runs = np.cumsum((known.places == 0) | (np.arange(len(train)) == cut))
    place = places_in(runs) % (_RUN if runs[-1] == 2 else len(train))
    ahead = (place - min(after, (len(train) - cut) // 4) + 1) * (np.arange(len(train)) >= cut)

    def error(fit: Callable[[], Polynomial]) -> float:
        gaps = (known.free_run(fit(), ahead) - known.values[:, : known.sensors])[ahead > 0]
        return float(np.sqrt(np.square(gaps).mean(0)).mean())

    best = np.argmin([error(fit) for fit in candidates(x[rows < cut], y[rows < cut])])
    found = new.free_run(list(candidates(x, y))[best](), new.places - after + 1)
    return found * new.scale[: new.sensors] + new.mean[: new.sensors]


def two_lags(train: Sequences, test: Sequences) -> np.ndarray:
    """The first sensor's rise from its first value, as the first action behind two lags."""

    def run(data: Sequences, gain: float, *constants: float) -> np.ndarray:
        found = []
        for rows in np.split(np.arange(len(data)), np.flatnonzero(np.diff(data.recordings())) + 1):
            x = np.asarray(data.actions)[rows, 0]
            for pole in np.exp(-1 / np.abs(constants)):
                x = signal.lfilter([0, 1 - pole], [1, -pole], x)
            found.append(data.observations[rows[0], 0] + gain * x)
        return np.concatenate(found)

    fit = optimize.least_squares(lambda p: run(train, *p) - train.observations[:, 0], [1, 100, 10])
    return run(test, *fit.x)
