"""The workshop: contacts change functions, which raise events, which trigger rules for agents.

It has entities for each layer of HCP-DCNet's Definition 2. Agents and balls are bodies; switches,
containers and doors have a function; delays and sequences are events; errands and stops are rules.
Entities refer to each other by `label`, and 0 refers to none. Every law reads the present step
alone, and nothing is hidden. Time is in steps.

The world is frozen: results are compared across versions, so its laws and draws must not change.
"""

from typing import Any, NamedTuple

import numpy as np

from hcrl.data.trajectories.edits import Edits
from hcrl.data.worlds.entities.simulator import Scenes, Simulator, Thing, one_or_other

FEATURES = (
    *("x", "y", "vx", "vy", "on", "count", "goal"),
    *("radius", "label", "signal", "after", "duration", "subject"),
)
RADII = {"agent": 0.35, "ball": 0.3, "switch": 0.4, "container": 0.4, "door": 0.4}
DRIVE, DRAG, FRICTION, RESTITUTION, FAINTEST = 0.3, 0.5, 0.03, 0.5, 0.01
_KINDS = (*RADII, "delay", "sequence", "errand", "stop")
_PLACE, _VELOCITY, _ON, _COUNT, _GOAL = slice(0, 2), slice(2, 4), 4, 5, 6
_CENTRE, _HALF_BAY, _APART = np.array([7.0, 4.5]), np.array([2.8, 3.3]), 1.1
_LABELS, _MOST_ENTITIES = 24, 30


class _Plan:
    """A scene while it is drawn. Places are counted from the middle of the bay."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.things = rng, list[Thing]()
        self._labels = iter((rng.permutation(_LABELS) + 1).tolist())
        self._taken = np.zeros((0, 2))

    def add(self, kind: str, place: np.ndarray | None = None, **values: Any) -> int:
        """The new entity's label. Nothing refers to a door or a rule, so those have none."""
        values["label"] = 0 if kind in ("door", "errand", "stop") else next(self._labels)
        if place is not None:
            x, y = (_CENTRE + place).round(3)
            values |= {"x": x, "y": y, "radius": RADII[kind]}
        number = sum(thing.kind == kind for thing in self.things)
        self.things.append(Thing(f"{kind}_{number}", kind, values))
        return values["label"]

    def free_places(self, *distances: float) -> np.ndarray:
        """Places in the bay and clear of all others, at these distances along a random line."""
        while True:
            start, angle = self.rng.uniform(-_HALF_BAY, _HALF_BAY), self.rng.uniform(0, 2 * np.pi)
            places = start + np.outer(distances, [np.cos(angle), np.sin(angle)])
            gaps = np.linalg.norm(places[:, None] - self._taken, axis=-1)
            if (np.abs(places) <= _HALF_BAY).all() and (gaps > _APART).all():
                self._taken = np.concatenate([self._taken, places])
                return places

    def free_place(self) -> np.ndarray:
        return self.free_places(0)[0]

    def pick(self, labels: list[int]) -> int:
        return labels[self.rng.integers(len(labels))]

    def delay(self, signal: int, longest: int) -> int:
        return self.add("delay", signal=signal, duration=self.rng.integers(1, longest + 1))

    def sequence(self, earlier: int, later: int) -> int:
        """One in four asks for the order that is less likely."""
        after, signal = (later, earlier) if self.rng.random() < 0.25 else (earlier, later)
        return self.add("sequence", after=after, signal=signal)


def draw(rng: np.random.Generator, split: str, steps: int) -> list[Thing]:
    plan, side = _Plan(rng), int(rng.choice([-1, 1]))
    has_sequence, has_stop = one_or_other(rng, split)
    sides = (side, -side) if split == "objects" else (side,)
    # Lines are placed first, while the bay has room for them.
    lines = [plan.free_places(0, *np.cumsum(rng.uniform((1.3, 1.3), (2, 2.4)))) for _ in sides]
    for side, line in zip(sides, lines, strict=True):
        rounds = 3 if split == "chains" else 1 + int(rng.random() < 0.7)
        _add_crew(plan, line, side, rounds, has_sequence=has_sequence, has_stop=has_stop)
    return plan.things


