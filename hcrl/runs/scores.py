"""The latest scores of each level, or of the dynamics, kept in the run's folder for its report."""

import json
from typing import Any

from hcrl.errors import InputError
from hcrl.runs.files import Location, as_path, write_json


def keep_scores(folder: Location, scores: dict[str, Any]) -> None:
    name = f"level_{scores['level']}" if "level" in scores else "dynamics"
    write_json(as_path(folder) / "scores" / f"{name}.json", scores)


def kept_scores(folder: Location, pattern: str = "level_*.json") -> list[dict[str, Any]]:
    """In order of level. A score that was not finite is None."""
    found = []
    for path in (as_path(folder) / "scores").glob(pattern):
        try:
            found.append(json.loads(path.read_bytes()))
        except ValueError as error:
            raise InputError(f"{path} is damaged. Delete it, and evaluate again.") from error
    return sorted(found, key=lambda scores: scores.get("level", 0))
