"""Learn causal variables at several levels of detail, and the mechanisms that act between them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcrl.core.errors import InputError
from hcrl.data import Sequences, load
from hcrl.data.trajectories import Trajectories, load_trajectories
from hcrl.runs.scores import Results

if TYPE_CHECKING:
    from hcrl.analysis.advice import advise
    from hcrl.analysis.diagnosis import diagnose
    from hcrl.api import evaluate, fit_dynamics, render_report, restore, save, whatif
    from hcrl.data.worlds import generate
    from hcrl.dcnet.evolution.evolving import evolve
    from hcrl.dcnet.run import Dynamics
    from hcrl.hercules.fitting import fit, refine
    from hcrl.hercules.hierarchy import Run
    from hcrl.hercules.kind import LevelKind, Parent, Transitions
    from hcrl.hercules.kinds.biscuit import BISCUIT
    from hcrl.hercules.latents import decode, encode, swap
    from hcrl.structural.bridge.run import Bridge
    from hcrl.structural.graphs import graph
    from hcrl.sweeps import experiment_config

__all__ = [
    "BISCUIT",
    "Bridge",
    "Dynamics",
    "InputError",
    "LevelKind",
    "Parent",
    "Results",
    "Run",
    "Sequences",
    "Trajectories",
    "Transitions",
    "advise",
    "decode",
    "diagnose",
    "encode",
    "evaluate",
    "evolve",
    "experiment_config",
    "fit",
    "fit_dynamics",
    "generate",
    "graph",
    "load",
    "load_trajectories",
    "refine",
    "render_report",
    "restore",
    "save",
    "swap",
    "whatif",
]

# JAX takes seconds to import, and reading files does not need it.
_ON_DEMAND = {
    "hcrl.analysis.advice": ("advise",),
    "hcrl.structural.bridge.run": ("Bridge",),
    "hcrl.analysis.diagnosis": ("diagnose",),
    "hcrl.structural.graphs": ("graph",),
    "hcrl.hercules.latents": ("decode", "encode", "swap"),
    "hcrl.hercules.kinds.biscuit": ("BISCUIT",),
    "hcrl.data.worlds": ("generate",),
    "hcrl.dcnet.evolution.evolving": ("evolve",),
    "hcrl.dcnet.run": ("Dynamics",),
    "hcrl.api": ("evaluate", "fit_dynamics", "render_report", "restore", "save", "whatif"),
    "hcrl.hercules.fitting": ("fit", "refine"),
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