def _add_crew(
    plan: _Plan, line: np.ndarray, side: int, rounds: int, *, has_sequence: bool, has_stop: bool
) -> None:
    """Two agents, and a chain of so many rounds of switch, event and errand.

    The first agent walks to the first switch, or kicks the ball at it, along `line`. The second
    empties the near container. The last errand leads to the far container, behind the door.
    """
    rng = plan.rng
    kicks = rng.random() < 0.5
    ball = plan.add("ball", line[1] + rng.normal(0, 0.12, 2) if kicks else plan.free_place())
    places = [line[2], *(plan.free_place() for _ in range(rounds - 1))]
    switches = [plan.add("switch", place) for place in places]
    near = plan.add("container", plan.free_place(), count=rng.integers(1, 5))
    behind = np.array([side * rng.uniform(5.2, 5.8), rng.uniform(-_HALF_BAY[1], _HALF_BAY[1])])
    far = plan.add("container", behind, count=rng.integers(1, 5))
    agents = [
        plan.add("agent", line[0], goal=ball if kicks else switches[0]),
        plan.add("agent", plan.free_place(), goal=near),
    ]
    # In the order in which they tend to come on.
    signals = [switches[0], near, *switches[1:]]
    ordered, walker = rng.integers(rounds) if has_sequence else -1, 0
    for index, (switch, goal) in enumerate(zip(switches, [*switches[1:], far], strict=True)):
        if index != ordered:
            event = plan.delay(switch, 4)
        elif index == 0:
            event = plan.sequence(switch, near)
        else:
            event = plan.sequence(plan.pick(signals[: index + 1]), switch)
        walker ^= int(rng.random() < 0.7)
        plan.add("errand", signal=event, subject=agents[walker], goal=goal)
    doorway = np.array([side * rng.uniform(3.7, 4.1), 0])
    plan.add("door", doorway, signal=plan.delay(plan.pick(signals), 10))
    if has_stop:
        if has_sequence:
            earlier, later = np.sort(rng.permutation(len(signals))[:2])
            event = plan.sequence(signals[earlier], signals[later])
        else:
            event = plan.delay(plan.pick(signals), 10)
        plan.add("stop", signal=event, subject=plan.pick(agents))


class _Effects(NamedTuple):
    """What each source does to each target, as [episode, source, target].

    Attributes:
        push: the change of velocity, with a last axis for x and y.
        turns_on, counts: whether `on` becomes 1, and what is added to `count`.
        ends_goal, orders: whether `goal` becomes 0, and the new `goal` or 0.
    """

    push: np.ndarray
    turns_on: np.ndarray
    counts: np.ndarray
    ends_goal: np.ndarray
    orders: np.ndarray

    @property
    def graph(self) -> np.ndarray:
        changes = self.turns_on | (self.counts != 0) | self.ends_goal | (self.orders > 0)
        return changes | (self.push[..., 0] != 0) | (self.push[..., 1] != 0)


def simulate(scenes: Scenes, edits: Edits) -> tuple[np.ndarray, np.ndarray]:
    exists = ~np.isnan(scenes.values[..., 0]) & ~edits.removed
    kinds = {kind: exists & (scenes.kinds == kind) for kind in _KINDS}
    pairs = exists[:, :, None] & exists[:, None] & ~np.eye(exists.shape[1], dtype=bool)
    state, states, graphs = np.nan_to_num(scenes.values), [], []
    for step in range(edits.scale.shape[1]):
        state = edits.scale[:, step] * state + edits.shift[:, step]
        states.append(np.where(exists[..., None], state, np.nan))
        coasting = _coasting(state, kinds)
        effects = _between(state, kinds, coasting, pairs & ~edits.cut[:, step])
        graphs.append(effects.graph)
        state = _advanced(state, kinds, coasting, effects)
    return np.stack(states, 1), np.stack(graphs[:-1], 1)


def _coasting(state: np.ndarray, kinds: dict[str, np.ndarray]) -> np.ndarray:
    """The next velocity of a body that is left alone. Nothing else moves."""
    velocity = state[..., _VELOCITY]
    speed = np.sqrt((velocity**2).sum(-1))
    rolling = np.maximum(speed - FRICTION, 0) / np.maximum(speed, FRICTION)
    return velocity * (kinds["agent"] * (1 - DRAG) + kinds["ball"] * rolling)[..., None]


