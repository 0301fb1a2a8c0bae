"""Scenes as the baselines see them: HCP-DCNet's readings of each pair, and what came of a step."""

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.baselines.dynamics.method import View
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.pair import Pair, norm, readings
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import free_change

LAGS, CLUES = 3, 4
_FAINT = 0.03


def squash(change: Array) -> Array:
    """Faint and hard changes on one scale."""
    return jnp.arcsinh(change / _FAINT) / 3


def beyond_free(model: Model, before: Entity, later: Array) -> Array:
    """The change [..., value] that free motion does not explain."""
    change = (later - before.state)[..., : model.schema.changing]
    return change - free_change(before, model.schema, model.constants)


def view(model: Model, scene: Entity, target: Array, past: Array, evidence: Array) -> View:
    """`scene` has leaves [entity, ...], and `past` is the target's."""
    own, is_own = pick(scene, target), jnp.arange(len(scene.alive)) == target

    def of(source: Entity, alone: Array) -> tuple[Array, Array]:
        pair = model.pair({}, source, own, alone)
        if "links" not in model.constants:
            return readings(pair), _basis(pair)
        emptying = pair.on(model.schema.count, -jnp.asarray(own.state[model.schema.count]))
        return jnp.append(readings(pair), _references(pair)), jnp.vstack([_basis(pair), emptying])

    pairs, basis = jax.vmap(of)(scene, is_own)
    is_there = scene.alive & own.alive
    pairs = jnp.where(is_there[:, None], pairs, 0)
    is_driven = (own.action != 0).any()
    return View(pairs, basis, is_own & is_there, ~is_own & is_there, is_driven, past, evidence)


def _references(pair: Pair) -> Array:
    """What rules are given too: who refers to whom, and each count against its entity's statics."""
    schema, constants = pair.schema, pair.constants
    ours, theirs = (
        each.state[: len(constants["scale"])] * constants["scale"] + constants["offset"]
        for each in (pair.target, pair.source)
    )
    reference, key = constants["links"].astype(int).T
    ends = (ours[reference], theirs[key]), (theirs[reference], ours[key])
    linked = [(jnp.abs(first - second) < 0.5) & (second > 0.5) for first, second in ends]
    limits = jnp.tanh(ours[schema.count, None] - ours[schema.static] + 0.5).ravel()
    return jnp.concatenate([2.0 * jnp.concatenate(linked) * ~pair.alone, limits])


def _basis(pair: Pair) -> Array:
    """Products with these are what a dense layer learns slowly: directions, and differences."""
    schema, state = pair.schema, jnp.asarray(pair.target.state)
    other, apart = jnp.clip(state[schema.other], -3, 3), pair.difference[schema.count]
    last, before = pair.source.changes
    parts = [
        jnp.stack([other, jnp.tanh(other), jnp.tanh(pair.difference[schema.other]), 0 * other]),
        jnp.stack([apart, jnp.sign(apart), last, before]),
    ]
    if schema.axes:
        contact = pair.offset + pair.moment * pair.relative
        contact /= norm(contact)
        along = contact * (contact @ pair.relative)
        between = jnp.stack([contact, along, pair.relative - along, pair.normal])
        heading = pair.sliding / (norm(pair.sliding) + 0.02)
        beyond = pair.outward * jnp.maximum(pair.overshoot, 0)
        alone = jnp.stack([heading, pair.velocity, beyond, pair.velocity * (beyond != 0)])
        parts.insert(0, jnp.tile(jnp.where(pair.alone, alone, between), 2))
    return jnp.vstack([jnp.ones(schema.changing), jnp.hstack(parts)])


def seen(model: Model, scene: Entity, target: Array, later: Array) -> Array:
    """[source, sign]: how the target and each source changed, given all states `later`."""
    schema, changes = model.schema, beyond_free(model, scene, later)

    def of(source: Entity, theirs: Array, end: Array) -> Array:
        both = jnp.stack([changes[target], theirs])
        parts = [squash(both), squash(jnp.sqrt(both**2 @ schema.groups.T))]
        if schema.axes:
            pair = model.pair({}, source, pick(scene, target), jnp.array(False))
            kicks = both[:, schema.rate]
            velocities = jnp.stack([pair.velocity, source.state[schema.rate]])
            headings = velocities / norm(velocities)[:, None]
            frictions = jnp.stack([pair.target.state[-1], source.state[-1]])
            kicks += headings * jnp.minimum(frictions, norm(velocities))[:, None]
            units = kicks / (norm(kicks)[:, None] + _FAINT / 3)
            gap = norm((later[target] - end)[schema.position]) - pair.reach
            sizes = jnp.concatenate([kicks @ pair.normal, norm(kicks), gap[None] / 3])
            parts += [squash(sizes), units @ pair.normal, units[0] @ units[1]]
        return jnp.concatenate([part.ravel() for part in parts])

    return jnp.where(scene.alive[:, None], jax.vmap(of)(scene, changes, later), 0)


def trace(model: Model, entities: Entity, change: Array) -> Array:
    """[..., trace]: a state, and the change that followed it."""
    state = jnp.arcsinh(entities.state / model.constants["spread"])[..., : model.schema.changing]
    return jnp.concatenate([state, squash(change)], -1) * entities.alive[..., None]


def memories(model: Model, _: object, episode: Entity) -> tuple[Array, Array]:
    """`past` and `evidence` for each step but the last, with leaves [step, entity, ...]."""
    # What leaves the scene takes no part in its last step.
    before = pick(episode, slice(-1))._replace(alive=episode.alive[:-1] & episode.alive[1:])
    change = beyond_free(model, before, episode.state[1:]) * before.alive[..., None]
    traces = trace(model, before, change)
    padded = jnp.pad(traces, [(LAGS, 0), (0, 0), (0, 0)])
    past = jnp.stack([padded[lag : lag + len(traces)] for lag in range(LAGS)], 2)
    return past, _evidence(model, before, traces, norm(change))


def _evidence(model: Model, before: Entity, traces: Array, size: Array) -> Array:
    """A clue is an entity's trace, its nearest neighbour's, and how far apart they are.

    No step is among its own clues, or it would give its outcome away.
    """
    length, count = size.shape
    place = before.state[..., : model.schema.axes or model.schema.changing]
    distance = norm(place[:, :, None] - place[:, None])
    distance = jnp.where(before.alive[:, None] & ~jnp.eye(count, dtype=bool), distance, 1e3)
    theirs = jnp.take_along_axis(traces, distance.argmin(-1)[..., None], 1)
    tokens = jnp.concatenate([traces, theirs, 1 / (1 + distance.min(-1, keepdims=True))], -1)
    ranked = jnp.argsort(-size, axis=0)[jnp.minimum(jnp.arange(CLUES + 1), length - 1)]
    has_passed = jnp.cumsum(ranked[:-1] == jnp.arange(length)[:, None, None], 1) > 0
    chosen = jnp.where(has_passed, ranked[1:], ranked[:-1])
    return tokens[chosen, jnp.arange(count)].swapaxes(1, 2)
