"""Running equations: abduction of a record, a step under edits, and whole episodes.

A step's noise is what its equations miss. It is kept, unless a node that may have caused it
comes or goes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hcrl.data.trajectories.edits import Edits
from hcrl.dcnet.rules.expressions import SOURCE, TARGET, THIRD
from hcrl.dcnet.rules.layout import Layout
from hcrl.dcnet.rules.rule import Acts, Equation, Rule, acts_of, bounded, combined, named_parts
from hcrl.dcnet.rules.scenes import ABSENT, Scenes, cells_of

_CERTAIN = 0.995


class Nodes(NamedTuple):
    """Leaves [node]. `target` and `source` are rows, and a third entity has a node of its own."""

    primitive: np.ndarray
    source: np.ndarray
    target: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, parts: Sequence["Nodes"]) -> "Nodes":
        blank = cls(*[np.zeros(0, int)] * 4)
        return cls(*map(np.concatenate, zip(blank, *parts, strict=True)))


class Record(NamedTuple):
    """What the equations make of recorded steps. Arrays are [column, row].

    Attributes:
        following, predicted: the next values, as they were and as foreseen.
        marks: numbers that differ where those nodes on a value do that may cause noise.
        nodes: those that explain the steps.
    """

    following: np.ndarray
    predicted: np.ndarray
    marks: np.ndarray
    nodes: Nodes


class _Outcome(NamedTuple):
    targets: np.ndarray
    predicted: np.ndarray
    marks: np.ndarray
    acts: list[Acts]


Gate = Callable[[Acts], Acts]
Settle = Callable[[Equation, _Outcome], np.ndarray]


@dataclass(frozen=True, eq=False)
class Engine:
    """One seed's equations. `propose` adds a library's nodes to the scenes that begin at rows."""

    equations: tuple[Equation, ...]
    primitives: tuple[str, ...]
    propose: Callable[[Scenes, np.ndarray], Scenes] = lambda scenes, _: scenes

    def _step(
        self,
        scenes: Scenes,
        rows: np.ndarray,
        settle: Settle,
        gate: Gate = lambda a: a,
        carried: np.ndarray | None = None,
    ) -> None:
        """Write the next values of `rows` into `scenes.later`, stage by stage.

        What no equation is for stays as it is, or takes its value in `carried` [property, row].
        """
        layout, kinds = scenes.layout, scenes.kinds[rows]
        # A contact that moves a body's velocity leaves its mark on the position too.
        physical, physical_marks = layout.positions + layout.rates, np.zeros(len(rows))
        scenes.later[:, rows] = scenes.values[:, rows]
        if carried is not None:
            is_free = np.ones((len(carried), len(layout.kinds)), bool)
            for each in self.equations:
                is_free[list(each.columns), layout.kinds.index(each.kind)] = False
            cells = cells_of(range(len(carried)), rows)
            scenes.later[cells] = np.where(is_free[:, kinds], carried, scenes.later[cells])
        for stage in sorted({each.stage for each in self.equations}):
            settled = []
            for equation in (each for each in self.equations if each.stage == stage):
                own = np.flatnonzero(kinds == layout.kinds.index(equation.kind))
                if not len(targets := rows[own]):
                    continue
                now = scenes.values[cells_of(equation.columns, targets)]
                acts = [gate(acts_of(r, equation.columns, scenes, targets)) for r in equation.rules]
                predicted = bounded(np.add(*combined(acts, now)), now, equation.bounds)
                acts = list(_effective(acts, now))
                marks = sum(
                    (
                        self._marks(each, len(own), scenes.size)
                        for each in acts
                        if each.rule.owns_noise
                    ),
                    np.zeros(len(own)),
                )
                if equation.columns[0] in physical:
                    marks = physical_marks[own] = physical_marks[own] + marks
                outcome = _Outcome(targets, predicted, marks, acts)
                settled.append((cells_of(equation.columns, targets), settle(equation, outcome)))
            for cells, values in settled:
                scenes.later[cells] = values

    def _marks(self, acts: Acts, count: int, size: int) -> np.ndarray:
        code = np.full(len(acts.nodes.places), 1 + self.primitives.index(acts.rule.name))
        for role in (SOURCE, THIRD):
            code = code * 1021 + acts.nodes.rows.get(role, acts.nodes.rows[TARGET]) % size
        return np.bincount(acts.nodes.places, (code % 1_000_003) ** 2 % 999_983, count)

    def _nodes(self, outcome: _Outcome, has_changed: np.ndarray | None) -> Nodes:
        """A rule that may fail acted if its target changed. Unseen, it acts if that is likely."""
        found = []
        for rule, (places, rows), values in outcome.acts:
            is_active = np.full(len(places), rule.is_likely)
            if has_changed is not None and rule.chance < _CERTAIN:
                is_active = has_changed[places]
            size = np.where(rule.sets, 1, np.linalg.norm(values, axis=0))[is_active]
            primitive = np.full(len(size), self.primitives.index(rule.name))
            for role in [each for each in (SOURCE, THIRD) if each in rows] or [TARGET]:
                found.append(Nodes(primitive, rows[role][is_active], rows[TARGET][is_active], size))
        return Nodes.of(found)

    def _recorded(self, scenes: Scenes) -> tuple[Scenes, np.ndarray]:
        """Scenes that are ready for all their steps at once, and the rows that have a next one."""
        rows = scenes.lasting
        firsts = np.unique(rows - rows % scenes.size)
        return self.propose(replace(scenes, later=scenes.values.copy()), firsts), rows

    def abduct(self, scenes: Scenes) -> Record:
        following, (scenes, rows) = scenes.following, self._recorded(scenes)
        predicted, marks = scenes.values.copy(), np.zeros_like(scenes.values)
        nodes = []

        def settle(equation: Equation, outcome: _Outcome) -> np.ndarray:
            cells = cells_of(equation.columns, outcome.targets)
            predicted[cells], marks[cells] = outcome.predicted, outcome.marks
            nodes.append(self._nodes(outcome, (following[cells] != scenes.values[cells]).any(0)))
            return following[cells]

        self._step(scenes, rows, settle, carried=following[: len(scenes.layout.properties), rows])
        return Record(following, predicted, marks, Nodes.of(nodes))

    def foresee(self, scenes: Scenes) -> tuple[np.ndarray, Nodes]:
        """Each row's next values [column, row], from its own step and those before."""
        (scenes, rows), nodes = self._recorded(scenes), []

        def settle(_: Equation, outcome: _Outcome) -> np.ndarray:
            nodes.append(self._nodes(outcome, None))
            return outcome.predicted

        self._step(scenes, rows, settle)
        return scenes.later, Nodes.of(nodes)

    def run_freely(self, scenes: Scenes, is_given: np.ndarray, limit: np.ndarray) -> np.ndarray:
        """[column, row]. `is_given` is [episode, step, entity], and `limit` bounds each change."""
        scenes, grid = _own_copy(scenes), _grid(is_given.shape)

        def settle(equation: Equation, outcome: _Outcome) -> np.ndarray:
            now, most = (
                scenes.values[cells_of(equation.columns, outcome.targets)],
                limit[list(equation.columns), None],
            )
            return np.clip(
                np.where(np.isnan(outcome.predicted), now, outcome.predicted),
                now - most,
                now + most,
            )

        for step in range(int((~is_given[:, 1:]).any((0, 2)).argmax()), grid.shape[1] - 1):
            if len(rows := _lasting(scenes, grid[:, step].ravel())):
                scenes = self.propose(scenes, grid[:, step, 0])
                self._step(scenes, rows, settle)
                _advance(scenes, rows[~is_given.ravel()[rows + scenes.size]])
        return scenes.values

    def roll_out(
        self, factual: Scenes, acted: Scenes, record: Record, edits: Edits
    ) -> tuple[np.ndarray, Nodes]:
        """The values [column, row] and nodes of `factual` under `edits`, with `acted`'s actions."""
        scenes, layout, nodes = _own_copy(acted), factual.layout, []
        grid, (within, after) = _grid(edits.scale.shape[:3]), _split(edits, layout)
        gone = grid[np.broadcast_to(edits.removed[:, None], grid.shape)]
        scenes.kinds[gone], scenes.values[:, gone] = ABSENT, np.nan

        def settle(equation: Equation, outcome: _Outcome) -> np.ndarray:
            cells = cells_of(equation.columns, outcome.targets)
            was, foreseen = record.following[cells], record.predicted[cells]
            now, is_same = scenes.values[cells], outcome.marks == record.marks[cells]
            moved = outcome.predicted + is_same * np.nan_to_num(was - foreseen)
            if equation.columns[0] in layout.labels:
                moved = np.where(is_same & (was != foreseen), was, outcome.predicted)
            is_idle = (is_same & (outcome.predicted == foreseen)) | np.isnan(foreseen)
            moved = np.where(is_idle, was, bounded(moved, now, equation.bounds))
            nodes.append(self._nodes(outcome, (moved != now).any(0)))
            return within.applied(moved, equation.columns, outcome.targets + scenes.size)

        gate, count = _gate(edits, self.primitives), len(layout.properties)
        edited, rows = range(edits.scale.shape[-1]), np.zeros(0, int)
        # How far each entity is from the record. It keeps that while it is away.
        apart = np.zeros((count, grid[:, 0].size))
        for step in range(grid.shape[1]):
            here = grid[:, step].ravel()
            is_new = ~np.isin(here, rows + scenes.size)
            scenes.values[:count, here[is_new]] += apart[:, is_new]
            for edit, own in ((within, here[is_new]), (after, here)):
                cells = cells_of(edited, own)
                scenes.values[cells] = edit.applied(scenes.values[cells], edited, own)
            gap = scenes.values[:count, here] - factual.values[:count, here]
            apart = np.where(np.isnan(gap), apart, gap)
            if step < grid.shape[1] - 1 and len(rows := _lasting(scenes, here)):
                scenes = self.propose(scenes, grid[:, step, 0])
                carried = self._carried(scenes, factual, record, rows)
                carried[: len(edited)] = within.applied(
                    carried[: len(edited)], edited, rows + scenes.size
                )
                self._step(scenes, rows, settle, gate, carried)
                _advance(scenes, rows)
        return scenes.values, Nodes.of(nodes)

    def _carried(
        self, scenes: Scenes, factual: Scenes, record: Record, rows: np.ndarray
    ) -> np.ndarray:
        """[property, row]: the next values, if each changed as it did in the record."""
        cells = cells_of(range(len(scenes.layout.properties)), rows)
        now, was, later = scenes.values[cells], factual.values[cells], record.following[cells]
        return np.where((now == was) | np.isnan(was), later, now + (later - was))


