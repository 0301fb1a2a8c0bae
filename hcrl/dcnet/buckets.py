"""Episodes padded to a few shapes, so that a file of another length needs no new program."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.data.trajectories import Trajectories

# A part is padded freely while it has at most so many pairs of entities, over all its steps.
_LEAST_STEPS, _FEW_PAIRS, _LENGTHS_AN_OCTAVE = 128, 2**16, 4
_FEW_EPISODES, _PAIRS_A_BATCH, _MANY_PAIRS = 4, 2**17, 2**18


def bucket(part: Trajectories, entities: int) -> tuple[int, int]:
    """The steps and entities to pad a part to, given the `entities` that the run usually sees.

    A small part takes a power of two of steps, and a large one at most a quarter more than it has.
    """
    count, length, size, _ = part.states.shape
    power = 1 << (length - 1).bit_length()
    for each in (max(size, entities), size):
        if count * max(power, _LEAST_STEPS) * each**2 <= _FEW_PAIRS:
            return max(power, _LEAST_STEPS), each
    unit = max(power // (2 * _LENGTHS_AN_OCTAVE), 1)
    return -(-length // unit) * unit, size


class Batches(NamedTuple):
    """How many episodes a program takes at once, and `Model.is_vectorised`."""

    size: int
    is_vectorised: bool


def batches(count: int, length: int, entities: int) -> Batches:
    """There are three choices, so that few programs serve any number of episodes."""
    pairs = length * entities**2
    is_large = count * pairs >= _MANY_PAIRS
    most = 1 if count <= _FEW_EPISODES else 64 if is_large else 16
    return Batches(min(max(_PAIRS_A_BATCH // pairs, 1), most), is_large)


def widened(array: np.ndarray, shape: tuple[int, ...], empty: object = 0) -> np.ndarray:
    """With the axes after the first padded to `shape`."""
    whole = np.full((len(array), *shape, *array.shape[len(shape) + 1 :]), empty, array.dtype)
    whole[:, *map(slice, array.shape[1:])] = array
    return whole


def padded(part: Trajectories, entities: int) -> Trajectories:
    """In its `bucket`, without graphs or rows. The further steps and entities are absent."""
    length, size = shape = bucket(part, entities)
    gap = max(np.diff(part.steps).max(initial=0), 1)
    later = part.steps[:, -1:] + gap * np.arange(1, length - part.steps.shape[1] + 1)
    return replace(
        part,
        states=widened(part.states, shape, np.nan),
        actions=widened(part.actions, shape),
        entities=widened(part.entities, (size,), ""),
        kinds=widened(part.kinds, (size,), ""),
        steps=np.hstack([part.steps, later]),
        graphs=None,
        rows=None,
    )


def trimmed(found: Trajectories, like: Trajectories) -> Trajectories:
    """`like`, with the states, actions and graphs that were `found` for its padded parts."""

    def of_part(own: Trajectories, part: Trajectories) -> Trajectories:
        _, length, size, _ = part.states.shape
        return replace(
            part,
            states=own.states[:, :length, :size].copy(),
            actions=own.actions[:, :length, :size].copy(),
            graphs=None if own.graphs is None else own.graphs[:, : length - 1, :size, :size],
        )

    return like.with_parts(list(map(of_part, found.parts, like.parts)))
