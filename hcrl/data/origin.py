"""What identifies generated data: its settings, since a GPU need not repeat its last bits."""

import json
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, NamedTuple

from hcrl.core.storage import digest


class Origin(NamedTuple):
    """A digest of the `settings` that some `arrays` were generated with, and one of each array."""

    settings: str
    arrays: tuple[str, ...]

    @classmethod
    def of(cls, settings: Any, arrays: Iterable[Any]) -> "Origin":
        described = json.dumps([version("hcrl"), settings], sort_keys=True, default=str)
        return cls(digest([described]), tuple(digest([each]) for each in arrays))


def identity(origin: Origin | None, arrays: Iterable[Any]) -> str | None:
    """A digest of `arrays`, in which the settings stand for those that are still as generated.

    None if the first is not: any change, by `replace`, by `take` or in place, makes it new data.
    """
    if origin is None:
        return None
    found = [digest([each]) for each in arrays]
    if found[0] not in origin.arrays:
        return None
    names = {each: f"{origin.settings} {i}" for i, each in enumerate(origin.arrays)}
    return digest(names.get(each, each) for each in found)
