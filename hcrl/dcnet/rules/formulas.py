"""Rules for a continuous value or vector: sparse robust regression, with routed conditions.

A rule's formula and its tests are improved in turn. Gross errors are explained first, and then ever
fainter ones, down to the noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hcrl.dcnet.rules.expressions import (
    TARGET,
    value,
)
from hcrl.dcnet.rules.problem import Problem
from hcrl.dcnet.rules.regression import Fit, Regression
from hcrl.dcnet.rules.rule import Rule
from hcrl.dcnet.rules.search import Search, replaced
from hcrl.dcnet.rules.truths import draw
from hcrl.dcnet.scenes.encoding import typical_size

# As shares of a typical change: the scales under which errors count as noise, in turn.
SCALES = 0.3, 0.04, 0.004
# Shares of the loss: a gain that needs no wider scope, and one that is worth another round.
_MUCH, _LITTLE = 0.25, 0.03
_ROWS, _FINAL_ROWS, _BINDINGS, _ROUNDS = 768, 15_000, 2**14, 5


def typical_change(problem: Problem) -> float:
    return typical_size(np.linalg.norm(problem.outcome - problem.now, axis=0))


def _search(problem: Problem, whole: Regression, rules: Sequence[Rule], rows: int) -> Search:
    """On a sample with as many rows that are wrong, and that rare rules act on, as others."""
    fit, is_rare = whole.scored(rules), np.zeros(len(whole.targets), bool)
    for places in (whole.nodes(rule)[0].places for rule in rules):
        is_rare[places] |= len(places) < len(is_rare) / 10
    squares, is_real = (fit.residual**2).sum(0), whole.weights > 0
    is_wrong = squares > max((2 * whole.scale) ** 2, np.quantile(squares, 0.85))
    strata = is_wrong, is_rare & ~is_wrong, ~is_rare & ~is_wrong
    sample = draw([np.flatnonzero(each & is_real) for each in strata], rows, problem.rng)
    return Search(problem, sample._replace(places=whole.sample.places[sample.places]), whole.scale)


def learn_formula(
    problem: Problem, start: Sequence[Rule] = (), scales: Sequence[float] = SCALES
) -> tuple[Rule, ...]:
    """The rules, from those of `start` on."""
    layout, columns = problem.grammar.layout, problem.columns
    is_vector = columns in (layout.positions, layout.rates)
    own = ("velocity", TARGET) if is_vector else value(TARGET, columns[0])
    free = [own, *[("next", own)] * (problem.reads_next and columns == layout.positions)]
    always = [rule for rule in start if not rule.tests and rule.arity == 1]
    terms = dict.fromkeys(free, 0.0) | {term: each for rule in always for each, term in rule.terms}
    first = Rule((), tuple((each, term) for term, each in terms.items()))
    rules = first, *(rule for rule in start if rule not in always)
    typical = typical_change(problem)
    everything = draw([np.arange(len(problem.targets))], 4 * _FINAL_ROWS, problem.rng)
    whole = Search(problem, everything._replace(weights=1.0 * (everything.weights > 0)), typical)
    for share in scales:
        whole.scale = typical
        fit = whole.fit(rules)
        whole.scale = share * typical
        fit = whole.fit(fit.rules)
        sizes = np.linalg.norm(fit.residual, axis=0)[whole.change.any(0)]
        whole.scale = max(whole.scale, float(np.quantile(sizes, 0.3)) * (share < SCALES[0]))
        rules = _at_scale(problem, whole, fit.rules)
        if whole.scale > share * typical:
            break
    final = _search(problem, whole, rules, _FINAL_ROWS)
    fit = final.fit(rules, (1, 1))
    for index in range(1, len(rules)):
        fit = final.sharpened(fit, index)
    return _tidied(final, fit)


def _at_scale(problem: Problem, whole: Search, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    """Wider scopes compete with the present step, or a poor proxy would take their place."""
    fit = whole.fit(rules, (1,))
    for turn in range(_ROUNDS):
        if (np.linalg.norm(fit.residual, axis=0) > 2 * whole.scale).sum() < 3:
            break
        options = [fit]
        for scopes in problem.tiers:
            rows = _BINDINGS // problem.scenes.size ** (scopes[-1].entities - 1)
            search = _search(problem, whole, fit.rules, int(np.clip(rows, 128, _ROWS)))
            own = search.fit(fit.rules, (1, 1))
            if not turn and scopes == problem.tiers[0]:
                own = search.revised(search.borrowed(own))
            grown = search.grown(own, scopes)
            options.append(
                whole.fit((own if grown is own else search.revised(grown)).rules, (1, 1))
            )
            if whole.is_better(options[-1], fit, _MUCH):
                break
        best = min(options, key=partial(whole.price, beside=fit))
        fit, has_gained = best, whole.is_better(best, fit, _LITTLE)
        if not has_gained:
            break
    return fit.rules


def _tidied(search: Search, fit: Fit) -> tuple[Rule, ...]:
    """Without what is idle, and with as few digits in each coefficient as it needs."""
    fit = search.pruned(fit)
    for index, rule in enumerate(fit.rules):
        for place, (coefficient, term) in enumerate(rule.terms):
            for short in (0.0, *(float(f"{coefficient:.{digits}g}") for digits in (1, 2, 3, 4))):
                terms = list(fit.rules[index].terms)
                terms[place] = short, term
                tried = search.scored(replaced(fit.rules, index, replace(rule, terms=tuple(terms))))
                if tried.loss <= 1.0005 * fit.loss + 0.5:
                    fit = tried
                    break
    kept = (
        replace(rule, terms=tuple(each for each in rule.terms if each[0])) for rule in fit.rules
    )
    return tuple(rule for rule in kept if rule.terms)
