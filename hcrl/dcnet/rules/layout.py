"""The type of each column, found from its values and never from its name."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from hcrl.data.io.roles import ACTION
from hcrl.data.names import name_key
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.ragged import tiled
from hcrl.dcnet.scenes.encoding import aligned
from hcrl.dcnet.scenes.schema import MOST_AXES, Schema, rate_alignment

_NEARLY_ALL, _BY_CHANCE, _FEWEST_CELLS, _SAMPLED = 0.98, 0.9, 4, 400


@dataclass(frozen=True)
class Layout:
    """Columns are the features, any hidden ones, the actions, the entity's number, and rates.

    Attributes:
        positions, rates, others, counts, statics: columns by role, as in `Schema`. Without
            columns for the rates, the positions' last changes stand in.
        hidden: statics that a run of named laws infers.
        wholes: the columns of whole numbers.
        flags: those of them that have two values at most.
        links: pairs of a column that refers to entities, and the column that labels them.
        least_label: a lower number names nobody.
        grid: pairs of counts that may span a grid; or without any, of statics that may be places.
        mobile: the kinds that move.
        interval: the length of a step, in the rates' unit of time.
    """

    features: tuple[str, ...]
    actions: tuple[str, ...]
    kinds: tuple[str, ...]
    hidden: tuple[str, ...]
    positions: tuple[int, ...]
    rates: tuple[int, ...]
    others: tuple[int, ...]
    counts: tuple[int, ...]
    statics: tuple[int, ...]
    wholes: tuple[int, ...]
    flags: tuple[int, ...]
    links: tuple[tuple[int, int], ...]
    least_label: int
    grid: tuple[tuple[int, int], ...]
    mobile: tuple[str, ...]
    interval: float

    @property
    def properties(self) -> tuple[str, ...]:
        return *self.features, *self.hidden

    @property
    def driven(self) -> tuple[int, ...]:
        """The columns of the actions."""
        return tuple(range(len(self.properties), self.number))

    @property
    def number(self) -> int:
        """The column of the entity's name, where that is a number."""
        return len(self.properties) + len(self.actions)

    @property
    def has_rates(self) -> bool:
        return all(column < len(self.features) for column in self.rates)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        derived = () if self.has_rates else (f"rate({name})" for name in self.axes)
        return *self.properties, *(ACTION + name for name in self.actions), "entity", *derived

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.features[column] for column in self.positions)

    @property
    def labels(self) -> set[int]:
        """The columns whose numbers are names, and so have no order."""
        return {column for link in self.links for column in link}

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The features in each role, and the actions, by name."""
        return {
            role: tuple(self.features[i] for i in getattr(self, role) if i < len(self.features))
            for role in ("positions", "rates", "others", "counts", "statics")
        } | {"actions": self.actions}


def numbers_of(names: np.ndarray) -> np.ndarray:
    """Entities' names as numbers, or NaN."""
    digits = np.char.isdecimal(names) & (np.char.str_len(names) < 16)
    return np.where(digits, names, "nan").astype(float)


def find_layout(
    data: Trajectories, schema: Schema, hidden: tuple[str, ...] = (), finds_space: bool = False
) -> Layout:
    """With `finds_space`, the schema's positions are a guess if they have no rates."""
    data = tiled(data)
    data = data.take(np.unique(np.linspace(0, len(data) - 1, _SAMPLED).astype(int)))
    states, actions, _ = aligned(data, schema)
    data = replace(
        data, states=states, features=schema.features, actions=actions, action_names=schema.actions
    )
    count, shape = len(data.features), (*data.states.shape[:3], 1)
    names = np.broadcast_to(numbers_of(data.entities)[:, None, :, None], shape)
    unknown = np.full((*shape[:3], len(hidden)), np.nan)
    values = np.concatenate([data.states, unknown, data.actions, names], -1)
    values = np.where(data.present[..., None], values, np.nan)
    is_whole = (np.nan_to_num(values) % 1 == 0).all((0, 1, 2)) & ~np.isnan(values).all((0, 1, 2))
    positions = _positions(schema, states, is_whole) if finds_space else schema.positions
    rates = schema.rates or (_steady_rates(schema, states, positions) if finds_space else ())
    derived = range(values.shape[-1], values.shape[-1] + len(positions))
    rest = [i for i in range(count) if i not in (*positions, *rates, *schema.statics)]
    counts = tuple(i for i in rest if is_whole[i])
    statics = (*(i for i in schema.statics if i not in rates), *range(count, count + len(hidden)))
    wholes = tuple(i for i in np.flatnonzero(is_whole).tolist() if i not in positions + rates)
    links = _links(values, wholes, [*statics, values.shape[-1] - 1])
    known = [own[~np.isnan(own)] for own in np.moveaxis(values, -1, 0)]
    cells = [i for i in counts if len(np.unique(known[i])) >= _FEWEST_CELLS]
    cells = [i for i in cells if not any(i in link for link in links)]
    grid = [(a, b) for a, b in pairwise(cells) if b == a + 1]
    if not (positions or grid):
        fixed = [i for i in schema.statics if len(np.unique(known[i])) >= _FEWEST_CELLS]
        fixed = [i for i in fixed if not any(i in link for link in links)]
        grid = [(a, b) for a, b in pairwise(fixed) if b == a + 1 and is_whole[a] == is_whole[b]]
    moves = (np.abs(np.diff(data.states[..., list(positions)], axis=1)) > 0).any((1, 3))
    return Layout(
        features=schema.features,
        actions=schema.actions,
        kinds=schema.kinds,
        hidden=hidden,
        positions=positions,
        rates=rates or tuple(derived),
        others=tuple(i for i in rest if not is_whole[i]),
        counts=counts,
        statics=statics,
        wholes=wholes,
        flags=tuple(i for i in wholes if len(np.unique(known[i])) <= 2),
        links=links,
        least_label=int(any(((values[..., key] == 0).sum(-1) > 1).any() for _, key in links)),
        grid=tuple(grid[:MOST_AXES]),
        mobile=_kinds(schema, data.kinds[moves]),
        interval=_interval(data.states, positions, rates),
    )


