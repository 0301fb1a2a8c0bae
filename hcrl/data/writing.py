"""Sequences as a file that `hcrl.load` reads back."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.data.cells import read_cells
from hcrl.data.names import positions
from hcrl.data.pacing import newest
from hcrl.data.reading import Reading
from hcrl.data.roles import Role, assign_roles, bare_name
from hcrl.data.sequences import Sequences
from hcrl.data.trajectories.files import to_csv
from hcrl.errors import InputError


def check_suffix(data: Sequences, suffix: str) -> None:
    """Images need an .npz file. Sensors may also go in a table."""
    if data.images is not None and suffix.lower() != ".npz":
        raise InputError("Frames are written as arrays. Give an --out that ends in .npz.")


def to_bytes(data: Sequences, suffix: str) -> bytes:
    """An .npz file if `suffix` says so, or else a table. Row t's flags produced row t."""
    check_suffix(data := newest(data), suffix)
    if suffix.lower() == ".npz":
        return _archive(data)
    parts = (
        ("", data.observation_names, data.observations),
        ("action_", data.action_names, data.actions),
        ("do_", data.target_names, None if data.targets is None else data.targets.astype(int)),
    )
    columns = {"episode": data.episodes} if np.any(data.episodes) else {}
    for prefix, names, values in parts:
        columns |= {prefix + name: np.asarray(values)[:, i] for i, name in enumerate(names)}
    return to_csv(pd.DataFrame(columns))


def in_layout(data: Sequences, path: Path, reading: Reading) -> bytes:
    """The table at `path`, from which `data` was read, with its sensors and its targets.

    True factors are left out, since they would no longer be true.
    """
    table, data = read_cells(path, reading, data.reading, lambda _: False), newest(data)
    roles, rows = assign_roles(table.frame.columns, data.reading), np.asarray(data.rows)
    flags = {bare_name(column): column for column in roles[Role.TARGET]}
    given = dict(zip(data.observation_names, data.observations.T, strict=True))
    given |= {
        column: np.asarray(data.targets)[:, place]
        for column, place in zip(
            flags.values(), positions(list(flags), data.target_names), strict=True
        )
        if place is not None
    }
    frame = table.frame.drop(columns=roles[Role.FACTOR])
    for place, values in zip(positions(list(given), list(frame)), given.values(), strict=True):
        cells = table.parse(name := frame.columns[place])[0].copy()
        cells[rows] = values
        frame[name] = cells
    return to_csv(frame.iloc[rows[0] - (data.places()[1][0]) : rows[-1] + 1], table)


def _archive(data: Sequences) -> bytes:
    arrays = {
        "images": data.images,
        "observations": data.sensors,
        "observation_names": data.observation_names,
        "targets": data.targets,
        "keys_targets": data.target_names,
        "actions": data.actions,
        "action_names": data.action_names,
        "episodes": data.episodes,
    }
    given = {key: value for key, value in arrays.items() if value is not None and len(value)}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **given)
    return buffer.getvalue()
