"""All equations of a data set, in stages: each may read what the earlier ones make of a step."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.rules.abstraction import recurring
from hcrl.dcnet.rules.counts import learn_count
from hcrl.dcnet.rules.expressions import uses
from hcrl.dcnet.rules.formulas import SCALES, learn_formula, typical_change
from hcrl.dcnet.rules.grammar import Grammar
from hcrl.dcnet.rules.layout import Layout
from hcrl.dcnet.rules.problem import Problem, rule_cost
from hcrl.dcnet.rules.rule import Equation, Rule, acts_of, bounded, combined
from hcrl.dcnet.rules.scenes import Scenes, cells_of

# An equation is settled if it misses no more than this share of the changes.
_SETTLED, _MOST_STAGES, _CLEARLY, _WORSE = 0.005, 6, 0.7, 3


class Learnt(NamedTuple):
    """An equation, the share of its changes that it misses, and a description's length."""

    equation: Equation
    missed: float
    length: float


def steps_of(scenes: Scenes, following: np.ndarray, equation: Equation) -> np.ndarray:
    """The rows that an equation is for, and whose next values are known."""
    layout, columns = scenes.layout, list(equation.columns)
    is_known = np.isfinite(scenes.values[columns] + following[columns]).all(0)
    if not layout.has_rates and equation.columns == layout.positions:
        # A first step's rate is made from its own outcome.
        is_known &= np.isfinite(np.roll(scenes.values[columns[0]], scenes.size)) & (
            scenes.steps > 0
        )
    return np.flatnonzero(is_known & (scenes.kinds == layout.kinds.index(equation.kind)))


def all_equations(layout: Layout) -> list[Equation]:
    """One without rules for each count, vector and other value of each kind."""
    vectors = [layout.positions, *[layout.rates] * layout.has_rates] if layout.positions else []
    groups = [*zip(layout.counts), *vectors, *zip(layout.others)]
    return [Equation(kind, columns) for columns in groups for kind in layout.kinds]


def _ever_changes(scenes: Scenes, following: np.ndarray, equation: Equation) -> bool:
    cells = cells_of(equation.columns, steps_of(scenes, following, equation))
    return bool((scenes.values[cells] != following[cells]).any())


def predicted(equation: Equation, scenes: Scenes, targets: np.ndarray) -> np.ndarray:
    """[column, target]: the next values."""
    now = scenes.values[cells_of(equation.columns, targets)]
    acts = [acts_of(rule, equation.columns, scenes, targets) for rule in equation.rules]
    return bounded(np.add(*combined(acts, now)), now, equation.bounds)


def _owners(equation: Equation, problem: Problem, errors: np.ndarray) -> Iterator[Rule]:
    """Each rule, with whether the steps on which it acts have far larger errors than the others."""
    for rule in equation.rules:
        _, nodes, values = acts_of(rule, equation.columns, problem.scenes, problem.targets)
        acts = np.isin(np.arange(len(errors)), nodes.places[values.any(0)])
        own, others = errors[acts], errors[~acts]
        is_worse = len(own) and len(others) and own.mean() > _WORSE * others.mean()
        yield replace(rule, owns_noise=bool(rule.sets or not rule.is_likely or is_worse))


