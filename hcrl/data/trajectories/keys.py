"""Which episode, step and entity each row of a table belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import clocks, limits, stamps
from hcrl.data.cells import Table
from hcrl.data.labels import combined, groups_by, names_in
from hcrl.data.names import listed, typed, without
from hcrl.data.reading import Reading
from hcrl.data.roles import (
    ENTITIES,
    EPISODE,
    PLAIN_LABEL,
    Role,
    Roles,
    is_text,
    left_open,
    single,
    words,
)
from hcrl.data.sampling import LONG_PAUSE, find_sampling

_NAMES = ("name", "label", "bodypart", "body part", "keypoint", "marker")
_OFF_THE_GRID, _SAME_MOMENT = 0.25, 0.4


class Keys(NamedTuple):
    """`episode`, `step` and `entity` are indices, and `times` the steps' labels; each is [rows].

    Attributes:
        episodes, entities: the names [episode] and [episode, entity].
        columns: the columns of the entity, of the step, and of the episode.
    """

    episode: np.ndarray
    step: np.ndarray
    entity: np.ndarray
    times: np.ndarray
    spacing: float
    episodes: np.ndarray
    entities: np.ndarray
    columns: list[str]


def find_keys(table: Table, roles: Roles, reading: Reading) -> Keys:
    clock = _step_column(table, roles, reading)
    is_stamp = stamps.holds_stamps(table, clock)
    times = stamps.seconds(table, clock) if is_stamp else table.complete(clock)
    table.refuse(~(np.abs(times) < 1e30), clock, "Give every row its step.")
    owners = _entity_columns(table, roles, reading, times)
    codes, names = groups_by(table, owners, needed=True)
    labels = _episode_columns(table, roles, reading, combined(codes, times))
    episode, episodes = groups_by(table, labels, needed=True)
    if not labels:
        episode = _restarts(codes, times)
        episodes = np.arange(episode.max() + 1).astype(str)
    step, times, spacing = _steps(table, clock, times, episode, combined(episode, codes))
    entity, entities = _slots(table, codes, names, episode)
    remedy = (
        "It has a row for this episode and step already. Keep one, or name the column that tells "
        "them apart, as in --roles episode=COLUMN."
    )
    table.refuse(pd.Index(combined(episode, step, entity)).duplicated(), owners[0], remedy)
    return Keys(
        episode,
        step,
        entity,
        times,
        spacing,
        episodes,
        entities,
        [owners[0], clock, *owners[1:], *labels],
    )


def _chosen(names: Sequence[str], reading: Reading) -> list[str]:
    return without(names, left_open(names, reading))


def _missing(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.source} has no column {role}, among {listed(table.names, 30)}. "
        f"Name it with --roles {role}=COLUMN."
    )


def _repeats(*codes: np.ndarray) -> int:
    return int(len(codes[0]) - 1 - combined(*codes).max())


def _step_column(table: Table, roles: Roles, reading: Reading) -> str:
    if chosen := single(table, _chosen(roles[Role.CLOCK], reading)):
        return chosen
    names = sorted(left_open(table.names, reading), key=lambda name: (len(name), name != "step"))
    found = [
        name
        for pattern in (clocks.STEP, clocks.TIME, clocks.ELAPSED, clocks.PERIOD)
        for name in names
        if pattern.fullmatch(words(name))
    ]
    if found := found or roles[Role.CLOCK]:
        return found[0]
    raise _missing(table, "step")


def _entity_columns(table: Table, roles: Roles, reading: Reading, times: np.ndarray) -> list[str]:
    """Of the columns that are named like entities, the one that best tells rows apart."""
    if chosen := _chosen(roles[Role.ENTITY], reading):
        return chosen
    found = [n for each in ENTITIES for n in roles[Role.ENTITY] if each.fullmatch(words(n))]
    if found and ENTITIES[0].fullmatch(words(found[0])):
        return found[:1]
    found += [name for name in left_open(table.names, reading) if words(name) in _NAMES]
    found = found or roles[Role.IDENTIFIER] * (len(roles[Role.IDENTIFIER]) == 1)
    episode = groups_by(table, roles[Role.EPISODE])[0]
    codes = {name: names_in(table, name, needed=False)[0] for name in found}
    if found := [name for name in found if _repeats(codes[name])]:
        return [min(found, key=lambda name: _repeats(episode, times, codes[name]))]
    raise _missing(table, "entity")


def _episode_columns(table: Table, roles: Roles, reading: Reading, states: np.ndarray) -> list[str]:
    """Those that are plainly so, and any that tell apart rows with one of the `states`."""
    named = roles[Role.EPISODE]
    columns = _chosen(named, reading) or [name for name in named if EPISODE.fullmatch(words(name))]
    for name in without(named, columns):
        codes, episode = names_in(table, name, needed=False)[0], groups_by(table, columns)[0]
        spelt = words(name)
        is_plain = PLAIN_LABEL.fullmatch(spelt) or spelt.endswith(" id") or is_text(table, name)
        helps = _repeats(states, episode, codes) < _repeats(states, episode)
        if _repeats(codes) and (helps or (is_plain and not columns)):
            columns.append(name)
    return columns


def _restarts(entity: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Without a column for them, episodes follow each other where all clocks start again."""
    if 4 * _repeats(entity, times) < len(times):
        return np.zeros(len(times), int)
    back = pd.Series(times).groupby(entity).diff() <= 0
    episode = back.groupby(entity).cumsum().to_numpy()
    is_whole = (np.diff(episode) >= 0).all() and _repeats(episode, entity) >= len(times) / 2
    return episode * is_whole


