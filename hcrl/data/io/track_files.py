"""From paths to trajectories, and from trajectories back to a table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.io.clevrer import read_annotations
from hcrl.data.io.files import file_errors
from hcrl.data.io.roles import ACTION
from hcrl.data.io.table_writing import rewritten
from hcrl.data.io.track_graphs import with_graphs
from hcrl.data.io.tracks import read_table
from hcrl.data.names import natural_key
from hcrl.data.reading import Expansions, Names, Numbers, Reading
from hcrl.data.trajectories.container import Trajectories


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
        graphs: a table of the true edges.
        timing: whether an edge or an action is listed under the step that it starts from, or
            under the one at its end.
        roles: the columns of some roles, as a mapping or as "entity=ID,step=Frame".
        ignore, sep, decimal, header_row, actions, missing: as in `hcrl.load`.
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
    if given := [
        name for name in ("video", "stride", "stack", "pixel_range") if getattr(reading, name)
    ]:
        option = given[0].replace("_", "-")
        raise InputError(f"--{option} is for sequences, not for trajectories. Leave it out.")
    with file_errors(file):
        if file.is_dir() or file.suffix.lower() == ".json":
            data = read_annotations(_annotation_files(file), str(file))
        else:
            data = read_table(file, reading, remembered or Reading())
        late = data.reading.timing == "end"
        if late:
            earlier = (replace(part, actions=np.roll(part.actions, -1, 1)) for part in data.parts)
            data = data.with_parts(list(earlier))
        return data if graphs is None else with_graphs(data, Path(graphs).expanduser(), late=late)


def _annotation_files(path: Path) -> list[Path]:
    found = list(path.rglob("annotation_*.json")) if path.is_dir() else [path]
    if not found:
        raise InputError(f"{path} is a folder without annotation_*.json files. Name a table in it.")
    return sorted(found, key=lambda file: natural_key(file.name))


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
