"""Graphs and counterfactuals of whole data sets, in the data's own units."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import (
    Edits,
    check_hidden_mass,
    check_whole,
    plan_edits,
    with_actions,
)
from hcrl.data.trajectories.windows import first_steps, held
from hcrl.dcnet.counterfactual import Rollout, abduct, roll_out, run_freely
from hcrl.dcnet.entity_run import Outcomes, Plans, Relation
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import Entity, columns_of, encode, pick
from hcrl.dcnet.scenes.schema import HIDDEN

if TYPE_CHECKING:
    from hcrl.dcnet.run import Dynamics

_PAIRS_AT_ONCE = 2**19
# A world has run away once a step moves a value by this many times the range that it was seen in.
_RUNAWAY = 2
# A change's square must stay finite in single precision.
_LARGEST = 1e18


class _Episode(NamedTuple):
    states: np.ndarray
    deviation: np.ndarray
    factual: Nodes
    nodes: Nodes
    is_lost: np.ndarray


def graphs_of(nodes: Nodes) -> np.ndarray:
    """[..., source, target] from nodes [..., target, node]. What acts on itself makes no edge."""
    entities = np.arange(nodes.source.shape[-2])
    acts = (np.asarray(nodes.source)[..., None] == entities) & np.asarray(nodes.active)[..., None]
    return acts.any(-2).swapaxes(-1, -2) & (entities[:, None] != entities)


def counterfactuals(
    run: "Dynamics",
    data: Trajectories,
    plans: Plans,
    seed: int | None = None,
    samples: int = 0,
    acted: Trajectories | None = None,
) -> Outcomes:
    """`EntityRun.counterfactuals`."""
    acted, plans = with_actions(acted or data, plans, run.properties)
    found: dict[int, _Episode] = {}
    outcomes, deviations = [], []
    for part, places in zip(acted.parts, data.places, strict=True):
        _, length, size, _ = part.states.shape
        at_once = max(_PAIRS_AT_ONCE // (length * size**2), 1)
        for start in range(0, len(part), at_once):
            piece = places[start : start + at_once].tolist()
            both = data.take(piece), acted.take(piece)
            episodes = _piece(run, *both, [plans[i] for i in piece], seed, samples)
            found.update(zip(piece, episodes, strict=True))
        own = [found[place] for place in places]
        graphs = np.array([graphs_of(each.nodes) & ~each.is_lost[0] for each in own])
        outcomes.append(replace(part, states=np.array([e.states for e in own]), graphs=graphs))
        if samples:
            deviations.append(replace(part, states=np.array([each.deviation for each in own])))
    every = [found[place] for place in range(len(data))]
    return Outcomes(
        trajectories=data.with_parts(outcomes),
        deviations=data.with_parts(deviations) if samples else None,
        factual=[each.factual.firings for each in every],
        nodes=[each.nodes.firings for each in every],
        is_lost=np.array([each.is_lost for each in every]),
    )


@np.errstate(over="ignore", invalid="ignore")  # A world that overflows is lost.
def _piece(
    run: "Dynamics",
    data: Trajectories,
    acted: Trajectories,
    plans: Plans,
    seed: int | None,
    samples: int,
) -> list[_Episode]:
    params, (scenes, covariance) = run.params_of(seed), run.model.scenes(data)
    edits = plan_edits(data, plans, run.properties, run.primitives)
    inside = in_model_units(run, edits)
    noise, limit = run.over_episodes(abduct, params, scenes), _limits(run, scenes, inside)
    action = encode(acted, run.model.schema, run.model.constants).action
    given = inside, (action != scenes.action).any(-1), limit

    def world(number: int) -> tuple[Rollout, np.ndarray]:
        rng = np.random.default_rng(number)
        keys = rng.integers(2**32, size=(len(data), 2), dtype=np.uint32)
        spread = np.full(len(data), number > 0, np.float32)
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(covariance.shape[1]))
        masses = root @ rng.standard_normal((*covariance.shape[:2], 1)) * (number > 0)
        drawn = scenes._replace(state=scenes.state.copy(), action=action)
        drawn.state[..., -2] += masses.swapaxes(1, 2)
        rollout = run.over_episodes(roll_out, params, drawn, noise, *given, keys, spread)
        states = in_data_units(run, data, drawn, edits, rollout)
        states[rollout.is_lost[:, -1]] = np.nan
        return rollout, states

    rollout, states = world(0)
    is_lost, squares = [rollout.is_lost[:, -1]], np.zeros_like(states)
    for other, drawn in map(world, range(1, samples + 1)):
        is_lost.append(other.is_lost[:, -1])
        squares[~is_lost[-1]] += ((drawn - states) ** 2)[~is_lost[-1]]
    lost = np.stack(is_lost, 1)
    kept = (~lost[:, 1:]).sum(1)
    # What most worlds do not survive has no deviation.
    kept = np.where(2 * kept >= max(samples, 1), kept, np.nan)
    deviation = np.sqrt(squares / kept[:, None, None, None])
    every = _Episode(states, deviation, noise.nodes, rollout.nodes, lost)
    return [pick(every, index) for index in range(len(data))]


def _limits(run: "Dynamics", scenes: Entity, edits: Edits) -> np.ndarray:
    """[episode, changing value]: the largest change in a step that the data can speak for.

    Ranges span the training data and the episode, and widen with what the edits do. Space takes
    that of the rates. Counts stay within bounds of their own.
    """
    schema, constants, over = run.model.schema, run.model.constants, (1, 2)
    shown, alive = len(constants["low"]), scenes.alive[..., None]
    state, scale, shift = (each[..., :shown] for each in (scenes.state, edits.scale, edits.shift))
    low = np.minimum(constants["low"], state.min(over, where=alive, initial=np.inf))
    high = np.maximum(constants["high"], state.max(over, where=alive, initial=-np.inf))
    fastest = np.maximum(-low, high)[:, schema.rate].max(1, keepdims=True, initial=0)
    span = np.maximum(high - low, 1)
    span[:, schema.rate] = 2 * fastest
    moved = np.abs((scale - 1.0) * state + shift).max(over, where=alive, initial=0)
    widening = 1 + (moved / span).max(1, keepdims=True)
    span[:, schema.position], span[:, schema.count] = 2 * fastest, np.inf
    return np.minimum(_RUNAWAY * widening * span[:, : schema.changing], _LARGEST).astype(np.float32)


def free_run(
    run: "Dynamics", known: Trajectories, is_given: np.ndarray, alive: np.ndarray, params: Params
) -> np.ndarray:
    """`EntityRun.free_run`. Hidden properties come from the known steps alone."""
    model, seen = run.model, np.flatnonzero(known.present.any((0, 2)))[-1] + 1
    hidden = model.scenes(first_steps(known, seen))[0].state[:, :1, :, -len(HIDDEN) :]
    filled = replace(known, states=np.where(alive[..., None], held(known.states), np.nan))
    scenes = encode(filled, model.schema, model.constants)
    scenes.state[..., -len(HIDDEN) :] = hidden
    same = np.ones((1, 1, 1, scenes.state.shape[-1]))
    limit = _limits(run, scenes, Edits(same, 0 * same, *[same] * 3))
    later = run.over_episodes(run_freely, params, scenes, is_given, limit)[0]
    return run.in_data_units(filled, np.concatenate([scenes.state[:, :1], later], 1) - scenes.state)


def relations(run: "Dynamics", part: Trajectories, seed: int) -> list[list[Relation]]:
    """The primitives that explain each episode's steps, from one entity on another."""
    nodes = run.over_episodes(abduct, run.params_of(seed), run.model.scenes(part)[0]).nodes
    found = []
    for index, names in enumerate(part.entities.tolist()):
        own = pick(nodes, index)
        sizes: dict[tuple[int, ...], list[float]] = defaultdict(list)
        for node, effect in zip(own.firings(), own.effect[own.active], strict=True):
            sizes[node[1:]].append(float(np.linalg.norm(effect)))
        found.append(
            [
                Relation(
                    names[source], names[target], run.primitives[row], 0, max(each), None, len(each)
                )
                for (row, source, target), each in sorted(sizes.items())
                if source != target
            ]
        )
    return found


