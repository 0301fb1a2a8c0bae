"""Frames that are too large, or too many, are scaled down one at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from hcrl.data import limits
from hcrl.data.records import pack
from hcrl.data.sequences import Sequences

USUAL_SIDE, _LEAST_SIDE = 256, 64
# The side is halved until a data set's frames take no more memory than this.
USUAL_BYTES = 4 * 2**30
_NO_READING = 0, 2**16 - 1


def scaled_shape(shape: Sequence[int], side: int) -> tuple[int, ...]:
    """`shape`, which starts with height and width, with neither longer than `side`."""
    ratio = min(1, side / max(shape[:2]))
    return (*(max(1, round(ratio * length)) for length in shape[:2]), *shape[2:])


def fitting_side(shape: Sequence[int], rows: int) -> int:
    """The longest side at which `rows` frames of `shape` are comfortable to hold."""
    side = USUAL_SIDE
    while side > _LEAST_SIDE and rows * math.prod(scaled_shape(shape, side)) > USUAL_BYTES:
        side //= 2
    return side


def shrunk(image: np.ndarray, side: int) -> np.ndarray:
    """[height, width, channel], averaged over each new pixel's area."""
    if (shape := scaled_shape(image.shape, side)) == image.shape:
        return image

    size = shape[1], shape[0]

    def resized(planes: np.ndarray, how: Image.Resampling = Image.Resampling.BOX) -> np.ndarray:
        pictures = (Image.fromarray(plane) for plane in np.moveaxis(planes, -1, 0))
        return np.stack([np.asarray(each.resize(size, how)) for each in pictures], -1)

    if image.dtype == np.uint8:
        return resized(image)
    # A dead or saturated pixel is not averaged in, or it would set the range of all.
    values = image.astype(np.float32)
    is_valid = np.isfinite(values) & ~np.isin(values, _NO_READING)
    share, total = resized(is_valid.astype(np.float32)), resized(np.where(is_valid, values, 0))
    nearest = resized(values, Image.Resampling.NEAREST)
    return np.where(share > 0.5, total / share.clip(0.5), nearest).astype(image.dtype)


def shrunk_all(images: np.ndarray, side: int, source: str) -> np.ndarray:
    """Like `shrunk`, for [rows, ...]. Frames that are small enough are not copied."""
    if (shape := scaled_shape(images.shape[1:], side)) == images.shape[1:]:
        return images
    limits.check_unpacked(source, len(images) * math.prod(shape))
    result = np.empty((len(images), *shape), images.dtype)
    for row, image in enumerate(images):
        result[row] = shrunk(image, side)
    return result


def scaling_notes(source: str, shape: Sequence[int], side: int) -> list[str]:
    """What to tell the user, if frames of `shape` are scaled."""
    if (new := scaled_shape(shape, side)) == tuple(shape):
        return []
    return [
        f"{source}: frames of {shape[1]}x{shape[0]} pixels are scaled down to {new[1]}x{new[0]}. "
        "--side chooses another size."
    ]


def scaled(data: Sequences, side: int | None) -> Sequences:
    """`data` with frames of at most `side`. Without one, only those past the usual side shrink."""
    if data.images is None:
        return data
    if side is None:
        is_large = max(data.shape[:2]) > USUAL_SIDE
        side = fitting_side(data.shape, len(data)) if is_large else USUAL_SIDE
    if notes := scaling_notes(data.source, data.shape, side):
        observations = pack(shrunk_all(data.images, side, data.source), data.sensors)
        data = replace(data, observations=observations, warnings=(*data.warnings, *notes))
    return replace(data, reading=replace(data.reading, side=side))
