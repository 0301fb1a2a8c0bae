"""The kinds of trained run, and how the kind of a run or of a folder is found."""

from collections.abc import Sequence
from typing import Any

from hcrl.baselines.kind import KINDS as BASELINE_LEVELS
from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.storage import Location, as_path
from hcrl.run_kinds.entities import DYNAMICS, MECHANICS, PERCEPTION
from hcrl.run_kinds.structural import BRIDGE, STRUCTURAL
from hcrl.run_kinds.variables import HIERARCHY
from hcrl.runs.format import R, damage_check, finished_manifest
from hcrl.runs.kind import RunKind

# A special kind comes before the one that it extends.
_KINDS: tuple[RunKind[Any], ...] = (HIERARCHY, BRIDGE, STRUCTURAL, PERCEPTION, MECHANICS, DYNAMICS)


def kind_of(run: R) -> RunKind[R]:
    """The functions that serve `run`."""
    for kind in _KINDS:
        if isinstance(run, kind.run_type):
            return kind
    raise InputError(f"{run!r:.80} is not a run. Open a run's folder with hcrl.restore.")


def restore_as(wanted: type[R], path: Location, plugins: Sequence[Plugin] = ()) -> R:
    """Open a finished run, and refuse one that is not of the class `wanted`."""
    manifest = finished_manifest(folder := as_path(path))
    kind = next((kind for kind in _KINDS if kind.storage.holds(folder, manifest)), None)
    if kind is None:
        raise InputError(f"{folder} is a run of the kind {manifest['kind']!r}. Upgrade hcrl.")
    if not issubclass(kind.run_type, wanted):
        command = next(each.command for each in _KINDS[::-1] if issubclass(each.run_type, wanted))
        raise InputError(
            f"{folder} is a run of `hcrl {kind.command}`. Give one of `hcrl {command}`."
        )
    with damage_check(folder):
        return kind.storage.read(folder, manifest, load_plugins(plugins, BASELINE_LEVELS.values()))
