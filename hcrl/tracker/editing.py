"""Videos as they would have been: objects are painted out, and drawn at their new places."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.tracker import network, video

_SAMPLES = 32
# In radii: how far an object's shadow may reach, and the object itself, which may have corners.
_SHADE, _BODY = 2.8, 1.55
# The radius, in pixels, at which the network is shown an object.
_SHOWN = 16


class _Sprite(NamedTuple):
    """A square around an object at `circle`: its colours, its opacity, and the light beside it."""

    circle: np.ndarray
    layers: np.ndarray


def edited_frames(record: Footage, outcome: Trajectories) -> Iterator[np.ndarray]:
    """Each episode of `outcome` in turn. Frames in which nothing differs are the video's own."""
    factor = min(video.LARGEST_SIDE / max(record.frame), 1)
    size = video.scaled(record.frame, factor)
    for index, label in enumerate(outcome.episodes.tolist()):
        was, now = (
            factor * each.states[0][..., [each.features.index(n) for n in ("x", "y", "radius")]]
            for each in (record.take(record.find([label])), outcome.take([index]))
        )
        yield from _edited(record.videos[label], size, was, now)


def _edited(path: Path, size: video.Size, was: np.ndarray, now: np.ndarray) -> Iterator[np.ndarray]:
    """`was` and `now` are circles [step, entity, (column, row, radius)]."""
    stride = -(-len(was) // _SAMPLES)
    samples = [video.resized(each, size) for each in islice(video.frames(path), 0, None, stride)]
    floor = _empty_floor(samples, was[::stride])
    sprites = [_sprites(samples, was[::stride], i, floor) for i in range(was.shape[1])]
    was, now = _lasting(was, size), _lasting(now, size)
    for frame, old, new in zip(video.frames(path), was, now, strict=False):
        frame = video.resized(frame, size)
        is_moved = ~np.isclose(old, new, rtol=0, atol=0.25, equal_nan=True).all(1)
        if not is_moved.any():
            yield frame
            continue
        # What hides a moved object, or is hidden by one, is drawn anew too.
        is_drawn = is_moved | (_apart(old, np.r_[old[is_moved], new[is_moved]]) < 1.2).any(1)
        gone, kept = (_distance(old[own], size) for own in (is_drawn, ~is_drawn))
        erased = (_fade(gone) * (3 * (kept - np.minimum(gone, _BODY)) + 0.5).clip(0, 1))[..., None]
        image = frame + erased * (floor - frame.astype(np.float32))
        order = [i for i in np.argsort(new[:, 1]) if is_drawn[i] and np.isfinite(new[i]).all()]
        placed = [_placed(sprites[i], new[i], size) for i in order if sprites[i]]
        for window, layers in placed:
            image[window] *= layers[..., 4:]
        for window, layers in placed:
            image[window] += layers[..., 3:4] * (layers[..., :3] - image[window])
        yield image.round().clip(0, 255).astype(np.uint8)


def _lasting(circles: np.ndarray, size: video.Size) -> np.ndarray:
    """Paths that go on at the edge, since a part shows while the centre is outside."""
    found = circles.copy()
    for own in found.swapaxes(0, 1):
        for path in (own, own[::-1]):
            if len(seen := np.flatnonzero(np.isfinite(path[:, 0]))) > 3:
                last, rate = seen[-1], (path[seen[-1]] - path[seen[-4]]) / (seen[-1] - seen[-4])
                shifts = np.arange(1, len(path) - last)[:, None] * rate * [1, 1, 0]
                room = np.minimum(path[last, :2], size - path[last, :2]).min() / path[last, 2]
                count = (np.hypot(*shifts.T[:2]) < 2 * _BODY * path[last, 2]).sum() * (room < 1)
                path[last + 1 :][:count] = path[last] + shifts[:count]
    return found


def _apart(circles: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[circle, other], in sums of their radii."""
    offsets = circles[:, None, :2] - others[:, :2]
    return np.linalg.norm(offsets, axis=-1) / (circles[:, None, 2] + others[:, 2])


def _distance(circles: np.ndarray, size: video.Size) -> np.ndarray:
    """[row, column]: to the nearest centre, in its radii."""
    rows, columns = np.indices(size[::-1], np.float32, sparse=True)
    least = np.full(size[::-1], 100, np.float32)
    for x, y, radius in circles[np.isfinite(circles).all(1)].tolist():
        least = np.minimum(least, np.hypot(columns - x, rows - y) / radius)
    return least


def _fade(distance: np.ndarray) -> np.ndarray:
    return (2 * (_SHADE - distance)).clip(0, 1)


def _empty_floor(samples: list[np.ndarray], circles: np.ndarray) -> np.ndarray:
    """Each pixel's median while no object is near. What never shows is filled in from around it."""
    size = samples[0].shape[1], samples[0].shape[0]
    distances = np.array([_distance(own, size) for own, _ in zip(circles, samples, strict=False)])
    best = distances.max(0)
    is_clear = distances >= np.minimum(0.9 * best, _SHADE)
    ordered = np.sort(np.where(is_clear[..., None], samples, np.uint8(255)), 0)
    median = np.take_along_axis(ordered, ((is_clear.sum(0) - 1) // 2)[None, ..., None], 0)[0]
    return cv2.inpaint(median, (best < (_SHADE + _BODY) / 2).view(np.uint8), 5, cv2.INPAINT_TELEA)


def _sprites(
    samples: list[np.ndarray], circles: np.ndarray, entity: int, floor: np.ndarray
) -> list[_Sprite]:
    """From the frames in which it is furthest from the others and from the edge."""
    own, size = circles[: len(samples), entity], np.array(floor.shape[1::-1])
    others = np.delete(circles[: len(samples)], entity, 1)
    room = np.array(
        [np.fmin.reduce(_apart(a[None], b)[0], initial=2) for a, b in zip(own, others, strict=True)]
    )
    room = np.nan_to_num(
        np.minimum(room, np.minimum(own[:, :2], size - own[:, :2]).min(1) / own[:, 2])
    )
    found = []
    for k in np.flatnonzero((room > 0) & (room >= 0.9 * room.max())):
        half = int(np.ceil(_SHADE * own[k, 2]))
        side, centre = 2 * half + 1, own[k, :2].tolist()
        picture, behind = (
            cv2.getRectSubPix(each, (side, side), centre) for each in (samples[k], floor)
        )
        small = (2 * round(_SHADE * _SHOWN),) * 2
        logits = network.logits(video.resized(picture, small), video.resized(behind, small))
        near = _distance(np.array([[half, half, own[k, 2]]]), (side, side))
        rest = _distance(others[k] + [half - centre[0], half - centre[1], 0], (side, side))
        opacity = (cv2.resize(logits[..., 0], (side, side)) / 2 + 0.5).clip(0, 1)
        opacity = np.where(near < 0.6, 1, opacity * (near < np.minimum(rest, _BODY)))
        light = ((picture.mean(-1) + 1) / (behind.mean(-1) + 1)).clip(0.3, 1)
        light = 1 + (light - 1) * _fade(near) * (rest - _BODY).clip(0, 1)
        found.append(_Sprite(own[k], np.dstack([picture, opacity, light]).astype(np.float32)))
    return found


def _placed(
    sprites: list[_Sprite], circle: np.ndarray, size: video.Size
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The sprite from the nearest place, which looks most alike; and its window in the frame."""
    sprite = min(sprites, key=lambda each: np.hypot(*(each.circle - circle)[:2]))
    zoom, half = circle[2] / sprite.circle[2], len(sprite.layers) // 2
    low = np.clip(circle[:2] - zoom * half, 0, np.subtract(size, 1)).astype(int)
    high = np.clip(circle[:2] + zoom * half, low + 1, size).astype(int)
    matrix = np.c_[zoom * np.eye(2), circle[:2] - zoom * half - low]
    colours, shade = (
        cv2.warpAffine(np.ascontiguousarray(part), matrix, tuple((high - low).tolist()))
        for part in (sprite.layers[..., :4], 1 - sprite.layers[..., 4])
    )
    return np.s_[low[1] : high[1], low[0] : high[0]], np.dstack([colours, 1 - shade])
