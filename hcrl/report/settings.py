"""The settings that each stage was trained with."""

from typing import NamedTuple

from hcrl.core.settings import as_text, flatten
from hcrl.hercules.config import LEVEL_SETTINGS
from hcrl.hercules.hierarchy import Run


class Table(NamedTuple):
    columns: list[str]
    rows: dict[str, list[str]]


def settings_tables(run: Run) -> list[Table]:
    """The run's and the autoencoder's settings; then the levels', which `refine` can change."""
    common = {
        key: [as_text(value)] for key, value in flatten(run.config) if not key.startswith("level.")
    }
    used = [LEVEL_SETTINGS | dict(level.kind.settings) for level in run.levels]
    levels = {
        f"level.{key}": [
            as_text(run.varied.get(key, level.config[key])) if key in own else ""
            for level, own in zip(run.levels, used, strict=True)
        ]
        for key in sorted(set[str]().union(*used))
    }
    numbers = [f"Level {number}" for number in range(1, len(run.levels) + 1)]
    return [Table(["Value"], common), Table(numbers, levels)]
