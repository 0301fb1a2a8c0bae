"""`hcrl track`: from videos to one trajectory table."""

import logging
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, resolved
from hcrl.data import limits
from hcrl.data.io.track_files import load_trajectories
from hcrl.data.io.writing import table_bytes
from hcrl.data.names import listed, name_key
from hcrl.data.trajectories import Trajectories
from hcrl.runs.outputs import Output
from hcrl.tracker import FIELD_OF_VIEW

_LOG = logging.getLogger("hcrl")


def track(
    videos: Location | Sequence[Location],
    out: Location | None = None,
    *,
    preview: Location | None = None,
    plane: str | ArrayLike | None = None,
    field_of_view: float = FIELD_OF_VIEW,
) -> Trajectories:
    """Find the objects in videos from a fixed camera, moving or still, and follow them.

    Args:
        videos: a file, or several. Each becomes an episode, named like the file.
        out: where to write the table, if anywhere.
        preview: an .mp4, .mov or .mkv file for the videos with their tracks drawn on.
        plane: for positions on the floor and not in pixels: four rows (column, row, x, y) of
            known points, or "auto" to recover the floor from the objects' apparent sizes.
        field_of_view: the camera's, in degrees from left to right. Only "auto" uses it.

    Returns:
        The features `x`, `y`, `radius`, `red`, `green` and `blue`, and `angle` if any object
        shows its orientation.

    Example:
        >>> hcrl.track("pucks.mp4", "tracks.csv").features
        ('x', 'y', 'radius', 'red', 'green', 'blue')
    """
    table = track_table(videos, out, preview=preview, plane=plane, field_of_view=field_of_view)
    with TemporaryDirectory() as folder:
        (file := Path(folder) / "tracks.csv").write_bytes(table_bytes(table, file.suffix))
        return load_trajectories(file).changed(source=os.fspath(out or "the tracks"))


def track_table(
    videos: Location | Sequence[Location],
    out: Location | None = None,
    *,
    preview: Location | None = None,
    plane: str | ArrayLike | None = None,
    field_of_view: float = FIELD_OF_VIEW,
) -> pd.DataFrame:
    """Like `track`, with the table as it is written."""
    if not (find_spec("av") and find_spec("cv2")):
        raise InputError("Tracking needs PyAV and OpenCV: pip install 'hcrl[video]'.")
    from hcrl.tracker import entities, plane as planes, preview as previews, video

    paths = _episodes(videos)
    output = Output.checked(out, "table of tracks", [*paths.values()]) if out else None
    movie = Output.checked(preview, "preview", [*paths.values()]) if preview else None
    if out and preview and resolved(out) == resolved(preview):
        raise InputError("--out and --preview name one file. Give each its own.")
    if movie and movie.path.suffix.lower() not in previews.CONTAINERS:
        raise InputError(f"--preview {preview} must end in one of {listed(previews.CONTAINERS)}.")
    if not 1 <= field_of_view <= 150:
        raise InputError(f"--field-of-view is {field_of_view}. Give degrees, from 1 to 150.")
    is_auto = isinstance(plane, str) and plane.strip().lower() == planes.AUTO
    homography = None if plane is None or is_auto else planes.from_points(plane)
    sizes = {next(video.frames(path)).shape for path in paths.values()}
    if plane is not None and len(sizes) > 1:
        raise InputError(
            "--plane is for videos from one camera, but these differ in size. Track them apart."
        )

    found = {}
    for name, path in paths.items():
        size, length, found[name] = entities.find_entities(path)
        _LOG.info("%s: %d object(s) in %d frame(s)", path, len(found[name]), length)
        if len(found[name]) > limits.ENTITIES:
            _LOG.warning(
                f"An episode can be read with at most {limits.ENTITIES} entities. Check that the "
                "camera is fixed, or cut the video into parts."
            )
    if not any(found.values()):
        raise InputError(
            f"No object was found in {listed(map(str, paths.values()))}. Objects must stand out "
            "from the floor, and be about 6 pixels wide or more: film closer, or crop the video."
        )
    if is_auto:
        every = [rows for each in found.values() for rows in each]
        homography = planes.from_sizes(every, size, field_of_view)
    if (table := _table(found, homography)).empty:
        raise InputError("Every object lies beyond the horizon of --plane. Check its points.")
    if output:
        output.write(table_bytes(table, output.path.suffix))
    if movie:
        pixels = table if homography is None else _table(found, None)
        previews.write_preview(movie, [(p, pixels[pixels.episode == n]) for n, p in paths.items()])
    return table


def _episodes(videos: Location | Sequence[Location]) -> dict[str, Path]:
    given = [videos] if isinstance(videos, str | os.PathLike) else videos
    paths: dict[str, Path] = {}
    for path in (Path(each).expanduser() for each in given):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name its videos, as in {path / '*.mp4'}.")
        if name_key(path.stem) in paths:
            raise InputError(
                f"{paths[name_key(path.stem)]} and {path} would both be the episode "
                f"{path.stem!r}. Rename one, or leave it out."
            )
        paths[name_key(path.stem)] = path
    if not paths:
        raise InputError("There is no video to track. Name at least one.")
    return {path.stem: path for path in paths.values()}


def _table(found: dict[str, list[np.ndarray]], homography: np.ndarray | None) -> pd.DataFrame:
    from hcrl.tracker.tables import entity_table

    episodes = []
    for name, entities in found.items():
        parts = [
            entity_table(rows, homography).assign(episode=name, entity=f"object_{number}")
            for number, rows in enumerate(entities, 1)
        ]
        episodes += [pd.concat(parts).sort_values("step", kind="stable")] if parts else []
    table = pd.concat(episodes, ignore_index=True)
    keys = ["episode", "step", "entity"]
    table = table[[*keys, *table.columns.drop(keys)]]
    return table.round(3) if homography is None else table
