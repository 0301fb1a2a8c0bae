"""Abduction of hidden masses and frictions from an episode, in closed form.

Two bodies that act on each other change their velocities in opposite directions, in the inverse
ratio of their masses. The log-masses of an episode are the posterior mean given such ratios.
"""

from typing import Any, NamedTuple

import numpy as np

from hcrl.dcnet.scenes.encoding import Constants, Entity, pick
from hcrl.dcnet.scenes.free import LEAST_NOISE, deviation, level, median_fit, residuals
from hcrl.dcnet.scenes.schema import Schema

_OPPOSED, _LEAST_KICK, _SLIDING, _HARDEST_BRAKING = 0.95, 0.03, 0.25, 0.2
_FEWEST_EXCHANGES, _MOST_SCATTER, _TOUCHING = 20, 0.7, 0.6


class Exchanges(NamedTuple):
    """Pairs whose velocities changed in opposite directions in one step.

    `ratio` is the log of the first's mass over the second's, and `kick` the change in the speed
    at which they close.
    """

    episode: np.ndarray
    step: np.ndarray
    first: np.ndarray
    second: np.ndarray
    ratio: np.ndarray
    variance: np.ndarray
    kick: np.ndarray


def build(entities: Entity, schema: Schema) -> Any:
    """What an entity's size is a linear function of."""
    xp = entities.state.__array_namespace__()
    return xp.concat([entities.state[..., schema.static], entities.kind], axis=-1)


def near_another(scenes: Entity, schema: Schema, constants: Constants, margin: float) -> np.ndarray:
    """Whether free motion takes an entity within `margin` of another."""
    place = scenes.state[..., schema.position] + scenes.state[..., schema.rate]
    radius, is_near = build(scenes, schema) @ constants["radius"], np.zeros_like(scenes.alive)
    for other in range(size := place.shape[2]):
        distance = np.linalg.norm(place - place[:, :, other, None], axis=-1)
        is_other = scenes.alive[:, :, other, None] & (np.arange(size) != other)
        is_near |= is_other & (distance - radius - radius[:, :, other, None] < margin)
    return is_near


def _or(values: np.ndarray, default: np.ndarray) -> np.ndarray:
    return np.where(np.ma.getmaskarray(values), default, np.ma.getdata(values))


def friction_of(scenes: Entity, schema: Schema, constants: Constants) -> tuple[np.ndarray, ...]:
    """Each entity's friction, each kind's, and the level changes of velocity beyond friction."""
    left = level(residuals(scenes, schema, constants)[..., schema.rate], schema)
    velocity = level(scenes.state[:, :-1, :, schema.rate], schema)
    speed = np.linalg.norm(velocity, axis=-1)
    heading = velocity / np.maximum(speed, 1e-6)[..., None]
    slowing = -(left * heading).sum(-1)
    is_gentle = np.linalg.norm(left, axis=-1) < _HARDEST_BRAKING
    slides = (speed > _SLIDING) & is_gentle & scenes.alive[:, 1:]
    if "radius" in constants:
        slides &= ~near_another(pick(scenes, np.s_[:, :-1]), schema, constants, _TOUCHING)
    friction = np.ma.median(np.ma.array(slowing, mask=~slides), axis=1)
    # One that never slid freely is taken to be like those of its kind that did: in its episode, or
    # else in any.
    is_kind = scenes.kind[:, 0] > 0
    by_kind = np.ma.array(friction[..., None] * np.ones(is_kind.shape), mask=~is_kind)
    anywhere = np.ma.median(by_kind.reshape(-1, len(schema.kinds)), axis=0)
    anywhere = constants.get("friction", np.ma.filled(anywhere, 0))
    usual = _or(np.ma.median(by_kind, axis=1), anywhere)
    friction = _or(friction, (usual[:, None] * is_kind).sum(-1))
    return friction, anywhere, left + heading * np.minimum(friction[:, None], speed)[..., None]


