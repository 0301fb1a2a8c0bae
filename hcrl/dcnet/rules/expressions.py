"""Tests and terms as trees: how they are built, taken apart and written.

An expression is a tuple of an operator and its arguments, so it can be hashed and kept as JSON.
`scenes.View` evaluates it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any

Expression = tuple[Any, ...]
ROLES = TARGET, SOURCE, THIRD = "target", "source", "third"
ONE: Expression = ("number", 1.0)
# In a rule's test, this stands for the rule's own formula.
EFFECT: Expression = ("effect",)
# These relate two roles, from the first to the second.
GEOMETRY = "offset", "distance", "normal", "relative", "closing", "ahead", "nearest"
COMPARISONS = {"<=": ">", ">": "<=", "==": "!=", "!=": "=="}
_BINDING = {"and": 0, "not": 1, **dict.fromkeys(COMPARISONS, 2), "+": 3, "-": 3, "*": 4, "/": 4}
_ATOM = 5


def number(value: float) -> Expression:
    return "number", float(value)


def value(role: str, column: int) -> Expression:
    return "value", role, column


def times(*factors: Expression) -> Expression:
    """Their product, without ones."""
    return reduce(lambda a, b: ("*", a, b), [f for f in factors if f != ONE] or [ONE])


def _powers(factor: Expression, exponent: float = 1) -> Iterator[tuple[Expression, float]]:
    if factor[0] == "*":
        yield from (each for own in factor[1:] for each in _powers(own, exponent))
    elif factor[0] == "power":
        yield from _powers(factor[1], exponent * factor[2])
    elif factor != ONE:
        yield factor, exponent


def product_of(*factors: Expression) -> Expression:
    """Their product in one form, with like factors as one power and divisors last."""
    powers: dict[Expression, float] = {}
    for base, exponent in (each for factor in factors for each in _powers(factor)):
        powers[base] = powers.get(base, 0) + exponent
    ordered = sorted(powers.items(), key=lambda each: (each[1] < 0, repr(each[0])))
    return times(*(base if e == 1 else ("power", base, e) for base, e in ordered if e))


def term_of(factor: Expression, direction: Expression) -> Expression:
    """A factor times a direction. A vector that the factor can make of its unit is that vector."""
    powers = dict(_powers(factor))
    if direction[0] == "offset":
        direction, factor = (
            ("normal", *direction[1:]),
            product_of(factor, ("distance", *direction[1:])),
        )
        powers = dict(_powers(factor))
    for unit, length, whole in (
        ("normal", ("distance", *direction[1:]), ("offset", *direction[1:])),
        ("unit", ("length", *direction[1:]), direction[-1]),
    ):
        if direction[0] == unit and powers.get(length, 0) >= 1:
            return times(product_of(factor, ("power", length, -1)), whole)
    if direction[0] == "velocity" and powers.get(("length", direction), 0) < 0:
        return times(product_of(factor, ("length", direction)), ("unit", direction))
    return times(product_of(factor), direction)


def total(terms: Sequence[tuple[float, Expression]]) -> Expression:
    """The sum of terms, each times its coefficient."""
    products = [times(number(coefficient), term) for coefficient, term in terms]
    return reduce(lambda a, b: ("+", a, b), products or [number(0)])


def before(lag: int, inner: Expression) -> Expression:
    return ("before", lag, inner) if lag else inner


def parts(expression: Expression) -> Iterator[Expression]:
    """Itself, and all that it is made of."""
    yield expression
    for each in expression[1:]:
        if isinstance(each, tuple):
            yield from parts(each)


def rewritten(expression: Expression, rewrite: Callable[[Expression], Expression]) -> Expression:
    """With `rewrite` applied to every part, from the leaves up."""
    inner = (rewritten(each, rewrite) if isinstance(each, tuple) else each for each in expression)
    return rewrite(tuple(inner))


def from_json(saved: Sequence[Any]) -> Expression:
    return tuple(from_json(each) if isinstance(each, list) else each for each in saved)


def _roles(part: Expression) -> tuple[str, ...]:
    if part[0] in GEOMETRY:
        return part[1:]
    if part[0] in ("law", "fires"):
        return (TARGET,) if part[2] else (SOURCE,)
    return part[1:2] if part[0] in ("value", "kind", "position", "velocity") else ()


@lru_cache(2**16)
def arity(expression: Expression) -> int:
    """How many entities it speaks of: 1 for the target alone, 2 with a source, 3 with a third."""
    return 1 + max((ROLES.index(r) for part in parts(expression) for r in _roles(part)), default=0)


@lru_cache(2**16)
def size(expression: Expression) -> int:
    """How many values of a scene it reads."""
    return sum(bool(_roles(part)) or part == EFFECT for part in parts(expression))


def uses(expression: Expression, *operators: str) -> bool:
    return any(part[0] in operators for part in parts(expression))


def _source_first(part: Expression) -> Expression:
    """For an operation whose order does not matter."""
    if part[0] == "abs":
        return "abs", _source_first(part[1])
    return (part[0], part[2], part[1]) if arity(part[1]) < arity(part[2]) else part


def mirrored(expression: Expression) -> Expression:
    """With the source and the target swapped. A distance is the same either way."""
    other = {TARGET: SOURCE, SOURCE: TARGET, THIRD: THIRD}

    def swap(part: Expression) -> Expression:
        if part[0] in GEOMETRY:
            ends = other[part[1]], other[part[2]]
            if THIRD in ends:
                return part[0], *ends
            return ("negative", part) if part[0] in ("offset", "normal", "relative") else part
        if part[0] in ("+", "same") or (part[0] == "abs" and part[1][0] == "-"):
            return _source_first(part)
        if part[0] in ("value", "kind", "position", "velocity"):
            return part[0], other[part[1]], *part[2:]
        return part

    return rewritten(expression, swap)


def written(expression: Expression, columns: Sequence[str], axes: Sequence[str]) -> str:
    """As a person would write it. The target's own values go without a prefix."""
    return _written(expression, columns, axes)[0]


