"""A count's rules as they stand: what they get wrong, and the length of their description."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from hcrl.dcnet.rules.problem import (
    ABSTRACTION_COST,
    Problem,
    rule_cost,
    test_cost,
    with_best_thresholds,
)
from hcrl.dcnet.rules.rule import Acts, Firings, Rule, acts_of, bounded, combined, effect
from hcrl.dcnet.rules.scenes import View

_ALL = slice(None)
# With much data, a long rule would always pay. So each nat must save this share of the rest.
_WORD_SHARE = 0.003


class Tally:
    """Arrays are [target]. A step's loss is 1 if it is wrong, and a little more if it is far off.

    Attributes:
        base, added: the value once rules have set it, and what rules add to that.
        is_telling, was_spoilt: whether it changes, and whether a proposed rule has got it wrong.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.now, self.outcome = problem, problem.now[0], problem.outcome[0]
        self.is_label = problem.columns[0] in problem.grammar.labels
        both = np.append(self.now, self.outcome)
        self.bounds = float(both.min()), float(both.max())
        self.is_telling, self.was_spoilt = self.now != self.outcome, np.zeros(len(self.now), bool)
        self.adopt([])

    def adopt(self, acts: list[Acts]) -> None:
        self.acts, ((self.base,), (self.added,)) = acts, combined(acts, self.problem.now)
        self.losses = self.loss(self.base + self.added)
        for each in (each for each in acts if not each.rule.is_likely):
            self.losses[each.nodes.places[self.benefit(each.rule, each.nodes) > 0]] = 0

    def run(self, rule: Rule) -> Acts:
        return acts_of(rule, self.problem.columns, self.problem.scenes, self.problem.targets)

    def loss(self, predicted: np.ndarray, places: np.ndarray | slice = _ALL) -> np.ndarray:
        error = np.abs(bounded(predicted, self.now[places], self.bounds) - self.outcome[places])
        return np.where(error > 0, 1 if self.is_label else 0.9 + 0.1 * np.minimum(error, 5), 0.0)

    def _losses(self, acts: list[Acts]) -> np.ndarray:
        return self.loss(np.add(*combined(acts, self.problem.now))[0])

    def length(self, acts: list[Acts]) -> float:
        """Of the description of these rules and of their exceptions, in nats."""
        wrong = self._losses(acts).sum()
        exceptions = wrong * (2 + np.log(len(self.now) / max(wrong, 1e-9)))
        cost = sum(self._cost(each.rule) for each in acts)
        return float(exceptions * np.exp(_WORD_SHARE * cost) + cost)

    def _cost(self, rule: Rule) -> float:
        """A whole number is shorter than a coefficient, and a known conjunction than its tests."""
        known = (each[1:] for each in self.problem.abstractions if {*each[1:]} <= {*rule.tests})
        saved = max((sum(map(test_cost, own)) - ABSTRACTION_COST for own in known), default=0)
        return rule_cost(rule) - 4 + rule.sets - max(saved, 0) * 0.8

    def gains(self, rule: Rule, view: View, places: np.ndarray, times: int = 1) -> np.ndarray:
        """How far each binding's effect, taken so many times, would lower its target's loss."""
        values, base, added = effect(rule.formula, view)[0], self.base[places], self.added[places]
        predicted = values + added if rule.sets else base + added + times * values
        return (self.losses[places] - self.loss(predicted, places)) * (predicted != base + added)

    def benefit(self, rule: Rule, nodes: Firings) -> np.ndarray:
        """Of nodes in their order. A target that one has mended may gain nothing from the next."""
        view = View(self.problem.scenes, nodes.rows, self.problem.columns)
        gains, twice = (self.gains(rule, view, nodes.places, times) for times in (1, 2))
        helpful = np.flatnonzero(gains > 0)
        repeated = np.delete(helpful, np.unique(nodes.places[helpful], return_index=True)[1])
        gains[repeated] = (twice - gains)[repeated]
        return gains

    def sharpened(self, rule: Rule, precision: float) -> Rule:
        """With its best thresholds. An unlikely rule reaches where half its `precision` holds."""
        price = 1 if precision >= 0.5 else precision / (2 - precision)

        def benefit(nodes: Firings) -> np.ndarray:
            gains = self.benefit(rule, nodes)
            return np.where(gains < 0, price * gains, gains)

        return with_best_thresholds(rule, self.problem.scenes, self.problem.targets, benefit)

    def prune(self) -> None:
        """Drop each rule and each test that has no job, and join rules that differ in vain."""
        acts, index = self.acts, len(self.acts) - 1
        while index >= 0:
            rule, first, last = acts[index].rule, acts[:index], acts[index + 1 :]
            fewer = (rule.without(place) for place in range(len(rule.tests)))
            fewer = (each for each in fewer if each.arity == rule.arity and each.is_grounded)
            options = [acts, first + last, *([*first, self.run(each), *last] for each in fewer)]
            best = int(np.argmin(list(map(self.length, options))))
            acts, index = options[best], index - (best < 2)
        self.adopt(acts)
        self._join()

    def _join(self) -> None:
        acts = self.acts
        for (first, ours), (second, theirs) in combinations(
            enumerate(each.rule for each in acts), 2
        ):
            shared = replace(ours, tests=tuple(t for t in ours.tests if t in theirs.tests))
            if (ours.terms, ours.sets) == (theirs.terms, theirs.sets) and shared.is_grounded:
                merged = [
                    *acts[:first],
                    self.run(shared),
                    *acts[first + 1 : second],
                    *acts[second + 1 :],
                ]
                if self.length(merged) < self.length(acts):
                    self.adopt(merged)
                    return self.prune()
        return None

    def with_chances(self) -> Iterator[Rule]:
        """Each rule with how often it is right, where it makes a difference."""
        for index, (rule, *_) in enumerate(self.acts):
            gains = self._losses(self.acts[:index] + self.acts[index + 1 :]) - self._losses(
                self.acts
            )
            is_right = self._losses(self.acts)[gains != 0] == 0
            chance = float(is_right.mean()) if len(is_right) else 1.0
            yield replace(rule, chance=chance) if rule.is_likely else rule

    def needed_bounds(self) -> tuple[float, float]:
        """A count that merely never went further may do so, unless it is a flag.

        Noise also stops a count short now and then, so there a bound needs more steps, or to be 0.
        """
        predicted, (low, high) = (self.base + self.added)[self.losses == 0], self.bounds
        by_chance, is_flag = (self.losses > 0).sum() / 5, high - low == 1
        return (
            low if (predicted < low).sum() > by_chance * bool(low) or is_flag else -np.inf,
            high if (predicted > high).sum() > by_chance or is_flag else np.inf,
        )
