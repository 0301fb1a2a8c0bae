"""SI-Blocks: agents on a grid go where they believe their block of food to be.

Each agent has a goal and a belief, which are entities with its `owner`. Blocks are pushed about
unseen, so beliefs go stale. Agents share food, make way, and take turns by rank; a norm makes those
who hoard rest. All rules read one step and add up into the next.
"""

from typing import Any

import numpy as np

from hcrl.data.trajectories.edits import Edits
from hcrl.data.worlds.entities.simulator import Scenes, Simulator, Thing, one_or_other

SIDE, MOST_STOCK = 7, 8
FEATURES = ("x", "y", "stock", "flag", "owner", "colour", "rank", "fairness", "limit")
_PLACE, _STOCK, _FLAG, _CHANGING = slice(0, 2), 2, 3, 4
_HIGHEST = np.array([SIDE - 1, SIDE - 1, MOST_STOCK, 1])


def draw(rng: np.random.Generator, split: str, steps: int) -> list[Thing]:
    many = 2 if split == "objects" else 1
    agents, blocks = int(rng.integers(2, 4)) * many, 2 * many
    is_fair, is_ruled = one_or_other(rng, split)
    is_new = split == "norms"
    fairness = int(rng.choice([3] if is_new else [2, 4])) * is_fair
    owners, colours = rng.permutation(12) + 1, rng.permutation(6)[:blocks] + 1

    def place() -> dict[str, Any]:
        return dict(zip("xy", rng.integers(0, SIDE, 2), strict=True))

    things = []
    for index, colour in enumerate(colours):
        pushes = np.zeros((steps, 2))
        for step in np.flatnonzero(rng.random(steps) < 0.12):
            pushes[step, rng.integers(2)] = rng.choice([-1, 1])
        values = place() | {"stock": rng.integers(1, 5), "colour": colour}
        things.append(Thing(f"block_{index}", "block", values, pushes))
    for index, rank in enumerate(rng.permutation(6)[:agents] + 1):
        block = things[rng.integers(blocks)].values
        own = {"owner": owners[index], "colour": block["colour"], "rank": rank}
        believed = {key: block[key] for key in "xy"} if rng.random() < 0.6 else place()
        holds = {"stock": rng.integers(0, 5), "fairness": fairness}
        things.append(Thing(f"agent_{index}", "agent", own | place() | holds))
        things.append(Thing(f"goal_{index}", "goal", own | place()))
        things.append(Thing(f"belief_{index}", "belief", own | believed))
    if is_ruled:
        things.append(Thing("norm", "norm", {"limit": rng.choice([4] if is_new else [3, 5, 6])}))
    return things


def simulate(scenes: Scenes, edits: Edits) -> tuple[np.ndarray, np.ndarray]:
    exists = ~np.isnan(scenes.values[..., 0]) & ~edits.removed
    state, kinds = np.nan_to_num(scenes.values), np.where(exists, scenes.kinds, "")
    states, graphs = list[np.ndarray](), []
    for step in range(edits.scale.shape[1]):
        states.append(edits.scale[:, step] * state + edits.shift[:, step])
        now, before, earlier = (states[max(step - lag, 0)][..., :_CHANGING] for lag in range(3))
        last, previous = now - before, before - earlier
        effects = _between(states[-1], kinds, last) * ~edits.cut[:, step, :, :, None]
        change = effects.sum(1) + _alone(now, kinds, last, previous, scenes.actions[:, step])
        state = states[-1].copy()
        state[..., :_CHANGING] = np.clip(now + change, 0, _HIGHEST)
        graphs.append(effects.any(-1))
    shown = np.where(exists[:, None, :, None], np.stack(states, 1), np.nan)
    return shown, np.stack(graphs[:-1], 1)


def record(scenes: Scenes, steps: int) -> np.ndarray:
    """The states, at one frame a step."""
    count, size, width = scenes.values.shape
    ones, cut = np.ones((count, steps, size, width)), np.zeros((count, steps, size, size), bool)
    return simulate(scenes, Edits(ones, 0 * ones, cut[:, 0, 0], cut, cut[..., 0, :0]))[0]


