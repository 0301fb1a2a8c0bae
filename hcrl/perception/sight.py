"""`see`: a video's objects, their paths and their looks.

Every video takes the same steps. Masks stand in for the tracker, depth puts the paths on the floor
in the world's units, and labels stand in for the looks that they name.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import ndimage

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, configure
from hcrl.core.storage import Location
from hcrl.data.names import name_key
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.data.worlds.entities.video import ATTRIBUTES, CHARGES, Video, load_video
from hcrl.mechanics.pretrained import Adapted, adapt
from hcrl.perception import depth
from hcrl.perception.appearance import looks_of
from hcrl.perception.backbones import load_resnet
from hcrl.perception.config import ASKING
from hcrl.perception.scene import LOOKS, SURE

CIRCLE, ON_FLOOR = ("x", "y", "radius"), ("x", "y", "vx", "vy", "radius")
_WORST_MISFIT = 0.15
_LOG = logging.getLogger("hcrl")


@dataclass(frozen=True, eq=False)
class Sight:
    """What `see` returns. Give it to `ask` in place of the video, to ask many questions quickly.

    Attributes:
        tracks: one episode in pixels, with a step for each frame.
        chances: for colour, shape, material and charge, the probabilities [object, value].
        floor: [frame, object, (x, y, radius)] in the world's units, if depth gave those.
        camera: [3, 4], from the world's (x, y, z, 1) to (column, row, 1) times the depth.
    """

    tracks: Footage
    rate: float
    chances: dict[str, np.ndarray]
    floor: np.ndarray | None = None
    camera: np.ndarray | None = None

    @property
    def context(self) -> dict[str, np.ndarray]:
        """The looks that dynamics may depend on, for each object: 0 where one is not sure."""

        def sure(look: str, value: str) -> np.ndarray:
            return 1.0 * (self.chances[look][:, LOOKS[look].index(value)] >= SURE)

        charge = np.array([CHARGES[each] for each in LOOKS["charge"]])
        charge = charge[self.chances["charge"].argmax(1)]
        return {"charge": charge, "metal": sure("material", "metal"), "cube": sure("shape", "cube")}

    def states(self, step: float | None = None, in_pixels: bool = False) -> Trajectories:
        """The paths with the `context` as static features: on the floor if known, or in pixels.

        Args:
            step: on the floor, the seconds between two states; by default one frame.
            in_pixels: even if the floor is known.
        """
        data: Trajectories = self.tracks
        if self.floor is not None and not in_pixels:
            places, radii = np.split(self.floor, [2], -1)
            states = np.concatenate([places, depth.velocities(places, self.rate), radii], -1)
            stride = 1 if step is None else _frames_a_step(self.rate, step, data.source)
            labels: dict[str, Any] = {"episodes": data.episodes, "source": data.source}
            data = Trajectories(states[None, ::stride], ON_FLOOR, data.entities, **labels)
        statics = np.stack(list(self.context.values()), -1) + 0 * data.states[..., :1]
        states = np.concatenate([data.states, statics], -1)
        return replace(data, states=states, features=(*data.features, *self.context))

    @cached_property
    def adapted(self) -> Adapted:
        """The pretrained dynamics, adapted to this video alone."""
        return adapt(shown(self.states()))

    def circles(self, data: Trajectories) -> np.ndarray:
        """[step, object, (column, row, radius)] of an episode like one of `states`."""
        if self.camera is None or isinstance(data, Footage):
            return discs(data)
        return depth.circles_of(self.camera, discs(data))


def shown(data: Trajectories, wanted: Sequence[str] | None = None) -> Trajectories:
    """With the `wanted` features alone; by default without looks that no object has."""
    if wanted is None:
        is_used = np.nan_to_num(data.states).any((0, 1, 2))
        is_look = np.isin(data.features, ("charge", "metal", "cube"))
        wanted = np.array(data.features)[is_used | ~is_look].tolist()
    kept = [i for i, name in enumerate(data.features) if name in wanted]
    features = tuple(data.features[i] for i in kept)
    return replace(data, states=data.states[..., kept], features=features)


def see(video: Video | Location, settings: Settings | None = None) -> Sight:
    """Find a video's objects, follow them, and read their looks.

    Args:
        video: a video file from a fixed camera, a `Video`, or its .npz file.
        settings: as in `ask`.

    Returns:
        What `ask` and `ground` take in place of the video.

    Example:
        >>> sight = perception.see("pucks.mp4")
        >>> perception.ask(sight, "Does the black one move?").answer
        False
    """
    resnet = load_resnet(configure(ASKING, settings).resnet)
    from hcrl.tracker import footage, video as files

    if isinstance(video, str | os.PathLike):
        if (path := Path(video).expanduser()).is_dir():
            raise InputError(f"{path} is a folder. Name one video.")
        if path.suffix.lower() != ".npz":
            tracks = footage.read_videos(path)
            chances = looks_of(resnet, files.frames(path), discs(tracks), tracks.frame)
            return Sight(tracks, files.frame_rate(path), chances)
        video = load_video(path)
    tracks = _tracked(video) if video.masks is None else _masked(video, video.masks)
    chances = looks_of(resnet, video.rgb, discs(tracks), tracks.frame)
    sight = Sight(tracks, video.rate, _labelled(chances, video, tracks))
    return sight if video.depth is None else _grounded(sight, video)


def discs(data: Trajectories) -> np.ndarray:
    """[step, object, (x, y, radius)] of the first episode."""
    return data.states[0][..., [data.features.index(name) for name in CIRCLE]]


def _tracked(video: Video) -> Footage:
    """The tracker reads files, so the frames go through one that loses nothing."""
    import av

    from hcrl.tracker.footage import read_videos

    with TemporaryDirectory() as folder:
        with av.open(str(path := Path(folder) / "video.mkv"), "w") as file:
            stream: Any = file.add_stream("ffv1", 25)
            stream.pix_fmt, (stream.height, stream.width) = "bgr0", video.rgb.shape[1:3]
            for frame in video.rgb:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            file.mux(stream.encode())
        try:
            return replace(read_videos(path), source=video.source, videos={})
        except InputError as error:
            raise InputError(str(error).replace(str(path), video.source)) from None


def _masked(video: Video, masks: np.ndarray) -> Footage:
    """Each mask's centre. One that is partly hidden keeps its usual radius."""
    names, (rows, columns) = np.asarray(video.names), np.indices(masks.shape[1:])
    numbers = np.arange(1, len(names) + 1)
    sums = [
        [ndimage.sum_labels(each, own, numbers) for each in (columns, rows, 1)] for own in masks
    ]
    x, y, area = np.array(sums).swapaxes(0, 1)
    is_seen = area.any(0)
    x, y, area = (np.where(area > 0, each, np.nan)[:, is_seen] for each in (x, y, area))
    radius = np.sqrt(np.maximum(area, 0.8 * np.nanmedian(area, 0)) / np.pi)
    states, size = np.stack([x / area, y / area, radius], -1), (masks.shape[2], masks.shape[1])
    return Footage(states[None], CIRCLE, names[is_seen], source=video.source, frame=size)