def _kinds(schema: Schema, names: np.ndarray) -> tuple[str, ...]:
    return tuple(kind for kind in schema.kinds if kind in set(map(name_key, np.unique(names))))


def _positions(schema: Schema, states: np.ndarray, is_whole: np.ndarray) -> tuple[int, ...]:
    """A timer is no position, and values that jump about together are one."""
    if schema.rates:
        return schema.positions
    if len(schema.positions) > 1 and is_whole[list(schema.positions)].all():
        return schema.positions
    free = [i for i in (*schema.positions, *schema.others) if not is_whole[i]]
    moved = np.abs(np.diff(states, axis=1)) > 0
    for first in sorted(free):
        together = [
            i
            for i in sorted(free)
            if (moved[..., i] & moved[..., first]).sum()
            >= 0.5 * (moved[..., i] | moved[..., first]).sum()
        ]
        if len(together) > 1:
            return tuple(together[:MOST_AXES])
    return tuple(i for i in schema.positions if i in free)


def _steady_rates(
    schema: Schema, states: np.ndarray, positions: tuple[int, ...]
) -> tuple[int, ...]:
    """Statics that are the positions' rates, as where nothing ever turns."""
    found = []
    for place in positions:
        cosines = {i: rate_alignment(states[..., place], states[..., i])[0] for i in schema.statics}
        found += [i for i, cosine in cosines.items() if cosine > _NEARLY_ALL][:1]
    return tuple(found) if len(set(found)) == len(positions) else ()


def _interval(states: np.ndarray, positions: tuple[int, ...], rates: tuple[int, ...]) -> float:
    """The sum of the weights of a step's first and last rate in its move, bar a few jumps."""
    if not rates:
        return 1.0
    speeds = states[..., list(rates)]
    move = np.diff(states[..., list(positions)], axis=1).ravel()
    both = np.stack([speeds[:, :-1].ravel(), speeds[:, 1:].ravel()], 1)
    is_used = np.isfinite(both.sum(1) + move) & (move != 0)
    move, both = move[is_used], both[is_used]
    kept = np.ones(len(move), bool)
    for _ in range(4):
        weights = np.linalg.lstsq(both[kept], move[kept])[0]
        errors = np.abs(move - both @ weights)
        kept = errors <= np.quantile(errors, 0.7)
    return float(f"{weights.sum():.4g}")


def _links(
    values: np.ndarray, wholes: tuple[int, ...], statics: list[int]
) -> tuple[tuple[int, int], ...]:
    """A label is unique in its scene, and a reference to it finds one more often than by chance.

    A value of 0 or less may stand for none. Where all scenes have the same labels, a count would
    find one too, so there a reference must be static or jump.
    """
    found, steps = [], np.unique(np.linspace(0, values.shape[1] - 1, 6).astype(int))
    named = np.where(values[:, steps] > 0, values[:, steps], np.nan)
    for key in (each for each in wholes if each in statics):
        labels = named[..., key]
        shared = (labels[..., None] == labels[..., None, :]).sum(-1)[~np.isnan(labels)]
        if not len(shared) or (shared == 1).mean() < _NEARLY_ALL or np.nanmax(labels) < 3:
            continue
        for column in (each for each in wholes if each != key):
            own, is_given = named[..., column, None], ~np.isnan(named[..., column])
            if len(np.unique(own[is_given])) < 2:
                continue
            here, elsewhere = (
                (own == each[..., None, :]).any(-1)[is_given].mean()
                for each in (labels, np.roll(labels, 1, axis=0))
            )
            change = np.abs(np.diff(values[..., column], axis=1))
            jumps = column in statics or (change > 1).sum() > (change == 1).sum()
            is_plain = jumps and elsewhere >= _BY_CHANCE
            if here >= _NEARLY_ALL and (elsewhere < _BY_CHANCE or is_plain):
                found.append((column, key))
    return tuple(found)
