"""From paths to sequences and triplets."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcrl.data import layouts
from hcrl.data.folders import data_files, join
from hcrl.data.groups import expand_targets
from hcrl.data.names import listed, name_key, without
from hcrl.data.reading import Expansions, Names, Reading
from hcrl.data.sequences import Sequences, Triplets
from hcrl.data.tables import read_table
from hcrl.errors import InputError

Location = str | os.PathLike[str]


def load(
    path: Location | Sequence[Location],
    *,
    factors: Names = (),
    ignore: Names = (),
    groups: Expansions | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    time: str | None = None,
) -> Sequences:
    """Read one level's data from a table, an .npz file, a folder of either, or a list of those.

    Args:
        factors: ground-truth columns, as "a,b:circular,c:categorical" or a list of such items.
        ignore: columns that are not used.
        groups: the fine names of coarse targets, as a mapping or as "arm=shoulder,elbow".
        sep, decimal, header_row, time: settle an ambiguous table; see `Reading`.
    """
    reading = Reading.parse(
        factors=factors,
        ignore=ignore,
        groups=groups,
        sep=sep,
        decimal=decimal,
        header_row=header_row,
        time=time,
    )
    return read(path, reading)


def read(
    path: Location | Sequence[Location],
    reading: Reading | None = None,
    remembered: Reading | None = None,
) -> Sequences:
    """Like `load`, with the choices made now and those remembered from earlier files.

    A choice made now must fit the data. A remembered one is used where it applies. The result's
    `reading` holds both, ready to be remembered in turn.
    """
    reading, remembered = reading or Reading(), remembered or Reading()
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [Path(each).expanduser() for each in given]
    if not paths:
        raise InputError("The list of data files is empty. Give at least one path.")
    parts, sizes = [], []
    with file_errors(paths[0]):
        for file in [file for each in paths for file in data_files(each)]:
            part, size = _read_file(file, reading, remembered)
            remembered = replace(remembered, classes=part.reading.classes)
            parts.append(expand_targets(part, part.reading.groups))
            sizes.append(size)
    source = listed(paths, 3)
    _check_named(parts, reading, source)
    data = join(parts, sizes, source)
    notes = [f"{data.source}: {note}" for note in _column_notes(data)]
    return replace(data, warnings=(*data.warnings, *notes))


def read_levels(paths: Sequence[Location], reading: Reading) -> list[Sequences]:
    """Read one data set from each path. A column that `reading` names may be in any of them."""
    spelling = replace(reading, factors={}, ignore=(), time=None)
    levels = [read(paths[0], spelling, reading)]
    for path in paths[1:]:
        levels.append(read(path, remembered=levels[-1].reading))
    _check_named(levels, reading, listed(paths, 3))
    return levels


def load_triplets(path: Location) -> Triplets:
    """Read an .npz file of triplets, such as CITRIS's test_triplets.npz."""
    file = Path(path).expanduser()
    with file_errors(file):
        return layouts.read_triplets(file)


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or path} cannot be read: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error


def _read_file(path: Path, reading: Reading, remembered: Reading) -> tuple[Sequences, int]:
    if path.is_dir():
        data = layouts.read_world_folder(path, reading.over(remembered))
    elif path.suffix.lower() == ".npz":
        data = layouts.read_archive(path, reading.over(remembered))
    else:
        return read_table(path, reading, remembered)
    return data, len(data)


def _check_named(parts: Sequence[Sequences], reading: Reading, source: str) -> None:
    """Every name given in an option must have met its column in some file."""
    factors = [name for part in parts for name in part.factor_names]
    ignored = [name for part in parts for name in part.ignored]
    time = [reading.time] if reading.time and name_key(reading.time) != "none" else []
    unmatched = {
        "--factors": without(reading.factors, factors),
        "--ignore": without(reading.ignore, ignored),
        "--time": without(time, ignored),
    }
    first = parts[0]
    columns = [*first.observation_names, *first.factor_names, *first.ignored]
    columns += [f"do_{name}" for name in first.target_names]
    columns += [f"action_{name}" for name in first.action_names]
    for option, names in unmatched.items():
        if names:
            raise InputError(
                f"{source} has no column {listed(names)}, which {option} names. "
                f"Choose from {listed(columns, 50)}."
            )


def _column_notes(data: Sequences) -> Iterator[str]:
    names = data.observation_names
    if names and len(data) > 1:
        constant = np.array(names)[np.ptp(data.observations, axis=0) == 0]
        if len(constant):
            yield f"{listed(constant)}: constant, so kept as observations but of no use."
    if truth := without(names, without(names, data.target_names)):
        yield (
            f"{listed(truth)}: read as observations, but named like targets, so they may be "
            f"ground truth. If so, pass --factors {','.join(truth)}."
        )
    for i, (name, kind) in enumerate(zip(data.factor_names, data.factor_kinds, strict=True)):
        if kind == "circular" and np.ptp(np.asarray(data.factors)[:, i]) > 4 * np.pi:
            yield f"{name} is circular and spans over two turns. If in degrees, convert to radians."
