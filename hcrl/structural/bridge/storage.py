"""The folder of a bridge: its mechanisms, and within it the folder of its variables."""

from collections.abc import Sequence

from etils import epath

from hcrl.core.plugins import Plugin
from hcrl.hercules import storage as hierarchy
from hcrl.runs.folder import save
from hcrl.runs.format import Manifest, Storage, Tree, finished_manifest, read_tree
from hcrl.structural.bridge.run import Bridge
from hcrl.structural.mechanisms import make_config
from hcrl.structural.variables import Padding

_ARRAYS, _VARIABLES = "mechanisms.npz", "variables"
_OF_SEEDS = ("params", "history", "diverged_at", "validation", "gains")


def _arrays(run: Bridge) -> dict[str, Tree]:
    tree = {name: getattr(run, name) for name in _OF_SEEDS}
    return {_ARRAYS: tree | {"padding": run.padding._asdict()}}


def _describe(run: Bridge) -> Manifest:
    return {"seeds": run.seeds, "config": run.config.to_dict(), "warnings": run.warnings}


def _write_variables(folder: epath.Path, run: Bridge) -> None:
    save(hierarchy.STORAGE, run.variables, folder / _VARIABLES)


def _read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Bridge:
    saved, inner = read_tree(folder / _ARRAYS), folder / _VARIABLES
    return Bridge(
        variables=hierarchy.read_run(inner, finished_manifest(inner), plugins),
        padding=Padding(**saved["padding"]),
        config=make_config(manifest["config"]),
        seeds=tuple(manifest["seeds"]),
        warnings=tuple(manifest["warnings"]),
        **{name: saved[name] for name in _OF_SEEDS},
    )


STORAGE = Storage("bridge", _arrays, _describe, _read, _write_variables)