def _written(
    expression: Expression, columns: Sequence[str], axes: Sequence[str]
) -> tuple[str, int]:
    """The text, and how tightly its outermost operator binds."""

    def text(part: Expression, least: int = 0) -> str:
        inner, binding = _written(part, columns, axes)
        return inner if binding >= least else f"({inner})"

    def owned(role: str, name: str) -> str:
        return name if role == TARGET else f"{role}.{name}"

    match expression:
        case ("number", constant):
            return f"{constant:.15g}" if constant % 1 == 0 else f"{constant:.6g}", _ATOM
        case ("value", role, column):
            return owned(role, columns[column]), _ATOM
        case ("kind", role, *kinds):
            return f"{role} is {' or '.join(kinds)}", 2
        case ("position" | "velocity" as name, role):
            return owned(role, name), _ATOM
        case (name, first, second) if name in GEOMETRY:
            return name + f"({first}, {second})" * ((first, second) != (SOURCE, TARGET)), _ATOM
        case ("axis", axis):
            return f"along({axes[axis]})", _ATOM
        case ("component", vector, axis):
            return f"{text(vector, _ATOM)}.{axes[axis]}", _ATOM
        case ("law" | "named", name, _):
            return name, _ATOM
        case ("fires", name, _):
            return f"{name} fires", 2
        case ("before", lag, inner):
            return f"before({text(inner)}, {lag})", _ATOM
        case ("negative", inner):
            return f"-{text(inner, _ATOM)}", 4
        case ("same", first, second):
            return f"{text(first)} == {text(second)}", 2
        case ("not", ("same", first, second)):
            return f"{text(first)} != {text(second)}", 2
        case ("<=" | ">" as name, ("-", first, second), ("number", -1.0)) if (
            first[0] == second[0] == "value"
        ):
            return f"{text(first)} {'<' if name == '<=' else '>='} {text(second)}", 2
        case ("*", ("number", -1.0), inner):
            return f"-{text(inner, 4)}", 4
        case ("not", inner):
            return f"not {text(inner, 3)}", 1
        case ("and", *tests):
            return " and ".join(text(test, 1) for test in tests), 0
        case (name, ("-", first, second), ("number", 0.0)) if name in COMPARISONS:
            return f"{text(first)} {name} {text(second)}", 2
        case ("*", first, ("power", inner, exponent)) if exponent < 0:
            divisor = inner if exponent == -1 else ("power", inner, -exponent)
            return f"{text(first, 4)} / {text(divisor, _ATOM)}", 4
        case ("power", inner, exponent) if exponent < 0:
            return _written(("*", ONE, expression), columns, axes)
        case ("power", inner, exponent):
            return f"{text(inner, _ATOM)}^{exponent:g}", _ATOM
        case ("*", first, ("*", second, third)):
            return _written(("*", ("*", first, second), third), columns, axes)
        case ("+", first, second) if text(second).startswith("-"):
            return f"{text(first, 3)} - {text(second, 4)[1:]}", 3
        case (name, first, second) if name in _BINDING:
            binding = _BINDING[name]
            return (
                f"{text(first, binding)} {name} {text(second, binding + (name in '-/'))}",
                binding,
            )
    name, *arguments = expression
    return name + f"({', '.join(map(text, arguments))})" * bool(arguments), _ATOM