def _between(state: np.ndarray, kinds: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Each source's effect [episode, source, target, feature] on each target."""
    source = {name: state[:, :, None, i] for i, name in enumerate(FEATURES)}
    target = {name: state[:, None, :, i] for i, name in enumerate(FEATURES)}
    towards = state[:, :, None, _PLACE] - state[:, None, :, _PLACE]
    distance = np.abs(towards).max(-1)
    linked, alike = source["owner"] == target["owner"], source["colour"] == target["colour"]
    source_off, target_off = source["flag"] == 0, target["flag"] == 0
    effects = np.zeros((*distance.shape, _CHANGING))

    def pairs(first: str, second: str) -> np.ndarray:
        others = ~np.eye(kinds.shape[1], dtype=bool)
        return (kinds == first)[:, :, None] & (kinds == second)[:, None] & others

    def move(where: np.ndarray, by: np.ndarray) -> None:
        effects[..., _PLACE] += where[..., None] * by

    # An agent walks to its goal, which follows its belief. The lower of two goals on a cell waits.
    move(pairs("goal", "agent") & linked & source_off & target_off, np.sign(towards))
    move(pairs("belief", "goal") & linked, towards)
    contested = pairs("goal", "goal") & (distance == 0) & (source["rank"] > target["rank"])
    effects[..., _FLAG] += contested & target_off
    # A block lights up when an agent comes close, and then corrects the beliefs about it. A
    # belief that a loss has put on the alert tracks the block's moves instead.
    effects[..., _FLAG] += pairs("agent", "block") & (distance > 0) & (distance <= 2) & target_off
    about = pairs("block", "belief") & alike
    move(about & ~source_off & target_off, towards)
    move(about & ~target_off, last[:, :, None, _PLACE])
    has_lost = last[:, :, None, _STOCK] < 0
    effects[..., _FLAG] += pairs("agent", "belief") & linked & has_lost & target_off
    # An agent that is not resting takes food from the block under it.
    takes = pairs("agent", "block") & (distance == 0) & source_off & (target["stock"] > 0)
    effects[..., _STOCK] += 1.0 * takes.swapaxes(1, 2) - takes
    # Fair neighbours even out a gap in food, and one who rests makes way for one who does not.
    neighbours, gap = pairs("agent", "agent") & source_off, source["stock"] - target["stock"]
    is_unfair = (target["fairness"] > 0) & (np.abs(gap) >= target["fairness"])
    effects[..., _STOCK] += (neighbours & target_off & (distance <= 2) & is_unfair) * np.sign(gap)
    move(neighbours & ~target_off & (distance == 1), -np.sign(towards))
    # The norm sends a hoarder to rest, and fines it while it is over the limit.
    hoards = pairs("norm", "agent") & (target["stock"] >= source["limit"])
    effects[..., _FLAG] += hoards & target_off
    effects[..., _STOCK] -= hoards & ~target_off
    return effects


def _alone(
    now: np.ndarray, kinds: np.ndarray, last: np.ndarray, previous: np.ndarray, pushes: np.ndarray
) -> np.ndarray:
    """What each entity does by itself."""
    change, is_on, stock = np.zeros_like(now), now[..., _FLAG] == 1, now[..., _STOCK]
    block, agent = kinds == "block", kinds == "agent"
    # A pushed block slides one cell further. It grows food while it is unlit, and its light fades.
    slides = block & ~pushes.any(-1) & ~previous[..., _PLACE].any(-1)
    change[..., _PLACE] = pushes + slides[..., None] * last[..., _PLACE]
    change[..., _STOCK] += block & ~is_on & (stock < 2)
    # A resting agent eats until little is left. A goal waits one step, and an alert lasts two.
    change[..., _STOCK] -= agent & is_on & (stock > 1)
    calms = (kinds == "belief") & (last[..., _FLAG] == 0)
    change[..., _FLAG] -= is_on & (block | (agent & (stock <= 1)) | (kinds == "goal") | calms)
    return change


def intervene(rng: np.random.Generator, things: list[Thing], steps: int) -> str:
    def pick(kind: str) -> str:
        return str(rng.choice([thing.name for thing in things if thing.kind == kind]))

    step, axis, cell = rng.integers(steps // 2), rng.choice(["x", "y"]), rng.integers(SIDE)
    options = [
        f"remove {pick('agent')}",
        f"{pick('belief')}.{axis}={cell}@{step}",
        f"{pick('block')}.{axis}={cell}@{step}",
        f"{pick('agent')}.stock={rng.integers(7)}@{step}",
    ]
    options += ["remove norm"] * (things[-1].kind == "norm")
    return options[rng.integers(len(options))]


SI_BLOCKS = Simulator(
    features=FEATURES,
    hidden=(),
    action_names=("x", "y"),
    splits=("norms", "objects", "combinations"),
    draw=draw,
    simulate=simulate,
    intervene=intervene,
    asked={"agent": ("x", "y", "stock")},
)
