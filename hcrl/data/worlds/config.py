"""Each generated world's settings."""

import math
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Declared, Setting, Settings, configure, with_defaults
from hcrl.data.worlds.graphs import format_graph
from hcrl.data.worlds.groupings import format_levels, parse_levels
from hcrl.data.worlds.sensors import ACTIVATIONS

_SEQUENCES = {
    "seed": Setting(0, "picks the graph, the mechanisms and the mixing; in a scene, the samples"),
    "sample_seed": Setting(0, "picks the noise and the targets, for the same system"),
    "levels": Setting("halves;single", "the groups intervened on together, coarse to fine"),
    "frames": Setting((10_000,), "rows of a sequence: one number, or one a level", least=2),
    "test_frames": Setting(3000, "independent rows in the test set", least=2),
    "triplets": Setting(1000, "triplets in the test set", least=1),
    "interventions": Setting(
        "perfect", "whether a target is cut off from its parents", choices=("perfect", "soft")
    ),
    "policy": Setting(
        "uniform",
        "a step targets one group or none, or each group independently",
        choices=("uniform", "independent"),
    ),
    "target_probability": Setting(0.15, "each group's chance under the independent policy", most=1),
    "false_positives": Setting(0.0, "share of the last level's steps with a false flag", most=1),
    "actions": Setting(False, "add the place of an arm, which decides the target, as actions"),
}
_RANDOM_PROCESS = _SEQUENCES | {
    "variables": Setting(6, "causal variables, named c0, c1 and so on", least=2),
    "graph": Setting("random", "or edges such as 0>1,1>1; in Python also a [parent][child] matrix"),
    "edge_probability": Setting(0.25, "of each edge of a random graph", most=1),
    "instantaneous_graph": Setting("", "edges within a step: none, `random`, or as for `graph`"),
}
_VORONOI = _RANDOM_PROCESS | {"size": Setting(32, "the image's side in pixels", least=4, most=1024)}
_SENSORS = _RANDOM_PROCESS | {
    "sensors": Setting(0, "how many, at least one a variable; 0 means two a variable"),
    "mixing": Setting("tanh", "the mixing network's activation", choices=tuple(ACTIVATIONS)),
    "noise": Setting(0.01, "as a share of each sensor's deviation"),
}
_SCENE = _SEQUENCES | {
    "size": Setting(64, "the image's side in pixels", least=4, most=512),
    "shear": Setting(0.0, "of x along y, in the last level and the test sets", least=-math.inf),
    "rotation": Setting(0.0, "of the xy-plane in degrees, after the shear", least=-math.inf),
}
_SCENE_DEFAULTS = {"frames": 20_000, "target_probability": 0.1}
_ENTITIES = {
    "seed": Setting(0, "picks the episodes"),
    "episodes": Setting(1000, "episodes for training", least=1),
    "test_episodes": Setting(200, "episodes in each held-out split", least=1),
    "interventions": Setting(2, "interventions asked about in each test episode", least=1),
    "steps": Setting(30, "the length of an episode", least=4),
}

SETTINGS: dict[str, Declared] = {
    "voronoi": with_defaults(_VORONOI, {"frames": 12_000}),
    "sensors": _SENSORS,
    "teapot": with_defaults(_SCENE, _SCENE_DEFAULTS | {"levels": "0,1,2|3,4|5,6,7,8;single"}),
    "shapes": with_defaults(_SCENE, _SCENE_DEFAULTS | {"levels": "0,1,2|3,4|5,6,7,8|9;single"}),
    "push": _ENTITIES,
    "stack": _ENTITIES,
    "chain": _ENTITIES,
    "si_blocks": with_defaults(_ENTITIES, {"steps": 20}),
    "collisions": with_defaults(_ENTITIES, {"steps": 40}),
    "workshop": with_defaults(_ENTITIES, {"steps": 40}),
}
WORLDS = "voronoi", "sensors", "teapot", "shapes"
# The worlds with a fixed scene, and how many variables each has.
SCENES = {"teapot": 9, "shapes": 10}
# These identify a world only where they are changed, so that older fingerprints stay valid.
OPTIONAL = {"instantaneous_graph": ""}


def world_settings(world: str) -> Declared:
    """The settings that `world` declares."""
    if world not in SETTINGS:
        raise InputError(f"There is no world {world!r}. Choose from: {', '.join(SETTINGS)}.")
    return SETTINGS[world]


def default_config(world: str) -> ConfigDict:
    """The default settings of a generated world.

    Args:
        world: a name that `generate` takes.

    Returns:
        A locked config.

    Example:
        >>> default_config("voronoi").size
        32
    """
    return configure(world_settings(world))


def identifying(config: ConfigDict) -> dict[str, Any]:
    """The settings that tell one generated world from another."""
    return {key: value for key, value in config.to_dict().items() if value != OPTIONAL.get(key)}


def resolve(world: str, settings: Settings) -> ConfigDict:
    """The config of a world of sequences, with its levels, lengths and sensors spelt out."""
    config = configure(world_settings(world), settings)
    if config.actions and config.policy != "uniform":
        raise InputError("An arm touches one group at a time, so actions need policy=uniform.")
    for key in ("graph", "instantaneous_graph"):
        if not isinstance(settings.get(key, ""), str):
            config[key] = format_graph(settings[key], config.variables, key)
    if isinstance(settings.get("levels"), list | tuple):
        config.levels = format_levels(settings["levels"])
    levels = parse_levels(config.levels, SCENES.get(world) or config.variables)
    config.levels = format_levels(levels)
    if len(config.frames) not in (1, len(levels)):
        raise InputError(
            f"Setting frames has {len(config.frames)} numbers for {len(levels)} levels. "
            "Give one number, or one for each level."
        )
    config.frames *= len(levels) // len(config.frames)
    if "sensors" in config:
        config.sensors = config.sensors or 2 * config.variables
        if config.sensors < config.variables:
            raise InputError(
                f"Setting sensors is {config.sensors}, too few to determine {config.variables} "
                f"variables. Use at least {config.variables}, or 0 for two a variable."
            )
    return config
