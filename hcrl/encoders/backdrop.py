"""What stays behind the things that move: a still picture, and how it changes as a whole.

Frames are looked at on a working grid of at most 64 pixels a side, with values from 0 to 1.
"""

from typing import Any

import numpy as np

from hcrl.encoders.projection import principal_axes, spread

Backdrop = dict[str, Any]
_LARGEST_SIDE, _SAMPLE_ROWS = 64, 2048
# A change of the whole scene counts if it moves the quadrants' medians by this much.
_LEAST_CHANGE = 0.01
LEAST_FLOOR = 0.02


def _factor(shape: tuple[int, ...], side: int) -> int:
    return -(-max(shape[:2]) // side)


def on_grid(images: np.ndarray, side: int = _LARGEST_SIDE) -> np.ndarray:
    """uint8 images [row, height, width, channel], averaged over the working grid's cells."""
    rows, height, width, channels = images.shape
    if (size := _factor((height, width), side)) > 1:
        images = np.pad(images, ((0, 0), (0, -height % size), (0, -width % size), (0, 0)), "edge")
        cells = images.reshape(rows, -1, size, images.shape[2] // size, size, channels)
        return cells.mean((2, 4), dtype=np.float32) / 255
    return images / np.float32(255)


def off_grid(frames: np.ndarray, shape: tuple[int, ...], side: int = _LARGEST_SIDE) -> np.ndarray:
    """Frames of the working grid as images of `shape`, from 0 to 255."""
    size = _factor(shape, side)
    return 255 * frames.repeat(size, 1).repeat(size, 2)[:, : shape[0], : shape[1]]


def _medians(frames: np.ndarray) -> np.ndarray:
    """Each quadrant's median colour, which small things do not move."""
    halves = np.array_split(frames, 2, axis=1)
    quadrants = (part for half in halves for part in np.array_split(half, 2, axis=2))
    return np.hstack([np.median(part, (1, 2)) for part in quadrants])


def fit_backdrop(images: np.ndarray, side: int = _LARGEST_SIDE) -> Backdrop:
    """Regress each pixel on the scene's colours. `floor` is the size of the pixels' noise."""
    frames = on_grid(spread(images, _SAMPLE_ROWS), side)
    medians = _medians(frames)
    axes, deviations = principal_axes(medians - medians.mean(0), medians.shape[1])
    is_kept = deviations > _LEAST_CHANGE * np.sqrt(medians.shape[1])
    backdrop = {"mean": medians.mean(0), "axes": axes[is_kept].T / deviations[is_kept]}
    colours = scene_colours(backdrop, frames)
    backdrop["effects"] = np.tensordot(colours.T, frames, 1) / len(frames)
    rest = frames - np.tensordot(colours, backdrop["effects"], 1)
    backdrop["still"] = np.median(rest, 0)
    backdrop["floor"] = LEAST_FLOOR + 2 * np.median(
        np.linalg.norm(rest - backdrop["still"], axis=-1)
    )
    return {name: np.asarray(value, np.float32) for name, value in backdrop.items()}


def scene_colours(backdrop: Backdrop, frames: np.ndarray) -> np.ndarray:
    """[row, component], standardised; no component if the scene as a whole never changes."""
    if not backdrop["axes"].size:
        return np.zeros((len(frames), 0), np.float32)
    return (_medians(frames) - backdrop["mean"]) @ backdrop["axes"]


def behind(backdrop: Backdrop, colours: Any) -> Any:
    """The frames that a scene of these colours has with nothing in it."""
    effects = backdrop["effects"].reshape(len(backdrop["effects"]), backdrop["still"].size)
    return backdrop["still"] + (colours @ effects).reshape(-1, *backdrop["still"].shape)
