"""Rules for a count, found one at a time: propose effects, route tests to each, keep what pays.

A rule pays if it shortens the description of the data, in which each wrong step is an exception.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.rules.abstraction import flattened
from hcrl.dcnet.rules.expressions import (
    ONE,
    ROLES,
    SOURCE,
    TARGET,
    Expression,
    arity,
    before,
    parts,
    size,
    uses,
    value,
)
from hcrl.dcnet.rules.formulas import SCALES, learn_formula
from hcrl.dcnet.rules.problem import Problem, Scope, rule_cost, scope_of
from hcrl.dcnet.rules.router import Router, information
from hcrl.dcnet.rules.rule import Acts, Rule
from hcrl.dcnet.rules.tally import Tally
from hcrl.dcnet.rules.truths import Sample, draw, packed

_MOST_RULES, _MOST_UNLIKELY, _MOST_RELAXED, _RETRIES, _ROWS, _BINDINGS = 16, 3, 6, 2, 512, 2**14
# A rule that spoils nothing and mends this share of the wrong steps ends the search for a better.
_ENOUGH, _AT_ONCE, _FEW = 0.2, 4, 3
_MANY_LEVELS, _RESTARTS = 32, 3
_PRECISE, _LEAST_CHANCE, _LEAST_SHARE = 0.97, 0.05, 0.03


class Proposal(NamedTuple):
    """A rule, and the numbers of steps that it mends and spoils."""

    rule: Rule
    helps: float
    harms: float

    @property
    def precision(self) -> float:
        return self.helps / (self.helps + self.harms + 1e-300)


class Option(NamedTuple):
    """A proposal that has run on all steps, and by how much it shortens the description."""

    proposal: Proposal
    acts: Acts
    gain: float


@dataclass(eq=False)
class _Cover:
    """One greedy pass. It takes precise rules first, or else general ones and their exceptions."""

    tally: Tally
    scopes: Sequence[Scope]
    is_precise: bool

    def effects(self, scope: Scope) -> Iterator[Rule]:
        """Constants first, and then values of the scene that may be copied or added."""
        tally, grammar = self.tally, self.tally.problem.grammar
        [column], is_wrong = tally.problem.columns, tally.losses > 0
        is_flag, own = tally.bounds[1] - tally.bounds[0] <= 1, value(TARGET, column)
        may_set = self.is_precise or is_flag or tally.is_label
        for constant in _commonest(tally.outcome[is_wrong], 2 * may_set):
            yield Rule((), ((constant, ONE),), sets=True)
        if scope.entities > 1 and may_set:
            theirs = value(SOURCE, column)
            copies = [theirs] * is_flag + [("next", theirs)] * tally.problem.reads_next
            yield from (Rule((), ((1.0, each),), sets=True) for each in copies)
        if is_flag:
            return
        residual = (tally.outcome - tally.base - tally.added)[is_wrong]
        for constant in sorted({*_commonest(residual, 3), *_commonest(np.sign(residual), 2)}):
            yield from [Rule((), ((constant, ONE),))] * (not tally.is_label)
        alike = grammar.labels if tally.is_label else {*grammar.scalars, *grammar.layout.driven}
        for role in ROLES[: min(scope.entities, 2)]:
            theirs = value(role, column)
            values = [value(role, each) for each in grammar.layout.wholes if each in alike]
            values = [each for each in values if each != own]
            yield from (Rule((), ((1.0, each),), sets=True) for each in values * may_set)
            terms = [*values, *[("-", theirs, before(1, theirs))] * (Scope(1, True) in self.scopes)]
            terms += [("sign", ("-", theirs, own)), ("-", theirs, own)] * (role == SOURCE)
            for term in () if tally.is_label else terms:
                yield from (Rule((), ((sign, term),)) for sign in (1.0, -1.0))

    def sample(self, scope: Scope) -> Sample:
        is_wrong, is_telling, problem = (
            self.tally.losses > 0,
            self.tally.is_telling,
            self.tally.problem,
        )
        is_spoilt = self.tally.was_spoilt & ~is_wrong
        is_other = ~is_wrong & ~is_spoilt
        strata = is_wrong, is_spoilt, is_telling & is_other, ~is_telling & is_other
        most = np.clip(_BINDINGS // problem.scenes.size ** (scope.entities - 1), 128, _ROWS)
        return draw([np.flatnonzero(each) for each in strata], int(most), problem.rng)

    def proposals(self, scope: Scope, effects: Iterable[Rule]) -> Iterator[Proposal]:
        """The best few effects, each with the tests that the router gives it."""
        tally, sample = self.tally, self.sample(scope)
        view, exists, *_, truths = table = tally.problem.table(sample, scope)
        options: dict[bytes, tuple[float, Rule, Router]] = {}
        for rule in effects:
            gains = tally.gains(rule, view, sample.places) * exists
            if (good := gains > 0).any():
                once = good & (tally.gains(rule, view, sample.places, 2) < gains)
                bits = [packed(each) for each in (good, gains < 0, once)]
                reach = float(np.maximum(gains, 0).max(0) @ sample.weights)
                router = Router(truths, bits[0], bits[1], bits[2], tally.problem.grammar.is_typed)
                options.setdefault(np.array(bits).tobytes(), (reach, rule, router))
        ranked = sorted(options.values(), key=lambda each: (size(each[1].formula), -each[0]))
        quick: list[tuple[float, Rule, Router]] = []
        for reach, rule, router in ranked:
            is_constant = not size(rule.formula)
            if reach > max((each[0] for each in quick), default=0) * (1 - is_constant / 2):
                net = max(each.helps - each.harms - each.cost / 4 for each in router.search(1))
                plainness = 1 - 0.01 * rule.sets - 0.05 * size(rule.formula)
                quick.append((net * plainness * reach / router.root.helps, rule, router))
        for _, rule, router in sorted(quick, key=lambda each: -each[0])[:2]:
            wirings = router.route()
            if wirings[-1].harms and wirings[-1].tests:
                passes = view["and", *router.tests_of(wirings[-1])]
                around = passes & (tally.gains(rule, view, sample.places) > 0)
                router = replace(router, truths=table.with_more((), around))
                wirings = (
                    router.route() if len(router.truths.tests) > len(truths.tests) else wirings
                )
            for wiring in wirings[-1 if self.is_precise else -2 :]:
                wired = replace(rule, tests=flattened(router.tests_of(wiring)))
                if wired.is_grounded:
                    yield Proposal(wired, wiring.helps, wiring.harms)

    def options(self, scope: Scope, effects: Sequence[Rule]) -> list[Option]:
        """A sample may lack the steps that a rule spoils. With those, it is routed again."""
        tally, found = self.tally, list[Option]()
        length = tally.length(tally.acts)
        for _ in range(_RETRIES):
            has_misled = False
            for guess in self.proposals(scope, effects):
                acts = tally.run(tally.sharpened(guess.rule, guess.precision))
                gains = tally.benefit(acts.rule, acts.nodes)
                spoilt = acts.nodes.places[gains < 0]
                has_misled |= len(spoilt) > 2 * guess.harms and not tally.was_spoilt[spoilt].all()
                tally.was_spoilt[spoilt] = True
                proposal = Proposal(acts.rule, (gains > 0).sum(), len(spoilt))
                found.append(Option(proposal, acts, length - tally.length([*tally.acts, acts])))
            if not has_misled:
                break
        return found

    def preference(self, option: Option) -> float:
        is_shunned = self.is_precise and option.proposal.precision < _PRECISE and option.gain > 0
        rule = option.acts.rule
        plainness = 0.9 ** (rule.arity + bool(size(rule.formula)) + scope_of(rule).waits)
        return option.gain * (0.3 if is_shunned else plainness)

    def grow(self, scopes: Sequence[Scope] = ()) -> bool:
        """Add the best rule, if any pays."""
        tally, found = self.tally, list[Option]()
        wrong, best = (tally.losses > 0).sum(), None
        for scope in scopes or self.scopes:
            found += self.options(scope, list(self.effects(scope)))
            best = max(found, key=self.preference, default=None)
            enough = wrong if scope == Scope(1) else _ENOUGH * wrong
            if best and best.gain > 0 and not best.proposal.harms and best.proposal.helps >= enough:
                break
        if best and best.gain > 0 and best.proposal.helps > _LEAST_SHARE * wrong:
            tally.adopt([*tally.acts, best.acts])
            return True
        return False

    def backfit(self) -> None:
        """Route each rule again, given the others."""
        tally = self.tally
        for index in range(len(tally.acts)):
            acts, rule = tally.acts, tally.acts[index].rule
            tally.adopt(acts[:index] + acts[index + 1 :])
            scope = next((e for e in self.scopes[::-1] if e.entities == rule.arity), scope_of(rule))
            found = self.options(scope, [replace(rule, tests=())]) if tally.losses.any() else []
            tried = ([*acts[:index], each.acts, *acts[index + 1 :]] for each in found)
            tally.adopt(min([acts, *tried], key=tally.length))
        tally.prune()

    def relax(self) -> None:
        """Cut a test, and mend what that spoils with a new rule: two effects may cancel."""
        tally, tried = self.tally, []
        for index, (rule, *_) in enumerate(acts := tally.acts):
            for place in (i for i, test in enumerate(rule.tests) if arity(test) == 1):
                tried.append([*acts[:index], tally.run(rule.without(place)), *acts[index + 1 :]])
        best = acts
        for own in sorted(tried, key=tally.length)[:_MOST_RELAXED]:
            tally.adopt(own)
            if tally.losses.any() and self.grow(self.scopes[:1]):
                best = min(best, tally.acts, key=tally.length)
        tally.adopt(best)

    def complete(self, first: Sequence[Rule]) -> list[Acts]:
        """The whole pass, from the rules `first` on."""
        tally, length = self.tally, np.inf
        tally.adopt(list(map(tally.run, first)))
        if any(rule.tests for rule in first):
            self.backfit()
        while tally.length(tally.acts) < 0.9 * length:
            length, count = tally.length(tally.acts), len(tally.acts)
            for _ in range(min(_MOST_RULES - count, _AT_ONCE)):
                if not (tally.losses.any() and self.grow()):
                    break
            if len(tally.acts) == count or (len(tally.acts) < 3 and not tally.losses.any()):
                break
            if tally.losses.any() and not self.is_precise:
                self.relax()
            self.backfit()
        tally.prune()
        return tally.acts

    def add_unlikely(self) -> None:
        """Rules whose effect seldom follows, but far more often than it does without them."""
        tally = self.tally
        for _ in range(_MOST_UNLIKELY):
            if not tally.losses.any():
                return
            rate, best = float(np.clip((tally.losses > 0).mean(), 1e-6, 0.5)), (0.0, tally.acts)
            for scope in self.scopes[:2]:
                constants = [each for each in self.effects(scope) if not size(each.formula)]
                for (rule, helps, harms), acts, _ in (
                    o for e in constants[:3] for o in self.options(scope, [e])
                ):
                    merit = information(helps, harms, rate) - 2 * rule_cost(rule)
                    if (
                        merit > best[0]
                        and _LEAST_CHANCE < (chance := helps / max(helps + harms, 1)) < 0.5
                    ):
                        unlikely = acts._replace(
                            rule=replace(rule, chance=float(chance), is_likely=False)
                        )
                        best = merit, [*tally.acts, unlikely]
            # If none was found, the next sample may show one.
            tally.adopt(best[1])


def _commonest(values: np.ndarray, count: int) -> list[float]:
    levels, numbers = np.unique(values, return_counts=True)
    return levels[np.argsort(-numbers, kind="stable")[:count]].tolist()


def _regressed(problem: Problem, is_wide: bool) -> Iterator[list[Rule]]:
    """Rules from least squares, which sees through effects that cancel, as in a flow.

    A count that `is_wide` may also follow a product, or a formula that is rounded.
    """
    grammar = replace(problem.grammar, is_open=problem.grammar.is_open and is_wide)
    plain = replace(problem, grammar=grammar, known=(), reads_next=False, has_triples=False)
    rules = learn_formula(plain, scales=SCALES if is_wide else SCALES[:2])

    def is_whole(part: Expression) -> bool:
        return (
            part == ONE
            or part[0] == "*"
            or (part[0] == "value" and part[2] in grammar.layout.wholes)
        )

    whole = [
        replace(rule, terms=((float(round(coefficient)), term),))
        for rule in rules
        for coefficient, term in rule.terms
        if round(coefficient) and all(map(is_whole, parts(term)))
    ]
    yield [rule for rule in whole if rule.is_grounded]
    if is_wide:
        sure = (rule for rule in rules if not any(uses(test, "effect") for test in rule.tests))
        yield [replace(rule, terms=((1.0, ("round", rule.formula)),)) for rule in sure]


def _starts(tally: Tally, tier: Sequence[Scope]) -> Iterator[tuple[bool, list[Rule]]]:
    """For each pass: whether it takes precise rules first, and the rules that it begins with."""
    is_flag, low = tally.bounds[1] - tally.bounds[0] <= 1, tally.bounds[0]
    if is_flag and (tally.outcome < tally.now).any():
        # It may be on only while something holds it so.
        yield True, [Rule((), ((low, ONE),), sets=True)]
    yield False, []
    if not (is_flag or tally.is_label or tier[0].waits):
        # One sample can mislead the regression, so it gets several.
        for is_wide in [False] * _RESTARTS + [True] * (tally.bounds[1] - low >= _MANY_LEVELS):
            yield from ((False, rules) for rules in _regressed(tally.problem, is_wide) if rules)
    yield True, []


def learn_count(
    problem: Problem, start: Sequence[Rule] = ()
) -> tuple[tuple[Rule, ...], tuple[float, float]]:
    """The rules, from those of `start` on, and the bounds that they rely on.

    Of several passes, with ever wider scopes, the one with the shortest description is taken.
    """
    tally, scopes, passes = Tally(problem), list[Scope](), list[list[Acts]]()
    for tier in problem.tiers:
        if tier[0].entities == 3:
            # Triples are dear, so they only add to the certain rules that were found.
            certain = [rule for rule in tally.with_chances() if rule.chance == 1]
            passes.append(_Cover(tally, tier, True).complete(certain))
        else:
            scopes += tier
            for is_precise, first in _starts(tally, tier):
                passes.append(_Cover(tally, scopes, is_precise).complete([*start, *first]))
                if not tally.losses.any() and len(tally.acts) <= _FEW:
                    break
        tally.adopt(min(passes, key=tally.length))
        if not tally.losses.any() and len(tally.acts) <= 2 * _FEW:
            break
    _Cover(tally, scopes, False).add_unlikely()
    return tuple(tally.with_chances()), tally.needed_bounds()
