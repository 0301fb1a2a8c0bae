"""A sweep's cells, and which of them can be trained together."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from hcrl.core.settings import flatten
from hcrl.data.worlds.config import OPTIONAL
from hcrl.encoders import objects, scene
from hcrl.runs.code import python_digest

# These change how a cell is run or labelled, and not its result.
_INCIDENTAL = "seeds", "wave", "scale", "checkpoint_seconds", "tensorboard"
# These count only where they are changed, so that results from before they existed are found.
_OPTIONAL = {
    **dict.fromkeys(("kind", "laws", "data.actions", "data.roles", "data.missing"), ""),
    **{"data.pixel_range": "", "data.timing": "", "data.side": 0, "plugins": ()},
    **dict.fromkeys(("autoencoder.stop_early", "level.stop_early"), True),
    **{f"data.{key}": value for key, value in OPTIONAL.items()},
    **{
        f"autoencoder.{key}": setting.default
        for key, setting in (objects.OWN_SETTINGS | scene.OWN_SETTINGS).items()
    },
}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def deciding(config: ConfigDict) -> dict[str, Any]:
    """The settings that decide a seed's result. Plug-ins count by their code."""
    found = {key: value for key, value in flatten(config) if key not in _INCIDENTAL}
    found["plugins"] = found["plugins"] and python_digest(found["plugins"])
    return {key: value for key, value in found.items() if value != _OPTIONAL.get(key)}


def is_vmapped(key: str, value: Any) -> bool:
    """A level's real-valued settings change no shape, so they can differ within one `vmap`."""
    return key.startswith("level.") and isinstance(value, float)


class Cell(NamedTuple):
    """One seed of one config. `data` is the fingerprint of its files, if it has any."""

    config: ConfigDict
    seed: int
    data: str

    @property
    def settings(self) -> dict[str, Any]:
        return deciding(self.config) | {"data.fingerprint": self.data}

    @property
    def name(self) -> str:
        return fingerprint([self.settings, self.seed])

    @property
    def program(self) -> str:
        """The same for cells that one compiled program can train."""
        return fingerprint({k: v for k, v in self.settings.items() if not is_vmapped(k, v)})


def by_program(cells: Iterable[Cell]) -> list[list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.program, []).append(cell)
    return list(groups.values())


def differing(settings: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """The settings in which the cells differ, with each cell's value."""
    keys = dict.fromkeys(key for each in settings for key in each)
    columns = {key: [each.get(key) for each in settings] for key in keys}
    return {key: values for key, values in columns.items() if len(set(map(str, values))) > 1}


def share(cells: Sequence[Cell], host: int, hosts: int) -> list[Cell]:
    """One host's cells: a contiguous part, so that it compiles few programs."""
    ordered = [cell for group in by_program(cells) for cell in group]
    return ordered[len(ordered) * host // hosts : len(ordered) * (host + 1) // hosts]
