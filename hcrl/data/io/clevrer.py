"""CLEVRER's annotation files: one episode each, with its collisions as the true graph."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.trajectories.container import Trajectories

FEATURES = ("x", "y", "z", "vx", "vy", "vz")


def read_annotations(paths: Sequence[Path], source: str) -> Trajectories:
    """An object is named by its colour, material and shape; the last two are its kind."""
    scenes = [_scene(path) for path in paths]
    length, size = np.max([scene.states.shape[1:3] for scene in scenes], axis=0)
    limits.check_states(source, len(scenes) * length * size * len(FEATURES))

    def padded(name: str, shape: tuple[int, ...], empty: Any) -> np.ndarray:
        arrays = [getattr(scene, name)[0] for scene in scenes]
        widths = [[(0, n - m) for n, m in zip(shape, a.shape, strict=True)] for a in arrays]
        pairs = zip(arrays, widths, strict=True)
        return np.stack([np.pad(array, width, constant_values=empty) for array, width in pairs])

    return Trajectories(
        padded("states", (length, size, len(FEATURES)), np.nan),
        FEATURES,
        entities=padded("entities", (size,), ""),
        kinds=padded("kinds", (size,), ""),
        graphs=padded("graphs", (length - 1, size, size), False),
        episodes=[scene.episodes[0] for scene in scenes],
        source=source,
    )


def _scene(path: Path) -> Trajectories:
    limits.check_limit(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes", "Split it.")
    try:
        scene = json.loads(path.read_bytes())
        things = scene["object_property"]
        slot = {thing["object_id"]: index for index, thing in enumerate(things)}
        frames = sorted(scene["motion_trajectory"], key=lambda frame: int(frame["frame_id"]))
        limits.check_entities(str(path), len(things))
        states = np.full((len(frames), len(things), len(FEATURES)), np.nan)
        for step, frame in enumerate(frames):
            for thing in frame["objects"]:
                state = np.array([*thing["location"], *thing["velocity"]], np.float64)
                if not np.isfinite(state).all():
                    raise ValueError(f"frame {frame['frame_id']} has a state that is not finite")
                states[step, slot[thing["object_id"]]] = state
        graphs = np.zeros((len(frames) - 1, len(things), len(things)), bool)
        for collision in scene["collision"]:
            first, second = (slot[each] for each in collision["object_ids"])
            # A collision is filed under the nearest frame, so it may fall just before or after it.
            start = max(int(collision["frame_id"]) - 1, 0)
            closing = (states[:, first, 3:] - states[:, second, 3:])[start : start + 3]
            step = start + np.linalg.norm(np.diff(closing, axis=0), axis=1).argmax()
            graphs[step, [first, second], [second, first]] = True
        kinds = [f"{thing['material']}_{thing['shape']}" for thing in things]
        names = [f"{thing['color']}_{kind}" for thing, kind in zip(things, kinds, strict=True)]
        episodes = [scene["scene_index"]]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"{path} is not a CLEVRER annotation file ({type(error).__name__}: {error})."
        ) from error
    return Trajectories(states[None], FEATURES, names, kinds, graphs=graphs, episodes=episodes)
