"""A run that answers from video, and its folder: a dynamics run's, with two more files."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, as_path, write_json
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.storage import STORAGE as DYNAMICS
from hcrl.perception.config import make_config
from hcrl.perception.engine import LOADERS, Engine
from hcrl.runs.format import (
    FORMAT_VERSION,
    Manifest,
    Storage,
    damage_check,
    finished_manifest,
    read_manifest,
    read_tree,
)

MANIFEST, _ARRAYS = "perception.json", "perception.npz"


@dataclass(frozen=True, eq=False, kw_only=True)
class Perception(Dynamics):
    """What `fit_perception` returns: the dynamics of what it saw, with the engine that saw it.

    It serves wherever a `Dynamics` does.

    Attributes:
        labels: a fingerprint of the labels that it learnt from.
    """

    engine: Engine
    labels: str

    @classmethod
    def of(cls, dynamics: Dynamics, engine: Engine, labels: str) -> "Perception":
        """`dynamics` with an engine."""
        own = {field.name: getattr(dynamics, field.name) for field in fields(Dynamics)}
        return cls(**own, engine=engine, labels=labels)


def restore(
    path: Location, settings: Settings | None = None, *, plugins: Sequence[Plugin] = ()
) -> Perception:
    """Open a run of `fit_perception`, whose frozen networks may have moved.

    Args:
        path: the run's folder.
        settings: where `resnet` and `distilbert` are now.
        plugins: as in `hcrl.restore`.

    Returns:
        The run, as `hcrl.restore` gives it.

    Example:
        >>> run = perception.restore("runs/films", {"resnet": "weights/resnet18"})
    """
    if fixed := set(settings or {}) - set(LOADERS):
        raise InputError(f"A trained run's {min(fixed)} is fixed. Set only resnet or distilbert.")
    with damage_check(folder := as_path(path)):
        run = _read(folder, finished_manifest(folder), plugins)
    config = make_config(run.engine.config.to_dict() | dict(settings or {}))
    return replace(run, engine=replace(run.engine, config=config))


def _write_engine(folder: epath.Path, run: Perception) -> None:
    engine = run.engine
    description = {
        "format_version": FORMAT_VERSION,
        "config": engine.config.to_dict(),
        "seeds": engine.seeds,
        "values": engine.values,
        "lexicon": engine.lexicon,
        "fingerprints": engine.fingerprints,
        "labels": run.labels,
    }
    write_json(folder / MANIFEST, description)


def _read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Perception:
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} has learnt from no video. Give the --out of `hcrl watch`.")
    own = read_manifest(folder, MANIFEST)
    engine = Engine(
        seeds=tuple(own["seeds"]),
        config=make_config(own["config"]),
        values=own["values"],
        lexicon=own["lexicon"],
        fingerprints=own["fingerprints"],
        params=read_tree(folder / _ARRAYS),
    )
    return Perception.of(DYNAMICS.read(folder, manifest, plugins), engine, own.get("labels", ""))


STORAGE = Storage[Perception](
    kind=DYNAMICS.kind,
    arrays=lambda run: DYNAMICS.arrays(run) | {_ARRAYS: run.engine.params},
    describe=DYNAMICS.describe,
    read=_read,
    write_more=_write_engine,
    marker=MANIFEST,
)