def _steps(
    table: Table, column: str, times: np.ndarray, episode: np.ndarray, track: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's step in its episode and that step's label, and the steps' usual distance.

    Stamps may jitter or be rounded. A pause takes `LONG_PAUSE` steps at most, to bound the memory.
    """
    order = np.lexsort((times, episode))
    apart = clocks.steps_of(times[order], episode[order])
    by_track = np.lexsort((times, track))
    own = clocks.steps_of(times[by_track], track[by_track])
    counted = bool(clocks.STEP.fullmatch(words(column))) and not (times % 1).any()
    least = _SAME_MOMENT * find_sampling(own, counted=counted).period
    # Each entity may have a stamp of its own for one moment.
    is_staggered = not counted and (own > 0).any() and np.median(apart[apart > 0]) < least
    moment = np.empty(len(times), int)
    moment[order] = np.cumsum(~(apart <= least * is_staggered)) - 1
    first = np.unique(moment, return_index=True)[1]
    labels = pd.Series(times).groupby(moment).median().to_numpy() if is_staggered else times[first]

    steps = clocks.steps_of(labels, owner := episode[first])
    period, periods, _ = find_sampling(steps, counted=counted)
    sizes = np.bincount(owner)[owner]
    piece = np.cumsum(np.isnan(steps) | (periods > np.maximum(sizes, LONG_PAUSE)))
    alone = (np.bincount(piece)[piece] == 1) & (sizes > 2)
    remedy = f"That is far from every other step of its episode, which are {period:g} apart."
    table.refuse(alone[moment], column, f"{remedy} Correct it, or delete the row.")
    errors = np.where(periods > 2, 0, np.nan_to_num(np.abs(steps / period - periods)))
    jitter = np.quantile(errors[~np.isnan(steps)], 0.5, method="lower") if (steps > 0).any() else 0
    uneven = errors > _OFF_THE_GRID + 6 * min(jitter, _OFF_THE_GRID)
    remedy = (
        f"Steps must be evenly spaced, and most are {period:g} apart. Resample the tracks, or "
        f"name a better column than {typed([column])} with --roles step=COLUMN."
    )
    table.refuse(uneven[moment], column, remedy)
    total = np.cumsum(np.minimum(periods, LONG_PAUSE).astype(int))
    step = total - total[np.searchsorted(owner, owner)]
    return step[moment], labels[moment], period


def _slots(
    table: Table, codes: np.ndarray, names: np.ndarray, episode: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's entity within its episode, and each episode's names."""
    pairs, pair = np.unique(episode * len(names) + codes, return_inverse=True)
    owner = pairs // len(names)
    slot = np.arange(len(pairs)) - np.searchsorted(owner, owner)
    limits.check_entities(table.source, slot.max() + 1)
    entities = np.full((episode.max() + 1, slot.max() + 1), "", names.dtype)
    entities[owner, slot] = names[pairs % len(names)]
    return slot[pair], entities
