"""The prediction errors of one column's equation, and their minimisation (Levenberg-Marquardt).

The equation is y = f(inputs) + w, where f is linear, with perhaps one hidden layer beside it. The
noise w is ARMA: its moving average holds sensor noise, and its autoregression slow disturbances.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg, signal, special

from hcrl.structural.series import FOLDS, Series

# An input is a column at a lag, or the column's value at the START of the recording.
Tap = tuple[int, int]
START = -1
Key = tuple[object, ...]
MOST_GIVEN = 32
_LARGEST_ROOT, _TOLERANCE, _MOST_PAIRED = 0.9995, 0.3, 4


class Form(NamedTuple):
    """What an equation is made of.

    Attributes:
        bent: the inputs that act nonlinearly: through `units` hidden units or, with none, through
            a few fixed shapes that stand in for those while the rest is chosen.
        ar, ma: the orders of the noise.
        runs_freely: whether the errors are those of a free run (output error), and not of a step.
        noisy: inputs whose own innovation is a regressor, which takes their sensor noise out.
        has_cycles: whether the problem's cycles are regressors.
        levels: the precision of a random offset in each recording, or 0 for none.
    """

    taps: tuple[Tap, ...]
    bent: tuple[Tap, ...] = ()
    units: int = 0
    ar: int = 0
    ma: int = 0
    runs_freely: bool = False
    noisy: tuple[Tap, ...] = ()
    has_cycles: bool = True
    levels: float = 0.0


class Problem(NamedTuple):
    """`target` [row] is to be explained on some `rows` of a series.

    `cycles` [column, row] and `innovations` are regressors while fitting only.
    """

    series: Series
    column: int
    rows: np.ndarray
    target: np.ndarray
    cycles: np.ndarray
    innovations: Mapping[int, np.ndarray]
    weight_decay: float

    def tap(self, tap: Tap) -> np.ndarray:
        return self.series.standard[tap[0], rows_of(self.series, self.rows, tap[1])]

    @property
    def folds(self) -> np.ndarray:
        return self.series.folds[self.rows]

    @property
    def given(self) -> int:
        """How many rows tell the state that a free run starts from."""
        return int(np.clip(len(self.rows) / max(len(self.starts), FOLDS) / 10, 4, MOST_GIVEN))

    def from_the_start(self) -> "Problem":
        """With each episode's first rows too."""
        series, flags = self.series, self.series.flags[:, self.series.owner[self.column]]
        early = (series.places > 0) & (series.places < series.places[self.rows].min())
        early &= (flags == flags[self.rows[0]]) & np.isin(
            series.episodes, series.episodes[self.rows]
        )
        rows = np.union1d(self.rows, np.flatnonzero(early))
        return self._replace(rows=rows, target=series.standard[self.column, rows])

    @property
    def starts(self) -> np.ndarray:
        """Where each run of consecutive rows begins."""
        is_new = (np.diff(self.rows) != 1) | (np.diff(self.series.episodes[self.rows]) != 0)
        return np.r_[0, np.flatnonzero(is_new) + 1]


def rows_of(series: Series, rows: np.ndarray, lag: int) -> np.ndarray:
    """The rows that a tap of this lag reads."""
    return series.first_rows[rows] if lag == START else series.earlier(rows, lag)


def is_stable(polynomial: np.ndarray, largest: float = _LARGEST_ROOT) -> bool:
    return bool(np.isfinite(polynomial).all() and (np.abs(np.roots(polynomial)) < largest).all())


def _delayed(x: np.ndarray, steps: int) -> np.ndarray:
    return np.concatenate([np.zeros(steps), x[: len(x) - steps]])


def without_transients(
    x: np.ndarray, poles: np.ndarray, order: int, starts: np.ndarray, given: float | np.ndarray
) -> np.ndarray:
    """`x` [column, row], less the effect of each run's unknown first state.

    That state is estimated from the run's first `given` rows.
    """
    run = np.searchsorted(starts, np.arange(x.shape[1]), "right") - 1
    place = np.arange(x.shape[1]) - starts[run]
    response = np.pad(signal.lfilter([1], poles, np.arange(place.max() + 1) == 0), (order, 0))
    # Once it has died out, the rest of a run is as it was.
    reach = int(np.flatnonzero(np.abs(response) > 1e-9)[-1]) + 1
    near = np.flatnonzero(place < reach)
    basis, heads = (
        response[place[near] + order - np.arange(order)[:, None]],
        np.flatnonzero(place[near] == 0),
    )
    seen = (basis * (place < given)[near])[:, None]
    gram = np.add.reduceat(seen * basis, heads, -1).T + 1e-9 * np.eye(order)
    crossed = np.add.reduceat(seen * x[:, near], heads, -1).transpose(2, 0, 1)
    weights = np.linalg.solve(gram, crossed)
    x[:, near] -= np.einsum("rkc,kr->cr", weights[run[near]], basis)
    return x


