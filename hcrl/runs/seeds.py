"""Every run holds one result for each of its seeds."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import listed

if TYPE_CHECKING:
    from hcrl.training.loop import PyTree

MOST_SEEDS = 1024


def check_seeds(seeds: int | Sequence[int]) -> tuple[int, ...]:
    """The seeds that a user asks for: so many, counted from 0, or those listed."""
    chosen = range(seeds) if isinstance(seeds, int | np.integer) else seeds
    if not (
        isinstance(chosen, Sequence | np.ndarray)
        and 0 < len(chosen) <= MOST_SEEDS
        and all(isinstance(seed, Integral) and 0 <= int(seed) < 2**32 for seed in chosen)
        and len(set(chosen)) == len(chosen)
    ):
        raise InputError(
            f"seeds is {seeds}. Give a number from 1 to {MOST_SEEDS}, or a list of different "
            "whole numbers from 0 to 2**32 - 1."
        )
    return tuple(map(int, chosen))


def seed_index(seeds: Sequence[int], seed: int) -> int:
    """The place of `seed` on a run's seed axis."""
    if seed not in seeds:
        raise InputError(f"The run has no seed {seed}. Choose from: {listed(seeds)}.")
    return seeds.index(seed)


class TrainedRun:
    """The base of `Run`, `Dynamics`, `StructuralModel` and `Perception`."""

    seeds: tuple[int, ...]

    @classmethod
    def check(cls, given: object, argument: str) -> None:
        """Refuse an argument that is a path, say, or a run of another kind."""
        if not isinstance(given, cls):
            raise InputError(
                f"`{argument}` is a {type(given).__name__}, but must be a {cls.__name__}. "
                "hcrl.restore opens a run's folder."
            )

    @property
    def has_diverged(self) -> np.ndarray:
        """For each seed, whether it diverged."""
        raise NotImplementedError

    @property
    def diverged(self) -> tuple[int, ...]:
        """The seeds that diverged."""
        return tuple(np.array(self.seeds)[self.has_diverged].tolist())


class Seeded(TrainedRun):
    """A run whose seeds compete on validation data. These arrays have a leading seed axis."""

    params: "PyTree"
    diverged_at: np.ndarray
    validation: np.ndarray

    @property
    def has_diverged(self) -> np.ndarray:
        from hcrl.training.loop import HEALTHY

        return self.diverged_at != HEALTHY

    @property
    def best_seed(self) -> int:
        """The one that explains the validation data best. No ground truth enters."""
        costs = np.where(self.has_diverged, np.inf, np.nan_to_num(self.validation, nan=np.inf))
        return self.seeds[int(costs.argmin())]

    def usable(self, seed: int | None = None) -> int:
        """That seed, by default the best one, unless it diverged."""
        seed = self.best_seed if seed is None else seed
        if seed in self.diverged:
            others = listed(each for each in self.seeds if each not in self.diverged)
            remedy = f"Choose from: {others}" if others else "Train with a lower learning_rate"
            raise InputError(f"Seed {seed} diverged in training, and cannot be used. {remedy}.")
        return seed

    def weights_of(self, seed: int) -> "PyTree":
        """One seed's parameters."""
        import jax

        index = seed_index(self.seeds, seed)
        return jax.tree.map(lambda leaf: leaf[index], self.params)
