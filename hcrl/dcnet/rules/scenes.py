"""Scenes as flat columns, and the value of an expression for some of their entities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import held
from hcrl.dcnet.rules.expressions import SOURCE, TARGET, Expression
from hcrl.dcnet.rules.layout import Layout, numbers_of
from hcrl.dcnet.scenes.encoding import aligned, columns_of

ABSENT = -1
# Sums are rounded, so a threshold has this share of itself as slack.
_SLACK = 1e-12


class Proposed(NamedTuple):
    """What a run of named laws would do to each row: leaves [row, node, ...].

    Attributes:
        source, law: the entity's place in its scene, and the place in `names`, or -1.
        effect: [row, node, feature], in the data's units.
    """

    names: tuple[str, ...]
    source: np.ndarray
    law: np.ndarray
    effect: np.ndarray


@dataclass(frozen=True, eq=False)
class Scenes:
    """A row is an entity at a step. Rows are in the order [episode, step, entity].

    Attributes:
        values: [column, row], with NaN where there is none.
        kinds: each row's place in the layout's kinds, or `ABSENT`.
        steps: each row's, counted from the start of its episode.
        size: the rows of a scene.
        later: like `values`; the next step, as far as it is known.
    """

    layout: Layout
    values: np.ndarray
    kinds: np.ndarray
    steps: np.ndarray
    size: int
    later: np.ndarray
    proposed: Proposed | None = None

    @property
    def following(self) -> np.ndarray:
        """The values of each row's next step, and NaN at an episode's end."""
        found = np.roll(self.values, -self.size, axis=1)
        found[:, np.roll(self.steps, -self.size) == 0] = np.nan
        return found

    @property
    def lasting(self) -> np.ndarray:
        """The rows whose entity is there in the next step too."""
        is_there = self.kinds != ABSENT
        return np.flatnonzero(is_there & np.roll(is_there & (self.steps > 0), -self.size))

    def others(self, rows: np.ndarray) -> np.ndarray:
        """[other, row]: the rows of the same scene."""
        place = rows % self.size
        return rows - place + (place + np.arange(1, self.size)[:, None]) % self.size


def cells_of(columns: Sequence[int], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of those columns and rows in an array [column, row]."""
    return np.array(columns, int)[:, None], rows


def _check_whole(
    part: Trajectories, values: np.ndarray, names: Sequence[str], columns: Sequence[int]
) -> None:
    for column in (each for each in columns if np.nan_to_num(values[..., each] % 1).any()):
        raise InputError(
            f"{names[column]} has a fraction in {part.source}, and only had whole numbers in "
            "training. Give whole numbers, or train on data that has fractions."
        )


def scenes_of(part: Trajectories, layout: Layout, hidden: np.ndarray | None = None) -> Scenes:
    """`hidden` is [episode, entity, property]."""
    states, actions, is_kind = aligned(part, layout)
    given = part.states[..., columns_of(layout.features, part.features)]
    counts = list(layout.counts)
    _check_whole(part, given, layout.features, counts)
    if counts:
        whole = [i - layout.driven[0] for i in layout.driven if i in layout.wholes]
        _check_whole(part, actions, layout.actions, whole)
    states[..., counts] = np.where(np.isnan(states[..., counts]), np.nan, held(given[..., counts]))
    if not layout.hidden:  # Named laws take an entity that is not listed for one that is unseen.
        states[~part.present] = np.nan
    (count, length, size), alive = states.shape[:3], ~np.isnan(states).all(-1)
    hidden = np.ones((count, size, len(layout.hidden))) if hidden is None else hidden
    hidden, names = (
        np.repeat(each[:, None], length, 1)
        for each in (hidden, numbers_of(part.entities)[..., None])
    )
    columns = [states, hidden, actions, names]
    if not layout.has_rates:
        move = np.diff(states[..., list(layout.positions)], axis=1, prepend=np.nan)
        columns.append(np.where(np.isnan(move), np.roll(move, -1, axis=1), move))
    values = np.where(alive[..., None], np.concatenate(columns, -1), np.nan)
    values = np.ascontiguousarray(values.reshape(alive.size, -1).T)
    kinds = np.where(alive, is_kind.argmax(-1)[:, None], ABSENT).ravel()
    steps = np.tile(np.repeat(np.arange(length), size), count)
    return Scenes(layout, values, kinds, steps, size, values)


def joined(parts: Sequence[Scenes]) -> Scenes:
    """All their episodes, padded to the largest scene."""
    size = max(each.size for each in parts)

    def rows(arrays: Sequence[np.ndarray], **padding: Any) -> np.ndarray:
        found = []
        for own, each in zip(arrays, parts, strict=True):
            widths = [(0, 0), (0, size - each.size), *[(0, 0)] * (own.ndim - 1)]
            padded = np.pad(own.reshape(-1, each.size, *own.shape[1:]), widths, **padding)
            found.append(padded.reshape(-1, *own.shape[1:]))
        return np.concatenate(found)

    values = np.ascontiguousarray(rows([e.values.T for e in parts], constant_values=np.nan).T)
    kinds = rows([each.kinds for each in parts], constant_values=ABSENT)
    whole = Scenes(
        parts[0].layout, values, kinds, rows([e.steps for e in parts], mode="edge"), size, values
    )
    if not (proposed := [each.proposed for each in parts if each.proposed]):
        return whole
    slots = max(each.law.shape[1] for each in proposed)

    def nodes(name: str) -> np.ndarray:
        arrays = (getattr(each, name) for each in proposed)
        wide = [own.take(np.arange(slots), axis=1, mode="clip") for own in arrays]
        for own, each in zip(wide, proposed, strict=True):
            own[:, each.law.shape[1] :] = -1
        return rows(wide, constant_values=-1)

    return replace(whole, proposed=Proposed(proposed[0].names, *map(nodes, Proposed._fields[1:])))


