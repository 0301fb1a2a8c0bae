"""The router: which tests feed an effect (section IV).

An effect comes with the bindings at which it would help and those at which it would harm. Edges to
it are chosen one at a time, by the fused weights of two channels:

- The symbolic channel weighs a test by how far the effect's helping entails it, times the harm that
  it rules out. Types have settled which tests exist.
- Attention weighs it by the information that it gives, first within the tests of one quantity and
  then between quantities.

Conservation then cuts each edge that carries less information than its description takes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlog1py, xlogy

from hcrl.dcnet.rules.expressions import Expression
from hcrl.dcnet.rules.truths import Truths

_DEPTH, _ENTAILMENT, _LEAST_RATE, _PURE, _ENTROPY_SHARE = 7, 8, 1e-4, 0.995, 0.01


class Wiring(NamedTuple):
    """Tests by their numbers, and the weighted counts of the help and the harm that pass them."""

    tests: tuple[int, ...]
    helps: float
    harms: float
    cost: float

    @property
    def precision(self) -> float:
        return self.helps / (self.helps + self.harms + 1e-300)


def information(helps: Any, harms: Any, rate: float) -> Any:
    """The log-likelihood ratio, in nats, of a cover's own rate of help against `rate`."""
    own = helps / (helps + harms + 1e-300)
    ratio = xlogy(helps, own / rate) + xlog1py(harms, -own * (1 - 1e-12)) - harms * np.log1p(-rate)
    return np.where(own > rate, ratio, 0)


def _merit(helps: Any, harms: Any, cost: Any, rate: float) -> Any:
    """With much data, any test that is faintly related would pay for its description. So each
    also costs a share of the entropy that is left."""
    own = helps / (helps + harms + 1e-300)
    entropy = -xlogy(helps, own) - xlog1py(harms, -own * (1 - 1e-12))
    return information(helps, harms, rate) - cost * (1 + _ENTROPY_SHARE * entropy)


