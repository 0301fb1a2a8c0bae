"""Trajectories from a table with one row for each episode, step and entity."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io import clocks, gaps
from hcrl.data.io.cells import Table
from hcrl.data.io.labels import combined, groups_by, names_in
from hcrl.data.io.roles import (
    Role,
    Roles,
    assign_roles,
    bare_name,
    check_named,
    is_text,
    single,
    unused_notes,
)
from hcrl.data.io.sampling import steps_of
from hcrl.data.io.track_keys import Keys, find_keys
from hcrl.data.io.trackers import open_tracks, trackpy_measures
from hcrl.data.names import among, listed, without, words
from hcrl.data.reading import Reading
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.ragged import alike, joined
from hcrl.data.trajectories.timing import filled

_COORDINATE = re.compile(r"(.+ )?([pv]?[xyz]|pos|position|row|col|column|angle)( .+|\d)?")


def read_tracks(path: Path, reading: Reading, remembered: Reading) -> Trajectories:
    table = open_tracks(path, reading, remembered)
    check_named(table.all_names, reading, str(path))
    reading = reading.over(remembered)
    roles = assign_roles(table, reading)
    keys = find_keys(table, roles)
    groups, shapes = _parts(keys)
    size = np.prod(shapes, 1, float).sum()
    limits.check_states(str(path), size)
    known = np.flatnonzero(keys.step < (np.inf if reading.given is None else reading.given))
    given, given_keys = table.take(known), keys.take(known)
    if len(known) < len(table):
        roles = _given_roles(given, roles)
    roles = _other_roles(given, roles, given_keys)
    features, actions = among(table.names, roles[Role.OBSERVATION]), roles[Role.ACTION]
    if not features:
        raise InputError(
            f"{table.source} has no numeric feature. Add a column for each, or name one with "
            "--roles observation=COLUMN."
        )
    limits.check_states(str(path), size * len(features + actions))
    if len(known) == len(table):
        values, moves, notes = _values(table, keys, features, actions, reading)
    else:
        values = np.full((len(table), len(features)), np.nan)
        values[known], _, notes = _values(given, given_keys, features, [], reading)
        _, moves, more = _values(table, keys, [], actions, reading)
        notes += more
    if np.isnan(values).all():
        raise InputError(f"{table.source}: every row lacks a feature. Fill in {listed(features)}.")
    notes = [*table.notes, *unused_notes(table, roles), *notes, *_lone_entities(table, keys)]
    kind = single(table, roles[Role.KIND])
    kinds = _kinds(table, kind, keys) if kind else np.full(keys.entities.shape, "")

    def part(group: np.ndarray, shape: tuple[int, ...]) -> Trajectories:
        """Some episodes, with each of their rows in its place. A row of NaN is a gap."""
        rows = np.flatnonzero(np.isin(keys.episode, group))
        place = np.searchsorted(group, keys.episode[rows]), keys.step[rows], keys.entity[rows]
        tracks = _spread(keys.track[rows], place[::2], shape[::2], -1)
        return Trajectories(
            _spread(values[rows], place, shape, np.nan),
            features,
            entities=np.where(tracks < 0, "", keys.entities[tracks]),
            kinds=np.where(tracks < 0, "", kinds[tracks]),
            actions=_spread(moves[rows], place, shape, 0.0),
            action_names=[bare_name(name) for name in actions],
            episodes=keys.episodes[group],
            steps=filled(_spread(keys.times[rows], place[:2], shape[:2], np.nan), keys.spacing),
            rows=_spread(rows, place, shape, -1),
            source=str(path),
            warnings=notes,
            reading=replace(reading, observed=reading.observed or (*features,)),
            table=table,
        )

    return joined(list(map(part, groups, shapes)), groups)


def _given_roles(given: Table, roles: Roles) -> Roles:
    """`roles`, with the columns that may be features judged by the `given` rows alone."""
    early = assign_roles(given, roles.reading).of
    settled = roles[Role.ACTION, Role.END, Role.START]
    return Roles(early | {name: roles.of[name] for name in settled}, roles.reading)


def _parts(keys: Keys) -> tuple[list[np.ndarray], list[tuple[int, ...]]]:
    """Groups of episodes of like size, and the shape [episode, step, entity] of each."""
    extents = np.zeros((len(keys.episodes), 2), int)
    np.maximum.at(extents, keys.episode, np.stack([keys.step, keys.entity], 1) + 1)
    groups = alike(*extents.T)
    if len(groups) > 1:  # Every part needs room for a change.
        extents[:, 0] = np.maximum(extents[:, 0], 2)
    return groups, [(len(group), *extents[group].max(0)) for group in groups]


def _spread(
    rows: np.ndarray, place: tuple[np.ndarray, ...], shape: tuple[int, ...], empty: float
) -> np.ndarray:
    padded = np.full((*shape, *rows.shape[1:]), empty)
    padded[place] = rows
    return padded


def _by_track(keys: Keys) -> tuple[np.ndarray, np.ndarray]:
    """Each row's track, counted without a skip, and the rows in order of track and step."""
    tracks = combined(keys.track)
    return tracks, np.lexsort((keys.step, tracks))


