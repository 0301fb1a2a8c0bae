"""Pixels of more than 8 bits, stretched so that the bytes keep their contrast."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.arrays import CHUNK_VALUES, byte_scale
from hcrl.data.records import pack
from hcrl.data.sequences import Sequences

Span = tuple[float, ...]

_MOST_CLIPPED, _MARGIN = 0.001, 0.1
_SATURATED = 2**16 - 1


def stretched(images: np.ndarray, span: Span | None, source: str) -> tuple[np.ndarray, Span | None]:
    """Bytes, and the values that became black and white. Bytes span the whole range."""
    if images.dtype == np.uint8:
        return images, span or (0, _SATURATED)
    own = _span(images)
    low, high = span or own
    result, clipped = np.empty(images.shape, np.uint8), 0
    step = max(1, CHUNK_VALUES // images[0].size)
    for start in range(0, len(images), step):
        chunk = np.nan_to_num(images[start : start + step].astype(np.float64), nan=own[0])
        result[start : start + step] = np.rint((chunk - low) * 255 / (high - low)).clip(0, 255)
        shares = (chunk.clip(own[0], own[1]) - low) / (high - low)
        clipped += int((np.abs(shares - 0.5) > 0.5 + _MARGIN).sum())
    if clipped > _MOST_CLIPPED * images.size:
        wide = f"{min(low, own[0]):g},{max(high, own[1]):g}"
        raise InputError(
            f"{source}: the pixels span {own[0]:g} to {own[1]:g}, well outside the range of "
            f"{low:g} to {high:g} in use. Fit with --pixel-range={wide}."
        )
    return result, (low, high)


def stretched_array(
    array: np.ndarray, span: Span | None, source: str
) -> tuple[np.ndarray, Span | None]:
    """Like `stretched`, but an array that `Sequences` takes as it is stays so."""
    is_deep = array.dtype.kind in "iuf" and array.itemsize > 1
    if not (is_deep and array.ndim in (3, 4) and array.size):
        return array, span
    limits.check_unpacked(source, array.size)
    if byte_scale(array) or not np.isfinite(array.max()):
        return array, span
    return stretched(array, span, source)


def _span(images: np.ndarray) -> Span:
    """Dead, saturated and stuck pixels have no say."""
    lows, highs = np.fmin.reduce(images), np.fmax.reduce(images)
    alive = (highs > lows) | (2 * np.count_nonzero(highs > lows) <= lows.size)
    ends, has_code = [], dict.fromkeys((0, _SATURATED), False)
    for image in images:
        values = image[alive & np.isfinite(image)]
        has_code = {code: seen or code in values for code, seen in has_code.items()}
        if len(values := values[(values != 0) & (values != _SATURATED)]):
            ends += [float(values.min()), float(values.max())]
    low, high = min(ends, default=0), max(ends, default=0)
    for code in (code for code, seen in has_code.items() if seen):
        if high == low or max(low - code, code - high) <= high - low:
            low, high = min(low, code), max(high, code)
    return (low, high) if high > low else (min(low, 0), max(high, _SATURATED))


def on_one_scale(parts: Sequence[Sequences]) -> list[Sequences]:
    """Data sets whose pixels were stretched over ranges of their own, as if over the widest."""
    spans = [part.reading.pixel_range for part in parts if part.reading.pixel_range]
    widest = (min(low for low, _ in spans), max(high for _, high in spans)) if spans else None
    return [restretched(part, widest) for part in parts]


def restretched(data: Sequences, span: Span | None) -> Sequences:
    """`data`, as if its pixels had been stretched over `span`."""
    own = data.reading.pixel_range
    if data.images is None or own is None or span is None or own == span:
        return data
    values = np.linspace(own[0], own[1], 256, dtype=np.float32)[data.images]
    observations = pack(stretched(values, span, data.source)[0], data.sensors)
    return replace(data, observations=observations, reading=replace(data.reading, pixel_range=span))
