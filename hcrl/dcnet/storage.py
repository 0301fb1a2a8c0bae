"""The folder of a dynamics run: `run.json` describes it, and `dynamics.npz` holds its arrays."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from hcrl.core.errors import InputError
from hcrl.core.renamed import earlier_path, upgraded
from hcrl.core.storage import Location, as_path, digest, read_arrays, write_arrays
from hcrl.data import Reading
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.config import make_config
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.law import Law
from hcrl.dcnet.primitives.library import Bank, Library
from hcrl.dcnet.routing.attention import Clusters
from hcrl.dcnet.routing.knowledge import Knowledge
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.schema import Schema
from hcrl.runs.folder import claim
from hcrl.runs.format import DYNAMICS, Manifest, damage_check, write_manifest

KIND, _ARRAYS = DYNAMICS, "dynamics.npz"
_OF_EXAMPLES = ("states", "entities", "kinds", "actions", "episodes", "steps")
_STRUCTURE = {"bank": Bank, "knowledge": Knowledge, "clusters": Clusters}
_OF_SEEDS = ("history", "diverged_at", "validation", "usage", "params")


def describe_laws(library: Library) -> list[dict[str, Any]]:
    """A direction that is a function is null: such a law must be given again to open the run."""
    return [
        {field.name: getattr(law, field.name) for field in fields(law)}
        | {
            "directions": [
                (k if isinstance(k, str) else None, v) for k, v in law.directions.items()
            ]
        }
        for law in library.laws
    ]


def structure_of(model: Model) -> dict[str, Any]:
    return {name: getattr(model, name)._asdict() for name in _STRUCTURE}


def read_structure(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: kind(**upgraded(saved[name])) for name, kind in _STRUCTURE.items()}


def arrays_of(run: Dynamics) -> dict[str, np.ndarray]:
    model = run.model
    tree = {name: getattr(run, name) for name in _OF_SEEDS} | {"constants": model.constants}
    tree |= structure_of(model)
    tree["examples"] = {name: getattr(run.examples, name) for name in _OF_EXAMPLES}
    return flatten_dict(tree, sep="/")


def write_dynamics(folder: epath.Path, run: Dynamics, request: dict[str, Any]) -> None:
    """Write the arrays, and then the manifest that makes them count."""
    write_arrays(folder / _ARRAYS, arrays_of(run))
    write_manifest(
        folder,
        kind=KIND,
        finished=True,
        request=request,
        seeds=run.seeds,
        supervised=run.supervised,
        source=run.examples.source,
        warnings=run.warnings,
        config=run.config.to_dict(),
        reading=run.examples.reading.to_json(),
        schema=asdict(run.model.schema),
        laws=describe_laws(run.model.library),
        evolution=run.evolution and run.evolution.to_json(),
    )


def weights_digest(run: Dynamics) -> str:
    arrays = arrays_of(run)
    return digest(arrays[path] for path in sorted(arrays, key=earlier_path))


def save(run: Dynamics, path: Location) -> None:
    with claim(folder := as_path(path), request := {"weights": weights_digest(run)}, KIND):
        write_dynamics(folder, run, request)


def read_dynamics(folder: epath.Path, manifest: Manifest, laws: Sequence[Law]) -> Dynamics:
    with damage_check(folder / _ARRAYS):
        saved = unflatten_dict(read_arrays(folder / _ARRAYS), sep="/")
    with damage_check(folder):
        schema = Schema(**{key: tuple(value) for key, value in manifest["schema"].items()})
        model = Model(
            make_config(manifest["config"]),
            schema,
            saved["constants"],
            Library(read_laws(folder, manifest["laws"], laws)),
            **read_structure(saved),
        )
        examples = Trajectories(
            features=schema.features,
            action_names=schema.actions,
            source=manifest["source"],
            reading=Reading.from_json(manifest["reading"], schema.features),
            **saved["examples"],
        )
        return Dynamics(
            seeds=tuple(manifest["seeds"]),
            model=model,
            examples=examples,
            supervised=manifest["supervised"],
            warnings=tuple(manifest["warnings"]),
            evolution=Evolution.from_json(own) if (own := manifest.get("evolution")) else None,
            **{name: saved[name] for name in _OF_SEEDS},
        )


def read_laws(
    folder: epath.Path, entries: Sequence[dict[str, Any]], given: Sequence[Law]
) -> tuple[Law, ...]:
    return tuple(_law(folder, upgraded(entry), given) for entry in entries)


def _law(folder: epath.Path, entry: dict[str, Any], given: Sequence[Law]) -> Law:
    if all(direction is not None for direction, _ in entry["directions"]):
        described: dict[str, Any] = entry | {"directions": dict(entry["directions"])}
        return Law(**described)
    for law in given:
        if law.name == entry["name"] and len(law.directions) == len(entry["directions"]):
            return law
    raise InputError(
        f"{folder} has the primitive {entry['name']!r}, whose direction is a function. "
        "Open it in Python with hcrl.restore(path, laws=[that law])."
    )
