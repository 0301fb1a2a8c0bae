"""Which episode, step and entity each row of a table belongs to."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io import clocks, stamps
from hcrl.data.io.cells import Table
from hcrl.data.io.labels import combined, groups_by, is_interleaved, names_in
from hcrl.data.io.roles import ENTITIES, EPISODE, PLAIN_LABEL, Role, Roles, is_text, single
from hcrl.data.io.sampling import LONG_PAUSE, find_sampling, steps_of
from hcrl.data.names import among, listed, typed, without, words
from hcrl.data.windows import places_in

_NAMES = ("name", "label", "bodypart", "body part", "keypoint", "marker")
_X = re.compile(r"x ?\d+|(?!.*\b(v|a|f|vel\w*|acc\w*|force|speed)\b)(.+ x|x .+)")
_OFF_THE_GRID, _SAME_MOMENT = 0.25, 0.4


class Keys(NamedTuple):
    """`episode`, `step` and `entity` are indices, and `times` the steps' labels; each is [rows].

    Attributes:
        track: [rows]; numbers the entities of all episodes together.
        episodes, entities: the names [episode] and [track].
        owners: the columns of the entity; a single body needs none.
        columns: those, and the columns of the step and of the episode.
    """

    episode: np.ndarray
    step: np.ndarray
    entity: np.ndarray
    track: np.ndarray
    times: np.ndarray
    spacing: float
    episodes: np.ndarray
    entities: np.ndarray
    owners: list[str]
    columns: list[str]

    def take(self, rows: np.ndarray) -> "Keys":
        by_row = "episode", "step", "entity", "track", "times"
        return self._replace(**{name: getattr(self, name)[rows] for name in by_row})


def find_keys(table: Table, roles: Roles) -> Keys:
    clock = _step_column(table, roles)
    times = _times(table, clock, roles)
    table.refuse(~(np.abs(times) < 1e30), clock, "Give every row its step.")
    owners = _entity_columns(table, roles, times)
    codes, names = groups_by(table, owners, needed=True)
    labels = _episode_columns(table, roles, combined(codes, times))
    episode, episodes = groups_by(table, labels, needed=True)
    if not labels:
        episode = _restarts(codes, times)
        episodes = np.arange(episode.max() + 1).astype(str)
    step, labelled, spacing = _steps(table, clock, times, episode, combined(episode, codes))
    if (parts := _marked(table, roles, episode, step)).any():
        episode, episodes = _divided(episode, episodes, parts)
        step, labelled, spacing = _steps(table, clock, times, episode, combined(episode, codes))
    entity, track, entities = _slots(table, codes, names, episode)
    remedy = (
        "It has a row for this episode and step already. Keep one, or name the column that tells "
        "them apart: --roles episode=COLUMN, or --roles entity=COLUMN,entity=OTHER."
    )
    repeated = pd.Index(combined(episode, step, entity)).duplicated()
    table.refuse(repeated, (owners or [clock])[0], remedy)
    columns = [*owners, clock, *labels]
    return Keys(
        episode, step, entity, track, labelled, spacing, episodes, entities, owners, columns
    )


def has_entities(table: Table, roles: Roles) -> bool:
    """Whether a column plainly names entities, or tells apart the rows that share a step."""
    plain = [n for n in roles[Role.ENTITY] if any(p.fullmatch(words(n)) for p in ENTITIES[:3])]
    if roles.chosen(Role.ENTITY) or any(ENTITIES[0].fullmatch(words(name)) for name in plain):
        return True
    try:
        times = _times(table, _step_column(table, roles), roles)
        owners = _entity_columns(table, roles, times)
    except InputError:
        return False
    moments = combined(groups_by(table, roles[Role.EPISODE])[0], times)
    return bool(owners and (_repeats(moments) or owners[0] in plain))


def _missing(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.source} has no column {role}, among {listed(table.names, 30)}. "
        f"Name it with --roles {role}=COLUMN."
    )


def _repeats(*codes: np.ndarray) -> int:
    return int(len(codes[0]) - 1 - combined(*codes).max())


def _step_column(table: Table, roles: Roles) -> str:
    if chosen := single(table, roles.chosen(Role.CLOCK)):
        return chosen
    names = sorted(roles.left_open(table.names), key=lambda name: (len(name), name != "step"))
    found = [
        name
        for pattern in (clocks.STEP, clocks.TIME, clocks.ELAPSED, clocks.PERIOD)
        for name in names
        if pattern.fullmatch(words(name))
    ]
    if not (found := found or roles[Role.CLOCK] or among(names, ["fr"])):
        raise _missing(table, "step")

    def is_ambiguous(name: str) -> bool:
        """Such as the name of a frame of reference, one day's date, or the steps walked."""
        return len(table.texts(name)[1]) == 1 or words(name).endswith("steps")

    return min(found, key=is_ambiguous)


