"""Learn causal variables at several levels of detail, and the mechanisms that act between them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcrl.data import Sequences, load
from hcrl.data.trajectories import Trajectories, load_trajectories
from hcrl.errors import InputError

if TYPE_CHECKING:
    from hcrl.analysis.latents import decode, encode, swap
    from hcrl.data.generating import generate
    from hcrl.dcnet.evolution.evolving import evolve
    from hcrl.dcnet.fitting import fit_dynamics
    from hcrl.dcnet.run import Dynamics
    from hcrl.dcnet.whatif import whatif
    from hcrl.dispatch import evaluate, restore, save
    from hcrl.fitting import fit, refine
    from hcrl.hercules.hierarchy import Run
    from hcrl.hercules.kind import LevelKind, Parent, Transitions
    from hcrl.sweeps import experiment_config

__all__ = [
    "Dynamics",
    "InputError",
    "LevelKind",
    "Parent",
    "Run",
    "Sequences",
    "Trajectories",
    "Transitions",
    "decode",
    "encode",
    "evaluate",
    "evolve",
    "experiment_config",
    "fit",
    "fit_dynamics",
    "generate",
    "load",
    "load_trajectories",
    "refine",
    "restore",
    "save",
    "swap",
    "whatif",
]

# JAX takes seconds to import, and reading files does not need it.
_ON_DEMAND = {
    "hcrl.analysis.latents": ("decode", "encode", "swap"),
    "hcrl.data.generating": ("generate",),
    "hcrl.dcnet.evolution.evolving": ("evolve",),
    "hcrl.dcnet.fitting": ("fit_dynamics",),
    "hcrl.dcnet.run": ("Dynamics",),
    "hcrl.dcnet.whatif": ("whatif",),
    "hcrl.dispatch": ("evaluate", "restore", "save"),
    "hcrl.fitting": ("fit", "refine"),
    "hcrl.hercules.hierarchy": ("Run",),
    "hcrl.hercules.kind": ("LevelKind", "Parent", "Transitions"),
    "hcrl.sweeps": ("experiment_config",),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(import_module(module), name)
    if name in ("baselines", "dcnet", "metrics", "perception"):
        return import_module(f"hcrl.{name}")
    raise AttributeError(f"module 'hcrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
