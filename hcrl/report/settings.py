"""The settings that each stage was trained with."""

from typing import Any, NamedTuple

from hcrl.core.settings import flatten
from hcrl.hercules.hierarchy import Run


class Table(NamedTuple):
    columns: list[str]
    rows: dict[str, list[str]]


def settings_tables(run: Run) -> list[Table]:
    """The run's and the autoencoder's settings; then the levels', which `refine` can change."""
    common = {
        key: [_text(value)] for key, value in flatten(run.config) if not key.startswith("level.")
    }
    levels = {
        f"level.{key}": [_text(run.varied.get(key, level.config[key])) for level in run.levels]
        for key in run.config.level
    }
    numbers = [f"Level {number}" for number in range(1, len(run.levels) + 1)]
    return [Table(["Value"], common), Table(numbers, levels)]


def _text(value: Any) -> str:
    """As `--set` takes it; a setting that a sweep varied has a value for each seed."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
