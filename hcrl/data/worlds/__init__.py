"""Synthetic worlds whose causal variables, graph and counterfactuals are known."""

from typing import Literal, overload

from hcrl.core.storage import Location
from hcrl.data.worlds.benchmark import Benchmark, generate_sequences
from hcrl.data.worlds.config import SETTINGS, WORLDS, default_config
from hcrl.data.worlds.entities import ENTITY_WORLDS, Episodes, generate_episodes

__all__ = ["SETTINGS", "WORLDS", "Benchmark", "Episodes", "default_config", "generate"]

SequenceWorld = Literal["voronoi", "sensors", "teapot", "shapes"]
EntityWorld = Literal["push", "stack", "chain", "si_blocks", "collisions", "workshop"]


@overload
def generate(world: SequenceWorld, out: Location | None = ..., **settings: object) -> Benchmark: ...
@overload
def generate(world: EntityWorld, out: Location | None = ..., **settings: object) -> Episodes: ...
@overload
def generate(
    world: str, out: Location | None = ..., **settings: object
) -> Benchmark | Episodes: ...
def generate(world: str, out: Location | None = None, **settings: object) -> Benchmark | Episodes:
    """Make data whose causal variables, graph and counterfactuals are known.

    Args:
        world: "voronoi", "sensors", "teapot" or "shapes" for sequences; "push", "stack", "chain",
            "si_blocks", "collisions" or "workshop" for trajectories of entities.
        out: a folder to write the data to. The same call completes an interrupted one.
        **settings: changes to `default_config(world)`, as Python values or as command-line text.

    Returns:
        A `Benchmark` of sequences, or the `Episodes` of a world of entities.

    Example:
        >>> generate("sensors", variables=4, frames=100).levels[0].observations.shape
        (100, 8)
    """
    make = generate_episodes if world in ENTITY_WORLDS else generate_sequences
    return make(world, settings, out)
