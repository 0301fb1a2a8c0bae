"""Stretches of episodes, as episodes of their own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.ragged import Ragged


def no_transitions(data: Trajectories) -> InputError:
    return InputError(
        f"In {data.source}, no entity is seen at two steps in a row. Check that an entity "
        "keeps its name, and an episode its label, from step to step."
    )


def stretch(
    part: Trajectories, steps: slice, entities: slice | np.ndarray = np.s_[:]
) -> Trajectories:
    """Without graphs, and without the table."""
    return replace(
        part,
        states=part.states[:, steps, entities],
        actions=part.actions[:, steps, entities],
        entities=part.entities[:, entities],
        kinds=part.kinds[:, entities],
        steps=part.steps[:, steps],
        graphs=None,
        table=None,
        rows=None,
    )


def first_steps(part: Trajectories, count: int) -> Trajectories:
    return stretch(part, slice(count))


def held(states: np.ndarray) -> np.ndarray:
    """[episode, step, ...] with each NaN replaced by the last value before it."""
    steps = np.arange(states.shape[1]).reshape(-1, *[1] * (states.ndim - 2))
    return np.take_along_axis(states, np.maximum.accumulate(steps * ~np.isnan(states), 1), 1)


def pieces(data: Trajectories, length: int, stride: int, most: float = np.inf) -> Trajectories:
    """Stretches of up to `length` steps, in one part, each with the entities that it has.

    They are thinned evenly until they hold about `most` states, padding included.
    """
    found = list(_starts(data, length, stride))
    if not found:
        raise no_transitions(data)
    size = max(len(entities) for *_, entities in found)
    count = int(np.clip(most / (length * size), min(3, len(found)), len(found)))
    found.sort(key=lambda each: each[0])
    chosen = (found[i] for i in np.linspace(0, len(found) - 1, count).round().astype(int))
    parts = [stretch(part.take([i]), steps, own) for _, part, i, steps, own in chosen]
    return replace(Ragged(parts, np.arange(count)[:, None]), warnings=())  # type: ignore[arg-type]


def _starts(
    data: Trajectories, length: int, stride: int
) -> Iterator[tuple[int, Trajectories, int, slice, np.ndarray]]:
    """Each stretch with a change in it: its episode's place, part and index, steps, entities."""
    for part, places in zip(data.parts, data.places, strict=True):
        for index, present in enumerate(part.present):
            end = len(present) - present.any(1)[::-1].argmax()
            # A last stretch of under half a stride is left out.
            for first in range(0, max(end - length + (stride + 1) // 2, 1), stride):
                own = present[first : min(first + length, end)]
                if (own[1:] & own[:-1]).any():
                    yield (
                        places[index],
                        part,
                        index,
                        slice(first, first + len(own)),
                        np.flatnonzero(own.any(0)),
                    )
