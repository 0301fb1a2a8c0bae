"""A run that answers from video, and its folder: a dynamics run's, with two more files."""

import json
from dataclasses import dataclass
from typing import Any

from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, as_path, read_arrays, write_arrays, write_json
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.storage import read_dynamics
from hcrl.perception.config import make_config
from hcrl.perception.engine import Engine
from hcrl.runs.folder import finished_manifest
from hcrl.runs.format import damage_check

_FORMAT_VERSION, _MANIFEST, _ARRAYS = 1, "perception.json", "perception.npz"


@dataclass(frozen=True, eq=False)
class Perception:
    """What `fit_perception` returns: the perception engine, and the dynamics of what it saw."""

    engine: Engine
    dynamics: Dynamics


def write_engine(folder: epath.Path, engine: Engine, **about: Any) -> None:
    """Write the arrays, and then the manifest that makes them count."""
    write_arrays(folder / _ARRAYS, flatten_dict(engine.params, sep="/"))
    fields = {
        name: getattr(engine, name) for name in ("seeds", "values", "lexicon", "fingerprints")
    }
    header = {"format_version": _FORMAT_VERSION, "config": engine.config.to_dict()}
    write_json(folder / _MANIFEST, header | fields | about)


def read_description(folder: epath.Path) -> dict[str, Any] | None:
    if not (folder / _MANIFEST).exists():
        return None
    with damage_check(folder / _MANIFEST):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["format_version"] > _FORMAT_VERSION:
            raise InputError(f"{folder} has a newer format than this hcrl reads. Upgrade hcrl.")
        return dict(manifest)


def restore(path: Location, settings: Settings | None = None) -> Perception:
    """Open a run of `fit_perception`. `settings` may say where `resnet` and `distilbert` are."""
    manifest = finished_manifest(folder := as_path(path))
    if (own := read_description(folder)) is None:
        raise InputError(f"{folder} has learnt from no video. Give the --out of `hcrl watch`.")
    if fixed := set(settings or {}) - {"resnet", "distilbert"}:
        raise InputError(f"A trained run's {min(fixed)} is fixed. Set only resnet or distilbert.")
    with damage_check(folder / _ARRAYS):
        params = unflatten_dict(read_arrays(folder / _ARRAYS), sep="/")
    with damage_check(folder / _MANIFEST):
        config = make_config(own["config"] | dict(settings or {}))
        words = own["values"], own["lexicon"]
        engine = Engine(tuple(own["seeds"]), config, *words, own["fingerprints"], params)
    return Perception(engine, read_dynamics(folder, manifest, ()))
