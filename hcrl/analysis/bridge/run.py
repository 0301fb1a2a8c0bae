"""Mechanisms between the blocks of one seed of a hierarchy, and their folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from hcrl.analysis.mechanisms import ALONE, Params, make_config
from hcrl.analysis.variables import Padding
from hcrl.dcnet.seeds import Seeded
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.kind import LevelKind
from hcrl.runs import folder as folders
from hcrl.runs.files import Location, as_path, read_arrays, write_arrays
from hcrl.runs.format import BRIDGE, Manifest, damage_check, write_manifest

_ARRAYS, _VARIABLES = "mechanisms.npz", "variables"
_OF_SEEDS = ("params", "history", "diverged_at", "validation")


@dataclass(frozen=True, eq=False)
class Bridge(Seeded):
    """What `fit_dynamics(data, variables=run)` returns.

    Attributes:
        variables: one seed of the hierarchy, up to the level whose blocks are the entities.
        nodes: [regime, source, target]; which nodes fire when the target is left alone, and when it
            is intervened on.
        seeds: those of the mechanisms, and the leading axis of the arrays that follow.
        validation: the mean negative log-likelihood of a step that was kept from training.
    """

    variables: Run
    padding: Padding
    nodes: np.ndarray
    config: ConfigDict
    seeds: tuple[int, ...]
    params: Params
    history: dict[str, np.ndarray]
    diverged_at: np.ndarray
    validation: np.ndarray

    def __repr__(self) -> str:
        return f"Bridge(seeds={self.seeds}, names={self.names})"

    @property
    def names(self) -> tuple[str, ...]:
        return self.variables.levels[-1].names

    @property
    def edges(self) -> list[tuple[str, str]]:
        """(cause, effect) names, self-edges included."""
        return [(self.names[i], self.names[j]) for i, j in np.argwhere(self.nodes[ALONE])]


def _arrays(run: Bridge) -> dict[str, np.ndarray]:
    tree = {name: getattr(run, name) for name in (*_OF_SEEDS, "nodes")}
    return flatten_dict(tree | {"padding": run.padding._asdict()}, sep="/")


def write_bridge(folder: epath.Path, run: Bridge, request: dict[str, Any]) -> None:
    """Write the variables and the arrays, and then the manifest that makes them count."""
    folders.save(run.variables, folder / _VARIABLES)
    write_arrays(folder / _ARRAYS, _arrays(run))
    about = {"seeds": run.seeds, "config": run.config.to_dict(), "edges": run.edges}
    write_manifest(folder, BRIDGE, finished=True, request=request, **about)


def save(run: Bridge, path: Location) -> None:
    request = {"weights": folders.digest(array for _, array in sorted(_arrays(run).items()))}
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
            **saved,
        )