def _length(vector: np.ndarray) -> np.ndarray:
    return np.sqrt((vector * vector).sum(0))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.maximum(_length(vector), 1e-300)


def _power(base: np.ndarray, exponent: float) -> np.ndarray:
    """A division by 0 has no value."""
    return base**exponent if exponent > 0 else np.where(base == 0, np.nan, base) ** exponent


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "power": _power,
    "negative": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "round": np.round,
    "hypot": np.hypot,
    "sin": np.sin,
    "cos": np.cos,
    "max": np.maximum,
    "length": _length,
    "unit": _unit,
    "dot": lambda a, b: (a * b).sum(0),
    "component": lambda vector, axis: vector[axis],
    "sideways": lambda vector: np.stack([-vector[1], vector[0], *(0 * vector[2:])]),
    "<=": lambda a, b: a <= b + _SLACK * abs(b),
    ">": lambda a, b: a > b + _SLACK * abs(b),
    "==": np.equal,
    "!=": lambda a, b: (a < b) | (a > b),
    "not": np.logical_not,
    "and": lambda *tests: reduce(np.logical_and, tests),
    "number": np.float64,
    "named": lambda _, inner: inner,
}


class View:
    """Entities bound to roles. `view[expression]` has the shape that their rows broadcast to.

    A vector has the axes of space before those. `columns` are those that a law's effect is on.
    """

    def __init__(
        self, scenes: Scenes, rows: dict[str, np.ndarray], columns: tuple[int, ...] = ()
    ) -> None:
        self.scenes, self.rows, self.columns = scenes, rows, columns
        self._known: dict[Expression, Any] = {}
        self._shifted: dict[int, View] = {}

    def __getitem__(self, expression: Expression) -> np.ndarray:
        if expression not in self._known:
            self._known[expression] = self._evaluate(expression)
        return self._known[expression]

    def _evaluate(self, expression: Expression) -> np.ndarray:
        scenes, layout, (operator, *rest) = self.scenes, self.scenes.layout, expression
        if operator in _FUNCTIONS:
            return _FUNCTIONS[operator](*(self[e] if isinstance(e, tuple) else e for e in rest))
        match expression:
            case ("value", role, column):
                return scenes.values[column].take(self.rows[role])
            case ("kind", role, *kinds):
                is_one = np.array([kind in kinds for kind in layout.kinds] + [False])
                return is_one.take(scenes.kinds.take(self.rows[role]))
            case ("position" | "velocity", role):
                columns = layout.positions if operator == "position" else layout.rates
                return np.stack([self["value", role, column] for column in columns])
            case ("axis", axis):
                return np.eye(len(layout.positions))[axis].reshape(
                    -1, *[1] * self.rows[TARGET].ndim
                )
            case ("before", lag, inner):
                found = self._at(-lag)[inner]
                has_happened = scenes.steps.take(self.rows[TARGET]) >= lag
                return found & has_happened if found.dtype == bool else found
            case ("same", first, second):
                return (self[first] == self[second]) & (self[first] >= layout.least_label)
            case ("next", inner):
                return self._at(1)[inner]
            case ("law" | "fires", name, is_alone):
                return self._of_law(name, TARGET if is_alone else SOURCE, operator == "law")
        return self._geometry(*expression)

    def _at(self, shift: int) -> "View":
        """The same entities in the next step, or in an earlier one; at the earliest, the first."""
        if shift not in self._shifted:
            scenes, rows = self.scenes, self.rows
            if shift > 0:
                scenes = replace(scenes, values=scenes.later)
            else:
                back = np.minimum(scenes.steps.take(rows[TARGET]), -shift) * scenes.size
                rows = {role: own - back for role, own in rows.items()}
            self._shifted[shift] = View(scenes, rows, self.columns)
        return self._shifted[shift]

    def _geometry(self, name: str, first: str, second: str) -> np.ndarray:
        def of(name: str) -> np.ndarray:
            return self[name, first, second]

        interval = self.scenes.layout.interval
        match name:
            case "offset" | "relative":
                vector = "position" if name == "offset" else "velocity"
                return self[vector, second] - self[vector, first]
            case "distance":
                return _length(of("offset"))
            case "normal":
                return of("offset") / np.maximum(of("distance"), 1e-300)
            case "closing":
                return -(of("relative") * of("normal")).sum(0)
            case "ahead":
                return _length(of("offset") + interval * of("relative"))
            case "nearest":
                moment = of("closing") * of("distance") / ((of("relative") ** 2).sum(0) + 1e-300)
                return _length(of("offset") + np.clip(moment, 0, interval) * of("relative"))
        raise ValueError(f"there is no operator {name!r}")

    def _of_law(self, name: str, role: str, is_effect: bool) -> np.ndarray:
        proposed, target = self.scenes.proposed, self.rows[TARGET]
        assert proposed is not None
        is_own = proposed.law[target] == proposed.names.index(name)
        is_own = is_own & (proposed.source[target] == self.rows[role][..., None] % self.scenes.size)
        if not is_effect:
            return is_own.any(-1)
        effects = proposed.effect[target]
        return np.stack([(effects[..., column] * is_own).sum(-1) for column in self.columns])
