"""Sequences as a file that `hcrl.load` reads back."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data.io.reshaping import open_table
from hcrl.data.io.roles import Role, assign_roles, bare_name
from hcrl.data.io.table_writing import rewritten, table_bytes
from hcrl.data.names import positions
from hcrl.data.pacing import newest
from hcrl.data.reading import Reading
from hcrl.data.sequences import Sequences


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
    return table_bytes(pd.DataFrame(columns), suffix)


def in_layout(data: Sequences, path: Path, reading: Reading, suffix: str) -> bytes:
    """The table at `path`, from which `data` was read, with its sensors and its targets.

    True factors are left out, since they would no longer be true.
    """
    table, data = open_table(path, reading, data.reading), newest(data)
    roles, own = assign_roles(table, data.reading), np.asarray(data.rows)
    given = dict(zip(data.observation_names, np.asarray(data.sensors).T, strict=True))
    flags = positions([bare_name(name) for name in roles[Role.TARGET]], data.target_names)
    for name, place in zip(roles[Role.TARGET], flags, strict=True):
        if place is not None:
            given[name] = np.asarray(data.targets)[:, place]
    # The episode's first rows may have been dropped for a stack or a gap, and are written too.
    dropped = data.places()[1][0] if own[0] == own.min() else 0
    rows = np.arange(max(0, own.min() - dropped), own.max() + 1)
    values = {}
    for place, new in zip(positions(list(given), table.names), given.values(), strict=True):
        name = table.names[place or 0]
        values[name] = np.full(len(rows), np.nan)
        values[name][own - rows[0]] = new
    return table_bytes(rewritten(table, rows, values, roles[Role.FACTOR]), suffix, table)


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
