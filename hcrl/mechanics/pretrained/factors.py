"""Robust least squares on a sparse factor graph, by Gauss-Newton steps with reweighting.

A variable is a named array, real or complex. A complex number is a vector in the plane.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

Values = dict[str, np.ndarray]
# A variable's name, or that with an index into it.
Reference = str | tuple[str, Any]

_NUDGE, _TAIL, _PROBES = 1e-7, 2.5**2, 24


class Term(NamedTuple):
    """`function` of its `inputs` is added to these `rows` of a factor; by default, to each."""

    function: Callable[..., np.ndarray]
    inputs: Sequence[Reference]
    rows: Any = None


class Factor(NamedTuple):
    """Residuals that should be about as large as `scale`. The first term has all the rows.

    Attributes:
        name: that of the scale that it tells about, if it does.
        tail: 0 for a Gaussian, 0.5 for a convex robust loss, and 1 for Cauchy's.
        weight: what a row counts for; under 1 where rows repeat each other's errors.
    """

    name: str
    terms: Sequence[Term]
    scale: Any
    tail: Any = 1.0
    weight: float = 1.0


class Free(NamedTuple):
    """Variables are eliminated in the order of their `rank`, and a step is damped to `stride`."""

    rank: Any
    stride: float


def evaluated(term: Term, values: Values) -> np.ndarray:
    return term.function(*(values[name][index] for name, index in _references(term)))


def residuals(factor: Factor, values: Values) -> np.ndarray:
    """[row, ...], before scaling."""
    total = np.array(evaluated(factor.terms[0], values))
    for term in factor.terms[1:]:
        rows = np.arange(len(total)) if term.rows is None else term.rows
        np.add.at(total, rows, evaluated(term, values))
    return total


def _references(term: Term) -> list[tuple[str, Any]]:
    return [(each, ()) if isinstance(each, str) else each for each in term.inputs]


def _real(values: np.ndarray) -> np.ndarray:
    """[row, component]."""
    values = np.atleast_1d(values)
    flat = np.ascontiguousarray(values).reshape(len(values), int(np.prod(values.shape[1:])))
    return flat.view(float)


class Linearised:
    """The factors around `values`. What is not `free` stays as it is."""

    def __init__(self, factors: Sequence[Factor], values: Values, free: Mapping[str, Free]) -> None:
        self.values, self.factors = values, factors
        shapes = {n: (*values[n].shape, 1 + np.iscomplexobj(values[n])) for n in free}
        ranks = [np.broadcast_to(np.asarray(free[n].rank)[..., None], shapes[n]) for n in free]
        order = np.concatenate([each.ravel() for each in ranks]).argsort(kind="stable").argsort()
        parts = np.split(order, np.cumsum([each.size for each in ranks])[:-1])
        self.columns = {n: own.reshape(shapes[n]) for n, own in zip(free, parts, strict=True)}
        damping = np.empty(len(order))
        for name, columns in self.columns.items():
            damping[columns] = free[name].stride ** -2

        entries: list[tuple[np.ndarray, ...]] = []
        self.errors: list[np.ndarray] = []
        self.robust: list[np.ndarray] = []
        count = 0
        for factor in factors:
            scale = np.reshape(factor.scale, (-1, 1))
            error = _real(residuals(factor, values)) / scale
            robust = (1 + (error**2).sum(1) / _TAIL) ** -factor.tail
            gain = np.sqrt(robust * factor.weight)[:, None]
            rows = count + np.arange(error.size).reshape(error.shape)
            for term in factor.terms if error.size else ():
                own = np.s_[:] if term.rows is None else term.rows
                entries += self._slopes(term, rows[own], (gain / scale)[own])
            self.errors.append(error * gain)
            self.robust.append(robust)
            count += error.size
        slopes, *where = map(np.concatenate, zip(*entries, strict=True))
        self.jacobian = sparse.csr_array((slopes, tuple(where)), (count, len(order)))
        normal = self.jacobian.T @ self.jacobian + sparse.diags_array(damping)
        self.solver = splu(normal.tocsc(), "NATURAL", 0.0, options={"SymmetricMode": True})

    def _slopes(
        self, term: Term, rows: np.ndarray, gain: np.ndarray
    ) -> list[tuple[np.ndarray, ...]]:
        """A term has few inputs, so finite differences over all its rows at once are cheap."""
        references = _references(term)
        arguments = [self.values[name][index] for name, index in references]
        moved, columns = [], []
        for k, (name, index) in enumerate(references):
            for part in range(self.columns[name].shape[-1] if name in self.columns else 0):
                nudged = [
                    *arguments[:k],
                    arguments[k] + _NUDGE * (1, 1j)[part],
                    *arguments[k + 1 :],
                ]
                moved.append(_real(term.function(*nudged)))
                columns.append(np.broadcast_to(self.columns[name][index][..., part], len(rows)))
        if not moved:
            return []
        slopes = (np.array(moved) - _real(term.function(*arguments))) * (gain / _NUDGE)
        entry, row, side = kept = np.nonzero(slopes)
        return [(slopes[kept], rows[row, side], np.array(columns)[entry, row])]

    def _split(self, vector: np.ndarray) -> Values:
        """Of [column, ...], the part of each variable."""
        parts = {
            name: np.moveaxis(vector[own], own.ndim - 1, 0) for name, own in self.columns.items()
        }
        return {name: p[0] + 1j * p[1] if len(p) > 1 else p[0] for name, p in parts.items()}

    def stepped(self) -> Values:
        """The values after one step."""
        error = np.concatenate([each.ravel() for each in self.errors])
        change = self._split(self.solver.solve(self.jacobian.T @ error))
        return self.values | {n: np.asarray(self.values[n] - own) for n, own in change.items()}

    def uncertainty(self, seed: int) -> tuple[Values, dict[str, tuple[float, float]]]:
        """Draws [..., draw] of each variable's error, and what the rows say of each named scale.

        That is a sum of squares, and the degrees of freedom that the fit has left to it.
        """
        probes = np.random.default_rng(seed).choice([-1.0, 1.0], (self.jacobian.shape[0], _PROBES))
        draws = self.solver.solve(self.jacobian.T @ probes)
        left = ((probes - self.jacobian @ draws) ** 2).mean(1)
        parts = np.split(left, np.cumsum([each.size for each in self.errors])[:-1])
        evidence: dict[str, tuple[float, float]] = {}
        for factor, error, robust, own in zip(
            self.factors, self.errors, self.robust, parts, strict=True
        ):
            squares, freedom = evidence.get(factor.name, (0.0, 0.0))
            freedom += factor.weight * robust**2 @ own.reshape(error.shape).sum(1)
            evidence[factor.name] = squares + robust @ (error**2).sum(1), freedom
        return self._split(draws), evidence
