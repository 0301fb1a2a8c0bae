"""From paths to sequences and triplets."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcrl.data import layouts, limits
from hcrl.data.folders import TABLES, data_files, join
from hcrl.data.groups import expand_targets
from hcrl.data.names import listed, name_key, typed, without
from hcrl.data.pacing import stacked, strided
from hcrl.data.reading import Expansions, Names, Reading
from hcrl.data.sequences import Sequences, Triplets
from hcrl.data.tables import read_table
from hcrl.data.video_files import VIDEOS, beside, read_video
from hcrl.errors import InputError
from hcrl.storage import Location

_MARKS_DEED = re.compile(r"flag|intervention|(do|actions?)(\d+|[.:/(\[].+)?")
_CAMEL_DEED = re.compile(r"([dD]o|[aA]ction)[A-Z]\w*")
_MARKS_EPISODE = re.compile(
    r"(episode|ep|trial|run|rollout|traj|trajectory|session)"
    r"([-_ ]?(id|idx|index|no|nr|num|number))?"
    r"|done|terminal|terminated|truncated|reset|is_(first|last|terminal)"
)
_FILLS = (99, 999, 999.9, 999.25, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535, 9.9e37)
_DARKEST = 16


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
    video: Location | None = None,
    stride: int | None = None,
    stack: int | None = None,
) -> Sequences:
    """Read one level's data from a table, an .npz file, a video, or a folder or list of those.

    Args:
        factors: ground-truth columns, as "a,b:circular,c:categorical" or a list of such items.
        ignore: columns that are not used.
        groups: the fine names of coarse targets, as a mapping or as "arm=shoulder,elbow".
        sep, decimal, header_row, time: settle an ambiguous table; see `Reading`.
        video: the table's video, or "none". By default, one of the same name beside it.
        stride: keep one row in this many; a flag on any of them counts.
        stack: put this many consecutive rows into each observation, to show velocity.
    """
    reading = Reading.parse(
        factors=factors,
        ignore=ignore,
        groups=groups,
        sep=sep,
        decimal=decimal,
        header_row=header_row,
        time=time,
        video=video,
        stride=stride,
        stack=stack,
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
    parts, sizes, held, source = [], [], 0, listed(paths, 3)
    with file_errors(paths[0]):
        files = [file for each in paths for file in data_files(each)]
        _check_video(files, reading)
        for file in files:
            part, size = _read_file(file, reading, remembered)
            remembered = replace(remembered, classes=part.reading.classes)
            parts.append(expand_targets(part, part.reading.groups))
            sizes.append(size)
            limits.check_rows(source, sum(sizes))
            held += part.observations.nbytes
            if len(files) > 1:
                limits.check_unpacked(source, held)
        _check_named(parts, reading, source)
        data = replace(join(parts, sizes, source), input_rows=sum(sizes))
        notes = [f"{data.source}: {note}" for note in (*_column_notes(data), *_image_notes(data))]
        return stacked(replace(data, warnings=(*data.warnings, *notes)), data.reading.stack)


def read_levels(paths: Sequence[Location], reading: Reading) -> list[Sequences]:
    """Read one data set from each path. A column that `reading` names may be in any of them."""
    _check_video([Path(path) for path in paths], reading)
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
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit in this machine's memory. Use fewer rows or smaller images."
        ) from error


def _check_video(files: Sequence[Path], reading: Reading) -> None:
    if reading.names_video and (len(files) > 1 or files[0].suffix.lower() in (".npz", *VIDEOS)):
        raise InputError(
            "--video names the video of one table. For several, leave it out and give each video "
            "its table's name, as log.mp4 beside log.csv."
        )


def _read_file(path: Path, reading: Reading, remembered: Reading) -> tuple[Sequences, int]:
    if path.suffix.lower() in VIDEOS:
        if log := beside(path, TABLES):
            return read_table(log, replace(reading, video=reading.video or str(path)), remembered)
        return read_video(path, reading.over(remembered))
    if path.is_dir():
        data = layouts.read_world_folder(path, reading.over(remembered))
    elif path.suffix.lower() == ".npz":
        data = layouts.read_archive(path, reading.over(remembered))
    else:
        return read_table(path, reading, remembered)
    return strided(data, data.reading.stride), len(data)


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


def _image_notes(data: Sequences) -> Iterator[str]:
    """Most images are cleared by their first frame, so a memory map is not read through."""
    if data.images is None or any(image.max() > _DARKEST for image in data.images):
        return
    yield (
        f"the images are nearly black: no pixel is above {data.images.max()} of 255. Stretch "
        "masks, depth maps and 12-bit pixels to their type's range, and lay transparent images "
        "over a background."
    )


def _fill_notes(names: Sequence[str], sensors: np.ndarray) -> Iterator[str]:
    """A logger's code for "no reading" lies further from a sensor's values than they spread."""
    extremes = np.stack([sensors.min(axis=0), sensors.max(axis=0)])
    for side, column in np.argwhere(np.isin(np.abs(extremes), _FILLS)):
        fill, values = extremes[side, column], sensors[:, column]
        rest = values[values != fill]
        if len(rest) > 1 and np.abs(rest - fill).min() > np.ptp(rest):
            yield (
                f"{names[column]} is {fill:g} in {len(values) - len(rest)} row(s), far from its "
                "other values, and is read so. If that marks a missing reading, empty those cells."
            )


def _tells_a_deed(name: str) -> bool:
    return bool(_MARKS_DEED.fullmatch(name_key(name)) or _CAMEL_DEED.fullmatch(name))


def _column_notes(data: Sequences) -> Iterator[str]:
    names = data.observation_names
    if data.sensors is not None and len(data) > 1:
        constant = np.array(names)[np.ptp(data.sensors, axis=0) == 0]
        if len(constant):
            yield f"{listed(constant)}: constant, so kept as observations but of no use."
        yield from _fill_notes(names, data.sensors)
    if truth := without(names, without(names, data.target_names)):
        yield (
            f"{listed(truth)}: read as observations, but named like targets, so they may be "
            f"ground truth. If so, pass --factors {typed(truth)}."
        )
    if marks := list(filter(_tells_a_deed, names)):
        yield (
            f"{listed(marks)}: read as observations. If they tell what was done, make them "
            f"do_NAME or action_NAME columns, or pass --ignore {typed(marks)}."
        )
    if marks := [name for name in names if _MARKS_EPISODE.fullmatch(name_key(name))]:
        yield (
            f"{listed(marks)}: read as observations. Only a column named episode, with a label on "
            f"each row, divides the episodes; or pass --ignore {typed(marks)}."
        )
    for i, (name, kind) in enumerate(zip(data.factor_names, data.factor_kinds, strict=True)):
        if kind == "circular" and np.ptp(np.asarray(data.factors)[:, i]) > 4 * np.pi:
            yield f"{name} is circular and spans over two turns. If in degrees, convert to radians."
