"""What runs of mechanisms share: one set of parameters for each seed, and a best one."""

import jax
import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import listed
from hcrl.dcnet.layers import Params
from hcrl.training.loop import HEALTHY


class Seeded:
    """For a class with these fields, whose arrays have a leading seed axis."""

    seeds: tuple[int, ...]
    params: Params
    diverged_at: np.ndarray
    validation: np.ndarray

    @property
    def has_diverged(self) -> np.ndarray:
        return self.diverged_at != HEALTHY

    @property
    def diverged(self) -> tuple[int, ...]:
        return tuple(np.array(self.seeds)[self.has_diverged].tolist())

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

    def weights_of(self, seed: int) -> Params:
        if seed not in self.seeds:
            raise InputError(f"The run has no seed {seed}. Choose from: {listed(self.seeds)}.")
        return jax.tree.map(lambda leaf: leaf[self.seeds.index(seed)], self.params)