class _Edit(NamedTuple):
    """Arrays [property, row]."""

    scale: np.ndarray
    shift: np.ndarray

    def applied(self, values: np.ndarray, columns: Sequence[int], rows: np.ndarray) -> np.ndarray:
        cells = cells_of(columns, rows)
        return self.scale[cells] * values + self.shift[cells]


def _split(edits: Edits, layout: Layout) -> tuple[_Edit, _Edit]:
    """The edits that later stages of the same step see, and those that come once it has ended.

    A body is moved or kicked after its step, unless the value is being held.
    """
    is_late = np.zeros(edits.scale.shape, bool)
    is_late[
        ..., [each for each in (*layout.positions, *layout.rates) if each < len(layout.features)]
    ] = True
    is_late[:, 1:] &= (edits.scale[:, 1:] != 0) | (edits.scale[:, :-1] != 0)

    def of(mask: np.ndarray) -> _Edit:
        both = np.where(mask, edits.scale, 1), edits.shift * mask
        return _Edit(*(each.reshape(-1, each.shape[-1]).T for each in both))

    return of(~is_late), of(is_late)


def _effective(acts: Sequence[Acts], now: np.ndarray) -> Iterator[Acts]:
    """Without the nodes that add nothing, that set what would be anyway, or that are overridden."""
    for index, each in enumerate(acts):
        if each.rule.sets:
            without, final = (
                combined(own, now)[0][0, each.nodes.places] for own in (acts[:index], acts)
            )
            counts = (each.values[0] == final) | (not each.rule.is_likely)
            yield _where(each, counts & (each.values[0] != without))
        else:
            yield _where(each, each.values.any(0))


