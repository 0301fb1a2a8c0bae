"""From paths to trajectories and their true graphs, and from those back to tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import limits
from hcrl.data.io.cells import Table
from hcrl.data.io.clevrer import read_annotations
from hcrl.data.io.files import file_errors
from hcrl.data.io.labels import names_in
from hcrl.data.io.poses import LIKELIHOOD
from hcrl.data.io.roles import ACTION, Role, assign_roles, bare_name
from hcrl.data.io.table_files import HDF, XML, read_cells
from hcrl.data.io.track_keys import find_keys, has_entities
from hcrl.data.io.trackers import open_tracks
from hcrl.data.io.tracks import read_tracks
from hcrl.data.io.writing import rewritten
from hcrl.data.names import among, listed, name_key, positions, without
from hcrl.data.reading import Expansions, Names, Numbers, Reading
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.timing import steps_at

_LABELS = ("episode", "entity", "source", "target")
_EDGE_KEYS = ("episode", "step", "source", "target")


def load_trajectories(
    path: Location,
    graphs: Location | None = None,
    *,
    timing: str = "start",
    ignore: Names = (),
    sep: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    actions: Names = (),
    roles: Expansions | None = None,
    missing: Numbers | None = None,
) -> Trajectories:
    """Read a table of entities, a tracker's file, or CLEVRER's annotation files.

    Args:
        path: the file, or a folder of annotations. A table has a row for each episode, step and
            entity. Files of DeepLabCut, SLEAP, TrackMate, trackpy and PeTrack need no options.
        graphs: a table of the true edges.
        timing: whether an edge or an action is listed under the step that it starts from, or
            under the one at its end.
        ignore: columns that are not used.
        sep: the table's separator: a character, "tab" or "space". By default it is found.
        decimal: its decimal mark, "." or ",". By default it is found.
        header_row: the line of its column names, counted from 1. By default it is found.
        actions: columns that are actions, whatever their names.
        roles: the columns of some roles, as a mapping or as "entity=ID,step=Frame".
        missing: the codes for "no reading", or "none"; by default, the customary ones.

    Returns:
        The episodes. Their `warnings` say what was left out, and why.

    Example:
        >>> hcrl.load_trajectories("tracks.csv", roles="entity=ID,step=Frame").features
        ('x', 'y')
    """
    reading = Reading.parse(
        ignore=ignore,
        sep=sep,
        decimal=decimal,
        header_row=header_row,
        timing=timing,
        actions=actions,
        roles=roles,
        missing=missing,
    )
    return read_trajectories(path, graphs, reading)


def read_trajectories(
    path: Location,
    graphs: Location | None = None,
    reading: Reading | None = None,
    remembered: Reading | None = None,
) -> Trajectories:
    """Like `load_trajectories`, with the choices made now and those that a run remembers."""
    file, reading = Path(path).expanduser(), reading or Reading()
    for option in ("video", "stride", "stack", "pixel-range", "side"):
        if getattr(reading, option.replace("-", "_")):
            raise InputError(f"--{option} is for sequences, not for trajectories. Leave it out.")
    with file_errors(file):
        if file.is_dir() or file.suffix.lower() == ".json":
            data = read_annotations(file)
        else:
            data = read_tracks(file, reading, remembered or Reading())
        late = data.reading.timing == "end"
        if late:
            earlier = (replace(part, actions=np.roll(part.actions, -1, 1)) for part in data.parts)
            data = data.with_parts(list(earlier))
        return data if graphs is None else _with_graphs(data, Path(graphs).expanduser(), late=late)


def holds_trajectories(path: Location, reading: Reading) -> bool:
    """Whether `path` is for `read_trajectories`. A table with no entity column is a log."""
    with file_errors(file := Path(path).expanduser()):
        if file.is_dir() or file.suffix.lower() in (".json", ".npz"):
            files = file.iterdir() if file.is_dir() else [file]
            return any(each.suffix.lower() == ".json" for each in files)
        if file.suffix.lower() in (*HDF, XML):
            return True
        table = open_tracks(file, reading, Reading())
        return has_entities(table, assign_roles(table, reading))


class _Written(NamedTuple):
    """The states that get a row: where they are in each part, and their `order` in the table."""

    places: list[tuple[np.ndarray, ...]]
    order: np.ndarray
    rows: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, data: Trajectories) -> "_Written":
        if data.table is None or data.parts[0].rows is None:
            places = [np.nonzero(part.present) for part in data.parts]
            rows = np.arange(sum(len(place[0]) for place in places))
        else:
            every = [np.asarray(part.rows) for part in data.parts]
            pairs = zip(data.parts, every, strict=True)
            places = [np.nonzero(part.present & (own >= 0)) for part, own in pairs]
            rows = np.concatenate([own[at] for own, at in zip(every, places, strict=True)])
        order = np.argsort(rows)
        return cls(places, order, rows[order], np.concatenate([at[1] for at in places])[order])

    def pick(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        """[row, ...], from an array [episode, step, entity, ...] for each part."""
        pairs = zip(arrays, self.places, strict=True)
        return np.concatenate([array[at] for array, at in pairs])[self.order]


def to_table(data: Trajectories) -> pd.DataFrame:
    """A row for each state. What was read from a table keeps its columns and its order.

    Empty cells stay empty, but for an action that is not 0, and from step `reading.given` on.
    """
    if (table := data.table) is None or data.parts[0].rows is None:
        return pd.concat(map(_rows_of, data.parts), ignore_index=True)
    written, given = _Written.of(data), data.reading.given
    rows, steps = written.rows, written.steps
    is_later, values = steps >= (np.inf if given is None else given), {}
    states = written.pick(part.states for part in data.parts)
    for name, new in zip(data.features, states.T, strict=True):
        values[name] = np.where(is_later | ~np.isnan(table.parse(name)[0][rows]), new, np.nan)
    if is_later.any() and LIKELIHOOD in among(table.names, table.byproducts):
        values[LIKELIHOOD] = np.where(is_later & ~(table.numbers(LIKELIHOOD)[rows] > 0), 1, np.nan)

    late = data.reading.timing == "end"
    actions = written.pick(np.roll(part.actions, int(late), 1) for part in data.parts)
    actions[late & (steps == 0)] = np.nan  # Those came before the episode.
    columns = assign_roles(table, data.reading)[Role.ACTION] if data.action_names else []
    places, added = positions(data.action_names, list(map(bare_name, columns))), {}
    for name, place, new in zip(data.action_names, places, actions.T, strict=True):
        if place is not None:
            is_empty = np.isnan(table.parse(columns[place])[0][rows])
            values[columns[place]] = np.where(is_empty & (new == 0), np.nan, new)
        elif np.nan_to_num(new).any():
            added[ACTION + name] = np.nan_to_num(new)
    cells = rewritten(table, rows, values, fills=list(values))
    return cells.assign(**added) if len(cells) == len(rows) else cells


def interval_table(low: Trajectories, high: Trajectories, names: Sequence[str]) -> pd.DataFrame:
    """The rows of `to_table(low)`, with their keys, and NAME_low and NAME_high for some features.

    Where a file has several entities on a line, as DeepLabCut's does, each gets a row of its own.
    """
    written = _Written.of(low)
    if (table := low.table) is None or low.parts[0].rows is None:
        keys = to_table(low)[["episode", "step", "entity"]]
    else:
        columns = among(table.names, find_keys(table, assign_roles(table, low.reading)).columns)
        rows = written.rows
        keys = (table.frame.iloc[rows] if table.original else rewritten(table, rows, {}))[columns]
    lows, highs = (written.pick(part.states for part in data.parts) for data in (low, high))
    bounds = {
        f"{name}_{end}": states[:, low.features.index(name)]
        for name in names
        for end, states in (("low", lows), ("high", highs))
    }
    return keys.reset_index(drop=True).assign(**bounds)


def _rows_of(data: Trajectories) -> pd.DataFrame:
    episode, step, entity = np.nonzero(present := data.present)
    features = dict(zip(data.features, data.states[present].T, strict=True))
    keys = {"episode": data.episodes[episode], "step": data.steps[episode, step]}
    keys["entity"] = data.entities[episode, entity]
    if (data.kinds != "").any():
        keys["kind"] = data.kinds[episode, entity]
    names = [ACTION + name for name in data.action_names]
    return pd.DataFrame(keys | features | dict(zip(names, data.actions[present].T, strict=True)))


def _with_graphs(data: Trajectories, path: Path, *, late: bool) -> Trajectories:
    """An edge's step is the one that it starts from or, if `late`, the one that it produces."""
    shapes = np.array([part.states.shape for part in data.parts], float)
    limits.check_graphs(data.source, (shapes[:, :3].prod(1) * shapes[:, 2]).sum())
    table, keys = read_keyed(path, _EDGE_KEYS, data.reading)
    codes, names = names_in(table, keys[0])
    found = positions(names.tolist(), data.episodes.tolist())
    episode = np.array([-1 if i is None else i for i in found])[codes]
    table.refuse(episode < 0, keys[0], f"{data.source} has no such episode.")

    times = table.complete(keys[1])
    source, target = (_entity(table, key, data, episode) for key in keys[2:])
    step, is_unused, parts = np.zeros_like(episode), np.zeros(len(episode), bool), []
    for part, places in zip(data.parts, data.places, strict=True):
        own = np.isin(episode, places)
        within = np.searchsorted(places, episode[own])
        step[own] = steps_at(part.steps, within, times[own])
        table.refuse(step < 0, keys[1], f"That episode of {data.source} has no such step.")
        count, length, size, _ = part.states.shape
        graphs = np.zeros((count, length, size, size), bool)
        graphs[within, step[own], source[own], target[own]] = (source != target)[own]
        last = length - 1 - np.asarray(part.present.any(2))[:, ::-1].argmax(1)
        is_unused[own] = step[own] == (0 if late else last[within])
        parts.append(replace(part, graphs=graphs[:, 1:] if late else graphs[:, :-1]))
    lost = np.flatnonzero(is_unused & (source != target))
    notes = [
        f"{table.place(row)}: {len(lost)} edge(s) at an episode's {'first' if late else 'last'} "
        f"step are not used. Check --timing {'start' if late else 'end'}."
        for row in lost[:1]
    ]
    return data.with_parts(parts).changed(warnings=(*data.warnings, *notes))


