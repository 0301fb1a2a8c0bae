"""Robust least squares over the terms of rules, and the choice of a next term among many."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.rules.expressions import Expression, term_of
from hcrl.dcnet.rules.problem import Problem, rule_cost
from hcrl.dcnet.rules.rule import Firings, Rule, by_target, effect, firings
from hcrl.dcnet.rules.scenes import View
from hcrl.dcnet.rules.truths import Sample

# The loss is that of Student's t with about one degree of freedom.
_TAIL, _RIDGE, _COOLING = 1.5, 1e-10, (30, 8, 3, 1, 1, 1)


class Fit(NamedTuple):
    """`residual` is [column, row], and `length` that of the description, in nats."""

    rules: tuple[Rule, ...]
    residual: np.ndarray
    loss: float
    length: float


class Regression:
    """A sample of a problem's steps, on which errors under `scale` count as noise."""

    def __init__(self, problem: Problem, sample: Sample, scale: float) -> None:
        self.problem, self.sample, self.scale = problem, sample, scale
        self.targets, self.weights = problem.targets[sample.places], sample.weights
        self.change = (problem.outcome - problem.now)[:, sample.places]
        self._nodes: dict[tuple, tuple[Firings, View]] = {}
        self._columns: dict[tuple, np.ndarray] = {}

    def nodes(self, rule: Rule, entities: int = 0) -> tuple[Firings, View]:
        key = rule.conditions, max(entities, rule.arity)
        if key not in self._nodes:
            found = firings(rule, self.problem.scenes, self.targets, entities)
            if len(self._nodes) > 40:
                self._nodes.clear()
            self._nodes[key] = found, View(self.problem.scenes, found.rows, self.problem.columns)
        return self._nodes[key]

    def design(self, rules: Sequence[Rule]) -> np.ndarray:
        """[term, column, row]: each term's sum over the nodes on a row."""
        found = [np.zeros((0, *self.change.shape))]
        for rule in rules:
            for _, term in rule.terms:
                if (key := (rule.conditions, rule.arity, term)) not in self._columns:
                    nodes, view = self.nodes(rule)
                    own = by_target(effect(term, view), nodes.places, len(self.targets))
                    self._columns[key] = own[None]
                found.append(self._columns[key])
        return np.concatenate(found)

    def losses(self, residual: np.ndarray) -> np.ndarray:
        return _TAIL * np.log1p((residual**2).sum(0) / self.scale**2)

    def trust(self, residual: np.ndarray, scale: float) -> np.ndarray:
        """Each row's weight in a step of reweighted least squares."""
        return self.weights / (1 + (residual**2).sum(0) / scale**2)

    def _solved(self, design: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the inverse of the terms' weighted products."""
        flat, weighted = (
            (each.reshape(len(design), -1) for each in (design, design * weights))
            if len(design)
            else [np.zeros((0, self.change.size))] * 2
        )
        gram = weighted @ flat.T
        scales = (np.diag(gram) > 0) / np.sqrt(np.diag(gram) + 1e-200)
        unit = gram * scales * scales[:, None] + _RIDGE * np.eye(len(gram))
        inverse = np.linalg.inv(unit) * scales * scales[:, None]
        return inverse @ (weighted @ self.change.ravel()), inverse

    def scored(self, rules: Sequence[Rule]) -> Fit:
        """With the coefficients that they have."""
        coefficients = np.array([each for rule in rules for each, _ in rule.terms])
        residual = self.change - np.tensordot(coefficients, self.design(rules), 1)
        loss = float(self.weights @ self.losses(residual))
        return Fit(tuple(rules), residual, loss, loss + sum(map(rule_cost, rules)))

    def fit(self, rules: Sequence[Rule], cooling: Sequence[float] = _COOLING) -> Fit:
        """All coefficients together, from those that they have, through ever finer scales."""
        design, start = self.design(rules), self.scored(rules)
        residual = start.residual
        for factor in cooling:
            coefficients, _ = self._solved(design, self.trust(residual, factor * self.scale))
            residual = self.change - np.tensordot(coefficients, design, 1)
        loss, values = float(self.weights @ self.losses(residual)), iter(coefficients.tolist())
        if not loss < start.loss:
            return self.fit(rules, (1, 1, 1)) if cooling[0] > 1 else start
        fitted = (replace(r, terms=tuple((next(values), t) for _, t in r.terms)) for r in rules)
        return Fit(tuple(fitted), residual, loss, loss + start.length - start.loss)

    def next_terms(
        self,
        fit: Fit,
        rule: Rule,
        entities: int,
        directions: Sequence[Expression],
        factors: Sequence[Expression],
        simple: int,
    ) -> list[tuple[float, Expression]]:
        """The products that would lower the loss most where `rule` fires, with how much, roughly.

        One is best among the faint errors and one among the gross ones, both of all `factors` and
        of the first `simple` ones.
        """
        nodes, view = self.nodes(rule, entities)
        if not len(nodes.places):
            return []
        rows, terms = self._products(nodes, view, directions, factors)
        design, found = self.design(fit.rules), []
        usual = np.sqrt(np.mean((fit.residual[:, rows] ** 2).sum(0)))
        for scale in {self.scale, max(2 * usual, self.scale)}:
            weights = self.trust(fit.residual, scale)
            coefficients, inverse = self._solved(design, weights)
            residual = (self.change - np.tensordot(coefficients, design, 1))[:, rows]
            root = np.sqrt(weights[rows])[:, None]
            flat = (terms * root[..., None].astype(np.float32)).reshape(-1, terms.shape[-1])
            known = (
                np.concatenate([design[..., rows], residual[None]]).T * root[..., None]
            ).reshape(len(flat), -1)
            products = (known.astype(np.float32).T @ flat).astype(float)
            whole = np.einsum("ij,ij->j", flat, flat).astype(float)
            own = whole - (products[:-1] * (inverse @ products[:-1])).sum(0)
            gains = np.nan_to_num(products[-1] ** 2 / (np.maximum(own, 0) + 1e-5 * whole + 1e-300))
            lost = self.weights[rows] @ self.losses(fit.residual[:, rows])
            for own in (gains, gains[: simple * len(directions)]):
                # Of terms that gain about as much, the first is the simplest.
                index = int(np.argmax(own >= 0.995 * own.max()))
                share = min(own[index] / ((known[:, -1] ** 2).sum() + 1e-300), 1)
                factor, direction = divmod(index, len(directions))
                found.append((float(share * lost), term_of(factors[factor], directions[direction])))
        return found

    def _products(
        self,
        nodes: Firings,
        view: View,
        directions: Sequence[Expression],
        factors: Sequence[Expression],
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have nodes, and [row, column, product] each one's sum over those."""
        rows, first, index = np.unique(nodes.places, return_index=True, return_inverse=True)
        seat = np.arange(len(index)) - first[index]

        def seated(values: np.ndarray) -> np.ndarray:
            """[row, seat, value] from [value, node], with each value's largest at about 1."""
            values = np.nan_to_num(values, copy=False, posinf=0, neginf=0)
            found = np.zeros((len(rows), seat.max() + 1, len(values)), np.float32)
            found[index, seat] = values.T
            return found

        def normalised(values: np.ndarray) -> np.ndarray:
            return values / (np.fmax.reduce(np.abs(values).ravel()) + 1e-300)

        scalars = seated(
            np.stack([normalised(np.broadcast_to(view[f], index.shape)) for f in factors])
        )
        vectors = seated(
            np.stack([normalised(effect(d, view)) for d in directions], 1).reshape(-1, len(index))
        )
        sums = (scalars.swapaxes(1, 2) @ vectors).reshape(
            len(rows), len(factors), -1, len(directions)
        )
        return rows, sums.swapaxes(1, 2).reshape(len(rows), len(self.change), -1)
