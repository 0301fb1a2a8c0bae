"""Push, Stack and Chain Reaction: scenes for MuJoCo, in metres, whose layouts vary."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hcrl.data.worlds.entities import engine
from hcrl.data.worlds.entities.simulator import Simulator, Thing, one_or_other, relative_mass

_KILOGRAMS = 0.1
Place = np.ndarray


def _towards(angle: float | np.ndarray) -> Place:
    return np.array([np.cos(angle), np.sin(angle)])


def _body(rng: np.random.Generator, split: str, kind: str, place: Place, **values: float) -> Thing:
    size = rng.uniform(0.05, 0.06) if kind == "domino" else rng.uniform(0.03, 0.04)
    friction = rng.uniform(*((0.1, 0.16) if split == "frictions" else (0.04, 0.1)))
    usual = {
        "x": place[0],
        "y": place[1],
        "z": engine.PUCK_HEIGHT / 2 if kind == "puck" else size,
        "size": size,
        "mass": _KILOGRAMS * relative_mass(rng, split) * (0.4 if kind == "domino" else 1),
        "friction": friction * {"domino": 8, "box": 2}.get(kind, 1),
        "heading": rng.uniform(0, np.pi),
    }
    return Thing("", kind, usual | values)


def _striker(rng: np.random.Generator, split: str, aim: Place, angle: float, speed: float) -> Thing:
    """A puck that slides in direction `angle` towards `aim`, and may miss it."""
    velocity = speed * _towards(angle + rng.normal(0, 0.18))
    place = aim - rng.uniform(0.15, 0.25) * _towards(angle)
    return _body(rng, split, "puck", place, vx=velocity[0], vy=velocity[1])


def _push(rng: np.random.Generator, split: str, steps: int, centre: Place) -> list[Thing]:
    """A driven pusher heads for a puck or a box, and swerves half way."""
    angle, (has_puck, has_box) = rng.uniform(0, 2 * np.pi), one_or_other(rng, split)
    turns = np.where(np.arange(steps) < steps // 2, rng.normal(0, 0.3), rng.normal(0, 0.7))
    forces = rng.uniform(0.4, 0.7) * engine.PUSHER_DAMPING * _towards(angle + turns).T
    start = centre - rng.uniform(0.12, 0.2) * _towards(angle)
    pusher = _body(rng, split, "pusher", start, z=0.03, size=0.02, mass=1.0)
    places = iter((centre, centre + 0.14 * _towards(angle + rng.normal(0, 0.5))))
    kinds = ["puck"] * has_puck + ["box"] * has_box
    return [pusher._replace(actions=forces), *(_body(rng, split, k, next(places)) for k in kinds)]


def _stack(rng: np.random.Generator, split: str, steps: int, centre: Place) -> list[Thing]:
    """A box drops on or beside another. Either a second follows it, or a puck strikes the base."""
    has_second, has_striker = one_or_other(rng, split)
    things, height = [_body(rng, split, "box", centre)], 0.0
    for _ in range(1 + has_second):
        height += rng.uniform(0.14, 0.24)
        offset = rng.uniform(0, 0.02) if rng.random() < 0.7 else rng.uniform(0.02, 0.16)
        place = centre + offset * _towards(rng.uniform(0, 2 * np.pi))
        things.append(_body(rng, split, "box", place, z=height))
    if has_striker:
        things.append(_striker(rng, split, centre, rng.uniform(0, 2 * np.pi), rng.uniform(0.6, 1)))
    return things


def _chain(rng: np.random.Generator, split: str, steps: int, centre: Place) -> list[Thing]:
    """A puck strikes a bent row of pucks, which ends in a domino or a box."""
    angle, (has_domino, has_box) = rng.uniform(0, 2 * np.pi), one_or_other(rng, split)
    things, place = [_striker(rng, split, centre, angle, rng.uniform(1.2, 1.7))], centre
    for kind in ["puck"] * int(rng.integers(2, 4)) + ["domino"] * has_domino + ["box"] * has_box:
        things.append(_body(rng, split, kind, place, heading=angle))
        angle += rng.normal(0, 0.2)
        place = place + rng.uniform(0.11, 0.15) * _towards(angle)
    return things


def _draw(
    layout: Callable[..., list[Thing]], rng: np.random.Generator, split: str, steps: int
) -> list[Thing]:
    """With twice the objects, two layouts stand side by side."""
    centre, things = rng.uniform(-0.3, 0.3, 2), list[Thing]()
    while not things or _overlap(things):
        things = layout(rng, split, steps, centre)
        if split == "objects":
            things += layout(rng, split, steps, centre + 0.3 * _towards(rng.uniform(0, 2 * np.pi)))
    kinds = [thing.kind for thing in things]
    return [t._replace(name=f"{t.kind}_{kinds[:i].count(t.kind)}") for i, t in enumerate(things)]


def _overlap(things: list[Thing]) -> bool:
    places = np.array([[thing.values[axis] for axis in "xyz"] for thing in things])
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    return bool((distances[np.triu_indices(len(things), 1)] < 0.1).any())


def _intervene(rng: np.random.Generator, things: list[Thing], steps: int) -> str:
    name = things[rng.integers(len(things))].name
    free = rng.choice([thing.name for thing in things if thing.kind != "pusher"])
    kick = f"{free}.v{rng.choice(['x', 'y'])}={rng.uniform(-0.5, 0.5):.2f}"
    options = f"remove {name}", f"{free}.mass*=3", f"{kick}@{rng.integers(steps // 2)}"
    return options[rng.integers(len(options))]


def _simulator(
    layout: Callable[..., list[Thing]], actions: tuple[str, ...], asked: str
) -> Simulator:
    return Simulator(
        features=engine.FEATURES,
        hidden=engine.HIDDEN,
        action_names=actions,
        splits=("masses", "frictions", "objects", "combinations"),
        draw=partial(_draw, layout),
        simulate=engine.simulate,
        intervene=_intervene,
        asked=dict.fromkeys(("puck", "box", "domino"), tuple(asked)),
    )


PUSH, STACK = _simulator(_push, ("x", "y"), "xy"), _simulator(_stack, (), "xyz")
CHAIN = _simulator(_chain, (), "xy")
