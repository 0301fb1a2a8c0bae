"""Learn causal variables at several levels of detail, from sequences and a log of interventions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcrl.data import Sequences, load
from hcrl.errors import InputError

if TYPE_CHECKING:
    from hcrl.analysis.evaluation import evaluate
    from hcrl.analysis.latents import decode, encode, swap
    from hcrl.data.worlds import generate
    from hcrl.fitting import fit, refine
    from hcrl.hercules.hierarchy import Run
    from hcrl.hercules.kind import LevelKind, Parent, Transitions
    from hcrl.runs.folder import restore, save
    from hcrl.sweeps import experiment_config

__all__ = [
    "InputError",
    "LevelKind",
    "Parent",
    "Run",
    "Sequences",
    "Transitions",
    "decode",
    "encode",
    "evaluate",
    "experiment_config",
    "fit",
    "generate",
    "load",
    "refine",
    "restore",
    "save",
    "swap",
]

# JAX takes seconds to import, and reading files does not need it.
_ON_DEMAND = {
    "hcrl.analysis.evaluation": ("evaluate",),
    "hcrl.analysis.latents": ("decode", "encode", "swap"),
    "hcrl.data.worlds": ("generate",),
    "hcrl.fitting": ("fit", "refine"),
    "hcrl.hercules.hierarchy": ("Run",),
    "hcrl.hercules.kind": ("LevelKind", "Parent", "Transitions"),
    "hcrl.runs.folder": ("restore", "save"),
    "hcrl.sweeps": ("experiment_config",),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(import_module(module), name)
    if name in ("baselines", "metrics"):
        return import_module(f"hcrl.{name}")
    raise AttributeError(f"module 'hcrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