def exchanges(scenes: Entity, schema: Schema, constants: Constants) -> Exchanges:
    _, _, kicks = friction_of(scenes, schema, constants)
    size, noise = np.linalg.norm(kicks, axis=-1), constants["noise"][1] + LEAST_NOISE / 2
    is_kicked = size > _LEAST_KICK + 4 * noise
    episode, step = np.nonzero(is_kicked.sum(-1) >= 2)
    is_kicked, size = is_kicked[episode, step], size[episode, step]
    heading = kicks[episode, step] / np.maximum(size, 1e-9)[..., None]
    cosine = heading @ heading.swapaxes(1, 2)
    place = scenes.state[episode, step][..., schema.position]
    apart = np.linalg.norm(place[:, :, None] - place[:, None], axis=-1)
    apart[~(is_kicked[:, :, None] & is_kicked[:, None] & (cosine < -_OPPOSED))] = np.inf
    nearest = np.isfinite(apart) & (apart == apart.min(-1, keepdims=True))
    row, first, second = np.nonzero(np.triu(nearest & nearest.swapaxes(1, 2), 1))
    ours, theirs = size[row, first], size[row, second]
    variance = 2 * (noise / np.minimum(ours, theirs)) ** 2 + 4 * (1 + cosine[row, first, second])
    ratio, kick = np.log(theirs / ours), ours + theirs
    return Exchanges(episode[row], step[row], first, second, ratio, variance + 1e-4, kick)


def descriptors(entities: Entity, schema: Schema, constants: Constants) -> Any:
    """What a mass may depend on: statics, the logs of the positive ones, and the kind."""
    xp = entities.state.__array_namespace__()
    static = entities.state[..., schema.static]
    origin = (constants["offset"] / constants["scale"])[schema.static]
    is_positive = constants["low"][schema.static] + origin > 1e-3
    logs = xp.log(xp.maximum(static + origin, 1e-3)) * is_positive
    return xp.concat([static, logs, entities.kind], axis=-1)


def fit_masses(scenes: Entity, found: Exchanges, schema: Schema, constants: Constants) -> Constants:
    """How log-masses depend on what is observed, and how far they scatter about that."""
    first, second = (
        descriptors(pick(scenes, (found.episode, found.step, side)), schema, constants)
        for side in (found.first, found.second)
    )
    if len(first) < _FEWEST_EXCHANGES:
        nothing = dict.fromkeys(("mass_scatter", "usual_log_mass"), np.zeros(()))
        return {"mass_weights": np.zeros(first.shape[1]), **nothing}
    is_strong = found.kick >= np.median(found.kick)
    contrast, ratio = (first - second)[is_strong], found.ratio[is_strong]
    weights = median_fit(contrast, ratio[:, None])[:, 0]
    scatter = deviation(ratio - contrast @ weights) / np.sqrt(2)
    if scatter > 0.1:  # What is observed is not the mass, so a few noisy weights must not grow.
        is_static = np.arange(len(weights)) < 2 * len(schema.statics)
        weights = median_fit(contrast, ratio[:, None], 0.1 * is_static + 1e-3)[:, 0]
    return {
        "mass_weights": weights,
        "mass_scatter": np.clip(scatter, 1e-3, _MOST_SCATTER),
        "usual_log_mass": np.mean(first @ weights),
    }


def with_hidden(scenes: Entity, schema: Schema, constants: Constants) -> tuple[Entity, np.ndarray]:
    """Scenes with their hidden properties, and the covariance of each episode's log-masses."""
    count, length, size = scenes.alive.shape
    covariance = np.zeros((count, size, size))
    if not schema.axes or length < 2:
        return scenes, covariance
    state = scenes.state.copy()
    state[..., -1] = friction_of(scenes, schema, constants)[0][:, None]
    if constants["mass_scatter"]:
        found = exchanges(scenes, schema, constants)
        sides = np.eye(size)[found.first] - np.eye(size)[found.second]
        described = descriptors(pick(scenes, (found.episode, found.step)), schema, constants)
        surplus = found.ratio - (sides * (described @ constants["mass_weights"])).sum(1)
        variance = found.variance
        for _ in range(3):  # A ratio that disagrees with the rest, as at a wall, loses its say.
            precision = np.tile(np.eye(size) / constants["mass_scatter"] ** 2, (count, 1, 1))
            pull, weighed = np.zeros((count, size)), sides / variance[:, None]
            np.add.at(precision, found.episode, weighed[:, :, None] * sides[:, None])
            np.add.at(pull, found.episode, weighed * surplus[:, None])
            covariance = np.linalg.inv(precision)
            mass = (covariance @ pull[..., None])[..., 0]
            variance = found.variance + (surplus - (sides * mass[found.episode]).sum(1)) ** 2
        state[..., -2] = mass[:, None]
    return scenes._replace(state=state), covariance
