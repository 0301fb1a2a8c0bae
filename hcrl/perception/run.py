"""A run of videos with depth. Its folder is a dynamics run's, with a file that gives the step."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.storage import Location, as_path, write_json
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.storage import STORAGE as DYNAMICS
from hcrl.mechanics.pretrained.storage import STORAGE as ADAPTED
from hcrl.mechanics.storage import STORAGE as MECHANICS
from hcrl.runs.format import (
    FORMAT_VERSION,
    Manifest,
    Storage,
    damage_check,
    finished_manifest,
    read_manifest,
)

MANIFEST = "perception.json"


@dataclass(frozen=True, eq=False, kw_only=True)
class Perception(Dynamics):
    """What `fit_perception` returns for videos with depth. It serves wherever a `Dynamics` does.

    Attributes:
        step: the seconds between two of the states that it learnt from.
    """

    step: float

    @classmethod
    def of(cls, dynamics: Dynamics, step: float) -> "Perception":
        """`dynamics` with the length of its step."""
        own = {field.name: getattr(dynamics, field.name) for field in fields(Dynamics)}
        return cls(**own, step=step)


def _write_step(folder: epath.Path, run: Perception) -> None:
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "config": {"step": run.step}})


def _read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Perception:
    step = float(read_manifest(folder, MANIFEST)["config"]["step"])
    return Perception.of(DYNAMICS.read(folder, manifest, plugins), step)


STORAGE = Storage[Perception](
    kind=DYNAMICS.kind,
    arrays=DYNAMICS.arrays,
    describe=DYNAMICS.describe,
    read=_read,
    write_more=_write_step,
    marker=MANIFEST,
)


def restore(path: Location, *, plugins: Sequence[Plugin] = ()) -> EntityRun:
    """Open a run that `ask` can use.

    Args:
        path: the folder of `hcrl watch`, or of `hcrl dynamics` on videos.
        plugins: as in `hcrl.restore`.

    Returns:
        The run, as `hcrl.restore` gives it.

    Example:
        >>> run = perception.restore("runs/films")
    """
    manifest = finished_manifest(folder := as_path(path))
    if manifest["kind"] != DYNAMICS.kind:
        raise InputError(f"{folder} is no run of entities. Give one of videos, or leave it out.")
    storages: tuple[Storage[Any], ...] = STORAGE, ADAPTED, MECHANICS, DYNAMICS
    with damage_check(folder):
        storage = next(each for each in storages if (folder / each.marker).exists())
        return storage.read(folder, manifest, load_plugins(plugins))
