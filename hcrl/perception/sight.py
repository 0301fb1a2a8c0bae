"""All that is taken from a video before anything is learnt: paths, sizes and frozen features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, digest
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds.entities.video import Video, rays
from hcrl.perception.backbones import Arrays, Backbone, cached, feature_maps
from hcrl.perception.tracking import track, velocities

FEATURES = ("x", "y", "vx", "vy", "radius", "charge")
_CELLS, _STRIDE, _STAGES, _WORST_MISFIT, _CLEAR = 16, 4, 3, 0.15, 0.95
# Raise this when a video's sight changes, so that no stale one is read from a cache.
_VERSION = 1


class Sight(NamedTuple):
    """The objects of a video that are ever seen.

    Attributes:
        places: [frame, object, 2].
        cells: [object, cell, feature]; squares of 4 pixels on the object, in a frame that shows
            it clearly. Each has ResNet's features there, and its pixels' heights above the floor.
        cover: [object, owner, cell]; the share of each owner's cells that the object's mask covers.
    """

    places: np.ndarray
    radii: np.ndarray
    cells: np.ndarray
    cover: np.ndarray
    rate: float
    names: np.ndarray
    labels: np.ndarray | None
    source: str


def see(video: Video, resnet: Backbone, cache: Location | None = None) -> Sight:
    def name() -> str:
        arrays = video.rgb, video.depth, video.masks, video.intrinsics, video.pose
        return f"sight-{_VERSION}-{resnet.fingerprint}-{digest(arrays)}"

    found = cached(cache, name, lambda: _measure(video, resnet))
    seen = found.pop("seen")
    return Sight(
        **found,
        rate=video.rate,
        names=video.names[seen],
        labels=None if video.labels is None else video.labels[seen],
        source=video.source,
    )


def _measure(video: Video, resnet: Backbone) -> Arrays:
    tracks = {index: own for index, own in enumerate(track(video)) if own is not None}
    if not tracks:
        raise InputError(
            f"{video.source} shows no object above the floor. Check the depth and the pose."
        )
    for number, followed in tracks.items():
        if not 0 <= followed.misfit <= _WORST_MISFIT:
            raise InputError(
                f"In {video.source}, {video.names[number]} is not an upright ball, cube or "
                "cylinder on the floor z = 0, and nothing else can be followed. Check the camera."
            )
    seen, radii = np.array(list(tracks)), np.array([own.radius for own in tracks.values()])
    cells, frames = {}, _clear_frames(video, seen + 1)
    cover = np.zeros((len(seen), len(seen), _CELLS), np.float32)
    for frame in np.unique(frames):
        maps = feature_maps(resnet, video.rgb[frame], _STAGES)
        way = rays(video.intrinsics, video.pose, *video.masks.shape[1:])[..., 2]
        height = np.nan_to_num(video.pose[2, 3] + video.depth[frame] * way, posinf=0, neginf=0)
        heights = _squares(height * (video.depth[frame] > 0))
        masks = _squares(video.masks[frame]) == seen[:, None, None, None] + 1
        for own in np.flatnonzero(frames == frame):
            row, column = np.nonzero(masks[own].any(-1))
            index = np.linspace(0, len(row) - 1, _CELLS).round().astype(int)
            row, column, is_new = row[index], column[index], np.diff(index, prepend=-1) > 0
            parts = [each[row >> stage, column >> stage] for stage, each in enumerate(maps)]
            cells[own] = np.hstack([*parts, (heights * masks[own])[row, column] / radii[own]])
            cover[:, own] = masks[:, row, column].mean(-1) * is_new
    return {
        "seen": seen,
        "places": np.stack([own.places for own in tracks.values()], 1),
        "radii": radii,
        "cells": np.array([cells[own] for own in sorted(cells)], np.float16),
        "cover": cover,
    }


def _squares(image: np.ndarray) -> np.ndarray:
    """[row, column, pixel]: the pixels of each cell."""
    image = np.pad(image, [(0, -side % _STRIDE) for side in image.shape])
    rows, columns = (side // _STRIDE for side in image.shape)
    return image.reshape(rows, _STRIDE, columns, _STRIDE).swapaxes(1, 2).reshape(rows, columns, -1)


def _clear_frames(video: Video, labels: np.ndarray) -> np.ndarray:
    """For each object a frame in which it has its usual area; as few frames as will do."""
    flat = np.flatnonzero(video.masks != 0)
    areas = np.zeros((len(video.masks), len(video.names) + 1))
    np.add.at(areas, (flat // video.masks[0].size, video.masks.reshape(-1)[flat]), 1)
    areas = areas[:, labels]
    is_clear = areas >= _CLEAR * np.nanmedian(np.where(areas > 0, areas, np.nan), 0)
    frames = np.full(len(labels), -1)
    while (is_open := frames < 0).any():
        best = (is_clear & is_open).sum(1).argmax()
        frames[is_clear[best] & is_open] = best
    return frames


def padded(arrays: Sequence[np.ndarray], fill: Any = 0) -> np.ndarray:
    """Arrays of several shapes as one."""
    shape = np.max([each.shape for each in arrays], 0)
    whole = np.full((len(arrays), *shape), fill, np.result_type(*{a.dtype for a in arrays}))
    for row, each in zip(whole, arrays, strict=True):
        row[tuple(map(slice, each.shape))] = each
    return whole


def frames_a_step(rate: float, step: float, source: str) -> int:
    frames = round(rate * step)
    if frames < 1 or abs(rate * step / frames - 1) > 0.01:
        raise InputError(
            f"{source} has {rate:g} frames a second, and a step of the dynamics lasts {step:g} s. "
            "A step must be a whole number of frames: record at another rate, or change step."
        )
    return frames


def trajectories(sights: Sequence[Sight], charges: np.ndarray, step: float) -> Trajectories:
    """The states every `step` seconds, with `charges` [video, object]."""
    states = []
    for sight, charge in zip(sights, charges, strict=True):
        statics = np.stack([sight.radii, charge[: len(sight.radii)]], 1) + 0 * sight.places
        own = np.concatenate([sight.places, velocities(sight.places, sight.rate), statics], -1)
        states.append(own[:: frames_a_step(sight.rate, step, sight.source)])
    source = sights[0].source if len(sights) == 1 else "the videos"
    names = padded([sight.names for sight in sights], "")
    return Trajectories(padded(states, np.nan), FEATURES, names, source=source)