def _times(table: Table, clock: str, roles: Roles) -> np.ndarray:
    """A date is joined with its time of day, and a year with its month."""
    if not stamps.holds_stamps(table, clock) and words(clock) != "year":
        return table.complete(clock)
    others = roles.left_open(roles[Role.OBSERVATION])
    stated = stamps.stated_times(table, roles[Role.CLOCK], others, order=None)
    return stated[clock] if clock in stated else stamps.seconds(table, clock)


def _entity_columns(table: Table, roles: Roles, times: np.ndarray) -> list[str]:
    """Of the columns that are named like entities, the one that best tells rows apart."""
    if chosen := roles.chosen(Role.ENTITY):
        return chosen
    found = [n for each in ENTITIES for n in roles[Role.ENTITY] if each.fullmatch(words(n))]
    if found and ENTITIES[0].fullmatch(words(found[0])):
        return found[:1]
    found += [name for name in roles.left_open(table.names) if words(name) in _NAMES]
    if not found and len(roles[Role.IDENTIFIER]) == 1:
        found = roles[Role.IDENTIFIER]
    moments = combined(groups_by(table, roles[Role.EPISODE])[0], times)
    # Words in blocks may as well name episodes.
    mixed = [name for name in roles[Role.TEXT] if is_interleaved(table.texts(name)[0])]
    others = [*roles[Role.IDENTIFIER], *mixed]
    codes = {name: names_in(table, name, needed=False)[0] for name in [*found, *others]}
    codes = {name: own for name, own in codes.items() if _repeats(own)}
    clashes = {name: _repeats(moments, own) for name, own in codes.items()}
    if found := [name for name in found if name in clashes]:
        return [min(found, key=clashes.__getitem__)]
    if _repeats(moments):
        if found := [name for name in others if clashes.get(name) == 0]:
            return found[:1]
        raise _missing(table, "entity")
    if len(across := [name for name in table.names if _X.fullmatch(words(name))]) > 1:
        raise InputError(
            f"{table.source} has no column entity, and {listed(across)} look like several bodies. "
            "Give each body rows of its own, or add a column entity with one name throughout."
        )
    return []


def _episode_columns(table: Table, roles: Roles, states: np.ndarray) -> list[str]:
    """Those that are plainly so, and any that tell apart rows with one of the `states`."""
    named = roles[Role.EPISODE]
    columns = roles.chosen(Role.EPISODE) or [n for n in named if EPISODE.fullmatch(words(n))]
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
    return episode if is_whole else np.zeros(len(times), int)


def _marked(table: Table, roles: Roles, episode: np.ndarray, step: np.ndarray) -> np.ndarray:
    """For each row, how often its episode began anew: after a step at which all were done."""
    moments, moment = np.unique(episode * (step.max() + 1) + step, return_inverse=True)

    def all_flagged(role: Role) -> np.ndarray:
        flagged = (table.matrix(roles[role]) > 0).any(axis=1)
        return np.bincount(moment, ~flagged) == 0

    ends, starts = all_flagged(Role.END), all_flagged(Role.START)
    begins = np.cumsum([False, *((ends[:-1] & ~ends[1:]) | (starts[1:] & ~starts[:-1]))])
    owner = moments // (step.max() + 1)
    return (begins - begins[np.searchsorted(owner, owner)])[moment]


def _divided(
    episode: np.ndarray, names: np.ndarray, parts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An episode for each part of one, and their names."""
    pairs, episode = np.unique(np.stack([episode, parts], 1), axis=0, return_inverse=True)
    labels = [f"{names[i]}/{part}" if len(names) > 1 else str(part) for i, part in pairs]
    return episode, np.array(labels)


def _steps(
    table: Table, column: str, times: np.ndarray, episode: np.ndarray, track: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's step in its episode and that step's label, and the steps' usual distance.

    Stamps may jitter or be rounded. A pause takes `LONG_PAUSE` steps at most, to bound the memory.
    """
    order = np.lexsort((times, episode))
    apart = steps_of(times[order], episode[order])
    by_track = np.lexsort((times, track))
    own = steps_of(times[by_track], track[by_track])
    counted = bool(clocks.STEP.fullmatch(words(column))) and not (times % 1).any()
    least = _SAME_MOMENT * find_sampling(own, counted=counted).period
    # Each entity may have a stamp of its own for one moment.
    is_staggered = not counted and (own > 0).any() and np.median(apart[apart > 0]) < least
    moment = np.empty(len(times), int)
    moment[order] = np.cumsum(~(apart <= (least if is_staggered else 0))) - 1
    first = np.unique(moment, return_index=True)[1]
    labels = pd.Series(times).groupby(moment).median().to_numpy() if is_staggered else times[first]

    steps = steps_of(labels, owner := episode[first])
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
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's entity within its episode, each row's track, and each track's name."""
    pairs, pair = np.unique(episode * len(names) + codes, return_inverse=True)
    owner = pairs // len(names)
    slot = places_in(owner)
    limits.check_entities(table.source, slot.max() + 1)
    return slot[pair], pair, names[pairs % len(names)]
