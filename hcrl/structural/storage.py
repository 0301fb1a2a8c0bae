"""The folder of a structural model. A bridge's has the folder of its variables within it."""

from collections.abc import Sequence
from typing import Any

from etils import epath

from hcrl.core.plugins import Plugin
from hcrl.data import Reading
from hcrl.runs.folder import save
from hcrl.runs.format import Manifest, Storage, Tree, finished_manifest, read_tree
from hcrl.structural.calibration import Calibration
from hcrl.structural.config import make_config
from hcrl.structural.discovery.redundancy import Derived
from hcrl.structural.graph import Graph
from hcrl.structural.mechanism import Wiring
from hcrl.structural.migration import from_one_network
from hcrl.structural.model import Bridge, Columns, StructuralModel
from hcrl.structural.variables import Padding

_ARRAYS, _VARIABLES = "mechanisms.npz", "variables"
_PLAIN = "params", "draws", "diverged_at", "validation", "example"
_RECORDS = {"columns": Columns, "wiring": Wiring, "calibration": Calibration, "padding": Padding}


def _arrays(run: StructuralModel) -> dict[str, Tree]:
    records = {name: own._asdict() for name in _RECORDS if (own := getattr(run, name, None))}
    return {_ARRAYS: {name: getattr(run, name) for name in _PLAIN} | records}


def _describe(run: StructuralModel) -> Manifest:
    return {
        "seeds": run.seeds,
        "config": run.config.to_dict(),
        "warnings": run.warnings,
        "graph": run.graph.summary(),
        "derived": [each._asdict() for each in run.derived],
        "reading": run.reading.to_json(),
        "action_names": run.action_names,
        "step_length": run.step_length,
    }


def _fields(saved: Tree, manifest: Manifest) -> dict[str, Any]:
    return {
        **{name: saved[name] for name in _PLAIN},
        "calibration": None,
        **{name: record(**saved[name]) for name, record in _RECORDS.items() if name in saved},
        **{name: tuple(manifest[name]) for name in ("seeds", "warnings", "action_names")},
        "step_length": manifest["step_length"],
        "config": make_config(manifest["config"]),
        "graph": Graph.from_summary(manifest["graph"]),
        "derived": tuple(Derived(**each) for each in manifest["derived"]),
    }


def _read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> StructuralModel:
    found = _fields(read_tree(folder / _ARRAYS), manifest)
    sensors = found["graph"].names[: len(found["graph"].names) - len(found["action_names"])]
    return StructuralModel(**found, reading=Reading.from_json(manifest["reading"], sensors))


def _write_variables(folder: epath.Path, run: Bridge) -> None:
    from hcrl.hercules import storage as hierarchy

    save(hierarchy.STORAGE, run.variables, folder / _VARIABLES)


def _read_bridge(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Bridge:
    from hcrl.hercules import storage as hierarchy

    saved, inner = read_tree(folder / _ARRAYS), folder / _VARIABLES
    run = hierarchy.read_run(inner, finished_manifest(inner), plugins)
    found = (
        _fields(saved, manifest) if "wiring" in saved else from_one_network(saved, manifest, run)
    )
    return Bridge(**found, reading=run.reading, variables=run)


STORAGE: Storage[Any] = Storage("structural model", _arrays, _describe, _read)
BRIDGE_STORAGE: Storage[Any] = Storage("bridge", _arrays, _describe, _read_bridge, _write_variables)
