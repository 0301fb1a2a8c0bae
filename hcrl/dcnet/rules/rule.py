"""A rule: tests that feed an effect. Where it fires, and what a set of rules predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.rules.expressions import (
    EFFECT,
    GEOMETRY,
    ROLES,
    SOURCE,
    TARGET,
    Expression,
    arity,
    parts,
    rewritten,
    size,
    total,
    uses,
    written,
)
from hcrl.dcnet.rules.layout import Layout
from hcrl.dcnet.rules.scenes import ABSENT, Scenes, View

Term = tuple[float, Expression]
_BINDINGS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Rule:
    """`(test and test ...) >> (term + term ...)`, for each entity, pair or triple that it fits.

    Attributes:
        tests: the primitives that the router has wired to it. It fires if all hold.
        terms: its formula, as coefficients and expressions.
        sets: whether the formula is a count's new value. Otherwise it is added, once for each
            source.
        chance: how often its effect follows.
        is_likely: if it is not, it explains a record and does not predict.
        owns_noise: whether steps are missed far more when it fires, so that a residual is its own.
    """

    tests: tuple[Expression, ...]
    terms: tuple[Term, ...]
    sets: bool = False
    chance: float = 1.0
    is_likely: bool = True
    owns_noise: bool = False
    name: str = ""

    @cached_property
    def formula(self) -> Expression:
        return total(self.terms)

    @cached_property
    def conditions(self) -> tuple[Expression, ...]:
        """The tests with the formula filled in, those that are cheap to check first."""
        filled = map(self.filled, self.tests)
        return tuple(sorted(filled, key=lambda test: (uses(test, *GEOMETRY), size(test))))

    @cached_property
    def arity(self) -> int:
        return max(map(arity, (*self.tests, self.formula)))

    @property
    def is_grounded(self) -> bool:
        """Whether it says more of a source than its kind. If not, it merely counts entities."""
        kinds = (test for test in self.tests if test[0] == "and" or not uses(test, "kind"))
        return max(map(arity, (*kinds, self.formula))) == self.arity

    def filled(self, test: Expression) -> Expression:
        return rewritten(test, lambda part: self.formula if part == EFFECT else part)

    def unfilled(self, test: Expression) -> Expression:
        return rewritten(test, lambda part: EFFECT if part == self.formula else part)

    def without(self, index: int) -> "Rule":
        """With that test's edge cut."""
        return replace(self, tests=self.tests[:index] + self.tests[index + 1 :])


@dataclass(frozen=True)
class Equation:
    """The rules for one count, value or vector of one kind of entity.

    Attributes:
        columns: what it changes.
        stage: within a step, an equation can read the next values of those of earlier stages.
        bounds: the least and the most that its rules may make of a count.
    """

    kind: str
    columns: tuple[int, ...]
    rules: tuple[Rule, ...] = ()
    stage: int = 0
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def subject(self, layout: Layout) -> str:
        """What it changes, in a word."""
        vectors = {layout.positions: "position", layout.rates: "velocity"}
        return vectors.get(self.columns, layout.columns[self.columns[0]])

    def title(self, layout: Layout) -> str:
        return f"{self.kind} {self.subject(layout)}".strip()


class Firings(NamedTuple):
    """A rule's nodes: each one's place among the rows that were asked about, and its entities."""

    places: np.ndarray
    rows: dict[str, np.ndarray]

    def where(self, holds: np.ndarray) -> "Firings":
        kept = np.flatnonzero(np.broadcast_to(holds, self.places.shape))
        return Firings(self.places[kept], {role: own[kept] for role, own in self.rows.items()})