def _labelled(chances: dict[str, np.ndarray], video: Video, tracks: Footage) -> dict[str, Any]:
    """A label that is one of hcrl's words for that look counts as certain."""
    if video.labels is not None:
        rows = video.labels[np.isin(np.asarray(video.names), tracks.entities[0])]
        for look, words in zip(ATTRIBUTES, np.vectorize(name_key)(rows).T, strict=True):
            given = words[:, None] == LOOKS[look]
            chances[look] = np.where(given.any(1, keepdims=True), given, chances[look])
    return chances


def _grounded(sight: Sight, video: Video) -> Sight:
    """With places from depth, if every object is a solid that can be fitted."""
    names = sight.tracks.entities[0].tolist()
    if video.masks is None:
        found = depth.track(video, depth.masks_around(video, discs(sight.tracks)), len(names))
    else:
        every = np.asarray(video.names).tolist()
        found = depth.track(video, video.masks, len(every))
        found = [found[every.index(name)] for name in names]
    fitted = [each for each in found if each and 0 <= each.misfit <= _WORST_MISFIT]
    if len(fitted) < len(found):
        _LOG.warning(
            f"The depth of {video.source} is not used, as it does not show upright balls, cubes "
            "or cylinders on the floor z = 0. If it should, check the camera."
        )
        return sight
    floor = np.stack(
        [np.c_[each.places, each.radius + 0 * each.places[:, 0]] for each in fitted], 1
    )
    camera = np.asarray(video.intrinsics) @ np.linalg.inv(np.asarray(video.pose))[:3]
    return replace(sight, floor=floor, camera=camera)


def _frames_a_step(rate: float, step: float, source: str) -> int:
    frames = round(rate * step)
    if frames < 1 or abs(rate * step / frames - 1) > 0.01:
        raise InputError(
            f"{source} has {rate:g} frames a second, and a step of the dynamics lasts {step:g} s. "
            "A step must be a whole number of frames: record at another rate, or change step."
        )
    return frames
