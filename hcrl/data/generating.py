"""`generate`: data with known causes, of either kind."""

from typing import Any

from hcrl.data import arenas, worlds
from hcrl.errors import InputError
from hcrl.storage import Location


def generate(world: str, out: Location | None = None, **settings: Any) -> Any:
    """A `Benchmark` of sequences, or the `Episodes` of a world of entities; `out` also writes it.

    `settings` override the world's defaults, as Python values or as command-line text.
    """
    if world in arenas.ARENAS:
        return arenas.generate(world, out, settings)
    if world not in worlds.WORLDS:
        known = ", ".join((*worlds.WORLDS, *arenas.ARENAS))
        raise InputError(f"There is no world {world!r}. Choose from: {known}.")
    return worlds.generate(world, out, **settings)
