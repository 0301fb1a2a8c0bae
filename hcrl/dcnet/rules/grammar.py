"""The typed grammar: what tests can be made of a scene, and what terms a formula can have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

from hcrl.dcnet.rules.expressions import (
    ONE,
    SOURCE,
    TARGET,
    THIRD,
    Expression,
    before,
    number,
    size,
    times,
    value,
)
from hcrl.dcnet.rules.layout import Layout

# How a quantity is cut into tests: as it is, against 0, for 0, at its levels, at its quantiles, or
# for the number that names nobody.
TRUTH, SIGN, ZERO, LEVELS, QUANTILES, NOBODY = range(6)
MOST_LAG = 12
_Pairs = Sequence[tuple[str, str]]


class Quantity(NamedTuple):
    """`cost` is the length of each of its tests' description, in nats."""

    expression: Expression
    cuts: int
    cost: float


def _less(first: Expression, second: Expression) -> Expression:
    return "-", first, second


def _change(inner: Expression) -> Expression:
    return _less(inner, before(1, inner))


@dataclass(frozen=True)
class Grammar:
    """What rules may say about data of this layout.

    Attributes:
        is_typed: labels are compared only with the labels that they refer to, and only for
            equality. Otherwise any two columns are compared in any way.
        has_layers: physical primitives, such as distance and closing speed, feed the tests and
            terms. Otherwise those read plain columns and their differences.
        is_open: formulas grow by composition, and rules may wait or involve a third entity.
        laws: a run's named laws, each with whether it acts on an entity by itself.
    """

    layout: Layout
    is_typed: bool = True
    has_layers: bool = True
    is_open: bool = True
    laws: tuple[tuple[str, bool], ...] = ()

    @property
    def labels(self) -> set[int]:
        return self.layout.labels if self.is_typed else set()

    @property
    def plain(self) -> list[int]:
        """The columns that are no part of space."""
        layout = self.layout
        extra = [layout.number] * (layout.number in layout.labels or not self.is_typed)
        # Of what named laws infer, only a mass means the same outside them.
        statics = [
            i for i in layout.statics if i < len(layout.features) or layout.columns[i] == "mass"
        ]
        return [*layout.counts, *layout.others, *statics, *layout.driven, *extra]

    @property
    def amounts(self) -> list[int]:
        """Those that have an order."""
        return [column for column in self.plain if column not in self.labels]

    @property
    def scalars(self) -> list[int]:
        """Those that are no mere yes or no, which a test says better. A sign is a factor too."""
        kept = self.layout.statics if self.is_typed else self.amounts
        return [each for each in self.amounts if each in kept or each not in self.layout.flags]

    @property
    def sizes(self) -> list[int]:
        """The statics that may be a radius or a range."""
        return [column for column in self.layout.statics if column in self.amounts]

    @property
    def has_space(self) -> bool:
        return bool(self.layout.positions)

    def quantities(self, entities: int) -> list[Quantity]:
        """Of the present step, for rules on so many entities."""
        found = [*self._own(TARGET), *self._placed()]
        if entities == 2:
            found += [*self._own(SOURCE), *self._compared(SOURCE, TARGET)]
            found += self._spatial(SOURCE, TARGET)
        if entities == 3:
            found = [*self._own(TARGET), *self._own(SOURCE), *self._own(THIRD)]
            for ends in ((SOURCE, TARGET), (THIRD, TARGET), (THIRD, SOURCE)):
                found += [*self._linked(*ends), *self._near(*ends)]
            found += self._between()
        fired = (("fires", name, alone) for name, alone in self.laws if alone or entities == 2)
        return found + [Quantity(each, TRUTH, 3) for each in fired]

    def remembered(self, entities: int) -> list[Quantity]:
        """Those of earlier steps, for a delay."""
        layout, found = self.layout, []
        for role in (TARGET, SOURCE)[:entities]:
            for column in (*layout.counts, *layout.driven):
                found.append(Quantity(_change(value(role, column)), SIGN, 5))
                found.append(self._single(role, column))
            if self.has_space:
                found.append(Quantity(("length", _change(("velocity", role))), QUANTILES, 6))
        if entities == 2:
            found += self._near(SOURCE, TARGET)
        else:
            found += [
                self._single(TARGET, column) for column in (*layout.others, *layout.positions)
            ]
        return [
            Quantity(before(lag, each.expression), each.cuts, each.cost + 3 * bool(lag))
            for lag, each in product(range(MOST_LAG + 1), found)
        ]

    def _single(self, role: str, column: int) -> Quantity:
        if column in self.labels:
            return Quantity(value(role, column), NOBODY, 4.5)
        is_whole = column in self.layout.wholes
        return Quantity(value(role, column), *((LEVELS, 3) if is_whole else (QUANTILES, 6)))

    def _own(self, role: str) -> Iterator[Quantity]:
        layout = self.layout
        if role != TARGET and len(layout.kinds) > 1:
            yield from (Quantity(("kind", role, kind), TRUTH, 2.5) for kind in layout.kinds)
            if len(layout.mobile) > 1 and self.is_typed:
                yield Quantity(("kind", role, *layout.mobile), TRUTH, 2.4)
        yield from (self._single(role, column) for column in self.plain)
        for first, second in combinations(self.plain, 2):
            if not {first, second} <= {*layout.statics}:
                yield from self._comparison(value(role, first), value(role, second))
        if self.has_space and self.has_layers:
            yield Quantity(("length", ("velocity", role)), QUANTILES, 6)

    def _comparison(self, first: Expression, second: Expression) -> Iterator[Quantity]:
        columns, layout = {first[2], second[2]}, self.layout
        if not self.is_typed:
            yield Quantity(_less(first, second), SIGN, 3)
        elif not columns & {*layout.labels, *layout.flags}:
            is_limit = len(columns & {*layout.statics}) == 1
            yield Quantity(
                _less(first, second), SIGN, 3 if len(columns) == 1 else 5.5 if is_limit else 7.5
            )
        elif first[1] != second[1] and len(columns) == 1 and columns <= {*layout.flags}:
            yield Quantity(_less(first, second), SIGN, 5)
        elif first[1] != second[1] and any(columns <= {*link} for link in layout.links):
            yield Quantity(("same", first, second), TRUTH, 2 if len(columns) == 2 else 5)

    def _placed(self) -> Iterator[Quantity]:
        """Where the target is and is bound for, as a wall or a zone would have it."""
        layout = self.layout
        for place, rate in zip(layout.positions, layout.rates, strict=True):
            here, speed = value(TARGET, place), value(TARGET, rate)
            yield from (Quantity(each, QUANTILES, 6) for each in (here, speed))
            if self.has_layers:
                ahead = "+", here, times(number(layout.interval), speed)
                yield Quantity(ahead, QUANTILES, 6.5)
                for point, sign, column in product((here, ahead), "+-", self.sizes):
                    if column not in layout.wholes:
                        yield Quantity((sign, point, value(TARGET, column)), QUANTILES, 7)

    def _linked(self, source: str, target: str) -> Iterator[Quantity]:
        for first, second in product(self.plain, self.plain):
            if {first, second} & self.labels or (first == second and first in self.layout.wholes):
                yield from self._comparison(value(source, first), value(target, second))

    def _compared(self, source: str, target: str) -> Iterator[Quantity]:
        layout = self.layout
        for first, second in product(self.plain, self.plain):
            yield from self._comparison(value(source, first), value(target, second))
        for column in self.plain:
            apart = _less(value(source, column), value(target, column))
            if column in self.labels:
                yield Quantity(apart, SIGN, 7)
                continue
            if column in layout.flags and self.is_typed:
                continue
            cuts = LEVELS if column in layout.wholes else QUANTILES
            yield from (Quantity(each, cuts, 5.5) for each in (apart, ("abs", apart)))
            if column not in layout.statics:
                for role, limit in product((source, target), self.sizes):
                    yield Quantity(_less(("abs", apart), value(role, limit)), SIGN, 7)
        for column, action in product({c for pair in layout.grid for c in pair}, layout.driven):
            ahead = "+", value(target, column), value(target, action)
            yield Quantity(_less(value(source, column), ahead), ZERO, 5)

    def _reaches(self, source: str, target: str) -> Iterator[Expression]:
        for column in self.sizes:
            yield "+", value(source, column), value(target, column)

    def _near(self, source: str, target: str) -> Iterator[Quantity]:
        """How close the two are, in space or on a grid."""
        if not self.has_layers:
            return
        for pair in self.layout.grid:
            apart = [("abs", _less(value(source, each), value(target, each))) for each in pair]
            if pair[0] in self.layout.wholes:
                yield from (Quantity((name, *apart), LEVELS, 4) for name in ("max", "+"))
            else:
                yield Quantity(("hypot", *(each[1] for each in apart)), QUANTILES, 5.5)
        for name in ("distance", "nearest") * self.has_space:
            distance, more = (name, source, target), name == "nearest"
            yield Quantity(distance, QUANTILES, 5.5 + more)
            for reach in self._reaches(source, target):
                yield Quantity(_less(distance, reach), SIGN, 3.5 + more)

    def _spatial(self, source: str, target: str) -> Iterator[Quantity]:
        yield from self._near(source, target)
        offset, layout = ("offset", source, target), self.layout
        for axis in range(len(layout.positions)):
            along = "component", offset, axis
            yield from (Quantity(each, QUANTILES, 6.5) for each in (along, ("abs", along)))
            for reach in self._reaches(source, target) if self.has_layers else ():
                yield Quantity(_less(("abs", along), reach), SIGN, 5)
        if not (self.has_space and self.has_layers):
            return
        distance, closing = ("distance", source, target), ("closing", source, target)
        yield Quantity(closing, QUANTILES, 5)
        for ahead in (
            ("ahead", source, target),
            _less(distance, times(number(layout.interval), closing)),
        ):
            yield Quantity(ahead, QUANTILES, 7)
            for reach in self._reaches(source, target):
                yield Quantity(_less(ahead, reach), SIGN, 5)
        for role, column in product((source, target), self.sizes):
            yield Quantity(_less(distance, value(role, column)), SIGN, 4.5)
            if role == source and column not in layout.wholes:
                reach = "+", value(source, column), value(target, column)
                yield Quantity(times(distance, ("power", reach, -1)), QUANTILES, 7)

    def _between(self) -> Iterator[Quantity]:
        """The angles of the three entities' triangle."""
        if self.has_space:
            normals = [
                ("normal", *ends) for ends in ((SOURCE, TARGET), (THIRD, TARGET), (THIRD, SOURCE))
            ]
            yield from (Quantity(("dot", *two), QUANTILES, 7) for two in combinations(normals, 2))
            nearer = _less(("distance", SOURCE, TARGET), ("distance", THIRD, TARGET))
            yield Quantity(nearer, SIGN, 6)

    def directions(self, columns: tuple[int, ...], entities: int) -> list[Expression]:
        """Along which a formula may change `columns`. A term is one of these times a factor."""
        layout = self.layout
        if columns not in (layout.positions, layout.rates):
            own = value(TARGET, columns[0])
            return [ONE, own, *([_less(value(SOURCE, columns[0]), own)] * (entities > 1))]
        velocity, axes = ("velocity", TARGET), [("axis", i) for i in range(len(columns))]
        found: list[Expression] = [velocity]
        if entities > 1:
            normal = "normal", SOURCE, TARGET
            found += [
                ("offset", SOURCE, TARGET),
                ("relative", SOURCE, TARGET),
                ("velocity", SOURCE),
            ]
            if self.has_layers:
                sides = (
                    ("sign", ("component", ("offset", SOURCE, TARGET), i)) for i in range(len(axes))
                )
                found += [normal, *(times(*each) for each in zip(sides, axes, strict=True))]
                found += [("sideways", normal)] * (len(axes) > 1 and self.is_open)
        if entities > 2:
            middle = "+", ("offset", SOURCE, TARGET), ("offset", THIRD, TARGET)
            across = "normal", THIRD, SOURCE
            return [found[1], ("normal", SOURCE, TARGET), ("unit", middle), across, *axes]
        found += [*axes, ("position", TARGET)]
        found += [("unit", velocity)] * self.has_layers
        return found + [("sideways", velocity)] * (len(axes) > 1 and self.is_open)

    def factors(self, entities: int) -> list[Expression]:
        """Numbers that may scale a direction."""
        layout, found = self.layout, [ONE]
        divisors = [column for column in self.sizes if column not in layout.wholes]
        found += [value(TARGET, column) for column in self.scalars]
        found += [("power", value(TARGET, column), -1) for column in self.sizes]
        if entities == 1:
            found += [value(TARGET, column) for column in (*layout.positions, *layout.rates)]
            turns = product(("sin", "cos"), (*layout.others, *layout.positions) * self.is_open)
            found += [(name, value(TARGET, column)) for name, column in turns]
        found += [("length", ("velocity", TARGET))] * (self.has_space and self.has_layers)
        if entities == 1:
            return found
        found += [value(SOURCE, column) for column in self.scalars]
        found += [times(value(SOURCE, each), value(TARGET, each)) for each in self.sizes]
        if not (self.has_space and self.has_layers):
            return found
        distance, closing = ("distance", SOURCE, TARGET), ("closing", SOURCE, TARGET)
        found += [distance, *(("power", distance, exponent) for exponent in (-1, -2, -3))]
        if entities == 3:
            other, across = ("distance", THIRD, TARGET), ("distance", THIRD, SOURCE)
            found += [other, across, *(("power", d, e) for d in (other, across) for e in (-1, -2))]
            found += [("dot", ("normal", SOURCE, TARGET), ("normal", THIRD, TARGET))]
            return found + [value(THIRD, column) for column in self.scalars]
        found += [closing, ("max", closing, number(0))]
        for column in divisors:
            reach = "+", value(SOURCE, column), value(TARGET, column)
            share = times(value(SOURCE, column), ("power", reach, -1))
            found += [("max", _less(reach, distance), number(0)), _less(distance, reach)]
            found.append(times(closing, share))
            for axis in range(len(layout.positions)):
                found.append(_less(("abs", ("component", ("offset", SOURCE, TARGET), axis)), reach))
        return found + [value(TARGET, column) for column in layout.rates]


def term_cost(term: Expression) -> float:
    """The length of a term's description, with its coefficient, in nats."""
    return 6 + 2 * size(term)
