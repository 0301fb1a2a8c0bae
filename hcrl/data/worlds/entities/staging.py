"""What each world looks like: its entities' colours and shapes, its solids, and its camera."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from hcrl.data.worlds.entities import blocks, collisions, engine
from hcrl.data.worlds.entities.casting import Camera, Solid, looking_at, upright
from hcrl.data.worlds.entities.simulator import Scenes, Thing
from hcrl.data.worlds.entities.video import CHARGES

COLOURS = {
    "red": (215, 40, 40),
    "blue": (45, 80, 225),
    "green": (35, 140, 45),
    "yellow": (245, 220, 40),
    "purple": (140, 45, 195),
    "cyan": (45, 210, 215),
    "brown": (135, 80, 30),
    "grey": (110, 110, 115),
}
SHAPES = ("ball", "cube", "cylinder")
_WALL, _WALL_COLOUR = 0.07, (90, 80, 70)


class Look(NamedTuple):
    """The words for an entity, and the heading of one whose world gives it none."""

    colour: str
    shape: str
    charge: str = "neutral"
    heading: float = 0.0


class Stage(NamedTuple):
    """How a world is filmed.

    Attributes:
        step, frames: the seconds, and the frames, from one step to the next.
        dress: a look for each entity of a scene. No two have the same colour and shape.
        record: the poses [episode, frame, entity, ...] of scenes, for so many steps.
        build: one episode's solids and camera, from its entities, looks and poses.
    """

    step: float
    frames: int
    dress: Callable[[np.random.Generator, list[Thing]], list[Look]]
    record: Callable[[Scenes, int], np.ndarray]
    build: Callable[[list[Thing], list[Look], np.ndarray], tuple[list[Solid], Camera]]


def _dress_discs(rng: np.random.Generator, things: list[Thing]) -> list[Look]:
    """A cube shows the camera two of its sides, wherever it is."""
    pairs: list[tuple[str, str]] = list(product(COLOURS, SHAPES))
    words = {value: key for key, value in CHARGES.items()}
    return [
        Look(*pairs[index], words[thing.values.get("charge", 0)], rng.uniform(0.7, 0.87))
        for thing, index in zip(things, map(int, rng.permutation(len(pairs))), strict=False)
    ]


def _build_discs(
    things: list[Thing], looks: list[Look], poses: np.ndarray
) -> tuple[list[Solid], Camera]:
    """A body stands within its disc, and a cube's corners touch the rim."""
    solids, edge = list[Solid](), collisions.HALF_SIDE + _WALL
    for axis, side in product((0, 1), (-edge, edge)):
        half, place = np.roll([_WALL, edge], axis), np.roll([side, 0], axis)
        solids.append(Solid(0, "box", _WALL_COLOUR, (*half, _WALL), (*place, _WALL)))
    for index, (thing, look) in enumerate(zip(things, looks, strict=True)):
        shape, build = {
            "ball": ("ball", np.ones(3)),
            "cube": ("box", np.full(3, np.sqrt(0.5))),
            "cylinder": ("cylinder", np.array([1, 1, 0.7])),
        }[look.shape]
        half = thing.values["radius"] * build
        place = np.insert(poses[:, index], 2, half[2], axis=1)
        turn, spot = upright(look.heading), CHARGES[look.charge]
        solids.append(Solid(index + 1, shape, COLOURS[look.colour], half, place, turn, spot))
    return solids, looking_at((0, 0, 0), edge)


def _dress_bodies(rng: np.random.Generator, things: list[Thing]) -> list[Look]:
    kinds = dict.fromkeys(thing.kind for thing in things)
    unused = {kind: rng.permutation(list(COLOURS)).tolist() for kind in kinds}
    return [Look(unused[thing.kind].pop(), thing.kind) for thing in things]


def _build_bodies(
    things: list[Thing], looks: list[Look], poses: np.ndarray
) -> tuple[list[Solid], Camera]:
    """The bodies are those of the simulation, and the camera takes in all their paths."""
    solids, places = list[Solid](), poses[:, : len(things), :3]
    for index, (thing, look) in enumerate(zip(things, looks, strict=True)):
        size, colour, height = thing.values["size"], COLOURS[look.colour], engine.PUCK_HEIGHT / 2
        shape, half = {
            "box": ("box", (size, size, size)),
            "domino": ("box", (size / 5, size / 2, size)),
        }.get(thing.kind, ("cylinder", (size, size, height)))
        place, turn = places[:, index], poses[:, index, 3:].reshape(-1, 3, 3)
        solids.append(Solid(index + 1, shape, colour, half, place, turn))
        if thing.kind == "pusher":
            top = place + np.array([0, 0, height])
            solids.append(Solid(index + 1, "ball", colour, (size, size, size), top))
    centre = (places.min((0, 1)) + places.max((0, 1))) / 2
    return solids, looking_at(centre, np.linalg.norm(places - centre, axis=-1).max() + 0.08)


def _dress_agents(rng: np.random.Generator, things: list[Thing]) -> list[Look]:
    """A goal and a belief take the colour of their agent."""
    colours = list(COLOURS)
    return [
        Look(colours[thing.values.get("rank", thing.values.get("colour", 0))], thing.kind)
        for thing in things
    ]


def _build_agents(
    things: list[Thing], looks: list[Look], poses: np.ndarray
) -> tuple[list[Solid], Camera]:
    """Height shows food, and a white spot the flag. Minds and norms are not seen."""
    solids, middle = list[Solid](), (blocks.SIDE - 1) / 2
    for index, (thing, look) in enumerate(zip(things, looks, strict=True)):
        if thing.kind in ("block", "agent"):
            x, y, stock, flag = poses[:, index, :4].T
            # Those who share a cell stand side by side: blocks at its front, and agents behind.
            is_block, number = thing.kind == "block", int(thing.name.rpartition("_")[2])
            across = (number % 3 - 1) * 0.32
            along = (number // 3) * 0.25 + (-0.35 if is_block else 0.1)
            height = 0.08 + 0.03 * stock
            half = np.stack(np.broadcast_arrays(0.15, 0.15, height), 1)
            place = np.stack([x + across, y + along, height], 1)
            shape = "box" if is_block else "cylinder"
            solids.append(Solid(index + 1, shape, COLOURS[look.colour], half, place, spot=flag))
    return solids, looking_at((middle, middle, 0), middle + 0.6)


_TABLETOP = Stage(
    engine.TICK * engine.TICKS, engine.FRAMES, _dress_bodies, engine.record, _build_bodies
)
STAGES = {
    **dict.fromkeys(("push", "stack", "chain"), _TABLETOP),
    "si_blocks": Stage(1.0, 1, _dress_agents, blocks.record, _build_agents),
    "collisions": Stage(
        collisions.STEP, collisions.FRAMES, _dress_discs, collisions.record, _build_discs
    ),
}
