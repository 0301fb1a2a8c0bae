"""Keys that run folders may hold under an earlier name."""

from collections.abc import Mapping
from typing import Any

_RENAMED = {
    "odds": "logit",
    "rivals": "exclusive",
    "doubts": "warnings",
    "foreseen_edge_f1": "predicted_edge_f1",
}
_EARLIER = {new: old for old, new in _RENAMED.items()}


def upgraded(record: Mapping[str, Any]) -> dict[str, Any]:
    """A stored record with today's keys. Its values, which may hold a user's names, are kept."""
    return {_RENAMED.get(key, key): value for key, value in record.items()}


def earlier_path(path: str) -> str:
    """An array's path as it was first stored. Digests sort by it, so that they stay the same."""
    return "/".join(_EARLIER.get(key, key) for key in path.split("/"))
