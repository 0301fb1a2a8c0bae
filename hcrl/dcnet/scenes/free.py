"""Free motion: the linear change that an entity undergoes when no primitive fires.

It is fitted by least absolute error, so that rare events do not bend it.
"""

from typing import Any

import numpy as np

from hcrl.dcnet.scenes.encoding import Constants, Entity, pick
from hcrl.dcnet.scenes.schema import Schema

_ROUNDS, _MOST_ROWS = 30, 10_000
LEAST_NOISE = 0.01


def median_fit(
    inputs: np.ndarray, outputs: np.ndarray, ridge: np.ndarray | float = 0.0
) -> np.ndarray:
    """Weights [input, output] of least absolute error, by reweighted least squares."""
    every = -(-len(inputs) // _MOST_ROWS) or 1
    inputs, outputs = inputs[::every].astype(np.float64), outputs[::every].astype(np.float64)
    weights = np.zeros((inputs.shape[1], outputs.shape[1]))
    for column, wanted in enumerate(outputs.T):
        trust = np.ones(len(wanted))
        for _ in range(_ROUNDS):
            weighed = inputs.T * trust
            normal = weighed @ inputs + (ridge + 1e-7) * (1 + trust.sum()) * np.eye(len(weights))
            weights[:, column] = np.linalg.solve(normal, weighed @ wanted)
            trust = 1 / np.maximum(np.abs(wanted - inputs @ weights[:, column]), 1e-4)
    return weights


def deviation(values: np.ndarray) -> np.ndarray:
    """The standard deviation about 0 of the bulk of each column."""
    return 1.4826 * np.median(np.abs(values), 0) if len(values) else np.zeros(values.shape[1:])


def level(vectors: Any, schema: Schema) -> Any:
    """Vectors in space without their part along a floor's axis."""
    is_level = np.arange(schema.axes) < schema.axes - ("floor" in schema.traits)
    return vectors * is_level.astype(np.float32)


def _regressors(entities: Entity, schema: Schema) -> Any:
    xp = entities.state.__array_namespace__()
    moving = entities.state[..., : schema.count.start]
    return xp.concat([moving, entities.action, xp.ones_like(entities.state[..., :1])], axis=-1)


def free_change(entities: Entity, schema: Schema, constants: Constants) -> Any:
    """[..., changing value], for NumPy and JAX arrays alike. Counts do not change freely."""
    weights = constants["free"]
    by_kind = _regressors(entities, schema) @ weights.reshape(len(weights), -1)
    by_kind = by_kind.reshape(*by_kind.shape[:-1], *weights.shape[1:])
    return (by_kind * entities.kind[..., None]).sum(-2)


def steps_of(scenes: Entity) -> tuple[Entity, Entity, np.ndarray]:
    """Each step but the last, the one after it, and where an entity is in both."""
    before, after = pick(scenes, np.s_[:, :-1]), pick(scenes, np.s_[:, 1:])
    return before, after, before.alive & after.alive


def residuals(scenes: Entity, schema: Schema, constants: Constants) -> np.ndarray:
    """What free motion leaves unexplained, [episode, step - 1, entity, changing value]."""
    before, after, lasts = steps_of(scenes)
    change = (after.state - before.state)[..., : schema.changing]
    return (change - free_change(before, schema, constants)) * lasts[..., None]


def fit_free_motion(scenes: Entity, schema: Schema) -> Constants:
    before, after, lasts = steps_of(scenes)
    rows = pick(before, lasts)
    # Friction is a primitive. It is fitted here only so that it does not pass for damping.
    velocity = level(rows.state[:, schema.rate], schema)
    heading = velocity / (np.linalg.norm(velocity, axis=1, keepdims=True) + 0.05)
    inputs = np.hstack([heading, _regressors(rows, schema)])
    change = (after.state[lasts] - rows.state)[:, : schema.changing]
    weights = np.zeros((inputs.shape[1], len(schema.kinds), schema.changing), np.float32)
    for kind, own in enumerate(rows.kind.T > 0):
        continuous = change[own, : schema.count.start]
        weights[:, kind, : schema.count.start] = median_fit(inputs[own], continuous)
    braking, weights = weights[: schema.axes], weights[schema.axes :]
    if "floor" in schema.traits:  # Falling is left to gravity, so that a support can undo it.
        height, climb = schema.axes - 1, 2 * schema.axes - 1
        weights[..., [height, climb]] = 0
        weights[climb, :, height] = 1
    left = change - free_change(rows, schema, {"free": weights})
    left -= np.einsum("ra,rk,akv->rv", heading, rows.kind, braking)
    acted = rows.action.any(-1)
    is_other = np.isin(np.arange(schema.changing), np.arange(schema.changing)[schema.other])
    rattle = deviation(left[_motion(rows, schema) > 0.9]) * is_other
    by_group = schema.groups.T / schema.groups.sum(1)
    return {
        "free": weights,
        "noise": np.sqrt((deviation(left) * ~schema.is_count) ** 2 @ by_group),
        "rattle": rattle @ by_group,
        "action_effect": median_fit(rows.action[acted], left[acted]),
    }


def _motion(entities: Entity, schema: Schema) -> Any:
    """From 0 at rest to 1."""
    xp = entities.state.__array_namespace__()
    return xp.tanh(10 * xp.sqrt((entities.state[..., schema.rate] ** 2).sum(-1)))


def usual_noise(entities: Entity, schema: Schema, constants: Constants) -> Any:
    """[..., group]. A body in motion may rattle in features other than its place in space."""
    rattle = _motion(entities, schema)[..., None] * constants["rattle"]
    return constants["noise"] + rattle + LEAST_NOISE / 2
