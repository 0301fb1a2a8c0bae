"""Running a jitted function over any number of rows, with one compilation and bounded memory."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import numpy as np


def in_padded_blocks(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """Apply a function to blocks of exactly `size` rows, in order, and join what it returns.

    `rows` and the result are arrays, or pytrees of them. The last block repeats the last row.
    """
    count = len(jax.tree.leaves(rows)[0])
    for start in range(0, count, size):
        index = np.arange(start, start + size).clip(max=count - 1)
        block = jax.device_get(function(jax.tree.map(itemgetter(index), rows)))
        if start == 0:
            result = jax.tree.map(
                lambda part: np.empty((count, *part.shape[1:]), part.dtype), block
            )
        for whole, part in zip(jax.tree.leaves(result), jax.tree.leaves(block), strict=True):
            whole[start : start + size] = part[: count - start]
    return result
