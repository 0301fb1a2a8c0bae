"""Trajectories from a table with one row for each episode, step and entity."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.data import limits, spelling
from hcrl.data.cells import Table, read_cells
from hcrl.data.names import listed, name_key, positions, without
from hcrl.data.reading import Reading
from hcrl.data.roles import Role, bare_name, role_by_name
from hcrl.data.trajectories.assembly import assemble
from hcrl.data.trajectories.container import Trajectories, label
from hcrl.errors import InputError

ACTION = "action_"
_KEYS = ("episode", "step", "entity")
_NAMES = ("episode", "entity", "kind", "source", "target")
_ON_GRID = 0.05


def read_keyed(
    path: Path, keys: Sequence[str], reading: Reading, remembered: Reading
) -> tuple[Table, list[str]]:
    """A table, and how it spells the columns `keys`."""
    table = read_cells(path, reading, remembered, lambda name: name_key(name) in _NAMES)
    columns = list(table.frame.columns)
    if missing := without(keys, columns):
        raise InputError(
            f"{path} has no column {listed(missing)}. It needs {listed(keys)}, "
            f"and has {listed(columns, 30)}."
        )
    return table, [columns[i] for i in positions(keys, columns) if i is not None]


def names_in(table: Table, column: str, *, needed: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index into a column's names, in their order of appearance, and those names."""
    codes, texts = table.texts(column)
    spelt = np.array([label(text) for text in texts])
    merged, _ = pd.factorize(np.array([name_key(text) for text in spelt]))
    if needed:
        table.refuse((spelt == "")[codes], column, f"Give every row its {name_key(column)}.")
    return merged[codes], spelt[np.unique(merged, return_index=True)[1]]


def complete(table: Table, column: str) -> np.ndarray:
    values = table.numbers(column)
    table.refuse(np.isnan(values), column, "Fill it in.")
    return values


def read_table(path: Path, reading: Reading, remembered: Reading) -> Trajectories:
    table, keys = read_keyed(path, _KEYS, reading, remembered)
    columns = list(table.frame.columns)
    if unknown := without(reading.ignore, columns):
        raise InputError(f"{path} has no column {listed(unknown)}, which --ignore names.")
    reading = reading.over(remembered)
    episode, episodes = names_in(table, keys[0])
    times = complete(table, keys[1])
    step, spacing = _steps(table, keys[1], times, episode)
    entity, entities = _entities(table, keys[2], episode)

    others = without(columns, [*keys, *reading.ignore])
    kind = [name for name in others if name_key(name) == "kind"]
    actions = [name for name in others if role_by_name(name) is Role.ACTION]
    features, notes = _features(table, without(others, kind + actions), episode, step)
    repeated = pd.MultiIndex.from_arrays([episode, step, entity]).duplicated()
    table.refuse(repeated, keys[2], "It has a row for this episode and step already. Keep one.")

    values = np.stack([table.numbers(name) for name in features], 1)
    notes += _drop_gaps(table, values, episode, entity, features)
    notes += _lone_entities(table, keys[2], step)
    moves = np.array([table.numbers(name) for name in actions]).reshape(len(actions), len(step))
    return assemble(
        episode,
        step,
        entity,
        values,
        np.nan_to_num(moves.T),
        features=features,
        entities=entities,
        kinds=_kinds(table, kind[0], episode, entity, entities.shape) if kind else None,
        action_names=[bare_name(name) for name in actions],
        episodes=episodes,
        times=times,
        spacing=spacing,
        source=str(path),
        warnings=notes,
        reading=reading,
        table=table,
    )