def firings(rule: Rule, scenes: Scenes, targets: np.ndarray, entities: int = 0) -> Firings:
    """The nodes on `targets`, each of so many `entities` if that is more than the rule names."""
    entities = max(entities, rule.arity)
    at_once = max(_BINDINGS_AT_ONCE // scenes.size ** (entities - 1), 1)
    pieces = []
    for start in range(0, max(len(targets), 1), at_once):
        own = targets[start : start + at_once]
        found = Firings(start + np.arange(len(own)), {TARGET: own})
        for count in range(1, entities + 1):
            found = _extended(found, scenes, ROLES[count - 1]) if count > 1 else found
            for test in (each for each in rule.conditions if arity(each) == count):
                found = found.where(View(scenes, found.rows)[test]) if len(found.places) else found
        pieces.append(found)
    rows = {role: np.concatenate([each.rows[role] for each in pieces]) for role in ROLES[:entities]}
    return Firings(np.concatenate([each.places for each in pieces]), rows)


def _extended(found: Firings, scenes: Scenes, role: str) -> Firings:
    others = scenes.others(found.rows[TARGET]).T
    is_free = scenes.kinds[others] != ABSENT
    if SOURCE in found.rows:
        is_free &= others != found.rows[SOURCE][:, None]
    index = np.nonzero(is_free)[0]
    rows = {name: own[index] for name, own in found.rows.items()}
    return Firings(found.places[index], rows | {role: others[is_free]})


def effect(expression: Expression, view: View) -> np.ndarray:
    """[column, ...]: a formula's value for each binding. What has no value does nothing."""
    shape = np.broadcast_shapes(*(rows.shape for rows in view.rows.values()))
    found = np.nan_to_num(view[expression], posinf=0, neginf=0)
    return np.broadcast_to(found, (len(view.columns), *shape))


def by_target(values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """[column, target]: the sum of `values` [column, node] over each target's nodes."""
    return np.stack([np.bincount(places, own, count) for own in values])


class Acts(NamedTuple):
    """A rule's nodes, and [column, node] the value of its formula at each."""

    rule: Rule
    nodes: Firings
    values: np.ndarray


def acts_of(rule: Rule, columns: tuple[int, ...], scenes: Scenes, targets: np.ndarray) -> Acts:
    nodes = firings(rule, scenes, targets)
    return Acts(rule, nodes, effect(rule.formula, View(scenes, nodes.rows, columns)))


def combined(acts: Sequence[Acts], now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[column, target]: the values once rules have set them, and all that rules add to those.

    A later rule overrides an earlier one. Of the values that one rule sets, the highest counts.
    """
    base, added = now, np.zeros_like(now)
    for rule, nodes, values in acts:
        if rule.is_likely and rule.sets:
            highest = np.full(now.shape[1], -np.inf)
            np.maximum.at(highest, nodes.places, values[0])
            base = np.where(highest > -np.inf, highest, base)
        elif rule.is_likely:
            added += by_target(values, nodes.places, now.shape[1])
    return base, added


def bounded(values: np.ndarray, now: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """A value that is out of bounds already is not pulled back."""
    return np.clip(values, np.minimum(bounds[0], now), np.maximum(bounds[1], now))


def layer_of(rule: Rule, equation: Equation, layout: Layout) -> str:
    """The layer of what it gives, and of the highest type that it takes."""
    if equation.columns[0] not in layout.counts:
        return "physical"
    return "rule" if equation.columns[0] in layout.labels else layer_of_tests(rule.tests, layout)


def layer_of_tests(tests: Sequence[Expression], layout: Layout) -> str:
    """A rule is by a source that names its target, and an event waits for an entity or a time."""
    read = [part for test in tests for part in parts(test)]
    references = {part[1] for part in read if part[0] == "value" and part[2] in dict(layout.links)}
    if SOURCE in references:
        return "rule"
    is_physical = any(part[0] in (*GEOMETRY, "position", "velocity") for part in read)
    waits = any(part[0] == "before" for part in read) or (references and not is_physical)
    return "event" if waits else "functional"


def described(rule: Rule, equation: Equation, layout: Layout) -> str:
    """Such as "if source.label == signal and source.on == 1: on = 1"."""

    def text(expression: Expression) -> str:
        return written(expression, layout.columns, layout.axes)

    change = f"{equation.subject(layout)} {'=' if rule.sets else '+='} {text(rule.formula)}"
    change += f", {rule.chance:.0%} of the time" * (rule.chance < 0.995)
    (low, high), limits = equation.bounds, ("at least", "at most")
    if not rule.sets and high - low != 1:
        both = zip(limits, (low, high), strict=True)
        change += "".join(f", to {word} {limit:.15g}" for word, limit in both if np.isfinite(limit))
    return f"if {text(('and', *rule.tests))}: {change}" if rule.tests else change


def named_parts(rule: Rule) -> Iterator[Expression]:
    """The abstractions that feed it."""
    return (part for test in rule.tests for part in parts(test) if part[0] == "named")
