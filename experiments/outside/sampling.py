"""The states of a drawn world: a sequence to train on, and independent ones to score."""

from collections.abc import Callable

import numpy as np


def states(
    draw: Callable[[np.random.Generator], np.ndarray],
    step: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    variables: int,
    rows: int,
    test_rows: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sequence whose steps redraw one variable or none, its flags, and independent states."""
    flags = rng.integers(variables + 2, size=(rows, 1)) == np.arange(variables)
    sequence = [draw(rng)]
    for targets in flags[1:]:
        sequence.append(np.where(targets, draw(rng), step(sequence[-1], rng)))
    return np.array(sequence), flags, np.array([draw(rng) for _ in range(test_rows)])
