"""Checks that bring a user's arrays into the one form that the library works on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.names import check_unique, listed
from hcrl.data.reading import KINDS

CHUNK_VALUES = 2**24


def numeric(values: Any, place: str) -> np.ndarray:
    """An array of real numbers. A memory map stays one."""
    try:
        array = values if isinstance(values, np.memmap) else np.asarray(values)
        if array.dtype.kind in "OV":
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise InputError(f"{place} is not an array of numbers. Pass rows of equal length.")
    return array


def matrix(values: Any, rows: int, place: str) -> np.ndarray:
    """Numbers of shape [rows, columns]; a vector is one column."""
    array = numeric(values, place)
    if array.ndim not in (1, 2) or len(array) != rows:
        raise InputError(
            f"{place} has shape {array.shape}, but ({rows}, columns) is needed. "
            "Give one row for each observation."
        )
    array = array[:, None] if array.ndim == 1 else array
    limits.check_columns(place, array.shape[1])
    return array


def column_names(given: Sequence[str], count: int, prefix: str, place: str) -> tuple[str, ...]:
    """One distinct name for each column: those given, or prefix0, prefix1 and so on."""
    names = tuple(str(name).strip() for name in ([given] if isinstance(given, str) else given))
    if not names:
        return tuple(f"{prefix}{i}" for i in range(count))
    if len(names) != count or not all(names):
        raise InputError(
            f"{place} has {count} columns, but its names are {listed(map(repr, names))}. "
            "Give one name for each column."
        )
    check_unique(names, place)
    return names


def check_cells(
    good: np.ndarray, values: np.ndarray, names: Sequence[str], place: str, remedy: str
) -> None:
    """Name the first cell that is not good. The last axis is the named one."""
    if not good.all():
        cell = tuple(map(int, np.unravel_index(good.argmin(), good.shape)))
        raise InputError(f"{place}, row {cell[0]}: {names[cell[-1]]} is {values[cell]:g}. {remedy}")


def finite(values: np.ndarray, names: Sequence[str], place: str) -> np.ndarray:
    """Finite float64 values."""
    remedy = "Values must be finite: correct it, or drop the row and start a new episode."
    check_cells(np.isfinite(values), values, names, place, remedy)
    values, remedy = np.asarray(values, np.float64), "That is too large to be a reading."
    check_cells(np.abs(values) <= limits.MAGNITUDE, values, names, place, remedy)
    return values


def flags(values: np.ndarray, names: Sequence[str], place: str) -> np.ndarray:
    """Booleans from 0/1 values."""
    remedy = "A flag is 0 or 1; an actuator's level belongs in the actions."
    check_cells((values == 0) | (values == 1), values, names, place, remedy)
    return np.asarray(values, bool)


def factor_kinds(
    given: Sequence[str], values: np.ndarray, names: Sequence[str], place: str
) -> tuple[str, ...]:
    """One known kind for each factor, continuous by default."""
    kinds = tuple(map(str, given)) or ("continuous",) * len(names)
    if len(kinds) != len(names) or not set(kinds) <= set(KINDS):
        raise InputError(
            f"{place} has {len(names)} columns, but its kinds are {listed(kinds)}. "
            f"Give each column one of {listed(KINDS)}."
        )
    other = np.array([kind != "categorical" for kind in kinds], bool)
    good = other | ((values >= 0) & (values == np.round(values)))
    check_cells(good, values, names, place, "A categorical factor is a class index: 0, 1, 2, ...")
    return kinds


def images(array: np.ndarray, place: str, usual: int = 4) -> np.ndarray:
    """[rows, height, width, channels] bytes. An array of bytes is never copied.

    A last axis no longer than `usual` is always taken for the channels.
    """
    if array.ndim not in (3, 4) or not array.size:
        raise InputError(f"{place} has shape {array.shape}. Pass (rows, height, width, channels).")
    if array.ndim == 3:
        array = array[..., None]
    elif array.shape[3] > usual and array.shape[1] < array.shape[3]:
        array = array.transpose(0, 2, 3, 1)
    if array.shape[3] > limits.CHANNELS:
        raise InputError(
            f"{place} has no axis of at most {limits.CHANNELS} colour channels. "
            "Pass images as (rows, height, width, channels)."
        )
    limits.check_image_side(place, max(array.shape[1:3]))
    return array if array.dtype == np.uint8 else _to_bytes(array, place)


def byte_scale(array: np.ndarray) -> tuple[float, float] | None:
    """The offset and the factor that make bytes of pixels, if they have a customary range."""
    low, high = float(array.min()), float(array.max())
    slack = 1e-3
    if array.dtype.kind != "i" and low >= -slack and high <= 1 + slack:
        return 0.0, 255.0
    if array.dtype.kind == "f" and low >= -1 - slack and high <= 1 + slack:
        return 1.0, 127.5
    if low >= 0 and high <= 255 and (array.dtype.kind != "f" or not (array[0] % 1).any()):
        return 0.0, 1.0
    return None


def _to_bytes(array: np.ndarray, place: str) -> np.ndarray:
    limits.check_unpacked(place, array.size)
    if (found := byte_scale(array)) is None:
        raise InputError(
            f"{place} has pixels from {array.min():g} to {array.max():g}. Pass bytes, or floats in "
            "[0, 1] or [-1, 1]; sensor readings go in an array of shape (rows, sensors)."
        )
    offset, scale = found
    result = np.empty(array.shape, np.uint8)
    step = max(1, CHUNK_VALUES // array[0].size)
    for start in range(0, len(array), step):
        chunk = array[start : start + step].astype(np.float32)
        result[start : start + step] = np.rint((chunk + offset) * scale).clip(0, 255)
    return result
