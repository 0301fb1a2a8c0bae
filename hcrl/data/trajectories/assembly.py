"""Trajectories from rows, each of which is one entity at one step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcrl.data import limits
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.ragged import alike, joined
from hcrl.data.trajectories.timing import filled


def assemble(
    episode: np.ndarray,
    step: np.ndarray,
    entity: np.ndarray,
    values: np.ndarray,
    moves: np.ndarray,
    *,
    features: Sequence[str],
    action_names: Sequence[str],
    entities: np.ndarray,
    kinds: np.ndarray | None,
    episodes: np.ndarray,
    times: np.ndarray,
    spacing: float,
    **rest: Any,
) -> Trajectories:
    """Put each row in its place. No two rows may share one.

    Args:
        episode, step, entity: [row] indices. Steps count from 0 in each episode, and may skip.
        values, moves: [row, feature] and [row, action]. A row of NaN values is a gap.
        entities, kinds: names [episode, entity].
        times: [row]; the label of each row's step. A step without rows gets one from `spacing`.
        rest: the other fields of `Trajectories`.
    """
    extents = np.zeros((len(episodes), 2), int)
    np.maximum.at(extents, episode, np.stack([step, entity], 1) + 1)
    groups = alike(*extents.T)
    if len(groups) > 1:  # Every part needs room for a change.
        extents[:, 0] = np.maximum(extents[:, 0], 2)
    shapes = [(len(group), *extents[group].max(0)) for group in groups]
    cells = np.prod(shapes, 1, float).sum()
    limits.check_states(rest["source"], cells * (len(features) + len(action_names)))

    def part(group: np.ndarray, shape: tuple[int, ...]) -> Trajectories:
        rows = np.flatnonzero(np.isin(episode, group))
        place = np.searchsorted(group, episode[rows]), step[rows], entity[rows]

        def spread(own: np.ndarray, empty: float, axes: int = 3) -> np.ndarray:
            padded = np.full((*shape[:axes], *own.shape[1:]), empty)
            padded[place[:axes]] = own
            return padded

        return Trajectories(
            spread(values[rows], np.nan),
            features,
            entities=entities[group, : shape[2]],
            kinds=None if kinds is None else kinds[group, : shape[2]],
            actions=spread(moves[rows], 0.0),
            action_names=action_names,
            episodes=episodes[group],
            steps=filled(spread(times[rows], np.nan, 2), spacing),
            rows=spread(rows, -1),
            **rest,
        )

    return joined(list(map(part, groups, shapes)), groups)