def _between(
    state: np.ndarray, kinds: dict[str, np.ndarray], coasting: np.ndarray, allowed: np.ndarray
) -> _Effects:
    columns = dict(zip(FEATURES, np.moveaxis(state, -1, 0).copy(), strict=True))
    columns |= kinds | {"on": columns["on"] > 0.5, "body": kinds["agent"] | kinds["ball"]}
    source = {name: values[:, :, None] for name, values in columns.items()}
    target = {name: values[:, None] for name, values in columns.items()}
    dx, dy = target["x"] - source["x"], target["y"] - source["y"]
    distance = np.maximum(np.sqrt(dx**2 + dy**2), 1e-9)
    reach = source["radius"] + target["radius"]
    nx, ny, gap = dx / distance, dy / distance, distance - reach

    def named_by(feature: str) -> np.ndarray:
        return (source["label"] > 0) & (source["label"] == target[feature])

    # Physics. Bodies that would overlap by the next step bounce, and an agent is drawn to its goal.
    closing = (source["vx"] - target["vx"]) * nx + (source["vy"] - target["vy"]) * ny
    bounce = ((1 + RESTITUTION) * np.maximum(closing, 0) + np.maximum(-gap, 0)) / 2
    hits = source["body"] & target["body"] & (closing > gap) & (bounce > FAINTEST) & allowed
    wants = named_by("goal") & target["agent"] & ~target["on"]
    outward = hits * bounce - DRIVE * (wants & (gap > 0) & allowed)
    # A shut door spans the room. It takes from a body's velocity what would carry it inside.
    away = np.where(dx < 0, -1.0, 1.0)
    depth = reach - np.abs(dx) - away * coasting[:, None, :, 0]
    blocks = source["door"] & ~source["on"] & target["body"] & (depth > FAINTEST) & allowed
    push = np.stack([outward * nx + blocks * away * depth, outward * ny], -1)

    # Functions. A body presses a switch, and an agent takes a part from the container it wants.
    turns_on = source["body"] & target["switch"] & (gap <= 0)
    gives = wants & source["container"] & (gap <= 0) & (source["count"] > 0)
    counts = 1.0 * gives - gives.swapaxes(1, 2)

    # Events. A sequence is armed at count 1, and spoilt for good at a higher one.
    signalled, is_fresh = named_by("signal") & source["on"], target["count"] == 0
    counts += signalled & target["delay"] & (target["count"] < target["duration"])
    counts += (target["sequence"] & is_fresh) * (2 * signalled + (named_by("after") & source["on"]))
    turns_on |= signalled & target["sequence"] & (target["count"] == 1)

    # Rules, and doors. Of two errands for one agent in one step, that with the higher goal counts.
    turns_on |= signalled & (target["door"] | target["stop"] | (target["errand"] & is_fresh))
    binds = source["on"] & target["agent"] & (source["subject"] == target["label"]) & allowed
    turns_on |= binds & source["stop"]
    orders = (binds & source["errand"] & (source["goal"] != target["goal"])) * source["goal"]
    return _Effects(
        push=push,
        turns_on=turns_on & ~target["on"] & allowed,
        counts=counts * allowed,
        ends_goal=hits & wants & source["ball"],
        orders=orders * (orders == orders.max(1, keepdims=True)),
    )


def _advanced(
    state: np.ndarray, kinds: dict[str, np.ndarray], coasting: np.ndarray, effects: _Effects
) -> np.ndarray:
    """The next state, from the effects and what each entity does by itself."""
    is_on, count = state[..., _ON] > 0.5, state[..., _COUNT]
    is_due = kinds["delay"] & (count >= state[..., FEATURES.index("duration")])
    is_empty, is_spent = kinds["container"] & (count <= 0), kinds["errand"] & is_on
    order, goal = effects.orders.max(1), state[..., _GOAL] * ~effects.ends_goal.any(1)
    after = state.copy()
    after[..., _VELOCITY] = coasting + effects.push.sum(1)
    after[..., _PLACE] += after[..., _VELOCITY]
    after[..., _ON] = (is_on | is_due | is_empty | effects.turns_on.any(1)) & ~is_spent
    after[..., _COUNT] = np.maximum(count + effects.counts.sum(1) + is_spent, 0)
    after[..., _GOAL] = np.where(order > 0, order, goal)
    return after


def intervene(rng: np.random.Generator, things: list[Thing], steps: int) -> str:
    """Four in five are on a body or a switch, where the chains begin."""

    def pick(*kinds: str) -> Thing:
        chosen = [thing for thing in things if thing.kind in kinds]
        return chosen[rng.integers(len(chosen))]

    def moved(thing: Thing) -> str:
        x, y = _CENTRE + rng.uniform(-_HALF_BAY, _HALF_BAY)
        return f"{thing.name}.x={x:.2f}; {thing.name}.y={y:.2f}"

    options = {
        f"remove {pick('agent').name}": 0.2,
        f"remove {pick('ball').name}": 0.15,
        moved(pick("ball")): 0.15,
        moved(pick("agent")): 0.15,
        f"{pick('switch').name}.on=1@{rng.integers(steps // 4)}": 0.15,
        f"{pick('delay').name}.duration={rng.integers(1, 11)}": 0.08,
        f"remove {pick('errand', 'stop', 'door').name}": 0.12,
    }
    return str(rng.choice(list(options), p=list(options.values())))


WORKSHOP = Simulator(
    features=FEATURES,
    hidden=(),
    action_names=(),
    splits=("chains", "objects", "combinations"),
    draw=draw,
    simulate=simulate,
    intervene=intervene,
    asked={"agent": ("x", "y", "count")},
    most_values=_MOST_ENTITIES * len(FEATURES),
)
