"""Discs in a walled square, in the manner of CLEVRER. Some are charged, and some rough.

Masses and frictions are hidden. Time is in steps of 0.1 s, each taken in ten parts.
"""

import numpy as np

from hcrl.data.trajectories.edits import Edits
from hcrl.data.worlds.entities.simulator import (
    Scenes,
    Simulator,
    Thing,
    one_or_other,
    relative_mass,
)

HALF_SIDE, STEP, PARTS, FRAMES = 5.0, 0.1, 10, 2
RESTITUTION, COULOMB, RANGE = 0.9, 2.5, 2.5
_POSITION, _VELOCITY, _RADIUS, _CHARGE, _MASS, _FRICTION = slice(0, 2), slice(2, 4), 4, 5, 6, 7


def draw(rng: np.random.Generator, split: str, steps: int) -> list[Thing]:
    count = int(rng.integers(4, 7)) * (2 if split == "objects" else 1)
    has_charges, is_rough = one_or_other(rng, split)
    places: list[np.ndarray] = []
    while len(places) < count:
        place = rng.uniform(-4.2, 4.2, 2)
        if all(np.linalg.norm(place - other) > 1.4 for other in places):
            places.append(place)
    things = []
    for index, place in enumerate(places):
        heading = rng.normal(0, 1.5, 2) - place
        speed = rng.uniform(0.8, 2.2) * (index < 2 or rng.random() < 0.7)
        velocity = speed * heading / np.linalg.norm(heading)
        values = dict(zip(("x", "y", "vx", "vy"), (*place, *velocity), strict=True))
        values |= {"radius": rng.uniform(0.35, 0.55), "mass": relative_mass(rng, split)}
        if has_charges and index in (1, 2):
            values["charge"] = rng.choice([-1.0, 1.0])
        if is_rough or split == "frictions":
            values["friction"] = rng.uniform(*((0.4, 0.7) if split == "frictions" else (0.1, 0.4)))
        things.append(Thing(f"ball_{index}", "", values))
    return things


def simulate(scenes: Scenes, edits: Edits) -> tuple[np.ndarray, np.ndarray]:
    state, steps = scenes.values.copy(), edits.scale.shape[1]
    exists = ~np.isnan(state[..., 0]) & ~edits.removed
    state[~exists] = 1
    pairs = exists[:, :, None] & exists[:, None] & ~np.eye(exists.shape[1], dtype=bool)
    states, graphs = [], []
    for step in range(steps):
        state = edits.scale[:, step] * state + edits.shift[:, step]
        states.append(np.where(exists[..., None], state, np.nan))
        graphs.append(_advance(state, pairs & ~edits.cut[:, step]))
    return np.stack(states, 1), np.stack(graphs[:-1], 1)


def record(scenes: Scenes, steps: int) -> np.ndarray:
    """The places [episode, frame, entity, 2], at `FRAMES` frames a step."""
    state, exists = np.nan_to_num(scenes.values, nan=1), ~np.isnan(scenes.values[..., 0])
    pairs = exists[:, :, None] & exists[:, None] & ~np.eye(exists.shape[1], dtype=bool)
    places = [state[..., _POSITION].copy()]
    for _ in range(steps - 1):
        _advance(state, pairs, places)
    return np.stack(places[:: PARTS // FRAMES], 1)


def _advance(
    state: np.ndarray, pairs: np.ndarray, places: list[np.ndarray] | None = None
) -> np.ndarray:
    """Move `state` one step on, in place, and return who acted on whom.

    `places` gains the positions after each part.
    """
    position, velocity = state[..., _POSITION], state[..., _VELOCITY]
    radius, charge, mass = state[..., _RADIUS], state[..., _CHARGE], state[..., _MASS]
    reach = radius[:, :, None] + radius[:, None]
    share = mass[:, :, None] / (mass[:, :, None] + mass[:, None])
    normal, distance = _separation(position)
    product = charge[:, :, None] * charge[:, None]
    acted = pairs & (product != 0) & (distance < RANGE)
    force = ((acted * COULOMB * product / distance)[..., None] * normal).sum(1)
    for _ in range(PARTS):
        velocity += force / mass[..., None] * (STEP / PARTS)
        speed = np.sqrt((velocity**2).sum(-1))
        slowed = np.maximum(speed - state[..., _FRICTION] * (STEP / PARTS), 0)
        velocity *= (slowed / np.maximum(speed, 1e-12))[..., None]
        position += velocity * (STEP / PARTS)
        normal, distance = _separation(position)
        closing = ((velocity[:, :, None] - velocity[:, None]) * normal).sum(-1)
        hits = pairs & (distance < reach) & (closing > 0)
        velocity += (((1 + RESTITUTION) * hits * share * closing)[..., None] * normal).sum(1)
        outside = np.abs(position) + radius[..., None] > HALF_SIDE
        velocity[outside & (position * velocity > 0)] *= -RESTITUTION
        acted |= hits
        if places is not None:
            places.append(position.copy())
    return acted


def _separation(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction and the distance [episode, source, target] from each disc to each."""
    offset = position[:, None] - position[:, :, None]
    distance = np.maximum(np.sqrt((offset**2).sum(-1)), 1e-9)
    return offset / distance[..., None], distance


def intervene(rng: np.random.Generator, things: list[Thing], steps: int) -> str:
    name = things[rng.integers(len(things))].name
    options = [f"remove {name}", f"{name}.mass{rng.choice(['*', '/'])}=3"]
    options += [f"{thing.name}.charge=0" for thing in things if thing.values.get("charge")][:1]
    return options[rng.integers(len(options))]


COLLISIONS = Simulator(
    features=("x", "y", "vx", "vy", "radius", "charge"),
    hidden=("mass", "friction"),
    action_names=(),
    splits=("masses", "frictions", "objects", "combinations"),
    draw=draw,
    simulate=simulate,
    intervene=intervene,
    asked={"": ("x", "y")},
    mutual=True,
)