def _steps(
    table: Table, column: str, values: np.ndarray, episode: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each row's step within its episode, and the distance between steps, which is even."""
    first = pd.Series(values).groupby(episode).min().to_numpy()
    since = values - first[episode]
    moments = pd.Series(since.round(9), episode).sort_values()
    gaps = moments.groupby(level=0).diff().loc[lambda each: each > 0].to_numpy()
    if not len(gaps):
        return np.zeros(len(values), int), 1.0
    spacing = np.quantile(gaps, 0.5, method="lower")
    spacing = gaps[np.abs(gaps / spacing - 1) < 2 * _ON_GRID].mean()
    step = (since / spacing).round()
    remedy = f"Steps must be evenly spaced, and most are {spacing:g} apart."
    table.refuse(np.abs(since / spacing - step) > _ON_GRID, column, remedy)
    return step.astype(int), spacing


def _entities(table: Table, column: str, episode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's entity within its episode, and each episode's names."""
    codes, names = names_in(table, column)
    pairs, pair = np.unique(episode * len(names) + codes, return_inverse=True)
    owner = pairs // len(names)
    slot = np.arange(len(pairs)) - np.searchsorted(owner, owner)
    limits.check_entities(table.source, slot.max() + 1)
    entities = np.full((episode.max() + 1, slot.max() + 1), "", names.dtype)
    entities[owner, slot] = names[pairs % len(names)]
    return slot[pair], entities


def _lone_entities(table: Table, column: str, step: np.ndarray) -> list[str]:
    """A name that the whole table has on one row may be another's, misspelt."""
    codes, names = names_in(table, column)
    lone = np.flatnonzero((np.bincount(codes) == 1)[codes] & step.any())
    return [
        f'{table.place(row)}: entity "{names[codes[row]]}" has no other row. Check its spelling.'
        for row in lone[:1]
    ]


def _kinds(
    table: Table, column: str, episode: np.ndarray, entity: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    codes, names = names_in(table, column, needed=False)
    kinds = np.full(shape, "", names.dtype)
    kinds[episode[::-1], entity[::-1]] = names[codes[::-1]]
    remedy = "Earlier in the episode, this entity has another kind. Make a changing one a feature."
    table.refuse(kinds[episode, entity] != names[codes], column, remedy)
    return kinds


def _features(
    table: Table, names: Sequence[str], episode: np.ndarray, step: np.ndarray
) -> tuple[list[str], list[str]]:
    """The columns that describe entities, and a note on each of the others."""
    reasons = {name: _why_unused(table, name, episode, step) for name in names}
    if all(reasons.values()):
        raise InputError(f"{table.source} has no numeric feature. Add a column for each.")
    notes = [f"{table.source}: {name} is not used: {why}." for name, why in reasons.items() if why]
    return [name for name, why in reasons.items() if not why], notes


def _why_unused(table: Table, name: str, episode: np.ndarray, step: np.ndarray) -> str:
    values, _ = table.parse(name)
    if np.isnan(values).all():
        texts = [text for text in table.texts(name)[1] if text]
        if all(spelling.is_remark(text) or ":" in text for text in texts):
            return "it holds no numbers. A property in words belongs in the column kind"
    counts_up = len(np.unique(step)) < len(step) and (np.diff(values) == 1).all()
    if counts_up or name.startswith("Unnamed: "):
        return "it numbers the rows"
    moments = pd.Series(values).groupby([episode, step]).agg(["min", "max"])
    rises = moments["min"].groupby(level=0).diff().dropna()
    is_shared = len(moments) < len(values) and (moments["min"] == moments["max"]).all()
    return "it is a clock" if is_shared and len(rises) and (rises > 0).all() else ""


def _drop_gaps(
    table: Table,
    values: np.ndarray,
    episode: np.ndarray,
    entity: np.ndarray,
    features: Sequence[str],
) -> list[str]:
    """Blank each row that lacks a feature which its entity has at other steps."""
    gaps = (
        np.isnan(values)
        & pd.DataFrame(~np.isnan(values)).groupby([episode, entity]).transform("any").to_numpy()
    )
    dropped = gaps.any(-1)
    if not dropped.any():
        return []
    values[dropped] = np.nan
    lacking = listed(np.array(features)[gaps[dropped][0]])
    return [
        f"{table.place(dropped.argmax())}: no value for {lacking}. "
        f"{dropped.sum()} such row(s) are left out of training."
    ]
