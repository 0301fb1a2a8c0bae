"""Abstraction: a subgraph of tests that recurs in rules becomes a primitive of its own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, count

from hcrl.dcnet.rules.expressions import TARGET, Expression, arity, mirrored, uses
from hcrl.dcnet.rules.layout import Layout
from hcrl.dcnet.rules.rule import Equation, Rule, layer_of_tests

_MOST_OFFERED = 40


def flattened(tests: Sequence[Expression]) -> tuple[Expression, ...]:
    """Without conjunctions, named or not, and in a fixed order."""
    found: set[Expression] = set()
    for test in tests:
        inner = test[2] if test[0] == "named" else test
        found |= set(flattened(inner[1:])) if inner[0] == "and" else {inner}
    return tuple(sorted(found, key=_order))


def _order(test: Expression) -> tuple[bool, str]:
    return test[0] != "kind", repr(test)


def _subgraphs(rules: Sequence[Rule]) -> Counter[tuple[Expression, ...]]:
    found: Counter[tuple[Expression, ...]] = Counter()
    for rule in rules:
        tests = sorted((t for t in rule.tests if not uses(t, "effect", "fires")), key=_order)
        found.update(own for size in range(2, 6) for own in combinations(tests, size))
    return found


def recurring(rules: Sequence[Rule]) -> list[Expression]:
    """Conjunctions for further rules to use: those that recur, and whole conditions, both ways."""
    rules = [replace(rule, tests=flattened(rule.tests)) for rule in rules]
    rules = [rule for rule in rules if not any(uses(test, "next") for test in rule.tests)]
    subgraphs, whole = _subgraphs(rules), {rule.tests for rule in rules}
    chosen = [tests for tests, number in subgraphs.most_common() if number > 1 or tests in whole]
    found: list[Expression] = [("and", *tests) for tests in chosen[:_MOST_OFFERED]]
    others = ([mirrored(test) for test in each[1:]] for each in found if arity(each) == 2)
    return found + [("and", *(t for t in own if t[:2] != ("kind", TARGET))) for own in others]


def abstracted(equations: Sequence[Equation], layout: Layout) -> tuple[Equation, ...]:
    """With every rule named, and a named primitive for each subgraph whose name saves words."""
    rules = [replace(r, tests=flattened(r.tests)) for each in equations for r in each.rules]
    for number in count(1):
        savings = {own: (len(own) - 1) * (n - 1) for own, n in _subgraphs(rules).items()}
        if not any(savings.values()):
            break
        tests = max(savings, key=savings.__getitem__)
        named = "named", f"{layer_of_tests(tests, layout)}_{number}", ("and", *tests)
        rules = [
            replace(rule, tests=(named, *(test for test in rule.tests if test not in tests)))
            if set(tests) <= set(rule.tests)
            else rule
            for rule in rules
        ]
    each_rule = iter(rules)
    return tuple(
        replace(each, rules=tuple(_named([next(each_rule) for _ in each.rules], each, layout)))
        for each in equations
    )


def _named(rules: Sequence[Rule], equation: Equation, layout: Layout) -> Iterator[Rule]:
    stem = re.sub(r"\W+", "_", equation.title(layout))
    for number, rule in enumerate(rules, 1):
        yield replace(rule, name=rule.name or (f"{stem}_{number}" if len(rules) > 1 else stem))
