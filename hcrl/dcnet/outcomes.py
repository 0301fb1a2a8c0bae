"""Graphs and counterfactuals of whole data sets, in the data's own units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.interventions import Intervention
from hcrl.data.names import without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import Edits, plan_edits
from hcrl.dcnet.counterfactual import Rollout, abduct, roll_out
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, columns_of, pick

_PAIRS_AT_ONCE = 2**19
# A world has run away once a step moves a value by this many times the range that it was seen in.
_RUNAWAY = 2
# A change's square must stay finite in single precision.
_LARGEST = 1e18


class Outcomes(NamedTuple):
    """Episodes under their plans. One whose likeliest world runs away has no states.

    Attributes:
        deviations: with each state's deviation over sampled worlds in its place, if any are.
        factual, nodes: for each episode, those of the record and of the likeliest world.
        is_lost: [episode, world]; whether it ran away. The likeliest world is the first.
    """

    trajectories: Trajectories
    deviations: Trajectories | None
    factual: list[Nodes]
    nodes: list[Nodes]
    is_lost: np.ndarray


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
    run: Dynamics,
    data: Trajectories,
    plans: Sequence[Sequence[Intervention]],
    seed: int | None = None,
    samples: int = 0,
) -> Outcomes:
    """Each episode under its own plan."""
    found: dict[int, _Episode] = {}
    outcomes, deviations = [], []
    for part, places in zip(data.parts, data.places, strict=True):
        _, length, size, _ = part.states.shape
        at_once = max(_PAIRS_AT_ONCE // (length * size**2), 1)
        for start in range(0, len(part), at_once):
            piece = places[start : start + at_once].tolist()
            episodes = _piece(run, data.take(piece), [plans[i] for i in piece], seed, samples)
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
        factual=[each.factual for each in every],
        nodes=[each.nodes for each in every],
        is_lost=np.array([each.is_lost for each in every]),
    )


@np.errstate(over="ignore", invalid="ignore")  # A world that overflows is lost.
def _piece(
    run: Dynamics,
    data: Trajectories,
    plans: Sequence[Sequence[Intervention]],
    seed: int | None,
    samples: int,
) -> list[_Episode]:
    params, (scenes, covariance) = run.params_of(seed), run.model.scenes(data)
    edits = plan_edits(data, plans, properties(run), run.primitives)
    inside = in_model_units(run, edits)
    noise, limit = run.over_episodes(abduct, params, scenes), _limits(run, scenes, inside)

    def world(number: int) -> tuple[Rollout, np.ndarray]:
        rng = np.random.default_rng(number)
        keys = rng.integers(2**32, size=(len(data), 2), dtype=np.uint32)
        spread = np.full(len(data), number > 0, np.float32)
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(covariance.shape[1]))
        masses = root @ rng.standard_normal((*covariance.shape[:2], 1)) * (number > 0)
        drawn = scenes._replace(state=scenes.state.copy())
        drawn.state[..., -2] += masses.swapaxes(1, 2)
        rollout = run.over_episodes(roll_out, params, drawn, noise, inside, limit, keys, spread)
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


def _limits(run: Dynamics, scenes: Entity, edits: Edits) -> np.ndarray:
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


def properties(run: Dynamics) -> list[str]:
    """What can be intervened on: the features, and a hidden mass if the data gave masses away."""
    features = list(run.model.schema.features)
    return features + without(["mass"] * bool(run.model.constants.get("mass_scatter")), features)


def in_model_units(run: Dynamics, edits: Edits) -> Edits:
    schema, constants = run.model.schema, run.model.constants
    shape, shown = (*edits.scale.shape[:3], schema.width), len(schema.features)
    scale, shift = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    times, plus = edits.scale[..., :shown], edits.shift[..., :shown]
    offset, unit = constants["offset"][schema.places], constants["scale"][schema.places]
    scale[..., schema.places] = times
    shift[..., schema.places] = (times * offset + plus - offset) / unit
    if any((each[..., list(schema.counts)] % 1).any() for each in (times, plus)):
        raise InputError(
            "A feature that the data has in whole numbers takes only whole values and factors."
        )
    if edits.scale.shape[-1] > shown:
        if edits.shift[..., -1].any() or (edits.scale[..., -1] <= 0).any():
            raise InputError(
                "The run was trained without a column mass. Masses are inferred, and known only "
                "relative to each other, so multiply or divide one by a positive number: mass*=2."
            )
        shift[..., -2] = np.log(edits.scale[..., -1])
    return edits._replace(scale=scale, shift=shift)


def in_data_units(
    run: Dynamics, data: Trajectories, scenes: Entity, edits: Edits, rollout: Rollout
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
