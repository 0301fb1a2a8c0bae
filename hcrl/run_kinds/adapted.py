"""Runs of the pretrained model, which also read and write videos."""

from collections.abc import Callable
from dataclasses import replace

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading
from hcrl.data.io.frames import VIDEOS
from hcrl.data.io.video_files import names_videos
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.mechanics.pretrained import Adapted
from hcrl.mechanics.pretrained.storage import STORAGE
from hcrl.run_kinds.mechanics import MECHANICS
from hcrl.tracker.footage import read_videos


def _read(run: Adapted, path: Location, reading: Reading, graphs: Location | None) -> Trajectories:
    if not (run.world.schema.frame and names_videos(path)):
        return MECHANICS.read(run, path, reading, graphs)
    if graphs or replace(reading, given=None) != Reading():
        raise InputError("Videos take no true graphs, and no options for tables. Leave them out.")
    return read_videos(path)


def _writer(
    data: Trajectories, path: Location, reading: Reading, suffix: str
) -> Callable[[Trajectories], bytes]:
    if suffix.lower() not in VIDEOS:
        return MECHANICS.writer(data, path, reading, suffix)
    if not isinstance(data, Footage):
        raise InputError("Only the answer about a video can be one. Let --out end in .csv.")
    from hcrl.tracker import editing, video

    if suffix.lower() not in video.CONTAINERS:
        raise InputError(f"A video is written as one of {listed(video.CONTAINERS)}. Rename --out.")
    first = next(iter(data.videos.values()))
    return lambda outcome: video.encoded(editing.edited_frames(data, outcome), first, suffix)


ADAPTED = replace(MECHANICS, run_type=Adapted, storage=STORAGE, read=_read, writer=_writer)
