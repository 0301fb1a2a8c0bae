"""From paths to sequences and triplets."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import limits
from hcrl.data.groups import expand_targets
from hcrl.data.io.folders import data_files, join
from hcrl.data.io.frames import VIDEOS, beside, read_video
from hcrl.data.io.npz_layouts import read_archive, read_triplets, read_world_folder
from hcrl.data.io.roles import check_named
from hcrl.data.io.table_files import TABLES
from hcrl.data.io.tables import read_table
from hcrl.data.names import among, listed, typed
from hcrl.data.pixels import on_one_scale
from hcrl.data.preparing import stacked, strided, with_actions, without_faults
from hcrl.data.reading import Expansions, Names, Numbers, Reading
from hcrl.data.scaling import fitting_side, scaled
from hcrl.data.sequences import Sequences, Triplets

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
    actions: Names = (),
    roles: Expansions | None = None,
    missing: Numbers | None = None,
    pixel_range: Numbers | None = None,
    side: int | None = None,
) -> Sequences:
    """Read one level's data from a table, an .npz file, a video, or a folder or list of those.

    Args:
        path: the file or folder, or several that are laid end to end.
        factors: ground-truth columns, as "a,b:circular,c:categorical" or a list of such items.
        ignore: columns that are not used.
        groups: the fine names of coarse targets, as a mapping or as "arm=shoulder,elbow".
        sep: a table's separator: a character, "tab" or "space". By default it is found.
        decimal: its decimal mark, "." or ",". By default it is found.
        header_row: the line of its column names, counted from 1. By default it is found.
        time: the column of time stamps, or "none" if no column is one.
        video: the table's video, or "none". By default, one of the same name beside it.
        stride: keep one row in this many; a flag on any of them counts.
        stack: put this many consecutive rows into each observation, to show velocity.
        actions: columns that are actions, whatever their names.
        roles: the columns of some roles, as a mapping or as "episode=subject,step=year".
        missing: the codes for "no reading", or "none"; by default, the customary ones.
        pixel_range: the values of 16-bit pixels that become black and white; by default, their own.
        side: larger frames are scaled down to this many pixels; 256, or fewer for many frames.

    Returns:
        The episodes, oldest row first. Their `warnings` say what was left out, and why.

    Example:
        >>> hcrl.load("log.csv", actions="valve", ignore="operator").action_names
        ('valve',)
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
        actions=actions,
        roles=roles,
        missing=missing,
        pixel_range=pixel_range,
        side=side,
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
    parts, rows, held, source = [], 0, 0, listed(paths, 3)
    with file_errors(paths[0]):
        files = [file for each in paths for file in data_files(each)]
        _check_video(files, reading)
        is_side_free = len(files) > 1 and reading.over(remembered).side is None
        for file in files:
            part = _read_file(file, reading, remembered)
            own = part.reading
            side = remembered.side or own.side
            remembered = replace(remembered, classes=own.classes, observed=own.observed, side=side)
            parts.append(expand_targets(part, part.reading.groups))
            rows += part.input_rows or len(part)
            limits.check_rows(source, rows)
            held += part.observations.nbytes
            if is_side_free and side and part.images is not None:
                expected = sum(map(len, parts)) * len(files) // len(parts)
                if (smaller := fitting_side(part.shape, expected)) < min(side, max(part.shape[:2])):
                    parts.clear()  # Start again, so that every frame is scaled once, and alike.
                    return read(path, reading, replace(remembered, side=smaller))
            if len(files) > 1:
                limits.check_unpacked(source, held)
        check_named(_columns(parts), reading, source)
        data = join(parts, source)
        notes = [f"{data.source}: {note}" for note in (*_column_notes(data), *_image_notes(data))]
        return stacked(replace(data, warnings=(*data.warnings, *notes)), data.reading.stack)


def read_levels(paths: Sequence[Location], reading: Reading) -> list[Sequences]:
    """Read one data set from each path. A column that `reading` names may be in any of them."""
    _check_video([Path(path) for path in paths], reading)
    levels = [read(paths[0], reading.unnamed(), reading)]
    for path in paths[1:]:
        earlier = replace(levels[-1].reading, pixel_range=reading.pixel_range)
        levels.append(read(path, remembered=earlier))
    check_named(_columns(levels), reading, listed(paths, 3))
    return on_one_scale(levels)


def load_triplets(path: Location) -> Triplets:
    """Read triplets of observations, which score how well single factors can be exchanged.

    Args:
        path: an .npz file, such as CITRIS's test_triplets.npz.

    Returns:
        Pairs of observations, each with a third that takes every factor from one of the two.

    Example:
        >>> load_triplets("test_triplets.npz").observations.shape
        (1000, 3, 32, 32, 3)
    """
    file = Path(path).expanduser()
    with file_errors(file):
        return read_triplets(file)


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


def _read_file(path: Path, reading: Reading, remembered: Reading) -> Sequences:
    if path.suffix.lower() in VIDEOS:
        if log := beside(path, TABLES):
            return read_table(log, replace(reading, video=reading.video or str(path)), remembered)
        return read_video(path, reading.over(remembered))
    if path.is_dir():
        data = read_world_folder(path, reading.over(remembered))
    elif path.suffix.lower() == ".npz":
        data = read_archive(path, reading.over(remembered))
    else:
        return read_table(path, reading, remembered)
    data = scaled(data, data.reading.side)
    return strided(without_faults(with_actions(data)), data.reading.stride)


def _columns(parts: Sequence[Sequences]) -> list[str]:
    """What an option may name."""
    return [
        name
        for part in parts
        for name in part.columns
        or (*part.observation_names, *part.action_names, *part.factor_names, *part.ignored)
    ]


def _image_notes(data: Sequences) -> Iterator[str]:
    """Most images are cleared by their first frame, so a memory map is not read through."""
    if data.images is None or any(image.max() > _DARKEST for image in data.images):
        return
    yield (
        f"the images are nearly black: no pixel is above {data.images.max()} of 255. Stretch "
        "8-bit masks to their range, and lay transparent images over a background."
    )


def _column_notes(data: Sequences) -> Iterator[str]:
    names = data.observation_names
    if data.sensors is not None and len(data) > 1 and data.reading.given is None:
        constant = np.array(names)[np.ptp(data.sensors, axis=0) == 0]
        if len(constant):
            yield f"{listed(constant)}: constant, so kept as observations but of no use."
    if marks := among(names, ("flag", "intervention")):
        yield (
            f"{listed(marks)}: read as observations. If they tell what was done, make them "
            f"do_NAME columns, or pass --actions {typed(marks)} or --ignore {typed(marks)}."
        )
    for i, (name, kind) in enumerate(zip(data.factor_names, data.factor_kinds, strict=True)):
        if kind == "circular" and np.ptp(np.asarray(data.factors)[:, i]) > 4 * np.pi:
            yield f"{name} is circular and spans over two turns. If in degrees, convert to radians."
