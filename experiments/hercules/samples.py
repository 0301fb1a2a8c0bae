"""A row's data. Rows share most of theirs, so the latest parts are kept."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from configs.tables.row import Row
from hcrl.data import Sequences, Triplets
from hcrl.data.worlds import default_config
from hcrl.data.worlds.config import resolve
from hcrl.data.worlds.system import System, build_system

_OF_THE_LAST_LEVEL = ("false_positives", "rotation", "shear")


@dataclass
class Samples:
    """Draws what `hcrl.generate` would, one part at a time."""

    latest: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def levels(self, row: Row) -> list[Sequences]:
        count = len(resolve(row.world, row.config.data.to_dict()).frames)
        return [self.level(row, number) for number in range(1, count + 1)]

    def level(self, row: Row, number: int) -> Sequences:
        """The paper's protocol changes the targets of the last level, and of no other."""
        settings = resolve(row.world, row.config.data.to_dict()).to_dict()
        groupings, frames = settings["levels"].split(";"), settings["frames"][number - 1]
        if number < len(groupings):
            defaults = default_config(row.world)
            settings |= {key: defaults[key] for key in _OF_THE_LAST_LEVEL if key in defaults}
        elif row.protocol == "paper":
            settings["policy"] = "independent"
        return self._drawn(
            f"level {number}",
            row.world,
            settings | {"levels": ";".join(groupings[:number]), "frames": frames},
            lambda system, seed: system.sequence(number, seed, system.unforced(frames)),
        )

    def tests(self, row: Row) -> tuple[Sequences, Triplets]:
        """The same for every method and protocol."""
        settings = row.config.data.to_dict() | {"frames": 2, "false_positives": 0.0}
        return self._drawn(
            "tests",
            row.world,
            settings,
            lambda system, seed: (system.independent(seed), system.triplets(seed)),
        )

    def _drawn(
        self, part: str, world: str, settings: dict[str, Any], draw: Callable[[System, int], Any]
    ) -> Any:
        if self.latest.get(part, (None,))[0] != (world, settings):
            self.latest.pop(part, None)
            config = resolve(world, settings)
            drawn = draw(build_system(world, config), config.sample_seed)
            self.latest[part] = (world, settings), drawn
        return self.latest[part][1]
