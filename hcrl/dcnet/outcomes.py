"""Graphs and counterfactuals of whole data sets, in the data's own units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from hcrl.data.names import without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.interventions import Edits, Intervention, plan_edits
from hcrl.dcnet.counterfactual import Rollout, abduct, roll_out
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, columns_of
from hcrl.errors import InputError

_PAIRS_AT_ONCE = 2**19


class Outcomes(NamedTuple):
    """`deviation` is that of each state over sampled worlds, or None if none was sampled."""

    trajectories: Trajectories
    deviation: np.ndarray | None
    factual: Nodes
    nodes: Nodes
    overflows: int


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
    _, length, size, _ = data.states.shape
    at_once = max(_PAIRS_AT_ONCE // (length * size**2), 1)
    pieces = [slice(start, start + at_once) for start in range(0, len(data), at_once)]
    parts = [_piece(run, data.take(each), plans[each], seed, samples) for each in pieces]
    states, deviation, factual, nodes, overflows = jax.tree.map(
        lambda *each: np.concatenate(each), *parts
    )
    result = replace(data, states=states, graphs=graphs_of(nodes))
    return Outcomes(result, deviation, factual, nodes, int(overflows.sum()))


def _piece(
    run: Dynamics,
    data: Trajectories,
    plans: Sequence[Sequence[Intervention]],
    seed: int | None,
    samples: int,
) -> tuple:
    params, (scenes, covariance) = run.params_of(seed), run.scenes(data)
    edits = plan_edits(data, plans, properties(run), run.primitives)
    inside = in_model_units(run, edits)
    noise = run.over_episodes(abduct, params, scenes)

    def world(number: int) -> tuple[Rollout, np.ndarray]:
        rng = np.random.default_rng(number)
        keys = rng.integers(2**32, size=(len(data), 2), dtype=np.uint32)
        spread = np.full(len(data), number > 0, np.float32)
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(covariance.shape[1]))
        masses = root @ rng.standard_normal((*covariance.shape[:2], 1)) * (number > 0)
        drawn = scenes._replace(state=scenes.state.copy())
        drawn.state[..., -2] += masses.swapaxes(1, 2)
        rollout = run.over_episodes(roll_out, params, drawn, noise, inside, keys, spread)
        return rollout, in_data_units(run, data, drawn, edits, rollout)

    rollout, states = world(0)
    others = [world(number + 1)[1] for number in range(samples)]
    deviation = np.sqrt(np.mean((np.array(others) - states) ** 2, 0)) if samples else None
    return states, deviation, noise.nodes, rollout.nodes, rollout.overflows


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
