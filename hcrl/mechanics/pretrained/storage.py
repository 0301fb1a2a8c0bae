"""The folder of an adapted run: `run.json`, and its arrays in `adapted.npz`."""

from collections.abc import Sequence
from dataclasses import asdict

from etils import epath

from hcrl.core.plugins import Plugin
from hcrl.dcnet import storage as laws
from hcrl.mechanics.pretrained.estimate import World
from hcrl.mechanics.pretrained.run import Adapted
from hcrl.mechanics.pretrained.tracks import Schema
from hcrl.mechanics.storage import entries_of, with_tuples
from hcrl.runs.format import Manifest, Storage, Tree, read_tree

_ARRAYS = "adapted.npz"


def _arrays(run: Adapted) -> dict[str, Tree]:
    return {_ARRAYS: {"world": run.world.values, "examples": laws.episode_arrays(run.examples)}}


def _manifest(run: Adapted) -> Manifest:
    return entries_of(run) | {"schema": asdict(run.world.schema), "scales": run.world.scales}


def _read(folder: epath.Path, manifest: Manifest, _: Sequence[Plugin]) -> Adapted:
    saved, schema = read_tree(folder / _ARRAYS), Schema(**with_tuples(manifest["schema"]))
    return Adapted(
        seeds=tuple(manifest["seeds"]),
        world=World(schema, saved["world"], manifest["scales"]),
        examples=laws.read_episodes(saved["examples"], manifest, schema.features, ()),
        warnings=tuple(manifest["warnings"]),
        errors=manifest["errors"],
    )


STORAGE = Storage(laws.STORAGE.kind, _arrays, _manifest, _read, marker=_ARRAYS)
