"""The folder of a dynamics run: `run.json` describes it, and `dynamics.npz` holds its arrays.

A primitive is stored as JSON. Its code never is: it is found again among what the user names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, parts_of
from hcrl.core.renamed import upgraded
from hcrl.data import Reading
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.config import declared_settings, make_config
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.fingerprints import check_code, probes
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.library import Bank, Library
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.routing.attention import Clusters
from hcrl.dcnet.routing.symbolic import Knowledge
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.schema import Schema
from hcrl.runs.format import Manifest, Storage, Tree, read_tree

Entry = dict[str, Any]
_PLAIN = "name", "layer", "needs", "gives", "cue", "logit", "exclusive", "certain", "signed"
_ARRAYS = "dynamics.npz"
_OF_EXAMPLES = ("states", "entities", "kinds", "actions", "episodes", "steps")
_STRUCTURE = {"bank": Bank, "knowledge": Knowledge, "clusters": Clusters}
_OF_SEEDS = ("history", "diverged_at", "validation", "usage", "params")


def describe(law: Primitive) -> Entry:
    """A direction that is a function is null, and "code" lists what else the entry cannot hold."""
    entry = {key: getattr(law, key) for key in _PLAIN}
    entry["directions"] = [
        (None if callable(each) else each, gain) for each, gain in law.directions.items()
    ]
    if law.parts:
        return entry | {"operator": law.operator, "parts": [describe(part) for part in law.parts]}
    code = [key for key in ("init", "condition", "effect") if getattr(law, key)]
    code += [f"{key} {kind}" for key in ("takes", "returns") if (kind := getattr(law, key))]
    code += [f"setting {key}" for key in sorted(law.settings)]
    return entry | {"code": code} if code else entry


def rebuild(entry: Entry, given: Sequence[Primitive]) -> Primitive:
    """The primitive that was described. Its code comes from `given`, or from their parts."""
    entry = upgraded(entry)
    plain, directions = {key: entry[key] for key in _PLAIN}, entry["directions"]
    if "parts" in entry:
        first, second = (rebuild(part, given) for part in entry["parts"])
        return replace(first + second if entry["operator"] == "+" else first >> second, **plain)
    if "code" not in entry and all(name for name, _ in directions):
        return Primitive(directions=dict(directions), **plain)
    for law in (leaf for each in given for leaf in each.leaves):
        if _outline(describe(law)) == _outline(entry):
            gains = {key: gain for key, (_, gain) in zip(law.directions, directions, strict=True)}
            return replace(law, directions=gains, **plain)
    raise InputError(
        f"The run has the primitive {entry['name']!r}, whose code is not part of hcrl. Name its "
        "module, as it was in training, with --plugin my_file.py (in Python, plugins= or laws=)."
    )


def _outline(entry: Entry) -> tuple[object, ...]:
    return entry["name"], [name for name, _ in entry["directions"]], entry.get("code")


def describe_laws(library: Library) -> list[Entry]:
    return [describe(law) for law in library.laws]


def structure_of(model: Model) -> dict[str, Any]:
    return {name: getattr(model, name)._asdict() for name in _STRUCTURE}


def read_structure(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: kind(**upgraded(saved[name])) for name, kind in _STRUCTURE.items()}


def _arrays(run: Dynamics) -> dict[str, Tree]:
    tree = {name: getattr(run, name) for name in _OF_SEEDS} | structure_of(run.model)
    tree |= {"constants": run.model.constants, "examples": episode_arrays(run.examples)}
    return {_ARRAYS: tree | ({"held_out": episode_arrays(run.held_out)} if run.held_out else {})}


def episode_arrays(data: Trajectories) -> Tree:
    return {name: getattr(data, name) for name in _OF_EXAMPLES}


def read_episodes(
    arrays: Tree, manifest: Manifest, features: Sequence[str], actions: Sequence[str]
) -> Trajectories:
    """What `episode_arrays` gave."""
    reading = Reading.from_json(manifest["reading"], features)
    return Trajectories(
        features=features,
        action_names=actions,
        source=manifest["source"],
        reading=reading,
        **arrays,
    )


def _manifest(run: Dynamics) -> Manifest:
    return {
        "seeds": run.seeds,
        "supervised": run.supervised,
        "source": run.examples.source,
        "warnings": run.warnings,
        "errors": run.errors,
        "config": run.config.to_dict(),
        "reading": run.examples.reading.to_json(),
        "schema": asdict(run.model.schema),
        "laws": describe_laws(run.model.library),
        "probes": probes(run.model, run.weights_of(run.best_seed)),
        "evolution": run.evolution and run.evolution.to_json(),
    }


def read_dynamics(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Dynamics:
    """The run in `folder`. Primitives that hold functions are found among `plugins`."""
    saved = read_tree(folder / _ARRAYS)
    schema = Schema(**{key: tuple(value) for key, value in manifest["schema"].items()})
    given = parts_of(Primitive, plugins)
    laws = tuple(rebuild(entry, given) for entry in manifest["laws"])
    # The settings of a primitive that evolution removed stay in the config.
    declared = declared_settings(laws)
    config = make_config({k: v for k, v in manifest["config"].items() if k in declared}, laws)
    model = Model(config, schema, saved["constants"], Library(laws), **read_structure(saved))
    episodes: dict[str, Any] = {
        name: read_episodes(saved[name], manifest, schema.features, schema.actions)
        for name in ("examples", "held_out")
        if name in saved
    }
    run = Dynamics(
        seeds=tuple(manifest["seeds"]),
        model=model,
        errors=manifest.get("errors", {}),
        **episodes,
        supervised=manifest["supervised"],
        warnings=tuple(manifest["warnings"]),
        evolution=Evolution.from_json(own) if (own := manifest.get("evolution")) else None,
        **{name: saved[name] for name in _OF_SEEDS},
    )
    check_code(model, run.weights_of(run.best_seed), manifest.get("probes", {}))
    return run


STORAGE = Storage("hcp-dcnet", _arrays, _manifest, read_dynamics)
weights_digest = STORAGE.digest


def any_of(storages: Mapping[type, Storage[Any]]) -> Storage[Any]:
    """For a folder that is claimed before the class of its run is known. The first that fits."""

    def of(run: object) -> Storage[Any]:
        return next(own for kind, own in storages.items() if isinstance(run, kind))

    def read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Any:
        own = next(each for each in storages.values() if each.holds(folder, manifest))
        return own.read(folder, manifest, plugins)

    return Storage(
        STORAGE.kind, lambda run: of(run).arrays(run), lambda run: of(run).describe(run), read
    )