def _entity(table: Table, column: str, data: Trajectories, episode: np.ndarray) -> np.ndarray:
    codes, names = names_in(table, column)
    found = np.full(len(table), -1)
    for part, places in zip(data.parts, data.places, strict=True):
        owner, slot = np.nonzero(part.entities != "")
        named = positions(part.entities[owner, slot].tolist(), names.tolist())
        code = np.array([-1 if i is None else i for i in named])
        pairs = pd.Index((places[owner] * len(names) + code)[code >= 0])
        at = pairs.get_indexer(episode * len(names) + codes)
        found[at >= 0] = slot[code >= 0][at[at >= 0]]
    table.refuse(found < 0, column, f"That episode of {data.source} has no such entity.")
    return found


def graph_table(data: Trajectories) -> pd.DataFrame:
    episode, step, source, target = np.nonzero(np.asarray(data.graphs))
    ends = data.entities[episode, source], data.entities[episode, target]
    columns = data.episodes[episode], data.steps[episode, step], *ends
    return pd.DataFrame(dict(zip(_EDGE_KEYS, columns, strict=True)))


def read_keyed(path: Path, keys: Sequence[str], remembered: Reading) -> tuple[Table, list[str]]:
    """A table, and how it spells the columns `keys`."""
    table = read_cells(path, Reading(), remembered, lambda name: name_key(name) in _LABELS)
    if missing := without(keys, table.names):
        raise InputError(
            f"{path} has no column {listed(missing)}. It needs {listed(keys)}, "
            f"and has {listed(table.names, 30)}."
        )
    return table, [table.names[i] for i in positions(keys, table.names) if i is not None]