def _other_roles(table: Table, roles: Roles, keys: Keys) -> Roles:
    """`roles`, with what is neither a key nor a feature set apart."""
    tracks, order = _by_track(keys)
    roles = roles.moved(keys.columns, Role.IGNORED)
    measures = among(roles.left_open(roles[Role.OBSERVATION]), trackpy_measures(table))
    changing = [name for name in measures if _changes(table.parse(name)[0], tracks).any()]
    roles = roles.moved(changing, Role.BYPRODUCT)
    if not roles[Role.KIND]:
        kinds = [name for name in roles.left_open(table.names) if words(name) == "kind"]
        roles = roles.moved(kinds, Role.KIND)
    roles = roles.moved(roles[Role.TARGET], Role.OBSERVATION)
    roles = roles.moved(roles[Role.END, Role.START], Role.IDENTIFIER)
    labels = roles[Role.EPISODE, Role.ENTITY] + roles.left_open(roles[Role.IDENTIFIER])
    for name in labels:
        if is_text(table, name) or _only_names(table.texts(name)[0], keys, tracks):
            roles = roles.moved([name], Role.IDENTIFIER)
        elif name not in roles[Role.IDENTIFIER] or words(name).endswith(" id"):
            roles = roles.moved([name], Role.OBSERVATION)
    found = clocks.find_clocks(table, roles, order, tracks[order])
    counters = [clock.name for clock in found if _is_no_feature(table, clock, order, tracks[order])]
    others = without(roles.left_open(roles[Role.OBSERVATION]), counters)
    counters += [name for name in others if _keeps_time(table, name, keys)]
    return roles.moved(counters, Role.CLOCK)


def _changes(values: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """For each column, whether it changes within some track."""
    by_track = pd.DataFrame(values).groupby(tracks)
    return np.asarray((by_track.max() > by_track.min()).any(), bool)


def _only_names(codes: np.ndarray, keys: Keys, tracks: np.ndarray) -> bool:
    """Whether a column has one value for each episode, for each entity or for each row."""
    own = combined(keys.episode, codes).max()
    is_entity = own == tracks.max() == combined(tracks, codes).max()
    return bool(is_entity or own in (keys.episode.max(), len(codes) - 1))


def _is_no_feature(
    table: Table, clock: clocks.Clock, order: np.ndarray, tracks: np.ndarray
) -> bool:
    """A body may move evenly, so a column that is not named like a clock must count by ones."""
    if clock.rank is not clocks.Rank.UNNAMED or words(clock.name).startswith("unnamed"):
        return True
    by_ones = np.nanmedian(steps_of(clock.times[order], tracks)) == 1
    return bool(clock.counted and by_ones and not _COORDINATE.fullmatch(words(clock.name)))


def _keeps_time(table: Table, name: str, keys: Keys) -> bool:
    """Whether a column numbers the rows, or all entities share it and it only rises.

    Bodies may move abreast, so a coordinate may be shared.
    """
    values = table.parse(name)[0]
    moments = pd.Series(values).groupby([keys.episode, keys.step]).agg(["min", "max"])
    rises = moments["min"].groupby(level=0).diff().dropna()
    is_shared = (moments["min"] == moments["max"]).all() and len(rises) and (rises > 0).all()
    is_shared = is_shared and not _COORDINATE.fullmatch(words(name))
    return bool(len(moments) < len(values) and (is_shared or (np.diff(values) == 1).all()))


def _values(
    table: Table, keys: Keys, features: list[str], actions: list[str], reading: Reading
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each row's features and actions, and notes on their gaps.

    A row is blanked if it lacks a feature which its entity has at other steps.
    """
    names, count = np.array([*features, *actions]), len(features)
    if not len(names):
        return np.empty((len(table), 0)), np.empty((len(table), 0)), []
    tracks, order = _by_track(keys)
    table, tracks = table.take(order), tracks[order]
    raw = table.matrix(list(names))
    raw[:, count:][np.isnan(raw[:, count:])] = 0
    changes = _changes(raw, tracks)
    faults = gaps.find_faults(raw, tracks, reading.missing, features)
    if reading.missing is None:  # A wall's mass may well be 9999.
        faults &= changes | ~((raw > 0) & (raw < 1e30))

    def ever(found: np.ndarray) -> np.ndarray:
        return np.asarray(pd.DataFrame(found).groupby(tracks).transform("any"), bool)

    values = np.where(faults, np.nan, raw)
    # Where nothing that changes is seen, the entity is absent, and no reading is held.
    moves = np.isfinite(values[:, :count][:, changes[:count]]).sum(axis=1) > 0
    seen = moves | ~ever(moves)[:, 0]
    values[seen], slow = gaps.held(values[seen], tracks[seen])
    lacking = np.isnan(values) & ever(np.isfinite(values))
    values[dropped := np.flatnonzero(lacking.any(axis=1))] = np.nan
    notes = gaps.fault_notes(raw, faults, list(names), table.place)
    notes += gaps.hold_notes(table.source, list(names[slow]))
    notes += [
        f"{table.place(row)}: no value for {listed(names[lacking[row]])}. "
        f"{len(dropped)} such row(s) are left out of training."
        for row in dropped[:1]
    ]
    values = values[np.argsort(order)]
    return values[:, :count], np.nan_to_num(values[:, count:]), notes


def _lone_entities(table: Table, keys: Keys) -> list[str]:
    """A name that the whole table has on one row may be another's, misspelt."""
    codes, names = groups_by(table, keys.owners)
    lone = np.flatnonzero((np.bincount(codes) == 1)[codes] & keys.step.any())
    return [
        f'{table.place(row)}: entity "{names[codes[row]]}" has no other row. Check its spelling.'
        for row in lone[:1]
    ]


def _kinds(table: Table, column: str, keys: Keys) -> np.ndarray:
    """Each track's kind, which may be given on just one of its rows."""
    codes, names = names_in(table, column, needed=False)
    kinds, given = np.full(keys.entities.shape, "", names.dtype), names[codes]
    rows = np.flatnonzero(given != "")[::-1]
    kinds[keys.track[rows]] = given[rows]
    remedy = "Earlier in the episode, this entity has another kind. Make a changing one a feature."
    table.refuse((given != "") & (kinds[keys.track] != given), column, remedy)
    return kinds
