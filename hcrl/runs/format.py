"""The format of a run folder: `run.json` describes it, and each stage has one .npz of arrays."""

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from zipfile import BadZipFile

import jax
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from hcrl.baselines.kind import KINDS
from hcrl.core.errors import InputError
from hcrl.core.renamed import upgraded
from hcrl.core.settings import override
from hcrl.core.storage import read_arrays, write_arrays, write_json
from hcrl.data import Reading
from hcrl.hercules.autoencoder import Autoencoder
from hcrl.hercules.config import make_config
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.kind import LevelKind, Parent
from hcrl.hercules.kinds.biscuit import BISCUIT
from hcrl.hercules.kinds.citris import NAME, hercules_level
from hcrl.hercules.layout import Blocks

FORMAT_VERSION = 1
MANIFEST = "run.json"
HERCULES, DYNAMICS, BRIDGE = "hercules", "hcp-dcnet", "bridge"
_PACKAGES = ("hcrl", "jax", "jaxlib", "flax", "optax", "distrax", "orbax-checkpoint", "numpy")

Manifest = dict[str, Any]


def stage_names(levels: int) -> list[str]:
    """What the autoencoder and each level are called, in files and folders."""
    return ["autoencoder", *(f"level_{number}" for number in range(1, levels + 1))]


def stage_arrays(run: Run) -> Iterator[dict[str, Any]]:
    """Every array of each stage, by its path."""
    first = run.autoencoder
    own = [{"weights": first.weights, "examples": run.examples}]
    for level in run.levels:
        blocks = {"assignment": level.assignment, "owner": level.blocks.owner}
        own.append({"params": level.params, "parent": level.parent._asdict(), **blocks})
    for stage, arrays in zip((first, *run.levels), own, strict=True):
        yield flatten_dict(arrays | {"history": stage.history, "diverged": stage.diverged}, sep="/")  # type: ignore[attr-defined]


def write_manifest(folder: epath.Path, kind: str = HERCULES, **fields: Any) -> None:
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "versions": versions}
    write_json(folder / MANIFEST, header | {"device": jax.devices()[0].device_kind} | fields)


def write_run(folder: epath.Path, run: Run, **fields: Any) -> None:
    """Write the stages, and then the manifest that makes them count."""
    for name, arrays in zip(stage_names(len(run.levels)), stage_arrays(run), strict=True):
        write_arrays(folder / f"{name}.npz", arrays)
    levels = [
        {
            "kind": level.kind.name,
            "source": level.source,
            "actions": level.actions,
            "names": level.names,
            "parents": level.blocks.parents,
            "groups": level.blocks.groups,
            "config": level.config.to_dict(),
        }
        for level in run.levels
    ]
    write_manifest(
        folder,
        seeds=run.seeds,
        diverged=run.diverged,
        warnings=run.warnings,
        config=run.config.to_dict(),
        varied=run.varied,
        reading=run.reading.to_json(),
        shape=run.autoencoder.shape,
        observation_names=run.autoencoder.observation_names,
        levels=levels,
        **fields,
    )


@contextmanager
def damage_check(path: epath.Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, BadZipFile, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or damaged ({type(error).__name__}: {error}). "
            "Copy the whole run folder again, or fit into a new one."
        ) from error


def read_manifest(folder: epath.Path) -> Manifest:
    if not folder.is_dir() or not (folder / MANIFEST).exists():
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}. Give the --out of a fit.")
    with damage_check(folder / MANIFEST):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {manifest['format_version']}, and this hcrl reads "
                f"up to {FORMAT_VERSION}. Upgrade hcrl."
            )
        if manifest["kind"] not in (HERCULES, DYNAMICS, BRIDGE):
            raise InputError(f"{folder} is a run of the kind {manifest['kind']!r}. Upgrade hcrl.")
        if "library" in (request := manifest.get("request") or {}):
            request["library"] = [upgraded(entry) for entry in request["library"]]
        return {"finished": False, "request": None} | upgraded(manifest)


def read_run(folder: epath.Path, manifest: Manifest, kinds: Sequence[LevelKind]) -> Run:
    """The stages that `manifest` lists. Settings that it predates take their defaults."""

    def arrays(name: str) -> dict[str, Any]:
        with damage_check(folder / f"{name}.npz"):
            found = unflatten_dict(read_arrays(folder / f"{name}.npz"), sep="/")
        return {"params": {}, "history": {}} | found

    def level(entry: Manifest, saved: dict[str, Any]) -> Level:
        section = override(config.level, entry["config"])
        known = {kind.name: kind for kind in (*KINDS.values(), BISCUIT, *kinds)} | {
            NAME: hercules_level(section)
        }
        if entry["kind"] not in known:
            raise InputError(
                f"{folder} has a level of the kind {entry['kind']!r}, which is not part of hcrl. "
                "Open it in Python with hcrl.restore(path, kinds=[that kind])."
            )
        names, parents, groups = entry["names"], entry["parents"], map(tuple, entry["groups"])
        blocks = Blocks(
            tuple(names), saved["assignment"], tuple(parents), tuple(groups), saved["owner"]
        )
        trained = known[entry["kind"]], saved["params"], Parent(**saved["parent"]), blocks
        about = entry["source"], saved["history"], saved["diverged"]
        return Level(*trained, section, *about, tuple(entry.get("actions", ())))

    with damage_check(folder):
        config = make_config(settings=manifest["config"])
        first, *rest = map(arrays, stage_names(len(manifest["levels"])))
        described = (
            config.autoencoder,
            tuple(manifest["shape"]),
            tuple(manifest["observation_names"]),
        )
        return Run(
            seeds=tuple(manifest["seeds"]),
            config=config,
            reading=Reading.from_json(manifest["reading"], manifest["observation_names"]),
            autoencoder=Autoencoder(
                *described, first["weights"], first["history"], first["diverged"]
            ),
            examples=first["examples"],
            levels=tuple(map(level, manifest["levels"], rest)),
            warnings=tuple(manifest["warnings"]),
            varied=manifest["varied"],
        )
