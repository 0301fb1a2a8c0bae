"""From a graph to equations: one for each column that is left alone, and for each soft target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
from ml_collections import ConfigDict
from scipy import optimize, special

from hcrl.structural.discovery.redundancy import Derived
from hcrl.structural.discovery.seasonality import regressors
from hcrl.structural.discovery.state import Structure
from hcrl.structural.discovery.terms import Input, in_stretches, longest_episodes
from hcrl.structural.identification import choice
from hcrl.structural.identification.criterion import Criterion, Form, Problem, Tap
from hcrl.structural.mechanism import ALONE, INTERVENED, QUANTILES, Equation
from hcrl.structural.series import FOLDS, Series

_MOST_ROWS, _FEWEST_SOFT, _SOFT_LEVEL = 20_000, 30, 1e-4
# The least deviation of the noise, as a share of its mean; and the nats a row that its variation
# must gain. The network sees its own column this many deviations outside the data at most.
_LEAST_SCALE, _SCALE_GAIN, _MARGIN = 0.3, 0.03, 0.5


@dataclass(frozen=True)
class Identification:
    """Fits the equations of a series, for several seeds. Only networks differ between those."""

    series: Series
    structure: Structure
    derived: list[Derived]
    config: ConfigDict
    seeds: tuple[int, ...]

    def columns(self) -> list[int]:
        """Those that get equations: not the actions, nor what is constant in a recording."""
        series = self.series
        return np.flatnonzero(~(series.is_action | series.is_static)[series.owner]).tolist()

    def plainer(self) -> "Identification":
        """Without loops, and linear in each variable's own past.

        A loop loses the link that leads back towards the actions, or else its weakest. Errors of
        one step choose those parts, and they can make a free run go astray.
        """
        found, gains = self.structure, dict[tuple[int, int], float]()
        for arc in (arc for arc in found.arcs if arc.cause != arc.effect):
            gains[arc[:2]] = gains.get(arc[:2], 0) + arc.gain
        network, actions = nx.DiGraph(), np.flatnonzero(self.series.is_action).tolist()
        network.add_nodes_from(range(len(self.series.names)))
        layers = nx.bfs_layers(nx.compose(network, nx.DiGraph(list(gains))), actions)
        depth = {i: number for number, layer in enumerate(layers) for i in layer}

        def rank(edge: tuple[int, int]) -> tuple[bool, float]:
            return depth.get(edge[0], 0) > depth.get(edge[1], np.inf), -gains[edge]

        for cause, effect in sorted(gains, key=rank):
            if (cause, effect) in found.required or not nx.has_path(network, effect, cause):
                network.add_edge(cause, effect)

        def kept(inputs: dict[int, list[Input]], own: bool) -> dict[int, list[Input]]:
            return {
                j: [i for i in each if network.has_edge(i.source, j) or (own and i.source == j)]
                for j, each in inputs.items()
            }

        arcs = [arc for arc in found.arcs if arc.cause == arc.effect or network.has_edge(*arc[:2])]
        inputs, bent = kept(found.inputs, True), kept(found.bent, False)
        return replace(self, structure=replace(found, arcs=arcs, inputs=inputs, bent=bent))

    def task(self, column: int) -> tuple[Form, bool]:
        """What a column takes from the graph: a form, and whether it is outside any loop."""
        pairs = [arc[:2] for arc in self.structure.arcs] + self.structure.feedback
        loops = nx.strongly_connected_components(nx.DiGraph(pairs))
        is_open = not any(len(loop) > 1 and self.series.owner[column] in loop for loop in loops)
        return self._form(column), is_open

    def equations(self, column: int) -> Iterator[list[Equation]]:
        """For each regime that the column has an equation in, that of each seed."""
        series, variable = self.series, int(self.series.owner[column])
        form, flags = self._form(column), series.flags[:, variable]
        longest = max((lag for _, lag in form.taps), default=0)
        is_derived = any(each.column == column for each in self.derived)
        longest = (
            0 if is_derived else longest + min(choice.SPARE_LAGS, longest_episodes(series) // 30)
        )
        has_past = series.places >= longest
        rows = np.flatnonzero(has_past & ~flags)
        if len(rows) > 2 * len(form.taps) + FOLDS:
            yield self._fitted(column, ALONE, rows, form, longest)
        # An override that lasts follows itself. Only its first row tells whether it is soft.
        begins = has_past & flags & (series.is_learned | ~np.r_[True, flags[:-1]])
        if self._explains(column, form.taps, np.flatnonzero(begins)):
            yield self._fitted(column, INTERVENED, np.flatnonzero(has_past & flags), form, longest)

    def _form(self, column: int) -> Form:
        for each in (each for each in self.derived if each.column == column):
            return Form(tuple((part, 0) for part in each.parts))
        variable = int(self.series.owner[column])

        def taps(inputs: dict) -> tuple[Tap, ...]:
            own = inputs.get(variable, ())
            return tuple(
                sorted({(int(c), i.lag) for i in own for c in self.series.columns(i.source)})
            )

        every, bent = taps(self.structure.inputs), taps(self.structure.bent)
        return Form(every, every if bent and self.series.is_learned else bent)

    def _explains(self, column: int, taps: tuple[Tap, ...], rows: np.ndarray) -> bool:
        if not taps or len(rows) < _FEWEST_SOFT + 3 * len(taps):
            return False
        problem = self._problem(column, rows)
        x = Criterion(problem, Form(taps, taps)).x
        left = problem.target - np.linalg.lstsq(x.T, problem.target)[0] @ x
        gain = (len(left) - len(x)) * np.log((problem.target.var() + 1e-12) / (left.var() + 1e-12))
        least = 2 * len(left) * self.config.least_gain * self.series.is_learned
        return bool(gain > max(special.chdtri(len(x) - 1, _SOFT_LEVEL), least + len(x)))

    def _problem(self, column: int, rows: np.ndarray) -> Problem:
        series, rows = self.series, in_stretches(rows, _MOST_ROWS)
        wanted = self.structure.cycles.get(int(series.owner[column]), ())
        waves = regressors(series, rows) if wanted else {}
        cycles = np.vstack([np.zeros((0, len(rows))), *(waves[k] for k in wanted if k in waves)])
        target, news = series.standard[column, rows], self.structure.innovations
        return Problem(series, column, rows, target, cycles, news, self.config.weight_decay)

    def _fitted(
        self, column: int, regime: int, rows: np.ndarray, form: Form, longest: int
    ) -> list[Equation]:
        problem, config, is_open = self._problem(column, rows), self.config, self.task(column)[1]
        plain, first = choice.choose(problem, form, longest, is_open, config, self.seeds[0])
        found = [_equation(first, regime, config)]
        for seed in self.seeds[1:]:
            if bent := first.fit.form.bent:
                found.append(
                    _equation(
                        choice.judge(choice.with_network(plain, bent, config, seed)), regime, config
                    )
                )
            else:
                found.append(found[0])
        return found


def _equation(judged: choice.Judged, regime: int, config: ConfigDict) -> Equation:
    own, form = judged.fit.criterion, judged.fit.form
    thetas, count = np.vstack([judged.fit.theta, judged.members]), len(form.taps)
    # What was a regressor while fitting only is noise from here on, but for its mean.
    extra = thetas[:, own.kept : len(own.x)] @ own.x[own.kept :]
    residuals = own.residuals(thetas[0]) + extra[0] - extra[0].mean()
    linear, bias = np.zeros((len(thetas), count, 2)), np.zeros((len(thetas), 2))
    linear[..., 0], bias[:, 0] = thetas[:, :count], thetas[:, count] + extra.mean(1)
    weights, out = (
        np.zeros((len(thetas), count, form.units)),
        np.zeros((len(thetas), form.units, 2)),
    )
    inner, biases, out[..., 0] = map(np.array, zip(*map(own.layer, thetas), strict=True))
    weights[:, [form.taps.index(tap) for tap in form.bent]] = inner

    noise = choice.noise_of(judged.fit, residuals, config.steps)
    ar, ma = noise.criterion.noise_polynomials(noise.theta)
    errors, least, bias[:, 1] = noise.criterion.errors(noise.theta), 1.0, -30.0
    assert errors is not None
    features = np.vstack([own.x[: own.kept], own.activations(thetas[0])[0]])
    size = float(residuals.std())
    if (
        not noise.criterion.order
        and size > 1e-4
        and (spread := _spread(features, residuals / size, size)) is not None
    ):
        least, errors = (
            _LEAST_SCALE * size,
            residuals / (_LEAST_SCALE * size + np.logaddexp(0, spread @ features)),
        )
        linear[..., 1], bias[:, 1], out[..., 1] = spread[:count], spread[count], spread[count + 1 :]
    is_own = np.array([tap[0] == own.problem.column for tap in form.taps], bool)
    ranges = np.where(
        is_own,
        [[own.problem.target.min() - _MARGIN], [own.problem.target.max() + _MARGIN]],
        [[-1e6], [1e6]],
    )
    # Each draw stands for an equal share of the errors, so that rare large ones keep their weight.
    draws = np.sort(errors)[((np.arange(QUANTILES) + 0.5) * len(errors) / QUANTILES).astype(int)]
    draws = (draws - draws.mean()) * errors.std() / (draws.std() + 1e-12)
    return Equation(
        column=own.problem.column,
        regime=regime,
        taps=np.array(form.taps, int).reshape(-1, 2),
        ranges=ranges.T,
        linear=linear,
        bias=bias,
        layers={"weights_0": weights, "biases_0": biases},
        out=out,
        least=least,
        ar=-ar[1:],
        ma=ma[1:],
        draws=draws,
        validation=0.5 * float(np.log(2 * np.pi * np.e * judged.step_error + 1e-12)),
    )


def _spread(features: np.ndarray, errors: np.ndarray, size: float) -> np.ndarray | None:
    """Weights under which the noise's deviation is its least plus softplus(weights @ features).

    None unless that predicts the rows of the second half better than a constant does.
    """

    def loss(weights: np.ndarray, x: np.ndarray, e: np.ndarray) -> tuple[float, np.ndarray]:
        total = weights @ x + first
        scale = _LEAST_SCALE + np.logaddexp(0, total) / size
        slope = (1 - (e / scale) ** 2) / scale * special.expit(total) / size
        value = (0.5 * (e / scale) ** 2 + np.log(scale)).sum() + 0.5 * weights @ weights
        return value / len(e), (x @ slope + weights) / len(e)

    def fitted(rows: slice) -> np.ndarray:
        arguments, start = (features[:, rows], errors[rows]), np.zeros(len(features))
        return optimize.minimize(
            loss, start, arguments, "L-BFGS-B", True, options={"maxiter": 40}
        ).x

    first, half = np.log(np.expm1((1 - _LEAST_SCALE) * size)), len(errors) // 2
    squares = errors**2 - 1
    explained = np.linalg.lstsq(features.T, squares)[0] @ features
    if explained.var() < _SCALE_GAIN * squares.var() / 2:
        return None
    held = features[:, half:], errors[half:]
    if loss(fitted(slice(half)), *held)[0] > loss(np.zeros(len(features)), *held)[0] - _SCALE_GAIN:
        return None
    return fitted(slice(None)) + first * (np.ptp(features, axis=1) == 0) * (features[:, 0] == 1)