@dataclass(eq=False)
class _Induction:
    scenes: Scenes
    grammar: Grammar
    rng: np.random.Generator
    earlier: dict[tuple[str, tuple[int, ...]], Equation]

    def __post_init__(self) -> None:
        self.following = self.scenes.following
        self.scenes = replace(self.scenes, later=self.scenes.values.copy())
        self.learnt: dict[tuple[str, tuple[int, ...]], Learnt] = {}
        self.stage = 0

    def problem(self, equation: Equation) -> Problem:
        targets = steps_of(self.scenes, self.following, equation)
        others = [
            e.equation for key, e in self.learnt.items() if key != (equation.kind, equation.columns)
        ]
        known = [rule for each in others if each.columns == equation.columns for rule in each.rules]
        every = [rule for each in others for rule in each.rules]
        return Problem(
            self.scenes,
            self.grammar,
            equation.columns,
            targets,
            self.following[cells_of(equation.columns, targets)],
            self.rng,
            known=[rule for rule in known if rule.tests and not uses(rule.formula, "law")]
            * self.grammar.is_open,
            conditions=[
                r.tests for each in others if each.kind == equation.kind for r in each.rules
            ],
            abstractions=recurring(every) * self.grammar.is_open,
            reads_next=self.stage > 0,
        )

    def learn(self, blank: Equation, is_quick: bool = False) -> Learnt:
        """Keep the better of what it had and what this stage allows."""
        problem, key = self.problem(blank), (blank.kind, blank.columns)
        start = tuple(
            Rule((("fires", *law),), ((1.0, ("law", *law)),)) for law in self.grammar.laws
        )
        if had := self.learnt.pop(key, None):
            # More of the next step is known by now, which its tests may read.
            self.keep(self.judged(had.equation, problem))
        if earlier := self.earlier.get(key):
            self.keep(self.judged(earlier, problem))
            if self.learnt[key].missed <= _SETTLED / 5:
                return self.learnt[key]
            problem = replace(
                problem, known=[*(r for r in earlier.rules if r.tests), *problem.known]
            )
        if blank.columns[0] in self.scenes.layout.counts:
            rules, bounds = learn_count(replace(problem, has_triples=not is_quick), start)
            equation = replace(blank, rules=rules, bounds=bounds)
        elif blank.columns == self.scenes.layout.positions:
            equation = replace(blank, rules=learn_formula(problem, start))
        else:
            # What comes later in a step often tells of a change without being its cause.
            equation = replace(
                blank, rules=learn_formula(replace(problem, reads_next=False), start)
            )
            first = self.judged(equation, problem)
            if problem.reads_next and first.missed > _SETTLED:
                other = replace(blank, rules=learn_formula(problem, equation.rules, SCALES[1:]))
                is_better = self.judged(other, problem).length < _CLEARLY * first.length
                equation = other if is_better else equation
        return self.keep(self.judged(equation, problem))

    def keep(self, new: Learnt) -> Learnt:
        key = new.equation.kind, new.equation.columns
        if key not in self.learnt or new.length < self.learnt[key].length:
            self.learnt[key] = new
        return self.learnt[key]

    def judged(self, equation: Equation, problem: Problem) -> Learnt:
        errors = np.linalg.norm(
            predicted(equation, self.scenes, problem.targets) - problem.outcome, axis=0
        )
        is_count = equation.columns[0] in self.scenes.layout.counts
        scale = 0.02 if is_count else 2 * SCALES[-1] * typical_change(problem)
        losses = np.minimum(errors, 1 if is_count else np.inf)
        length = np.log1p((losses / scale) ** 2).sum()
        missed = (errors > scale).sum() / (problem.outcome != problem.now).any(0).sum()
        equation = replace(equation, rules=tuple(_owners(equation, problem, losses)))
        return Learnt(equation, float(missed), float(length + sum(map(rule_cost, equation.rules))))

    def settle(self, blanks: Sequence[Equation]) -> None:
        """Let later stages read these equations' outcomes."""
        for blank in blanks:
            own = self.learnt[key := (blank.kind, blank.columns)]
            self.learnt[key] = own._replace(equation=replace(own.equation, stage=self.stage))
            rows = np.flatnonzero(self.scenes.kinds == self.scenes.layout.kinds.index(blank.kind))
            cells = cells_of(blank.columns, rows)
            later = self.following[cells]
            self.scenes.later[cells] = np.where(np.isnan(later), self.scenes.later[cells], later)
        self.stage += bool(blanks)

    def moves_first(self, blank: Equation) -> bool:
        """Whether a position moves by the rate that it had, whatever becomes of that."""
        layout, problem = self.scenes.layout, self.problem(blank)
        move = problem.outcome - problem.now
        free = layout.interval * self.scenes.values[cells_of(layout.rates, problem.targets)]
        is_off = np.linalg.norm(move - free, axis=0) > SCALES[-1] * typical_change(problem)
        return bool(is_off.sum() <= _SETTLED * move.any(0).sum())

    def unsettled(self, blanks: Sequence[Equation], is_quick: bool = False) -> list[Equation]:
        """Learn these, settle those that fit, and give the rest."""
        fits = [each for each in blanks if self.learn(each, is_quick).missed <= _SETTLED]
        self.settle(fits)
        return [each for each in blanks if each not in fits]

    def learn_together(self, blanks: Sequence[Equation]) -> None:
        for each in blanks:
            self.learn(each)
        self.settle(blanks)

    def learn_counts(self, blanks: Sequence[Equation]) -> None:
        """Stage after stage, while any gains from what has been settled."""
        for left in range(_MOST_STAGES)[::-1]:
            had = {each: self.length_of([each]) for each in blanks}
            rest = self.unsettled(blanks)
            if len(rest) == len(blanks) or not left:
                gains = [each for each in rest if self.length_of([each]) < _CLEARLY * had[each]]
                self.settle(settled := gains if left and gains else rest)
                rest = [each for each in rest if each not in settled]
            blanks = rest

    def length_of(self, blanks: Sequence[Equation]) -> float:
        return sum(self.learnt[each.kind, each.columns].length for each in blanks)

    def forked(self) -> "_Induction":
        other = copy(self)
        other.scenes = replace(self.scenes, later=self.scenes.later.copy())
        other.learnt = dict(self.learnt)
        return other


def induce(
    scenes: Scenes, grammar: Grammar, rng: np.random.Generator, earlier: Sequence[Equation] = ()
) -> tuple[Equation, ...]:
    """Those of `earlier` stay unless better ones are found."""
    had_before = {(each.kind, each.columns): each for each in earlier}
    induction, layout = _Induction(scenes, grammar, rng, had_before), scenes.layout
    blanks = [e for e in all_equations(layout) if _ever_changes(scenes, induction.following, e)]

    def of(*columns: int) -> list[Equation]:
        return [each for each in blanks if each.columns[0] in columns]

    places = of(*layout.positions)
    early = [each for each in places if not layout.has_rates or induction.moves_first(each)]
    counts = induction.unsettled(of(*layout.counts), is_quick=True)
    for own in (early, of(*layout.rates), [each for each in places if each not in early]):
        induction.learn_together(own)
    others = induction.unsettled(of(*layout.others))
    # Where a count and a value change together, either may be the cause. Both orders are tried.
    orders = [induction, *[induction.forked()] * bool(counts and others)]
    induction.settle(others)
    induction.learn_counts(counts)
    for other in orders[1:]:
        other.learn_counts(counts)
        other.learn_together(others)
    best = min(orders, key=lambda each: each.length_of([*counts, *others]))
    found = [each.equation for each in best.learnt.values()]
    for each in (each for key, each in had_before.items() if key not in best.learnt):
        reads = any(
            uses(part, "next") for rule in each.rules for part in (*rule.tests, rule.formula)
        )
        found.append(replace(each, stage=(best.stage + each.stage) * reads))
    return tuple(sorted(found, key=lambda each: each.stage))
