"""Checks on the arrays that enter a metric."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError

KINDS = ("continuous", "circular", "categorical")
MIN_ROWS = 20


def check_factors(factors: ArrayLike, kinds: Sequence[str], min_rows: int = MIN_ROWS) -> np.ndarray:
    """Return ground truth as float64 [rows, factors], which keeps the detail of 1e6 ± 1."""
    table = np.asarray(factors, dtype=np.float64)
    if table.ndim != 2 or table.shape[1] != len(kinds) or not len(kinds):
        raise InputError(
            f"factors has shape {table.shape}, and there are {len(kinds)} kinds. "
            "Pass an array [rows, factors] and one kind for each column."
        )
    if len(table) < min_rows:
        raise InputError(f"factors has {len(table)} rows. Pass at least {min_rows}.")
    for index, (column, kind) in enumerate(zip(table.T, kinds, strict=True)):
        _check_column(column, kind, index)
    return table


def check_latents(latents: ArrayLike, rows: int, axes: Sequence[str]) -> np.ndarray:
    """Return latents as float64. `axes` names their axes, of which rows is the last but one."""
    array = np.asarray(latents, dtype=np.float64)
    if array.ndim != len(axes) or array.shape[-2] != rows or not array.size:
        raise InputError(
            f"latents has shape {array.shape}. Pass an array [{', '.join(axes)}] "
            f"with the same {rows} rows as the factors."
        )
    return array


def _check_column(column: np.ndarray, kind: str, index: int) -> None:
    if kind not in KINDS:
        raise InputError(f"Factor {index} has the kind {kind!r}. Use one of {', '.join(KINDS)}.")
    if (bad := ~np.isfinite(column)).any():
        row = bad.argmax()
        raise InputError(f"Factor {index} is {column[row]} in row {row}. Drop or fill that row.")
    if kind == "categorical" and (bad := column != np.round(column)).any():
        row = bad.argmax()
        raise InputError(
            f"Factor {index} is categorical, but is {column[row]} in row {row}. "
            "Number its classes with integers, or call it continuous."
        )
