"""What a world of entities provides."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hcrl.data.trajectories.edits import Edits


class Thing(NamedTuple):
    """An entity at the first step. A value that is not given is 0."""

    name: str
    kind: str
    values: dict[str, Any]
    actions: np.ndarray | None = None


class Scenes(NamedTuple):
    """First steps, padded. `values` [episode, entity, feature] has the hidden features last."""

    values: np.ndarray
    kinds: np.ndarray
    actions: np.ndarray


class Simulator(NamedTuple):
    """A world.

    Attributes:
        splits: the held-out sets that differ from training, beside "test", which does not.
        draw: a scene of a split, for so many steps.
        simulate: the states [episode, step, entity, feature] and graphs under some edits. An
            episode's result does not depend on the others, to the last bit.
        intervene: a random intervention on a scene, as `--do` text.
        asked: the features that questions ask about, of the kinds that they ask about.
        mutual: whether questions also ask if one entity acts on another.
        most_values: a bound on the values of one step of one episode.
    """

    features: tuple[str, ...]
    hidden: tuple[str, ...]
    action_names: tuple[str, ...]
    splits: tuple[str, ...]
    draw: Callable[[np.random.Generator, str, int], list[Thing]]
    simulate: Callable[[Scenes, Edits], tuple[np.ndarray, np.ndarray]]
    intervene: Callable[[np.random.Generator, list[Thing], int], str]
    asked: dict[str, tuple[str, ...]]
    mutual: bool = False
    most_values: int = 256


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def relative_mass(rng: np.random.Generator, split: str) -> float:
    """From a half to two; in the split of new masses, up to twice as far out."""
    if split == "masses":
        return log_uniform(rng, 2, 4) ** float(rng.choice([-1, 1]))
    return log_uniform(rng, 0.5, 2)


def one_or_other(rng: np.random.Generator, split: str) -> tuple[bool, bool]:
    """Two traits of a scene, which occur together only in the split of new combinations."""
    first = bool(rng.random() < 0.5)
    return (True, True) if split == "combinations" else (first, not first)
