"""The performance graph (Algorithm 1): which parts of the model each task's score depends on.

Causes are screened by the kernel test of conditional independence (Zhang et al., 2011), with a
gamma null, and weighed by NOTEARS (Zheng et al., 2018), a sparse linear model without cycles.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import networkx as nx
import numpy as np
import pandas as pd
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from scipy.stats import gamma

WINDOW = 100
# CUSUM's allowance and alarm, in least effects.
_ALLOWANCE, _ALARM = 0.75, 2.5
_FEWEST, _LEVEL, _BASE = 12, 0.01, ""
_RIDGE = 1e-3
_ACYCLIC, _HARDEST = 1e-6, 1e10


@dataclass(frozen=True)
class PerformanceGraph:
    """A linear structural model from levers, such as a primitive's presence, to tasks' scores.

    Attributes:
        least: the smallest change of a score that counts as an effect.
        records: the last trials, each with its levers and its scores. An absent lever is 0.
        equations: for each task, the weight of each of its causes, and under "" its intercept.
        sums: for each task, CUSUM's upper and lower sum of what its equation misses.
    """

    tasks: list[str]
    least: float
    records: list[dict[str, float]] = field(default_factory=list)
    equations: dict[str, dict[str, float]] = field(default_factory=dict)
    sums: dict[str, list[float]] = field(default_factory=dict)

    @property
    def edges(self) -> list[tuple[str, str, float]]:
        each = self.equations.items()
        return [(cause, task, w) for task, own in each for cause, w in own.items() if cause]

    @property
    def levers(self) -> set[str]:
        """Those in the window, and those that have an edge."""
        names = {name for each in (*self.records, *self.equations.values()) for name in each}
        return names - {*self.tasks, _BASE}

    def effects(self, lever: str) -> dict[str, float]:
        """The total effect of one unit more of `lever` on each task that it reaches."""
        total = {lever: 1.0}
        for _ in self.tasks:
            total = {lever: 1.0} | {
                task: sum(weight * total.get(cause, 0) for cause, weight in own.items())
                for task, own in self.equations.items()
            }
        return {task: effect for task, effect in total.items() if effect and task != lever}

    def observe(self, record: Mapping[str, float]) -> "PerformanceGraph":
        """Search for the causes of the tasks whose scores have shifted, and refit the others."""
        graph = replace(self, records=[*self.records, dict(record)][-WINDOW:])
        table = pd.DataFrame(graph.records).fillna(0).assign(**{_BASE: 1.0})
        sums = {task: self._cusum(task, record) for task in self.tasks}
        shifted = [task for task in self.tasks if max(sums[task]) > _ALARM * self.least]
        equations = {task: self.equations.get(task, {_BASE: record[task]}) for task in self.tasks}
        if len(table) < _FEWEST:
            return replace(graph, equations=equations, sums=sums)
        for task, causes in self._find_causes(table, shifted).items():
            # A lever that has not moved within the window cannot be tested, and keeps its edge.
            kept = {c: w for c, w in equations[task].items() if not _varies(table, c)}
            equations[task], sums[task] = dict.fromkeys(causes, 0.0) | kept, [0.0, 0.0]
        equations = {task: _refit(table, task, own, self.least) for task, own in equations.items()}
        return replace(graph, equations=equations, sums=sums)

    def _cusum(self, task: str, record: Mapping[str, float]) -> list[float]:
        own = self.equations.get(task, {_BASE: record[task]})
        missed = record[task] - sum(w * record.get(c, c == _BASE) for c, w in own.items())
        upper, lower = self.sums.get(task, (0.0, 0.0))
        allowance = _ALLOWANCE * self.least
        return [max(upper + missed - allowance, 0), max(lower - missed - allowance, 0)]

    def _find_causes(self, table: pd.DataFrame, shifted: list[str]) -> dict[str, list[str]]:
        """Only levers and shifted tasks can be causes of a shifted task, so no cycle arises."""
        shifted = [task for task in shifted if _varies(table, task)]
        levers = [name for name in table if name not in self.tasks and _varies(table, name)]
        causes = {task: _candidates(table, task, levers, shifted, self.least) for task in shifted}
        names = list(dict.fromkeys([*shifted, *(name for own in causes.values() for name in own)]))
        if len(names) < 2:
            return causes
        allowed = np.array([np.isin(names, causes.get(effect, [])) for effect in names]).T
        values = table[names].to_numpy()
        weights = notears(values / values.std(0), allowed)
        return {
            task: [names[i] for i in weights[:, j].nonzero()[0]] for j, task in enumerate(shifted)
        }


def _varies(table: pd.DataFrame, name: str) -> bool:
    return name in table and bool(np.ptp(table[name].to_numpy()) > 1e-9)


def _candidates(
    table: pd.DataFrame, task: str, levers: list[str], others: list[str], least: float
) -> list[str]:
    """The levers that moved when the score did, less those independent of it given the rest."""
    values = {name: table[name].to_numpy() for name in (*levers, *others)}
    has_jumped = np.abs(np.diff(values[task])) > least

    def depends(name: str, given: list[str]) -> bool:
        rest = np.array([values[each] for each in given if each != name]).reshape(-1, len(table))
        return independence(values[name], values[task], rest.T) < _LEVEL

    moved = [lever for lever in levers if np.diff(values[lever])[has_jumped].any()]
    found = [lever for lever in moved if depends(lever, moved)]
    return found + [other for other in others if other != task and depends(other, moved)]


def _refit(
    table: pd.DataFrame, task: str, equation: dict[str, float], least: float
) -> dict[str, float]:
    """Least squares on the window, without the causes whose effect is then too small."""
    free = [_BASE, *(name for name in equation if _varies(table, name))]
    fixed = {name: weight for name, weight in equation.items() if name not in free}
    inputs = np.array([table[name].to_numpy() for name in free]).T
    known = sum(weight * table[name].iloc[0] for name, weight in fixed.items() if name in table)
    weights = np.linalg.lstsq(inputs, table[task].to_numpy() - known)[0]
    sizes = np.abs(weights[1:]) * np.ptp(inputs[:, 1:], axis=0)
    if sizes.min(initial=np.inf) < least:
        weakest = free[1 + sizes.argmin()]
        return _refit(table, task, {c: w for c, w in equation.items() if c != weakest}, least)
    return fixed | dict(zip(free, weights.tolist(), strict=True))


def _kernel(values: np.ndarray) -> np.ndarray:
    """A centred Gaussian kernel on [row, variable], as wide as the median distance."""
    squares = pdist(values / np.maximum(values.std(0), 1e-12), "sqeuclidean")
    width = np.median(squares[squares > 0]) if squares.any() else 1.0
    kernel = np.exp(-squareform(squares) / (2 * width))
    return kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()


def independence(first: np.ndarray, second: np.ndarray, given: np.ndarray) -> float:
    """The p-value of `first` [row] being independent of `second`, given [row, variable]."""
    beyond = np.eye(len(given))
    if given.shape[1]:
        beyond = _RIDGE * np.linalg.inv(_kernel(given) + _RIDGE * beyond)
    ours, theirs = (beyond @ _kernel(each[:, None]) @ beyond for each in (first, second))
    products = ours * theirs
    # Under the null, the rows of one residual may be shuffled against those of the other.
    mean = np.trace(ours) * np.trace(theirs) / len(given)
    variance = 2 * (ours**2).sum() * (theirs**2).sum() / len(given) ** 2
    if variance < 1e-24:
        return 1.0
    return float(gamma.sf(products.sum(), mean**2 / variance, scale=variance / mean))


def notears(
    data: np.ndarray, allowed: np.ndarray, sparsity: float = 0.01, threshold: float = 0.01
) -> np.ndarray:
    """Weights [cause, effect] for `data` [row, variable], which are 0 where not `allowed`."""
    covariance, places = np.cov(data.T, bias=True), np.nonzero(allowed)

    def matrix(halves: np.ndarray) -> np.ndarray:
        """The positive parts less the negative ones, so that the L1 norm is smooth."""
        weights = np.zeros(allowed.shape)
        weights[places] = np.subtract(*halves.reshape(2, -1))
        return weights

    def objective(halves: np.ndarray, penalty: float, price: float) -> tuple[float, np.ndarray]:
        weights = matrix(halves)
        left, walks = np.eye(len(weights)) - weights, expm(weights**2)
        cycles, pull = np.trace(walks) - len(weights), covariance @ left
        value = (left * pull).sum() / 2 + (penalty / 2 * cycles + price) * cycles
        gradient = ((penalty * cycles + price) * 2 * walks.T * weights - pull)[places]
        return value + sparsity * halves.sum(), np.concatenate([gradient, -gradient]) + sparsity

    halves, penalty, price, cycles = np.zeros(2 * len(places[0])), 1.0, 0.0, np.inf
    while len(halves) and cycles > _ACYCLIC and penalty < _HARDEST:
        options = {"jac": True, "method": "L-BFGS-B", "bounds": [(0, 5)] * len(halves)}
        halves = minimize(objective, halves, (penalty, price), **options).x
        before, cycles = cycles, np.trace(expm(matrix(halves) ** 2)) - len(allowed)
        price += penalty * cycles
        penalty *= 10 if cycles > before / 4 else 1
    weights = matrix(halves)
    weights[np.abs(weights) < threshold] = 0
    return _acyclic(weights)


def _acyclic(weights: np.ndarray) -> np.ndarray:
    """Cut each cycle that the tolerance has left at its weakest edge."""
    while cycle := next(nx.simple_cycles(nx.DiGraph(weights)), None):
        edges = zip(cycle, np.roll(cycle, -1), strict=True)
        weights[min(edges, key=lambda edge: abs(weights[edge]))] = 0
    return weights
