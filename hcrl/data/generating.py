"""`generate`: data with known causes, of either kind."""

from typing import Any

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import worlds
from hcrl.data.worlds import entities as entity_worlds


def generate(world: str, out: Location | None = None, **settings: Any) -> Any:
    """A `Benchmark` of sequences, or the `Episodes` of a world of entities; `out` also writes it.

    `settings` override the world's defaults, as Python values or as command-line text.
    """
    if world in entity_worlds.ENTITY_WORLDS:
        return entity_worlds.generate(world, out, settings)
    if world not in worlds.WORLDS:
        known = ", ".join((*worlds.WORLDS, *entity_worlds.ENTITY_WORLDS))
        raise InputError(f"There is no world {world!r}. Choose from: {known}.")
    return worlds.generate(world, out, **settings)
