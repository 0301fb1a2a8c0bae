"""Videos as the trajectories that `hcrl dynamics` and `hcrl whatif` take."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.names import listed
from hcrl.data.trajectories.footage import Footage
from hcrl.tracker import tracking

_KEYS = ["episode", "step", "entity"]


def read_videos(videos: Location | Sequence[Location]) -> Footage:
    """Track the objects of videos from one fixed camera.

    Args:
        videos: a file, several, or a folder. Each video becomes an episode, named like its file.

    Returns:
        The tracks in pixels, as `track` gives them, but `radius` is half the apparent width in each
        frame. `whole` is 1 where an object shows whole, and `mark` is the share of it that is a
        white spot, less that of a black one.

    Example:
        >>> read_videos("pucks.mp4").frame
        (240, 160)
    """
    paths = tracking.episodes(videos)
    if len(tracking.frame_sizes(paths)) > 1:
        raise InputError(
            f"A run knows one camera, and {listed(map(str, paths.values()))} differ in size. Give "
            "videos from one camera position."
        )
    found = tracking.find_all(paths)
    table = tracking.table_of({name: own.entities for name, own in found.items()}, apparent=True)
    size, length = next(iter(found.values())).size, max(own.length for own in found.values())
    lengths = {name: own.length for name, own in found.items()}
    return replace(footage_of(table, size, length, paths), lengths=lengths)


def footage_of(
    table: pd.DataFrame,
    frame: tuple[int, int],
    length: int = 0,
    videos: Mapping[str, Path] | None = None,
) -> Footage:
    """Of a table like that of `track`, from videos of this width and height and so many frames."""
    features, (episode, labels) = table.columns.drop(_KEYS), pd.factorize(table.episode)
    slot = table.groupby("episode").entity.transform(lambda own: pd.factorize(own)[0]).astype(int)
    shape = len(labels), max(length, table.step.max() + 1), slot.max() + 1
    states, names = np.full((*shape, len(features)), np.nan), np.full(shape[::2], "", object)
    states[episode, table.step, slot], names[episode, slot] = table[features], table.entity
    videos = dict(videos or {})
    empty = [str(path) for name, path in videos.items() if name not in labels]
    return Footage(
        states,
        tuple(features),
        names.astype(str),
        episodes=list(labels),
        source=listed(map(str, videos.values()), 3) if videos else "the tracks",
        warnings=[f"No object was found in {listed(empty)}."] * bool(empty),
        frame=(int(frame[0]), int(frame[1])),
        videos=videos,
        lengths=dict.fromkeys(labels, length) if length else {},
    )
