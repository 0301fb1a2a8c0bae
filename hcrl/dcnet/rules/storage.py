"""The folder of a run of rules. `run.json` holds the rules, as trees of names and numbers."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.plugins import Plugin
from hcrl.dcnet import storage as laws
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.rules.expressions import from_json
from hcrl.dcnet.rules.layout import Layout
from hcrl.dcnet.rules.rule import Equation, Rule
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.scenes.encoding import Units
from hcrl.dcnet.scenes.schema import Schema
from hcrl.runs.format import Manifest, Storage, Tree, read_tree

_ARRAYS = "rules.npz"


def describe_equations(equations: Sequence[Equation]) -> list[dict[str, Any]]:
    """A bound that is infinite is null."""
    return [
        asdict(each) | {"bounds": [own if np.isfinite(own) else None for own in each.bounds]}
        for each in equations
    ]


def read_equations(saved: Sequence[dict[str, Any]]) -> tuple[Equation, ...]:
    def bound(value: float | None, otherwise: float) -> float:
        return otherwise if value is None else value

    return tuple(
        Equation(
            kind=each["kind"],
            columns=tuple(each["columns"]),
            rules=tuple(Rule(**_with_tuples(rule)) for rule in each["rules"]),
            stage=each["stage"],
            bounds=(bound(each["bounds"][0], -np.inf), bound(each["bounds"][1], np.inf)),
        )
        for each in saved
    )


def _with_tuples(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: from_json(own) if isinstance(own, list) else own for key, own in entries.items()}


def _arrays(run: Rules) -> dict[str, Tree]:
    examples = laws.episode_arrays(run.examples)
    tree = {"validation": run.validation, "constants": run.units.constants, "examples": examples}
    return {_ARRAYS: tree} | (laws.STORAGE.arrays(run.laws) if run.laws else {})


def _manifest(run: Rules) -> Manifest:
    return {
        "seeds": run.seeds,
        "source": run.examples.source,
        "warnings": run.warnings,
        "errors": run.errors,
        "config": run.config.to_dict(),
        "reading": run.examples.reading.to_json(),
        "schema": asdict(run.units.schema),
        "layout": asdict(run.layout),
        "equations": list(map(describe_equations, run.equations)),
        "library": run.laws and laws.STORAGE.describe(run.laws),
        "evolution": run.evolution and run.evolution.to_json(),
    }


def _read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Rules:
    saved, layout = read_tree(folder / _ARRAYS), Layout(**_with_tuples(manifest["layout"]))
    return Rules(
        seeds=tuple(manifest["seeds"]),
        config=ConfigDict(manifest["config"]).lock(),
        layout=layout,
        units=Units(Schema(**_with_tuples(manifest["schema"])), saved["constants"]),
        equations=tuple(map(read_equations, manifest["equations"])),
        validation=saved["validation"],
        examples=laws.read_episodes(saved["examples"], manifest, layout.features, layout.actions),
        warnings=tuple(manifest["warnings"]),
        errors=manifest["errors"],
        laws=(own := manifest["library"]) and laws.read_dynamics(folder, own, plugins),
        evolution=(record := manifest["evolution"]) and Evolution.from_json(record),
    )


STORAGE = Storage(laws.STORAGE.kind, _arrays, _manifest, _read, marker=_ARRAYS)