class Criterion:
    """The errors of a form, as a function of its parameters: linear, hidden, and then noise."""

    def __init__(self, problem: Problem, form: Form) -> None:
        self.problem, self.form, self.starts = problem, form, problem.starts
        self.count, rows = len(problem.rows), problem.rows
        columns: dict[Key, np.ndarray] = {("tap", tap): problem.tap(tap) for tap in form.taps}
        self.inputs = np.array([columns["tap", tap] for tap in form.bent]).reshape(-1, self.count)
        columns["bias",] = np.ones(self.count)
        self.kept = len(columns)
        columns |= {("cycle", i): wave for i, wave in enumerate(problem.cycles) if form.has_cycles}
        recordings = problem.series.recordings[rows]
        for each in np.unique(recordings).tolist() if form.levels else ():
            columns["level", each] = 1.0 * (recordings == each)
        for tap in form.noisy:
            columns["noise", tap] = problem.innovations[tap[0]][
                problem.series.earlier(rows, tap[1])
            ]
        if not form.units:
            for tap, x in zip(form.bent, self.inputs, strict=True):
                columns["square", tap], columns["tanh", tap] = x**2, np.tanh(1.5 * x)
            for a, b in combinations(form.bent[:_MOST_PAIRED], 2):
                columns["product", a, b] = columns["tap", a] * columns["tap", b]
        self.x = np.array(list(columns.values()))
        hidden = form.units * (len(form.bent) + 2)
        noise = [("ar", i) for i in range(form.ar)] + [("ma", i) for i in range(form.ma)]
        self.keys: list[Key] = [*columns, *(("hidden", i) for i in range(hidden)), *noise]
        self.hidden = slice(len(columns), len(columns) + hidden)
        self.own = {
            lag: i
            for i, (column, lag) in enumerate(form.taps)
            if column == problem.column and lag > 0
        }
        self.order = max(self.own, default=0) if form.runs_freely else max(form.ar, form.ma)
        # Fitted to a whole free run, a slow first state would stand in for the plant's own level.
        self.given = problem.given if form.runs_freely else np.inf
        self.precision = np.array([form.levels * (key[0] == "level") for key in self.keys])

    def start(self, known: Mapping[Key, float]) -> np.ndarray:
        return np.array([known.get(key, 0.0) for key in self.keys])

    def own_polynomial(self, theta: np.ndarray) -> np.ndarray:
        """That of the column's own past: 1, and minus its weight at each lag."""
        found = np.r_[1.0, np.zeros(max(self.own, default=0))]
        found[list(self.own)] = -theta[list(self.own.values())]
        return found

    def noise_polynomials(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.form.runs_freely:
            return np.ones(1), self.own_polynomial(theta)
        ar, ma = np.split(theta[self.hidden.stop :], [self.form.ar])
        return np.r_[1, -ar], np.r_[1, ma]

    def layer(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The hidden layer's weights [input, unit] and biases, and the weights of its output."""
        parts = theta[self.hidden].reshape(len(self.form.bent) + 2, self.form.units)
        return parts[:-2], parts[-2], parts[-1]

    def activations(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hidden units [unit, row], and their slopes."""
        weights, biases, _ = self.layer(theta)
        total = weights.T @ self.inputs + biases[:, None]
        gate = special.expit(total)
        return total * gate, gate * (1 + total * (1 - gate))

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        """The noise w."""
        found = self.problem.target - theta[: len(self.x)] @ self.x
        return (
            found - self.layer(theta)[2] @ self.activations(theta)[0] if self.form.units else found
        )

    def errors(self, theta: np.ndarray) -> np.ndarray | None:
        """None if the noise is not stationary and invertible."""
        ar, ma = self.noise_polynomials(theta)
        if not self.order:
            return self.residuals(theta)
        if not (is_stable(ar) and is_stable(ma)):
            return None
        found = signal.lfilter(ar, ma, self.residuals(theta))[None]
        return without_transients(found, ma, self.order, self.starts, self.given)[0]

    def jacobian(self, theta: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """[parameter, row]: how fast the errors fall."""
        found, (ar, ma) = np.empty((len(theta), self.count)), self.noise_polynomials(theta)
        found[: len(self.x)], last = self.x, self.hidden.stop
        if units := self.form.units:
            values, slopes = self.activations(theta)
            slopes *= self.layer(theta)[2][:, None]
            own = found[self.hidden].reshape(-1, units, self.count)
            own[:-2], own[-2], own[-1] = self.inputs[:, None] * slopes, slopes, values
        if not self.order:
            return found
        for lag, i in self.own.items() if self.form.runs_freely else ():
            found[i] -= _delayed(errors, lag)
        found[:last] = signal.lfilter(ar, ma, found[:last])
        earlier = [_delayed(self.residuals(theta), i + 1) for i in range(self.form.ar)]
        earlier += [_delayed(errors, i + 1) for i in range(self.form.ma)]
        if earlier:
            found[last:] = signal.lfilter([1], ma, earlier)
        return without_transients(found, ma, self.order, self.starts, self.given)

    def deviance(self, theta: np.ndarray, errors: np.ndarray | None) -> float:
        if errors is None or not np.isfinite(total := errors @ errors):
            return np.inf
        return float(len(errors) * np.log(total / len(errors) + 1e-14) + self.precision @ theta**2)

    def _step(
        self,
        theta: np.ndarray,
        gram: np.ndarray,
        slope: np.ndarray,
        variance: float,
        damping: float,
    ) -> np.ndarray:
        gram = gram + np.diag(variance * self.precision)
        size = np.sqrt(gram.diagonal().clip(0) + 1e-12 * self.count)
        matrix = gram / size / size[:, None] + damping * np.eye(len(gram))
        wanted = (slope - variance * self.precision * theta) / size
        return theta + linalg.lapack.dposv(matrix, wanted)[1] / size

    def minimise(self, theta: np.ndarray, steps: int) -> "Fit":
        errors, damping = self.errors(theta), 1e-4 if self.form.units else 1e-9
        best, idle = self.deviance(theta, errors), 0
        for _ in range(steps):
            if errors is None:
                break
            jacobian, before = self.jacobian(theta, errors), best
            system = jacobian @ jacobian.T, jacobian @ errors, float(errors.var())
            while damping < 1e3:
                trial = self._step(theta, *system, damping)
                if (value := self.deviance(trial, own := self.errors(trial))) < best:
                    theta, errors, best, damping = trial, own, value, max(damping / 8, 1e-11)
                    break
                if value < best + 1e-3:
                    break
                damping *= 6 if self.form.units else 30
            idle = idle + 1 if before - best < _TOLERANCE else 0
            if idle > bool(self.form.units) or not (self.order or self.form.units):
                break
        return Fit(self, theta, best)

    def without_each_fold(self, theta: np.ndarray) -> np.ndarray:
        """[fold, parameter]: a Gauss-Newton step from `theta`, on all the other folds."""
        errors = self.errors(theta)
        assert errors is not None
        jacobian, folds = self.jacobian(theta, errors), self.problem.folds
        gram, slope, found = jacobian @ jacobian.T, jacobian @ errors, []
        for fold in range(FOLDS):
            own, rest = jacobian[:, folds == fold], folds != fold
            others = gram - own @ own.T
            # A regressor of this fold alone, such as its recording's cycle, keeps its weight.
            others += np.diag(gram.diagonal() * (others.diagonal() < 1e-6 * gram.diagonal()))
            system = others, slope - own @ errors[~rest], float(errors.var())
            trials = (
                (self._step(theta, *system, 1e-6 * 30.0**i) for i in range(5))
                if self.form.units
                else (theta + (self._step(theta, *system, 1e-11) - theta) / 2**i for i in range(4))
            )
            found.append(theta)
            for trial in trials if rest.any() else ():
                if (new := self.errors(trial)) is not None and (
                    self.deviance(trial, new[rest]) <= self.deviance(theta, errors[rest])
                ):
                    found[-1] = trial
                    break
        return np.array(found)


class Fit(NamedTuple):
    criterion: Criterion
    theta: np.ndarray
    deviance: float

    @property
    def form(self) -> Form:
        return self.criterion.form

    @property
    def known(self) -> dict[Key, float]:
        return dict(zip(self.criterion.keys, self.theta.tolist(), strict=True))

    @property
    def cost(self) -> float:
        """The Bayesian information criterion. A run's unknown first state costs as in Akaike's."""
        own = self.criterion
        return (
            self.deviance
            + (np.log(own.count) + 2) * len(self.theta)
            + 2 * own.order * len(own.starts)
        )
