"""Mechanisms between the blocks of one seed of a hierarchy."""

from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict

from hcrl.hercules.hierarchy import Run
from hcrl.runs.seeds import Seeded
from hcrl.structural.graphs import Graph
from hcrl.structural.mechanisms import ALONE, Params
from hcrl.structural.variables import Padding


@dataclass(frozen=True, eq=False)
class Bridge(Seeded):
    """What `fit_dynamics(data, variables=run)` returns.

    Attributes:
        variables: one seed of the hierarchy, up to the level whose blocks are the entities.
        gains: [network, regime, source, target], as in a `Graph`, for a target that is left alone
            and for one that is intervened on.
        warnings: what the diagnosis found wrong with the variables.
        seeds: those of the mechanisms, and the leading axis of the arrays that follow.
        validation: the mean negative log-likelihood of a step that was kept from training.
    """

    variables: Run
    padding: Padding
    gains: np.ndarray
    config: ConfigDict
    seeds: tuple[int, ...]
    params: Params
    history: dict[str, np.ndarray]
    diverged_at: np.ndarray
    validation: np.ndarray
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Bridge(seeds={self.seeds}, names={self.names})"

    @property
    def names(self) -> tuple[str, ...]:
        return self.variables.levels[-1].names

    @property
    def nodes(self) -> np.ndarray:
        """[regime, source, target]: those that fire."""
        return np.asarray(np.median(self.gains, 0) > self.config.least_gain)

    @property
    def graph(self) -> Graph:
        level = len(self.variables.levels)
        return Graph(self.names, self.gains[:, ALONE], self.config.least_gain, level)
