"""The folder of a run of general primitives: `run.json`, and its arrays in `mechanics.npz`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from hcrl.core.plugins import Plugin
from hcrl.dcnet import storage as laws
from hcrl.dcnet.entity_run import EntityRun
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.model import Model
from hcrl.mechanics.run import Mechanics
from hcrl.runs.format import Manifest, Storage, Tree, read_tree

_ARRAYS = "mechanics.npz"
_OF_SEEDS = "history", "diverged_at", "validation", "params"


def _arrays(run: Mechanics) -> dict[str, Tree]:
    tree = {name: getattr(run, name) for name in _OF_SEEDS}
    return {
        _ARRAYS: tree
        | {"constants": run.model.constants, "examples": laws.episode_arrays(run.examples)}
    }


def entries_of(run: EntityRun) -> Manifest:
    """Those that do not depend on the model."""
    return {
        "seeds": run.seeds,
        "source": run.examples.source,
        "warnings": run.warnings,
        "errors": run.errors,
        "reading": run.examples.reading.to_json(),
    }


def with_tuples(entries: Manifest) -> dict[str, Any]:
    return {key: tuple(own) if isinstance(own, list) else own for key, own in entries.items()}


def _manifest(run: Mechanics) -> Manifest:
    own = {"config": run.config.to_dict(), "layout": asdict(run.model.layout)}
    return entries_of(run) | own | {"stages": run.stages}


def _read(folder: epath.Path, manifest: Manifest, _: Sequence[Plugin]) -> Mechanics:
    saved, layout = read_tree(folder / _ARRAYS), Layout(**with_tuples(manifest["layout"]))
    return Mechanics(
        model=Model(ConfigDict(manifest["config"]).lock(), layout, saved["constants"]),
        examples=laws.read_episodes(saved["examples"], manifest, layout.features, layout.actions),
        errors=manifest["errors"],
        seeds=tuple(manifest["seeds"]),
        stages=tuple(manifest["stages"]),
        warnings=tuple(manifest["warnings"]),
        **{name: saved[name] for name in _OF_SEEDS},
    )


# Which of the two a folder will hold is not known when it is claimed, so they share their kind.
STORAGE = Storage(laws.STORAGE.kind, _arrays, _manifest, _read, marker=_ARRAYS)
