"""The kinds of trained run, and how the kind of a run or of a folder is found.

A kind is imported when a run of it is met, since together they take seconds to load.
"""

from __future__ import annotations

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.storage import Location, as_path

if TYPE_CHECKING:
    from hcrl.runs.format import R
    from hcrl.runs.kind import RunKind


class Listing(NamedTuple):
    """What tells a kind apart before it is imported.

    Attributes:
        place: of its `RunKind` in this package, as MODULE:NAME.
        run_type: the name of its runs' class.
        stored, marker: the `kind` and the `marker` of its `Storage`.
    """

    place: str
    run_type: str
    stored: str
    marker: str = "run.json"

    def load(self) -> RunKind[Any]:
        return resolve_name(f"{__name__}.{self.place}")


# A special kind comes before the one that it extends.
KINDS = (
    Listing("variables:HIERARCHY", "Run", "hercules"),
    Listing("bridge:BRIDGE", "Bridge", "bridge"),
    Listing("structural:STRUCTURAL", "StructuralModel", "structural model"),
    Listing("perception:PERCEPTION", "Perception", "hcp-dcnet", "perception.json"),
    Listing("adapted:ADAPTED", "Adapted", "hcp-dcnet", "adapted.npz"),
    Listing("rules:RULES", "Rules", "hcp-dcnet", "rules.npz"),
    Listing("mechanics:MECHANICS", "Mechanics", "hcp-dcnet", "mechanics.npz"),
    Listing("entities:DYNAMICS", "Dynamics", "hcp-dcnet"),
)


def kind_of(run: R) -> RunKind[R]:
    """The functions that serve `run`."""
    classes = {each.__name__ for each in type(run).__mro__}
    for kind in (each.load() for each in KINDS if each.run_type in classes):
        if isinstance(run, kind.run_type):
            return kind
    raise InputError(f"{run!r:.80} is not a run. Open a run's folder with hcrl.restore.")


def restore_as(wanted: type[R], path: Location, plugins: Sequence[Plugin] = ()) -> R:
    """Open a finished run, and refuse one that is not of the class `wanted`."""
    from hcrl.runs.format import damage_check, finished_manifest

    manifest = finished_manifest(folder := as_path(path))
    alike = (each for each in KINDS if each.stored == manifest["kind"])
    kind = next((each.load() for each in alike if (folder / each.marker).exists()), None)
    if kind is None:
        raise InputError(f"{folder} is a run of the kind {manifest['kind']!r}. Upgrade hcrl.")
    if not issubclass(kind.run_type, wanted):
        kinds = (each.load() for each in KINDS[::-1])
        command = next(each.command for each in kinds if issubclass(each.run_type, wanted))
        raise InputError(
            f"{folder} is a run of `hcrl {kind.command}`. Give one of `hcrl {command}`."
        )
    with damage_check(folder):
        return kind.storage.read(folder, manifest, load_plugins(plugins))
