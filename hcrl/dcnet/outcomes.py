"""Graphs and counterfactuals of whole data sets, in the data's own units."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain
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
from hcrl.dcnet.buckets import Batches, batches
from hcrl.dcnet.counterfactual import abduct, run_freely, worlds
from hcrl.dcnet.entity_run import Outcomes, Plans, Relation
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import Entity, columns_of, encode, pick
from hcrl.dcnet.scenes.schema import HIDDEN
from hcrl.training.devices import side_by_side

if TYPE_CHECKING:
    from hcrl.dcnet.run import Dynamics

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
    params, found = run.params_of(seed), dict[int, _Episode]()

    def of_piece(batch: Batches, places: np.ndarray) -> list[_Episode]:
        both = data.take(places), acted.take(places)
        return _piece(run, params, *both, [plans[i] for i in places], samples, batch)

    outcomes, deviations = [], []
    for part, places in zip(acted.parts, data.places, strict=True):
        batch = batches(*part.states.shape[:3])
        pieces = np.array_split(places, -(-len(part) // batch.size))
        own = list(chain.from_iterable(side_by_side(partial(of_piece, batch), pieces)))
        found.update(zip(places.tolist(), own, strict=True))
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
    params: Params,
    data: Trajectories,
    acted: Trajectories,
    plans: Plans,
    samples: int,
    batch: Batches,
) -> list[_Episode]:
    scenes, covariance = run.model.scenes(data)
    edits = plan_edits(data, plans, run.properties, run.primitives)
    inside = in_model_units(run, edits)
    root = np.linalg.cholesky(covariance + 1e-12 * np.eye(size := covariance.shape[1]))
    draws = np.random.default_rng(0).standard_normal((len(data), samples + 1, size))
    masses = (draws @ root.mT * (np.arange(samples + 1) > 0)[:, None]).astype(np.float32)
    given = encode(acted, run.model.schema, run.model.constants).action, masses, inside
    limit = _limits(run, scenes, inside)
    found = run.over_episodes(worlds, params, scenes, *given, limit, batch=batch)
    every, lost = in_data_units(run, data, edits, found.difference.swapaxes(0, 1)), found.is_lost
    every[lost.T] = np.nan
    states = every[0].copy()
    squares = ((every[1:] - states) ** 2).sum(0, where=~lost.T[1:, :, None, None, None])
    kept = (~lost[:, 1:]).sum(1)
    # What most worlds do not survive has no deviation.
    kept = np.where(2 * kept >= max(samples, 1), kept, np.nan)
    deviation = np.sqrt(squares / kept[:, None, None, None])
    episodes = _Episode(states, deviation, found.factual, found.nodes, lost)
    return [pick(episodes, index) for index in range(len(data))]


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
    run: "Dynamics", data: Trajectories, edits: Edits, differences: np.ndarray
) -> np.ndarray:
    """Each world's states. Values that the edits set, and static ones, are computed exactly."""
    schema = run.model.schema
    columns, shown = columns_of(schema.features, data.features), len(schema.features)
    recorded, statics = data.states[..., columns], list(schema.statics)
    scale, shift = edits.scale[..., :shown], edits.shift[..., :shown]
    values, is_exact = shift.copy(), (scale == 0) & ~np.isnan(recorded)
    times, plus = np.ones_like(scale[:, 0]), np.zeros_like(shift[:, 0])
    for step in range(values.shape[1]):
        times, plus = scale[:, step] * times, scale[:, step] * plus + shift[:, step]
        values[:, step][..., statics] = (times * recorded[:, step] + plus)[..., statics]
    is_exact[..., statics] = True
    exact, is_known = np.zeros_like(data.states), np.zeros(data.states.shape, bool)
    exact[..., columns], is_known[..., columns] = values, is_exact
    is_removed = edits.removed[:, None, :, None]
    exact, is_known = np.where(is_removed, np.nan, exact), is_known | is_removed
    return np.where(is_known, exact, run.in_data_units(data, differences))