def in_model_units(run: "Dynamics", edits: Edits) -> Edits:
    schema, constants = run.model.schema, run.model.constants
    shape, shown = (*edits.scale.shape[:3], schema.width), len(schema.features)
    scale, shift = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    times, plus = edits.scale[..., :shown], edits.shift[..., :shown]
    offset, unit = constants["offset"][schema.places], constants["scale"][schema.places]
    scale[..., schema.places] = times
    shift[..., schema.places] = (times * offset + plus - offset) / unit
    check_whole(edits, schema.counts)
    if edits.scale.shape[-1] > shown:
        check_hidden_mass(edits)
        shift[..., -2] = np.log(edits.scale[..., -1])
    return edits._replace(scale=scale, shift=shift)


def in_data_units(
    run: "Dynamics", data: Trajectories, scenes: Entity, edits: Edits, rollout: Rollout
) -> np.ndarray:
    """Values that the edits set, and static ones, are computed exactly."""
    schema = run.model.schema
    columns, shown = columns_of(schema.features, data.features), len(schema.features)
    states = run.in_data_units(data, np.asarray(rollout.state) - scenes.state)
    recorded, values = data.states[..., columns], states[..., columns]
    scale, shift, statics = edits.scale[..., :shown], edits.shift[..., :shown], list(schema.statics)
    times, plus = np.ones_like(scale[:, 0]), np.zeros_like(shift[:, 0])
    for step in range(values.shape[1]):
        times, plus = scale[:, step] * times, scale[:, step] * plus + shift[:, step]
        values[:, step][..., statics] = (times * recorded[:, step] + plus)[..., statics]
    states[..., columns] = np.where((scale == 0) & ~np.isnan(recorded), shift, values)
    return np.where(edits.removed[:, None, :, None], np.nan, states)