def _where(acts: Acts, holds: Any) -> Acts:
    return Acts(acts.rule, acts.nodes.where(holds), acts.values[:, holds])


def _grid(shape: tuple[int, ...]) -> np.ndarray:
    """The row of each [episode, step, entity]."""
    return np.arange(np.prod(shape)).reshape(shape)


def _own_copy(scenes: Scenes) -> Scenes:
    values = scenes.values
    return replace(
        scenes, values=values.copy(), later=values.copy(), kinds=scenes.kinds.copy(), proposed=None
    )


def _lasting(scenes: Scenes, rows: np.ndarray) -> np.ndarray:
    return rows[(scenes.kinds[rows] != ABSENT) & (scenes.kinds[rows + scenes.size] != ABSENT)]


def _advance(scenes: Scenes, rows: np.ndarray) -> None:
    layout, count = scenes.layout, len(scenes.layout.properties)
    scenes.values[:count, rows + scenes.size] = scenes.later[:count, rows]
    if not layout.has_rates:
        cells = cells_of(layout.positions, rows)
        scenes.values[cells_of(layout.rates, rows + scenes.size)] = (
            scenes.later[cells] - scenes.values[cells]
        )


def _gate(edits: Edits, primitives: Sequence[str]) -> Gate:
    size = edits.cut.shape[-1]
    cut, disabled = edits.cut.reshape(-1, size, size), np.concatenate(list(edits.disabled))

    def names(rule: Rule) -> list[int]:
        return [primitives.index(name) for name in (rule.name, *(p[1] for p in named_parts(rule)))]

    is_needed = cut.any() or disabled.any()

    def gate(acts: Acts) -> Acts:
        if not is_needed:
            return acts
        scene, target = np.divmod(acts.nodes.rows[TARGET], size)
        is_barred = disabled[scene][:, names(acts.rule)].any(1)
        for role in {SOURCE, THIRD} & {*acts.nodes.rows}:
            is_barred |= cut[scene, acts.nodes.rows[role] % size, target]
        return _where(acts, ~is_barred)

    return gate
