"""From a matrix of blocks by factors to the figures in a table."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError


class Summary(NamedTuple):
    diag: float
    sep: float
    sep_mean: float


def summarise(matrix: ArrayLike, members: ArrayLike) -> Summary:
    """Reduce one seed's matrix of scores to the figures in a table.

    Args:
        matrix: [blocks, factors]. NaN in it makes all three figures NaN.
        members: [blocks, factors]; marks the factors that each block should hold.

    Returns:
        `diag`, the mean of the member entries; `sep`, the mean over rows of the largest other
        entry; and `sep_mean`, the mean of all other entries. A row of members only is left out of
        `sep`, and a row without members counts towards the two separations alone. With nothing to
        separate they are 0; with no member at all `diag` is NaN.

    Example:
        >>> summarise([[1, 0.5], [0, 0.5]], np.eye(2))
        Summary(diag=0.75, sep=0.25, sep_mean=0.25)
    """
    matrix, members = np.asarray(matrix, dtype=np.float64), np.asarray(members, dtype=bool)
    if matrix.ndim != 2 or matrix.shape != members.shape:
        raise InputError(
            f"matrix has shape {matrix.shape} and members {members.shape}. "
            "Pass both as [blocks, factors], one seed at a time."
        )
    if np.isnan(matrix).any():
        return Summary(np.nan, np.nan, np.nan)
    diag = float(matrix[members].mean()) if members.any() else np.nan
    if members.all():
        return Summary(diag, 0.0, 0.0)
    largest = np.where(members, -np.inf, matrix).max(axis=1)[~members.all(axis=1)]
    return Summary(diag, float(largest.mean()), float(matrix[~members].mean()))


def match_blocks(r2: ArrayLike) -> Bool[np.ndarray, "*seeds blocks factors"]:
    """Give each block to the factor that it predicts best; several blocks may share a factor.

    Args:
        r2: [..., blocks, factors]. A block whose scores hold NaN goes to none.

    Returns:
        The `members` that `summarise` takes, in the shape of `r2`.

    Example:
        >>> match_blocks([[0.1, 0.9]]).tolist()
        [[False, True]]
    """
    r2 = np.asarray(r2, dtype=np.float64)
    if r2.ndim < 2 or not r2.shape[-1]:
        raise InputError(f"r2 has shape {r2.shape}. Pass an array [blocks, factors].")
    best = r2.argmax(axis=-1, keepdims=True) == np.arange(r2.shape[-1])
    return best & ~np.isnan(r2)
