"""A cache of what is seen in videos, so that an interrupted `watch` does not track them again."""

from contextlib import suppress
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hcrl.core.settings import Settings
from hcrl.core.storage import Location, as_path, digest, read_arrays, write_arrays
from hcrl.data.io.files import file_errors
from hcrl.data.trajectories.footage import Footage
from hcrl.data.worlds.entities.video import Video
from hcrl.perception.scene import LOOKS
from hcrl.perception.sight import Sight, see


def remembered(video: Video | Location, settings: Settings, cache: Location | None) -> Sight:
    """What `see` gives. A file that is missing or damaged is made anew."""
    if cache is None:
        return see(video, settings)
    if isinstance(video, Video):
        source, given = video.source, [getattr(video, each.name) for each in fields(video)[:-1]]
    else:
        with file_errors(file := Path(video).expanduser()):
            source, given = str(file), [np.fromfile(file, np.uint8)]
    key = digest(np.asarray(each) for each in (*given, version("hcrl")) if each is not None)
    path = as_path(cache) / f"sight-{key}.npz"
    with suppress(OSError, EOFError, KeyError, ValueError, BadZipFile):
        own = read_arrays(path)
        parts = own["states"], own["features"].tolist(), own["entities"]
        tracks = Footage(*parts, source=source, frame=tuple(own["frame"].tolist()))
        chances = {look: own[look] for look in LOOKS}
        return Sight(tracks, float(own["rate"]), chances, own.get("floor"), own.get("camera"))
    sight = see(video, settings)
    kept = {
        name: getattr(sight.tracks, name) for name in ("states", "features", "entities", "frame")
    }
    kept |= sight.chances | {"rate": sight.rate, "floor": sight.floor, "camera": sight.camera}
    write_arrays(path, {name: np.asarray(each) for name, each in kept.items() if each is not None})
    return sight
