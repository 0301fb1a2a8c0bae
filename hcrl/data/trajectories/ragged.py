"""Episodes of unlike size, kept in parts of like size, so that none pads the others."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from hcrl.data import limits
from hcrl.data.trajectories.container import BY_EPISODE, Trajectories
from hcrl.data.trajectories.timing import filled

# A part may be this many times the size of its episodes. Each part costs a compilation, so very
# short episodes are not told apart.
_MOST_PADDING, _SHORT = 4, 16
_LEAST_TILE = 64, 16


def alike(lengths: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """The positions of episodes in groups that need little padding, the smaller ones first."""
    extents = np.stack([np.maximum(lengths, _SHORT), sizes]).astype(float)
    if len(lengths) * extents.max(1).prod() <= _MOST_PADDING * extents.prod(0).sum():
        return [np.arange(len(lengths))]
    uneven = extents[(extents.max(1) / extents.min(1)).argmax()]
    is_small = uneven < np.sqrt(uneven.min() * uneven.max())
    halves = np.flatnonzero(is_small), np.flatnonzero(~is_small)
    return [half[group] for half in halves for group in alike(lengths[half], sizes[half])]


def joined(parts: Sequence[Trajectories], places: Sequence[np.ndarray]) -> Trajectories:
    """The episodes of `parts`, each at its place. A lone part must be in order."""
    return parts[0] if len(parts) == 1 else Ragged(parts, places)


def _padded(name: str, empty: Any) -> Any:
    def pad(self: "Ragged") -> np.ndarray | None:
        arrays = [getattr(part, name) for part in self.parts]
        return None if arrays[0] is None else self.merged(arrays, empty)

    return cached_property(pad)


class Ragged(Trajectories):
    """Trajectories in several `parts`. An array is padded to one shape only if it is asked for."""

    states, actions = _padded("states", np.nan), _padded("actions", 0)
    graphs, rows = _padded("graphs", False), _padded("rows", -1)
    entities, kinds, episodes = (_padded(name, "") for name in ("entities", "kinds", "episodes"))

    def __new__(cls, *_: Any, **padded: Any) -> Any:
        """`dataclasses.replace` passes every array by name, and so gives plain trajectories."""
        return Trajectories(**padded) if padded else super().__new__(cls)

    def __init__(self, parts: Sequence[Trajectories], places: Sequence[np.ndarray]) -> None:
        shared = {each.name for each in fields(self)} - set(BY_EPISODE)
        vars(self).update({name: getattr(parts[0], name) for name in shared})
        self._parts, self._places = tuple(parts), tuple(places)

    def __repr__(self) -> str:
        return f"Ragged({self.parts})"

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def parts(self) -> tuple[Trajectories, ...]:
        return self._parts

    @property
    def places(self) -> tuple[np.ndarray, ...]:
        return self._places

    @cached_property
    def steps(self) -> np.ndarray:
        labels = self.merged([part.steps for part in self.parts], np.nan)
        return filled(labels, self.step_lengths.mean())

    @cached_property
    def _seats(self) -> np.ndarray:
        """Each episode's part, and its position there."""
        seats = [[(i, j) for j in range(len(part))] for i, part in enumerate(self.parts)]
        return self.merged([np.array(each) for each in seats])

    def merged(self, arrays: Sequence[np.ndarray], empty: Any = 0) -> np.ndarray:
        shape = len(self), *np.max([array.shape for array in arrays], 0)[1:]
        limits.check_states(self.source, np.prod(shape, dtype=float))
        whole = np.full(shape, empty, np.result_type(*arrays))
        for places, array in zip(self.places, arrays, strict=True):
            whole[:, *(slice(size) for size in array.shape[1:])][places] = array
        return whole

    def with_parts(self, parts: Sequence[Trajectories]) -> Trajectories:
        return Ragged(parts, self.places)

    def take(self, index: Any) -> Trajectories:
        part, within = self._seats[index].T
        places = [np.flatnonzero(part == number) for number in np.unique(part)]
        return joined([self.parts[part[own[0]]].take(within[own]) for own in places], places)


def tiled(data: Trajectories) -> Trajectories:
    """`data` in one part, for statistics: the longest and most crowded episodes are cut up.

    Tiles overlap by a step, so each change is in just one.
    """
    if len(data.parts) == 1:
        return data
    lengths, sizes = data.extents.T
    usual = lengths.mean(), np.average(sizes, weights=lengths)
    length, size = np.maximum(2 * np.array(usual), _LEAST_TILE).astype(int)
    tiles, owners = [], []
    for part, places in zip(data.parts, data.places, strict=True):
        for step in range(0, part.states.shape[1] - 1, length - 1):
            for entity in range(0, part.states.shape[2], size):
                tile = _window(part, slice(step, step + length), slice(entity, entity + size))
                if (is_used := tile.present.any((1, 2))).any():
                    tiles.append(tile.take(is_used))
                    owners.append(places[is_used])
    rank = np.concatenate(owners).argsort(kind="stable").argsort()
    return replace(Ragged(tiles, np.split(rank, np.cumsum([len(each) for each in tiles[:-1]]))))


def _window(part: Trajectories, steps: slice, entities: slice) -> Trajectories:
    changes = slice(steps.start, steps.stop - 1)
    return replace(
        part,
        states=part.states[:, steps, entities],
        actions=part.actions[:, steps, entities],
        entities=part.entities[:, entities],
        kinds=part.kinds[:, entities],
        graphs=None if part.graphs is None else part.graphs[:, changes, entities, entities],
        steps=part.steps[:, steps],
        rows=None,
    )
