"""Each world's settings, their defaults and their limits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import override
from hcrl.data.worlds.graphs import format_graph
from hcrl.data.worlds.groupings import format_levels, parse_levels
from hcrl.data.worlds.sensors import ACTIVATIONS

_SHARED = {
    "seed": 0,
    "sample_seed": 0,
    "test_frames": 3000,
    "triplets": 1000,
    "interventions": "perfect",
    "policy": "uniform",
    "target_probability": 0.15,
    "false_positives": 0.0,
    "actions": False,
}
_RANDOM = {"variables": 6, "levels": "halves;single", "graph": "random", "edge_probability": 0.25}
_SCENE = {"frames": (20_000,), "size": 64, "rotation": 0.0, "shear": 0.0, "target_probability": 0.1}
_OWN: dict[str, dict[str, Any]] = {
    "voronoi": _RANDOM | {"frames": (12_000,), "size": 32},
    "sensors": _RANDOM | {"frames": (10_000,), "sensors": 0, "mixing": "tanh", "noise": 0.01},
    "teapot": _SCENE | {"levels": "0,1,2|3,4|5,6,7,8;single"},
    "shapes": _SCENE | {"levels": "0,1,2|3,4|5,6,7,8|9;single"},
}
# The worlds with a fixed scene, and how many variables each has.
SCENES = {"teapot": 9, "shapes": 10}
_CHOICES = {
    "interventions": ("perfect", "soft"),
    "policy": ("uniform", "independent"),
    "mixing": tuple(ACTIVATIONS),
}
_MINIMA = {
    "seed": 0,
    "sample_seed": 0,
    "variables": 2,
    "frames": 2,
    "test_frames": 2,
    "triplets": 1,
    "size": 4,
    "noise": 0,
}
# Without a scene, and with one, whose meshes are diced finer for more pixels.
MOST_PIXELS = 1024, 512
_SHARES = ("target_probability", "false_positives", "edge_probability")

WORLDS = tuple(_OWN)


def default_config(world: str) -> ConfigDict:
    """The locked default settings of `world`."""
    if world not in WORLDS:
        raise InputError(f"There is no world {world!r}. Choose from: {', '.join(WORLDS)}.")
    return ConfigDict(_SHARED | _OWN[world]).lock()


def resolve(world: str, settings: Mapping[str, Any]) -> ConfigDict:
    """Apply and check `settings`, and spell out the levels, their lengths and the sensor count."""
    config = override(default_config(world), settings)
    _check_values(world, config)
    if not isinstance(settings.get("graph", ""), str):
        config.graph = format_graph(settings["graph"], config.variables)
    if isinstance(settings.get("levels"), list | tuple):
        config.levels = format_levels(settings["levels"])
    levels = parse_levels(config.levels, SCENES.get(world) or config.variables)
    config.levels = format_levels(levels)
    config.frames = _frames_per_level(config.frames, len(levels))
    if "sensors" in config:
        config.sensors = _sensor_count(config.sensors, config.variables)
    return config


def _check_values(world: str, config: ConfigDict) -> None:
    if config.actions and config.policy != "uniform":
        raise InputError("An arm touches one group at a time, so actions need policy=uniform.")
    for key, value in config.items():
        if key in _CHOICES and value not in _CHOICES[key]:
            raise InputError(
                f"Setting {key} is {value!r}. Choose from: {', '.join(_CHOICES[key])}."
            )
        if key in _MINIMA and min(np.ravel(value), default=math.inf) < _MINIMA[key]:
            raise InputError(f"Setting {key} is {value}, but must be at least {_MINIMA[key]}.")
        if key == "size" and value > (most := MOST_PIXELS[world in SCENES]):
            raise InputError(f"Setting size is {value}, above the limit of {most} pixels.")
        if key in _SHARES and not 0 <= value <= 1:
            raise InputError(f"Setting {key} is {value}, but must be between 0 and 1.")


def _frames_per_level(frames: tuple[int, ...], levels: int) -> tuple[int, ...]:
    if len(frames) not in (1, levels):
        raise InputError(
            f"Setting frames has {len(frames)} numbers for {levels} levels. "
            "Give one number, or one for each level."
        )
    return frames * (levels // len(frames))


def _sensor_count(sensors: int, variables: int) -> int:
    if sensors != 0 and sensors < variables:
        raise InputError(
            f"Setting sensors is {sensors}, too few to determine {variables} variables. "
            f"Use at least {variables}, or 0 for two a variable."
        )
    return sensors or 2 * variables
