"""CLEVRER's annotation files: one episode each, with its collisions as the true graph."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.names import natural_key
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.ragged import joined

FEATURES = ("x", "y", "z", "vx", "vy", "vz")


def read_annotations(path: Path) -> Trajectories:
    """An object is named by its colour, material and shape; the last two are its kind."""
    if not (files := list(path.rglob("annotation_*.json")) if path.is_dir() else [path]):
        raise InputError(f"{path} is a folder without annotation_*.json files. Name a table in it.")
    files.sort(key=lambda file: natural_key(file.name))
    scenes = [replace(_scene(file), source=str(path)) for file in files]
    # Like any `replace`, this pads the scenes to one shape.
    return replace(joined(scenes, list(np.arange(len(scenes))[:, None])))


def _scene(path: Path) -> Trajectories:
    limits.check_limit(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes", "Split it.")
    try:
        scene = json.loads(path.read_bytes())
        things = scene["object_property"]
        slot = {thing["object_id"]: index for index, thing in enumerate(things)}
        frames = sorted(scene["motion_trajectory"], key=lambda frame: int(frame["frame_id"]))
        limits.check_entities(str(path), len(things))
        limits.check_graphs(str(path), len(frames) * len(things) ** 2)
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
        kinds = np.array([f"{thing['material']}_{thing['shape']}" for thing in things])
        names = [f"{thing['color']}_{kind}" for thing, kind in zip(things, kinds, strict=True)]
        index = scene["scene_index"]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"{path} is not a CLEVRER annotation file ({type(error).__name__}: {error})."
        ) from error
    return Trajectories(
        states[None], FEATURES, np.array(names), kinds, graphs=graphs, episodes=[index]
    )
