"""Mechanisms between the blocks of one seed of a hierarchy, and their folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from hcrl.core.storage import Location, as_path, digest, read_arrays, write_arrays
from hcrl.dcnet.seeds import Seeded
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.kind import LevelKind
from hcrl.runs import folder as folders
from hcrl.runs.format import BRIDGE, Manifest, damage_check, write_manifest
from hcrl.structural.graphs import Graph
from hcrl.structural.mechanisms import ALONE, Params, make_config
from hcrl.structural.variables import Padding

_ARRAYS, _VARIABLES = "mechanisms.npz", "variables"
_OF_SEEDS = ("params", "history", "diverged_at", "validation")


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


def _arrays(run: Bridge) -> dict[str, np.ndarray]:
    tree = {name: getattr(run, name) for name in (*_OF_SEEDS, "gains")}
    return flatten_dict(tree | {"padding": run.padding._asdict()}, sep="/")


def write_bridge(folder: epath.Path, run: Bridge, request: dict[str, Any]) -> None:
    """Write the variables and the arrays, and then the manifest that makes them count."""
    folders.save(run.variables, folder / _VARIABLES)
    write_arrays(folder / _ARRAYS, _arrays(run))
    about = {"seeds": run.seeds, "config": run.config.to_dict(), "warnings": run.warnings}
    write_manifest(folder, BRIDGE, finished=True, request=request, **about)


def save(run: Bridge, path: Location) -> None:
    request = {"weights": digest(array for _, array in sorted(_arrays(run).items()))}
    with folders.claim(folder := as_path(path), request, BRIDGE):
        write_bridge(folder, run, request)


def read_bridge(folder: epath.Path, manifest: Manifest, kinds: Sequence[LevelKind]) -> Bridge:
    with damage_check(folder / _ARRAYS):
        saved = unflatten_dict(read_arrays(folder / _ARRAYS), sep="/")
        return Bridge(
            variables=folders.restore(folder / _VARIABLES, kinds),
            padding=Padding(**saved.pop("padding")),
            config=make_config(manifest["config"]),
            seeds=tuple(manifest["seeds"]),
            warnings=tuple(manifest["warnings"]),
            **saved,
        )
