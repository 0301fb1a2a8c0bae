"""What a run of rules makes of episodes, in the data's own units."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hcrl.data.names import without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import (
    Edits,
    check_hidden_mass,
    check_whole,
    plan_edits,
    with_actions,
)
from hcrl.data.trajectories.windows import first_steps, held
from hcrl.dcnet.entity_run import Outcomes, Plans, Relation
from hcrl.dcnet.rules.scenes import Scenes
from hcrl.dcnet.rules.stepping import Nodes

if TYPE_CHECKING:
    from hcrl.dcnet.rules.run import Rules

_CELLS_AT_ONCE = 2**23
# A world has run away once a step moves a value by this many times the range that it was seen in.
_RUNAWAY = 10


class _Episode(NamedTuple):
    states: np.ndarray
    graphs: np.ndarray
    factual: np.ndarray
    nodes: np.ndarray
    is_lost: bool


def _spans(run: "Rules", scenes: Scenes) -> np.ndarray:
    """[feature]: its range in training or in these scenes. The axes of space share theirs."""
    (schema, units), values = run.units, scenes.values[: len(run.layout.features)]
    trained = (np.maximum(units["high"] - units["low"], 1) * units["scale"])[schema.places]
    spans = np.fmax(np.abs(trained), np.fmax.reduce(values, 1) - np.fmin.reduce(values, 1))
    for columns in (run.layout.positions, run.layout.rates * run.layout.has_rates):
        spans[list(columns)] = spans[list(columns)].max(initial=0)
    return spans


def free_run(
    run: "Rules", known: Trajectories, is_given: np.ndarray, alive: np.ndarray, seed: int
) -> np.ndarray:
    """`EntityRun.free_run`."""
    seen = np.flatnonzero(known.present.any((0, 2)))[-1] + 1
    filled = replace(known, states=np.where(alive[..., None], held(known.states), np.nan))
    scenes = run.scenes(filled, first_steps(known, seen))
    values = run.engine(seed).run_freely(scenes, is_given, _RUNAWAY * _spans(run, scenes))
    return run.in_data(values, filled)


def counterfactuals(
    run: "Rules", data: Trajectories, plans: Plans, seed: int | None, acted: Trajectories
) -> Outcomes:
    """`EntityRun.counterfactuals`."""
    acted, plans = with_actions(acted, plans, run.properties)
    found, parts = dict[int, _Episode](), []
    for part, places in zip(acted.parts, data.places, strict=True):
        _, length, size, width = part.states.shape
        at_once = max(_CELLS_AT_ONCE // (length * size * max(size, 8 * width)), 1)
        for piece in np.split(places, range(at_once, len(places), at_once)):
            own = [plans[place] for place in piece]
            episodes = _piece(run, data.take(piece), acted.take(piece), own, seed)
            found.update(zip(piece.tolist(), episodes, strict=True))
        states, graphs, *_ = zip(*(found[place] for place in places), strict=True)
        parts.append(replace(part, states=np.array(states), graphs=np.array(graphs)))
    every = [found[place] for place in range(len(data))]
    return Outcomes(
        trajectories=data.with_parts(parts),
        deviations=None,
        factual=[partial(_listed, each.factual) for each in every],
        nodes=[partial(_listed, each.nodes) for each in every],
        is_lost=np.array([[each.is_lost] for each in every]),
    )


@np.errstate(over="ignore", invalid="ignore")  # A world that overflows is lost.
def _piece(
    run: "Rules", data: Trajectories, acted: Trajectories, plans: Plans, seed: int | None
) -> list[_Episode]:
    edits = plan_edits(data, plans, run.properties, run.primitives)
    check_whole(edits, run.layout.counts)
    if without(run.properties, run.layout.features):
        check_hidden_mass(edits)
    engine, scenes, shape = run.engine(seed), run.scenes(data), data.states.shape[:3]
    record = engine.abduct(scenes)
    values, nodes = engine.roll_out(scenes, run.scenes(acted, data), record, edits)
    states, is_lost = run.in_data(values, data), _has_run_away(run, scenes, values, edits)
    states[np.isnan(data.states)] = np.nan
    states[is_lost[:, None, None] | np.broadcast_to(edits.removed[:, None], shape)] = np.nan
    graphs = graphs_of(nodes, shape) & ~is_lost[:, None, None, None]
    factual, changed = (_by_episode(each, shape) for each in (record.nodes, nodes))
    return list(map(_Episode, states, graphs, factual, changed, is_lost))


def _has_run_away(run: "Rules", scenes: Scenes, values: np.ndarray, edits: Edits) -> np.ndarray:
    """[episode]. The limits widen with what the edits do, and counts have none."""
    spans = _spans(run, scenes)
    scale, shift = (each[..., : len(spans)] for each in (edits.scale, edits.shift))
    was, now = (each[: len(spans)].T.reshape(scale.shape) for each in (scenes.values, values))
    widening = 1 + np.nan_to_num(np.abs((scale - 1) * was + shift) / spans).max((1, 2, 3))
    spans[list(run.layout.counts)] = np.inf
    change = np.nan_to_num(np.abs(np.diff(now, axis=1)) / spans).max((1, 2, 3))
    return (change > _RUNAWAY * widening) | np.isinf(now).any((1, 2, 3))


def relations(run: "Rules", part: Trajectories, seed: int) -> list[list[Relation]]:
    """The rules that explain each episode's steps, from one entity on another."""
    nodes = _by_episode(run.engine(seed).abduct(run.scenes(part)).nodes, part.states.shape[:3])
    found = []
    for names, own in zip(part.entities.tolist(), nodes, strict=True):
        sizes: dict[tuple[str, str, str], dict[int, float]] = defaultdict(dict)
        for step, row, source, target, size in own[own[:, 2] != own[:, 3]].tolist():
            sizes[names[int(source)], names[int(target)], run.primitives[int(row)]][step] = size
        each = sorted(sizes.items())
        found.append([Relation(*key, 0, max(by.values()), None, len(by)) for key, by in each])
    return found


def graphs_of(nodes: Nodes, shape: tuple[int, ...]) -> np.ndarray:
    """[episode, step - 1, source, target], for data of the shape [episode, step, entity]."""
    episode, step, target = np.unravel_index(nodes.target, shape)
    graphs = np.zeros((*shape, shape[2]), bool)
    graphs[episode, step, nodes.source % shape[2], target] = True
    return graphs[:, :-1] & ~np.eye(shape[2], dtype=bool)


def _by_episode(nodes: Nodes, shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each episode, rows of a step, a primitive, a source, a target and a size."""
    episode, step, target = np.unravel_index(nodes.target, shape)
    rows = np.column_stack([step, nodes.primitive, nodes.source % shape[2], target, nodes.size])
    order = np.argsort(episode, kind="stable")
    return np.split(rows[order], np.searchsorted(episode[order], np.arange(1, shape[0])))


def _listed(rows: np.ndarray) -> list[tuple[int, ...]]:
    return list(map(tuple, np.unique(rows[:, :4].astype(int), axis=0).tolist()))