@dataclass(frozen=True, eq=False)
class Router:
    """`good`, `bad` and `once` are bits [binding, word].

    Help counts once for each target, whichever source gives it. Where a target needs it just
    `once`, that of a second source is harm.
    """

    truths: Truths
    good: np.ndarray
    bad: np.ndarray
    once: np.ndarray
    is_symbolic: bool = True

    @cached_property
    def root(self) -> Wiring:
        return self.wiring(())

    @property
    def rate(self) -> float:
        return float(np.clip(self.root.precision, _LEAST_RATE, 0.5))

    def tests_of(self, wiring: Wiring) -> tuple[Expression, ...]:
        return tuple(self.truths.tests[index] for index in wiring.tests)

    def merit(self, wiring: Wiring, rate: float | None = None) -> float:
        return float(_merit(*wiring[1:], rate or self.rate))

    def wiring(self, tests: Sequence[int]) -> Wiring:
        helps, harms = self._counts(
            self._cover(tests), np.full_like(self.good, ~np.uint64(0))[..., None]
        )
        return Wiring(
            tuple(sorted(tests)), helps[0], harms[0], self.truths.costs[list(tests)].sum()
        )

    def _cover(self, tests: Sequence[int]) -> np.ndarray:
        return np.bitwise_and.reduce(self.truths.bits[..., list(tests)], axis=-1)

    def _counts(self, cover: np.ndarray, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each test of `bits`, the help and the harm that pass it and `cover`."""
        weights, good, bad = self.truths.weights, cover & self.good, cover & self.bad
        words = np.flatnonzero(good.any(0))
        passing = bits[:, words] & good[:, words, None]
        helped = np.bitwise_or.reduce(passing, axis=0)
        where = np.nonzero(bad)
        harms = weights[where[1]] @ np.bitwise_count(bits[where] & bad[where][:, None])
        if len(good) > 1 and self.once.any():
            once = self.once[:, words, None] & passing
            rows = np.bitwise_count(np.bitwise_or.reduce(once, axis=0))
            harms += weights[words] @ (np.bitwise_count(once).sum(0, dtype=np.int32) - rows)
        return weights[words] @ np.bitwise_count(helped), harms

    def _extensions(self, parent: Wiring) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        helps, harms = self._counts(self._cover(parent.tests), self.truths.bits)
        return helps, harms, parent.cost + self.truths.costs

    def weights(self, parent: Wiring, helps: np.ndarray, harms: np.ndarray) -> np.ndarray:
        """The fused weight of an edge from each test, from 0 to 1."""
        costs, clusters = self.truths.costs, self.truths.clusters
        gain = np.maximum(information(helps, harms, max(parent.precision, 1e-9) * (1 - 1e-9)), 0)
        attention = _normalised(gain * gain / (gain + costs))
        leader = np.zeros(clusters.max() + 1)
        np.maximum.at(leader, clusters, attention)
        attention *= np.where(attention < leader[clusters], 0.5, 1)
        if not self.is_symbolic:
            return attention
        ruled_out = np.log1p(parent.harms) - np.log1p(harms)
        symbolic = _normalised((helps / parent.helps) ** _ENTAILMENT * ruled_out / np.sqrt(costs))
        return (attention + symbolic) / 2

    def search(self, width: int) -> list[Wiring]:
        """Every wiring that a beam of so many visits."""
        beam, seen = [self.root], {self.root.tests: self.root}
        for _ in range(_DEPTH * bool(self.truths.tests)):
            parents = (each for each in beam if each.helps and each.harms)
            children = {c.tests: c for each in parents for c in self._children(each, width)}
            fresh = [each for tests, each in children.items() if tests not in seen]
            best = max(map(self.merit, seen.values()))
            seen |= children
            # No further test can give more than all of a cover's help without any harm.
            hopeful = (each for each in fresh if self.merit(each._replace(harms=0)) > best / 4)
            beam = sorted(hopeful, key=self.merit, reverse=True)[:width]
        return list(seen.values())

    def _children(self, parent: Wiring, width: int) -> Iterator[Wiring]:
        helps, harms, costs = self._extensions(parent)
        weights = self.weights(parent, helps, harms) * (harms < parent.harms) * (helps > 0)
        purest = np.argmax(helps - 20 * harms - 1e-3 * costs)
        for index in {*np.argsort(-weights)[:width].tolist(), int(purest)}:
            if weights[index] > 0:
                tests = tuple(sorted((*parent.tests, index)))
                yield Wiring(tests, helps[index], harms[index], costs[index])

    def conserved(self, wiring: Wiring, rate: float | None = None) -> Wiring:
        """Cut, move and add edges, while the information gained exceeds their description."""
        rate = rate or self.rate
        while self.truths.tests:
            fewer = [self.wiring([i for i in wiring.tests if i != cut]) for cut in wiring.tests]
            options = list(fewer)
            for parent in (wiring, *fewer):
                helps, harms, costs = self._extensions(parent)
                index = int(np.argmax(_merit(helps, harms, costs, rate)))
                tests = tuple(sorted({*parent.tests, index}))
                options.append(Wiring(tests, helps[index], harms[index], costs[index]))
            best = max(options, key=lambda each: self.merit(each, rate))
            if self.merit(best, rate) <= self.merit(wiring, rate) + 1e-6:
                break
            wiring = best
        return wiring

    def route(self, width: int = 4) -> list[Wiring]:
        """The most informative wiring, and then ever more precise parts of it, if they are real."""
        seen = self.search(width)
        found = [self.conserved(max(seen, key=self.merit))]
        while _LEAST_RATE < (rate := found[-1].precision) < _PURE:
            part = self.conserved(max(seen, key=lambda each: self.merit(each, rate)), rate)
            if (
                self.merit(part, rate) + found[-1].cost <= 2 * self.truths.costs.max(initial=1)
                or part.precision <= rate
            ):
                break
            found.append(part)
        return found


def _normalised(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) / max(values.max(), 1e-300)
