"""The moves of the search for formulas: grow, rewire, merge and prune rules on one sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hcrl.dcnet.rules.abstraction import flattened
from hcrl.dcnet.rules.expressions import (
    EFFECT,
    ONE,
    SOURCE,
    TARGET,
    Expression,
    before,
    mirrored,
    number,
    parts,
    product_of,
    size,
    uses,
)
from hcrl.dcnet.rules.grammar import SIGN, Quantity
from hcrl.dcnet.rules.problem import Problem, Scope, Table, scope_of, with_best_thresholds
from hcrl.dcnet.rules.regression import Fit, Regression
from hcrl.dcnet.rules.router import Router
from hcrl.dcnet.rules.rule import Firings, Rule, effect
from hcrl.dcnet.rules.scenes import View
from hcrl.dcnet.rules.truths import Sample, packed, threshold_of

_MOST_RULES, _MOST_TERMS, _MOST_FACTORS, _MOST_POWER, _TRIED = 12, 5, 4, 4, 3
# The shares of the loss that a rule, a term and a nat of either must save, in any data.
_RULE_SHARE, _TERM_SHARE, _WORD_SHARE = 0.01, 0.001, 0.0005
# The squared cosine from which an error lies along a direction, and the least gain in nats.
_ALIGNED, _NOTICED = 0.9, 0.3


def _fires(rule: Rule, view: View) -> np.ndarray:
    return view["and", *rule.conditions] if rule.tests else np.array(True)


def _is_short(factor: Expression) -> bool:
    exponents = [abs(part[2]) for part in parts(factor) if part[0] == "power"]
    return size(factor) <= _MOST_FACTORS and max(exponents, default=1) <= _MOST_POWER


def replaced(rules: Sequence[Rule], index: int, *new: Rule) -> tuple[Rule, ...]:
    return *rules[:index], *new, *rules[index + 1 :]


class Search(Regression):
    """The changes to a set of rules that can be tried on one sample."""

    def __init__(self, problem: Problem, sample: Sample, scale: float) -> None:
        super().__init__(problem, sample, scale)
        self._tables: dict[Scope, Table] = {}

    def table(self, scope: Scope) -> Table:
        if scope not in self._tables:
            self._tables[scope] = self.problem.table(self.sample, scope)
        return self._tables[scope]

    def is_better(self, new: Fit, old: Fit, share: float = 0.0) -> bool:
        return self.price(new, old) < self.price(old, old) - share * old.loss - 1e-6

    def price(self, fit: Fit, beside: Fit) -> float:
        """With much data, a long formula would always pay. So words cost a share of the loss."""
        return fit.length + _WORD_SHARE * beside.loss * (fit.length - fit.loss)

    def vocabulary(
        self, rule: Rule, entities: int
    ) -> tuple[list[Expression], list[Expression], int]:
        """Directions, factors, and how many factors are no product with one of the formula's."""
        problem, grammar = self.problem, self.problem.grammar
        directions = grammar.directions(problem.columns, entities)
        factors, layout = grammar.factors(entities), grammar.layout
        is_vector, normal = ONE not in directions, ("normal", SOURCE, TARGET)
        if problem.reads_next and is_vector:
            directions.insert(1, ("next", ("velocity", TARGET)))
            if entities == 2 and problem.columns == layout.rates:
                directions.append(("next", normal))
                factors.append(("dot", ("relative", SOURCE, TARGET), ("next", normal)))
        lags = {part[1] for test in rule.tests for part in parts(test) if part[0] == "before"}
        if is_vector and entities > 1:
            directions += [before(lag, normal) for lag in sorted(lags)[:2]]
        if rule.tests:
            factors = [each for each in factors if not uses(each, "sin", "cos")]
        # How far a threshold is passed is a factor too, as for a body that ends within a wall.
        for _, quantity, limit in filter(None, map(threshold_of, rule.tests * grammar.is_open)):
            if limit and not uses(quantity, "effect", "before"):
                factors.append(("-", quantity, number(limit)))
        simple = len(factors)
        if grammar.is_open:
            own = {term[1] for _, term in rule.terms if term[0] == "*" and term[2] in directions}
            own |= {term for _, term in rule.terms if not is_vector}
            olds = sorted(own - {ONE}, key=repr)[:2]
            grown = (product_of(old, new) for old in olds for new in (*factors[1:], old))
            factors += [each for each in dict.fromkeys(grown) if _is_short(each)]
        return directions, factors, simple

    def formulated(self, fit: Fit, index: int, entities: int) -> Fit:
        """Add terms to one rule while they explain much, and then drop those that do not pay."""
        best, misses = fit, 0
        while len((rule := fit.rules[index]).terms) < _MOST_TERMS + 1 and misses < 2:
            found = self.next_terms(fit, rule, entities, *self.vocabulary(rule, entities))
            new = {term for _, term in found} - {term for _, term in rule.terms}
            grown = [replace(rule, terms=(*rule.terms, (0.0, t))) for t in sorted(new, key=repr)]
            grown = [each for each in grown if each.arity == entities and each.is_grounded]
            if not grown:
                break
            fits = [self.fit(replaced(fit.rules, index, each)) for each in grown]
            fit = self.trimmed(min(fits, key=partial(self.price, beside=fit)), index, spared=1)
            is_better = self.is_better(fit, best, _TERM_SHARE) or not best.rules[index].terms
            best, misses = (fit, 0) if is_better else (best, misses + 1)
            if misses and max(found)[0] < _RULE_SHARE * fit.loss:
                break
        return best

    def trimmed(self, fit: Fit, index: int, spared: int = 0) -> Fit:
        """Without the terms of one rule that do not pay, but for its last `spared`."""
        for place in range(len(fit.rules[index].terms) - spared)[::-1]:
            rule = fit.rules[index]
            fewer = replace(rule, terms=rule.terms[:place] + rule.terms[place + 1 :])
            # The first term of the first rule stays, as others can often be seen only beside it.
            if fewer.terms and fewer.arity == rule.arity and fewer.is_grounded and (index or place):
                tried = self.fit(replaced(fit.rules, index, fewer), (8, 1, 1))
                fit = fit if self.is_better(fit, tried, _TERM_SHARE) else tried
        return fit

    def gains(self, fit: Fit, rule: Rule, view: View, places: np.ndarray) -> np.ndarray:
        """How far each binding's effect lowers its row's loss, beside all other nodes."""
        values, residual = effect(rule.formula, view), fit.residual[:, places]
        without = residual + _fires(rule, view) * values
        return self.losses(without) - self.losses(without - values)

    def rerouted(self, fit: Fit, index: int, scope: Scope) -> Fit:
        """With the tests that the router gives one rule's formula as it stands."""
        rule, places = fit.rules[index], np.arange(len(self.targets))[None]
        view, exists, *_ = table = self.table(scope)
        gains = self.gains(fit, rule, view, places) * exists
        gates = [
            each._replace(expression=rule.filled(each.expression)) for each in self.gates(rule)
        ]
        truths = table.with_more(gates, (gains > _NOTICED) & _fires(rule, view))
        good, bad = packed(gains > _NOTICED), packed(gains < -_NOTICED)
        router = Router(truths, good, bad, 0 * good, self.problem.grammar.is_typed)
        options = [rule.without(place) for place in range(len(rule.tests))]
        for wiring in router.route(3) if good.any() else ():
            options.append(
                replace(rule, tests=flattened(list(map(rule.unfilled, router.tests_of(wiring)))))
            )
        options = [each for each in options if each.arity == rule.arity and each.is_grounded]
        fits = [self.fit(replaced(fit.rules, index, each), (3, 1, 1)) for each in options]
        return self.sharpened(min([fit, *fits], key=partial(self.price, beside=fit)), index)

    def gates(self, rule: Rule) -> list[Quantity]:
        """Tests on a rule's own formula, as for a contact, which can only push."""
        if not self.problem.grammar.is_open or len(rule.terms) < 2 or uses(rule.formula, "law"):
            return []
        directions = self.vocabulary(rule, rule.arity)[0]
        if ONE in directions:
            return [Quantity(EFFECT, SIGN, 4)]
        return [Quantity(("dot", EFFECT, each), SIGN, 4) for each in directions]

    def sharpened(self, fit: Fit, index: int) -> Fit:
        rule, problem = fit.rules[index], self.problem

        def benefit(nodes: Firings) -> np.ndarray:
            view = View(problem.scenes, nodes.rows, problem.columns)
            gains = self.gains(fit, rule, view, nodes.places)
            return np.where(np.abs(gains) > _NOTICED, gains, 0) * self.weights[nodes.places]

        if (sharp := with_best_thresholds(rule, problem.scenes, self.targets, benefit)) == rule:
            return fit
        tried = self.fit(replaced(fit.rules, index, sharp), (1, 1))
        return tried if tried.loss <= 1.001 * fit.loss else fit

    def developed(self, fit: Fit, index: int, scope: Scope) -> Fit:
        """Improve one rule's formula and its tests in turn."""
        for _ in range(3):
            fit = formulated = self.formulated(fit, index, scope.entities)
            if not index or not fit.rules[index].terms:
                break
            fit = self.rerouted(fit, index, scope)
            if not self.is_better(fit, formulated, _TERM_SHARE):
                break
        return fit

    def conditions(self, fit: Fit, scope: Scope) -> Iterator[tuple[Expression, ...]]:
        """Where errors are large, and lie along one direction or another."""
        view, exists, *_, truths = self.table(scope)
        squares = (fit.residual**2).sum(0)
        is_large = squares > max(2 * self.scale, 0.1 * np.sqrt(np.quantile(squares, 0.98))) ** 2
        yield ()
        yield from (each.tests for each in fit.rules)
        # What one entity gains, another may lose.
        reactions = (map(mirrored, each.tests) for each in fit.rules if each.arity == 2)
        yield from (tuple(t for t in own if t[:2] != ("kind", TARGET)) for own in reactions)
        yield from self.problem.conditions
        masks = [is_large & exists]
        for direction in self.leading(scope):
            along = effect(direction, view)
            dot = (along * fit.residual[:, None]).sum(0)
            is_along = dot**2 > _ALIGNED * squares * (along**2).sum(0)
            masks += [masks[0] & is_along & (sign * dot > 0) for sign in (1, -1)]
        for good in masks:
            if self.weights @ good.any(0) > 0.1 * (self.weights @ is_large):
                bits = packed(good), packed(exists & ~good)
                router = Router(truths, *bits, 0 * bits[0], self.problem.grammar.is_typed)
                seen = router.search(1)
                for length in sorted({len(each.tests) for each in seen} - {0})[:4]:
                    best = max((e for e in seen if len(e.tests) == length), key=router.merit)
                    yield flattened(router.tests_of(best))

    def leading(self, scope: Scope) -> list[Expression]:
        layout, columns = self.problem.grammar.layout, self.problem.columns
        if columns not in (layout.positions, layout.rates):
            return [ONE]
        axes: list[Expression] = [("axis", axis) for axis in range(len(columns))]
        if scope.entities == 3:
            return self.problem.grammar.directions(columns, 3)[1:4]
        return [*axes, ("velocity", TARGET) if scope.entities == 1 else ("offset", SOURCE, TARGET)]

    def promise(self, fit: Fit, tests: tuple[Expression, ...], scope: Scope) -> float:
        """Roughly, what one term would gain where these tests hold."""
        rule = Rule(tests, ())
        if rule.arity > scope.entities or any(uses(test, "effect") for test in tests):
            return 0
        found = self.next_terms(fit, rule, scope.entities, *self.vocabulary(rule, scope.entities))
        rules = ((gain, replace(rule, terms=((0.0, term),))) for gain, term in found)
        return max(
            (gain for gain, own in rules if own.arity == scope.entities and own.is_grounded),
            default=0,
        )

    def grown(self, fit: Fit, tier: Sequence[Scope]) -> Fit:
        """With the most promising new rules that pay."""
        options = [
            (own, scope) for scope in tier for own in dict.fromkeys(self.conditions(fit, scope))
        ]
        promises = {each: self.promise(fit, *each) for each in options}
        start, failures, room = fit, 0, _MOST_RULES + len(self.problem.grammar.laws)
        for (tests, scope), promise in sorted(promises.items(), key=lambda each: -each[1]):
            if (
                failures >= _TRIED
                or promise <= _RULE_SHARE * start.loss / 2
                or len(fit.rules) > room
            ):
                break
            if fit is not start and self.promise(fit, tests, scope) < promise / 2:
                continue
            blank = self.scored([*fit.rules, Rule(tests, ())])
            tried = self.developed(blank, len(fit.rules), scope)
            if tried.rules[-1].terms and self.is_better(tried, fit, _RULE_SHARE):
                fit = tried
            else:
                failures += 1
        return fit

    def borrowed(self, fit: Fit) -> Fit:
        """With those rules of other kinds that pay here, as they are or from any source."""
        for rule in self.problem.known:
            tests = tuple(test for test in rule.tests if test[0] != "kind")
            options = [rule, replace(rule, tests=tests)]
            for option in (each for each in dict.fromkeys(options) if each.is_grounded):
                tried = self.fit([*fit.rules, option])
                fit = tried if self.is_better(tried, fit, _RULE_SHARE) else fit
        return fit

    def pruned(self, fit: Fit) -> Fit:
        for index in range(len(fit.rules))[::-1]:
            tried = self.fit(replaced(fit.rules, index), (8, 3, 1, 1)) if index else fit
            is_spare = index and not self.is_better(fit, tried, _RULE_SHARE / 2)
            fit = tried if is_spare else self.trimmed(fit, index)
        return fit

    def revised(self, fit: Fit) -> Fit:
        """Each rule improved, given the others."""
        for index in range(len(fit.rules)):
            tried = self.developed(fit, index, scope_of(fit.rules[index]))
            fit = tried if self.is_better(tried, fit) else fit
        return self.pruned(self.merged(fit))

    def merged(self, fit: Fit) -> Fit:
        """Without a rule that is a mere exception to another with the same term."""
        for index in range(1, len(fit.rules))[::-1]:
            rest, own = replaced(fit.rules, index), {term for _, term in fit.rules[index].terms}
            for place in (i for i in range(1, len(rest)) if own & {t for _, t in rest[i].terms}):
                tried = self.rerouted(self.scored(rest), place, scope_of(rest[place]))
                if self.is_better(tried, fit):
                    fit = tried
                    break
        return fit
