"""What the learning of one equation is given, and the steps that counts and formulas share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.rules.expressions import Expression, arity, parts, size, uses
from hcrl.dcnet.rules.grammar import QUANTILES, TRUTH, Grammar, Quantity, term_cost
from hcrl.dcnet.rules.rule import Firings, Rule, firings
from hcrl.dcnet.rules.scenes import Scenes, View, cells_of
from hcrl.dcnet.rules.truths import Sample, Truths, bound, compared, tabulate, threshold_of

ABSTRACTION_COST, _MOST_FOR_TRIPLES = 4.0, 16


class Scope(NamedTuple):
    """How many entities a rule binds, and whether it may read earlier steps."""

    entities: int
    waits: bool = False


class Table(NamedTuple):
    """A sample's bindings [binding, row], which of them exist, and the tests on them."""

    view: View
    exists: np.ndarray
    weights: np.ndarray
    quantities: list[Quantity]
    truths: Truths

    def with_more(self, quantities: Sequence[Quantity], around: np.ndarray) -> Truths:
        """Its tests, those of `quantities`, and thresholds that fit the bindings `around`."""
        own = [each for each in self.quantities if each.cuts == QUANTILES]
        fitted = tabulate(self.view, self.exists, self.weights, own, around & self.exists)
        return self.truths.joined(fitted).joined(tabulate(*self[:3], quantities))


@dataclass(frozen=True, eq=False)
class Problem:
    """The steps of one kind of entity, and what became of some of its columns.

    Attributes:
        targets: the rows of `scenes` that have a next step.
        outcome: [column, target]; the next values.
        known: rules of other equations, whose parts may serve again.
        conditions: those of the same kind's other equations, which may hold here too.
        abstractions: conjunctions that recur in those, and cost no more than one test.
        reads_next: whether tests may read what earlier stages have made of the next step.
        has_triples: whether rules may bind three entities.
    """

    scenes: Scenes
    grammar: Grammar
    columns: tuple[int, ...]
    targets: np.ndarray
    outcome: np.ndarray
    rng: np.random.Generator
    known: Sequence[Rule] = ()
    conditions: Sequence[tuple[Expression, ...]] = ()
    abstractions: Sequence[Expression] = ()
    reads_next: bool = False
    has_triples: bool = True

    @cached_property
    def now(self) -> np.ndarray:
        return self.scenes.values[cells_of(self.columns, self.targets)]

    @property
    def tiers(self) -> list[list[Scope]]:
        """The scopes to search, the likelier and cheaper first."""
        size = self.scenes.size
        tiers = [[Scope(1), Scope(2)], [Scope(1, True), Scope(2, True)], [Scope(3)]]
        most = size if size <= _MOST_FOR_TRIPLES and self.has_triples else 2
        tiers = [[scope for scope in tier if scope.entities <= min(most, size)] for tier in tiers]
        return list(filter(None, tiers[: None if self.grammar.is_open else 1]))

    def table(self, sample: Sample, scope: Scope) -> Table:
        view, exists = bound(self.scenes, self.targets[sample.places], scope.entities, self.columns)
        exists = exists & (sample.weights > 0)
        quantities = self.grammar.quantities(scope.entities)
        if self.reads_next and scope.entities < 3:
            own = [each for each in quantities if not uses(each.expression, "kind", "fires")]
            quantities += [Quantity(("next", e.expression), e.cuts, e.cost + 1.5) for e in own]
        if scope.waits:
            own = self.grammar.remembered(scope.entities)
            # A force that lasts would pass for the effect of its own last step.
            is_count = self.columns[0] in self.grammar.layout.counts
            quantities += [each for each in own if is_count or not _is_recent_jolt(each.expression)]
        fitting = (each for each in self.abstractions if arity(each) <= scope.entities)
        quantities += [Quantity(each, TRUTH, ABSTRACTION_COST) for each in fitting]
        truths = tabulate(view, exists, sample.weights, quantities)
        return Table(view, exists, sample.weights, quantities, truths)


def _is_recent_jolt(quantity: Expression) -> bool:
    return uses(quantity, "velocity") and (quantity[0] != "before" or quantity[1] < 2)


def scope_of(rule: Rule) -> Scope:
    return Scope(rule.arity, any(uses(test, "before") for test in rule.tests))


def test_cost(test: Expression) -> float:
    """The length of its description, in nats."""
    if test[0] == "and":
        return ABSTRACTION_COST
    is_fitted = bool((threshold := threshold_of(test)) and threshold[2] % 1)
    columns = {part[2] for part in parts(test) if part[0] == "value"}
    is_mixed = len(columns) > 1 and not uses(test, "same")
    return (
        2
        + 0.5 * size(test)
        + 3 * (is_fitted + is_mixed)
        + 5 * uses(test, "before")
        + uses(test, "next")
    )


def rule_cost(rule: Rule) -> float:
    return sum(map(test_cost, rule.tests)) + sum(term_cost(term) for _, term in rule.terms)


def with_best_thresholds(
    rule: Rule, scenes: Scenes, targets: np.ndarray, benefit: Callable[[Firings], np.ndarray]
) -> Rule:
    """Each threshold in turn at its best, given the `benefit` of each node that might fire."""
    for index, test in enumerate(rule.tests):
        if not (threshold := threshold_of(rule.filled(test))):
            continue
        (operator, quantity, limit), sign = threshold, 1 if threshold[0] == "<=" else -1
        nodes = firings(rule.without(index), scenes, targets, rule.arity)
        values = sign * np.broadcast_to(View(scenes, nodes.rows)[quantity], nodes.places.shape)
        order = np.argsort(values)[: np.isfinite(values).sum()]
        ordered = Firings(nodes.places[order], {k: own[order] for k, own in nodes.rows.items()})
        gains = benefit(ordered)
        values, gains = values[order][gains != 0], gains[gains != 0]
        if not len(cuts := np.flatnonzero(np.diff(values) > 1e-7 * np.abs(values[1:]))):
            continue
        sums, passing = (
            np.cumsum(np.append(0, gains)),
            np.searchsorted(values, sign * limit, "right" if sign > 0 else "left"),
        )
        best = cuts[np.argmax(sums[cuts + 1])]
        # A threshold of 0 has a meaning, and one on whole numbers needs no rounding.
        is_kept = limit == 0 or not (values % 1).any()
        if sums[best + 1] - sums[passing] > (
            0.01 * abs(sums[passing]) * (limit == 0) + 1e-9 if is_kept else -1e-9
        ):
            low, high = sorted(sign * values[best : best + 2])
            own = threshold_of(test)
            assert own
            better = compared(
                operator, own[1], low if not (values % 1).any() else roundest(low, high)
            )
            rule = replace(rule, tests=(*rule.tests[:index], better, *rule.tests[index + 1 :]))
    return rule


def roundest(low: float, high: float) -> float:
    """The number from `low` up to `high` that has the fewest digits."""
    if low <= 0 < high:
        return 0.0
    options = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    return next((each for each in options if low <= each < high), float(low))
