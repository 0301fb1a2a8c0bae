"""`hcrl track`: from videos to one trajectory table."""

import logging
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, resolved
from hcrl.data import limits
from hcrl.data.io.track_files import load_trajectories
from hcrl.data.io.video_files import videos_in
from hcrl.data.io.writing import table_bytes
from hcrl.data.names import listed, name_key
from hcrl.data.trajectories import Trajectories
from hcrl.runs.outputs import Output
from hcrl.tracker import FIELD_OF_VIEW

if TYPE_CHECKING:
    from hcrl.tracker.entities import Found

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
        videos: a file, several, or a folder. Each becomes an episode, named like the file.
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
    paths = episodes(videos)
    from hcrl.tracker import plane as planes, preview as previews, video

    output = Output.checked(out, "table of tracks", [*paths.values()]) if out else None
    movie = Output.checked(preview, "preview", [*paths.values()]) if preview else None
    if out and preview and resolved(out) == resolved(preview):
        raise InputError("--out and --preview name one file. Give each its own.")
    if movie and movie.path.suffix.lower() not in video.CONTAINERS:
        raise InputError(f"--preview {preview} must end in one of {listed(video.CONTAINERS)}.")
    if not 1 <= field_of_view <= 150:
        raise InputError(f"--field-of-view is {field_of_view}. Give degrees, from 1 to 150.")
    is_auto = isinstance(plane, str) and plane.strip().lower() == planes.AUTO
    homography = None if plane is None or is_auto else planes.from_points(plane)
    if len(sizes := frame_sizes(paths)) > 1 and plane is not None:
        raise InputError(
            "--plane is for videos from one camera, but these differ in size. Track them apart."
        )

    found = {name: own.entities for name, own in find_all(paths).items()}
    if is_auto:
        every = [rows for each in found.values() for rows in each]
        homography = planes.from_sizes(every, sizes.pop(), field_of_view)
    if (table := table_of(found, homography)).empty:
        raise InputError("Every object lies beyond the horizon of --plane. Check its points.")
    if output:
        output.write(table_bytes(table, output.path.suffix))
    if movie:
        pixels = table if homography is None else table_of(found)
        previews.write_preview(movie, [(p, pixels[pixels.episode == n]) for n, p in paths.items()])
    return table


def frame_sizes(paths: dict[str, Path]) -> set[tuple[int, int]]:
    from hcrl.tracker.video import frames

    return {next(frames(path)).shape[1::-1] for path in paths.values()}


def find_all(paths: dict[str, Path]) -> dict[str, "Found"]:
    from hcrl.tracker.entities import find_entities

    found = {}
    for name, path in paths.items():
        own = found[name] = find_entities(path)
        _LOG.info("%s: %d object(s) in %d frame(s)", path, len(own.entities), own.length)
        if len(own.entities) > limits.ENTITIES:
            _LOG.warning(
                f"An episode can be read with at most {limits.ENTITIES} entities. Check that the "
                "camera is fixed, or cut the video into parts."
            )
    if not any(own.entities for own in found.values()):
        raise InputError(
            f"No object was found in {listed(map(str, paths.values()))}. Objects must stand out "
            "from the floor, and be about 6 pixels wide or more: film closer, or crop the video."
        )
    return found


def episodes(videos: Location | Sequence[Location]) -> dict[str, Path]:
    """The files by their episodes' labels. A folder stands for its videos."""
    if not (find_spec("av") and find_spec("cv2")):
        raise InputError("Tracking needs PyAV and OpenCV: pip install 'hcrl[video]'.")
    given = [videos] if isinstance(videos, str | os.PathLike) else videos
    paths: dict[str, Path] = {}
    for path in (file for each in given for file in _files(Path(each).expanduser())):
        if name_key(path.stem) in paths:
            raise InputError(
                f"{paths[name_key(path.stem)]} and {path} would both be the episode "
                f"{path.stem!r}. Rename one, or leave it out."
            )
        paths[name_key(path.stem)] = path
    if not paths:
        raise InputError("There is no video to track. Name at least one.")
    return {path.stem: path for path in paths.values()}


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (files := videos_in(path)):
        raise InputError(f"{path} is a folder without videos. Name some, such as clip.mp4.")
    return files


def table_of(
    found: dict[str, list[np.ndarray]], homography: np.ndarray | None = None, apparent: bool = False
) -> pd.DataFrame:
    """With `apparent`, it is the table that `read_videos` documents."""
    from hcrl.tracker.tables import entity_table

    tables = []
    for name, entities in found.items():
        parts = [
            entity_table(rows, homography, apparent).assign(episode=name, entity=f"object_{number}")
            for number, rows in enumerate(entities, 1)
        ]
        tables += [pd.concat(parts).sort_values("step", kind="stable")] if parts else []
    table = pd.concat(tables, ignore_index=True)
    keys = ["episode", "step", "entity"]
    table = table[[*keys, *table.columns.drop(keys)]]
    return table.round(3) if homography is None else table
