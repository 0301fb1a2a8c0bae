"""Dark, sharp shadows, which the network can take for objects.

In one scene they all dim the floor by one factor, which is learnt from those beside objects.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]
_MARGIN, _TOLERANCE = 6, 0.2
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def gains(frame: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return np.log((frame + 8.0) / (floor + 8.0))


def is_dimmed(gain: np.ndarray) -> np.ndarray:
    """Where the colour is the floor's in less light."""
    return (np.ptp(gain, axis=-1) < 0.25) & (gain.max(-1) < -0.1) & (gain.mean(-1) > -1.1)


def blobs(mask: np.ndarray, least: int) -> Iterator[tuple[Box, np.ndarray]]:
    """Each connected piece of at least so many pixels, in its box with a margin."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for number, (x, y, width, height, area) in enumerate(boxes):
        if number and area >= least:
            rows = slice(max(y - _MARGIN, 0), y + height + _MARGIN)
            box = rows, slice(max(x - _MARGIN, 0), x + width + _MARGIN)
            yield box, labels[box] == number


def _opened(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _DISC) > 0


def _floor_gains(blob: np.ndarray, frame: np.ndarray, median: np.ndarray) -> np.ndarray:
    """Against the median, and against the floor nearby, since the median holds still shadows."""
    nearby = np.median(frame[~blob], 0) if not blob.all() else median
    return np.array([gains(frame, median), gains(frame, nearby)])


def shadow_gain(
    masks: Sequence[np.ndarray], frames: Sequence[np.ndarray], median: np.ndarray
) -> float | None:
    """The log of that factor, if most of the masks' objects have such a shadow attached."""
    levels = []
    for mask, frame in zip(masks, frames, strict=True):
        for box, blob in blobs(mask, 100):
            gain = _floor_gains(blob, frame[box], median[box])[1]
            shade, body = (_opened(blob & side) for side in (is_dimmed(gain), ~is_dimmed(gain)))
            if body.sum() > 0.3 * blob.sum():
                levels.append(np.median(gain[shade]) if shade.sum() > 0.15 * blob.sum() else np.nan)
    if np.isnan(levels).all():
        return None
    level = float(np.nanmedian(levels))
    agreeing = np.abs(np.subtract(levels, level)) < _TOLERANCE / 2
    return level if level < -0.3 and agreeing.mean() > 0.4 else None


def without_shadows(
    mask: np.ndarray, frame: np.ndarray, median: np.ndarray, level: float
) -> np.ndarray:
    """A blob that has the shadows' colour throughout is kept, since it may be an object."""
    out = mask.copy()
    for box, blob in blobs(mask, 100):
        gain = _floor_gains(blob, frame[box], median[box])
        shade = (is_dimmed(gain) & (np.abs(gain.mean(-1) - level) < _TOLERANCE)).any(0)
        body = ndimage.binary_fill_holes(_opened(blob & ~shade))
        if body.sum() > 0.3 * blob.sum():
            out[box] &= body | ~blob
    return out
