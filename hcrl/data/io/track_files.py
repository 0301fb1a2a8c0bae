"""From paths to trajectories and their true graphs, and from those back to tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.io.cells import Table
from hcrl.data.io.clevrer import read_annotations
from hcrl.data.io.files import file_errors
from hcrl.data.io.labels import names_in
from hcrl.data.io.reshaping import by_entity, open_table
from hcrl.data.io.roles import ACTION, assign_roles
from hcrl.data.io.table_files import read_cells
from hcrl.data.io.track_keys import has_entities
from hcrl.data.io.tracks import read_tracks
from hcrl.data.io.writing import rewritten
from hcrl.data.names import listed, name_key, positions, without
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
    """Read a table of entities, a CLEVRER annotation file, or a folder of those files.

    Args:
        path: the file or folder. A table has a row for each episode, step and entity.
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
        table = open_table(file, reading, Reading())
        table = by_entity(table) if len(table.heading) > 1 else table
        return has_entities(table, assign_roles(table, reading))


def to_table(data: Trajectories) -> pd.DataFrame:
    """A row for each state. What was read from a table keeps its columns and its order."""
    if data.table is None or data.parts[0].rows is None:
        return pd.concat(map(_rows_of, data.parts), ignore_index=True)
    rows = np.concatenate([np.asarray(part.rows)[part.present] for part in data.parts])
    states = np.concatenate([part.states[part.present] for part in data.parts])[rows >= 0]
    return rewritten(data.table, rows[rows >= 0], dict(zip(data.features, states.T, strict=True)))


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
    keys = np.vectorize(name_key, otypes=[str])
    matches = keys(data.entities)[episode] == keys(names)[codes, None]
    table.refuse(~matches.any(1), column, f"That episode of {data.source} has no such entity.")
    return matches.argmax(1)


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
