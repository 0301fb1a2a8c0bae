"""The explanation of an answer: the chain of nodes that pass an intervention on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Link(NamedTuple):
    """A node that the intervention `change`s: "prevented", "caused" or "altered".

    `first` and `last` are the steps that it starts from. What acts on itself is its own source.
    """

    first: float
    last: float
    primitive: str
    source: str
    target: str
    change: str


def stretches(steps: Sequence[int] | np.ndarray) -> list[np.ndarray]:
    """Rising steps, split where one is missing."""
    return np.split(np.array(steps), np.flatnonzero(np.diff(steps) > 1) + 1) if len(steps) else []


def links(steps: Sequence[int] | np.ndarray, labels: Sequence[float], *node: str) -> list[Link]:
    """One for each stretch of `steps`. `node` is the primitive, source, target and change."""
    return [Link(labels[part[0]], labels[part[-1]], *node) for part in stretches(steps)]
