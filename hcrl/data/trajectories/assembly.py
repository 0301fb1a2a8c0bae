"""Trajectories from rows, each of which is one entity at one step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcrl.data import limits
from hcrl.data.trajectories.container import Trajectories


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
    shape = len(episodes), step.max() + 1, entities.shape[1]
    size = np.prod([*shape, len(features) + len(action_names)], dtype=float)
    limits.check_states(rest["source"], size)

    def spread(rows: np.ndarray, empty: float) -> np.ndarray:
        padded = np.full((*shape, *rows.shape[1:]), empty)
        padded[episode, step, entity] = rows
        return padded

    first = np.zeros(len(episodes))
    first[episode] = times - spacing * step
    steps = first[:, None] + spacing * np.arange(shape[1])
    steps[episode, step] = times
    return Trajectories(
        spread(values, np.nan),
        features,
        entities=entities,
        kinds=kinds,
        actions=spread(moves, 0.0),
        action_names=action_names,
        episodes=episodes,
        steps=steps,
        rows=spread(np.arange(len(step)), -1),
        **rest,
    )
