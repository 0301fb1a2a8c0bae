"""Abduction, action and prediction for one episode, as pure functions to jit and vmap."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hcrl.data.trajectories.interventions import Edits
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import NEVER, Model
from hcrl.dcnet.recognition import recognised
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.stepping import (
    Noise,
    explain,
    matches,
    over_steps,
    predict,
    settle,
    shifted_history,
)

Array = jax.Array
# Far from the data, a law's learnt deviation can be many times any change that was ever seen. So
# it is held to this share of a change's limit, which in space is a quarter of the highest speed.
_WIDEST_DRAW = 1 / 16


class Rollout(NamedTuple):
    """Leaves [step, entity, ...]. An entity is `touched` once it may differ from the record.

    `is_lost` [step] is true once the world has run away. What follows means nothing.
    """

    state: Array
    touched: Array
    nodes: Nodes
    is_lost: Array


def abduct(model: Model, params: Params, episode: Entity) -> Noise:
    """The noise [step - 1, target, ...] of a recorded episode, with leaves [step, entity, ...]."""
    before, later = pick(episode, slice(-1)), pick(episode, slice(1, None))
    # What leaves the scene is explained by nothing, and acts on nothing, in its last step.
    before = before._replace(alive=before.alive & later.alive)

    def of_step(scene: Entity, later: Array) -> Noise:
        causes = recognised(model, params, scene, later) if "recognition" in params else None
        return jax.vmap(partial(explain, model, params, scene))(_everyone(episode), later, causes)

    return over_steps(model, of_step, before, later.state)


def predict_steps(model: Model, params: Params, episode: Entity) -> tuple[Array, Nodes]:
    """Each next state from the recorded one before it, with no noise."""
    before = pick(episode, slice(-1))
    for_targets = jax.vmap(partial(predict, model, params), (None, 0))
    step = over_steps(model, lambda scene: for_targets(scene, _everyone(episode)), before)
    return settle(model, jnp.asarray(before.state), step.change), step.nodes


def _everyone(episode: Entity) -> Array:
    return jnp.arange(episode.alive.shape[-1])


def edited(edits: Edits, state: Array, touched: Array, step: Array | int) -> tuple[Array, Array]:
    """The states [entity, value] under one step's edits, and who has been touched by then."""
    scale, shift = jnp.asarray(edits.scale)[step], jnp.asarray(edits.shift)[step]
    return scale * state + shift, touched | ((scale != 1) | (shift != 0)).any(-1)


def roll_out(
    model: Model,
    params: Params,
    episode: Entity,
    noise: Noise,
    edits: Edits,
    limit: Array,
    key: Array,
    spread: Array,
) -> Rollout:
    """The episode under `edits`, in the model's units, routed anew at every step.

    With a `spread` of 1, what the record says nothing about is drawn; with 0 it is left at its
    likeliest. An entity that no changed node has reached keeps its recorded state exactly. The
    world is lost once a step changes a value by more than its `limit`.
    """
    schema, everyone = model.schema, _everyone(episode)
    stays = ~edits.removed

    def advance(carry: tuple, inputs: tuple) -> tuple[tuple, Rollout]:
        (state, changes, touched, is_lost), (index, now, later, own, key) = carry, inputs
        alive = now.alive & later.alive & stays & ~is_lost
        scene = now._replace(state=state, changes=changes, alive=alive)
        gate_key, effect_key = jax.random.split(key)
        barred = jnp.asarray(edits.cut)[index].T[..., None] | jnp.asarray(edits.disabled)[index]
        is_new = touched[:, None] | touched
        gate_noise = (
            spread * is_new[..., None] * jax.random.logistic(gate_key, own.logits.shape) / 2
        )
        shift = jnp.where(barred, NEVER, own.logits + gate_noise)
        step = jax.vmap(partial(predict, model, params), (None, 0, 0))(scene, everyone, shift)

        same = jax.vmap(matches)(step.nodes, own.nodes)
        is_kept, is_known = same.any(1), same.any(2)
        fresh = (
            step.nodes.variance
            * (params["calibration"][step.nodes.primitive] ** 2 * ~is_known)[..., None]
        )
        deviation = jnp.minimum(jnp.sqrt(fresh.sum(1) @ schema.groups), _WIDEST_DRAW * limit)
        drawn = deviation * jax.random.normal(effect_key, step.change.shape)
        change = step.change + own.rest + (own.shares * is_kept[..., None]).sum(1) + spread * drawn
        differs = step.nodes.active & (~is_known | touched[step.nodes.source])
        reached = touched | differs.any(1) | (own.nodes.active & ~is_kept).any(1)
        reached &= alive
        is_lost |= (reached[:, None] & ~(jnp.abs(change) <= limit)).any()
        reached &= ~is_lost
        moved = jnp.where(reached[:, None], settle(model, state, change), later.state)
        moved, reached = edited(edits, moved, reached, index + 1)
        is_lost |= ~jnp.isfinite(moved).all()
        history = shifted_history(model, now, changes, moved - state)
        return (moved, history, reached, is_lost), Rollout(moved, reached, step.nodes, is_lost)

    steps = len(episode.alive) - 1
    first, touched = edited(edits, episode.state[0], jnp.zeros_like(stays), jnp.array(0))
    before, later = pick(episode, slice(-1)), pick(episode, slice(1, None))
    inputs = jnp.arange(steps), before, later, noise, jax.random.split(key, steps)
    start = first, jnp.asarray(episode.changes[0]), touched, ~jnp.isfinite(first).all()
    _, rest = jax.lax.scan(advance, start, inputs)
    return rest._replace(
        state=jnp.concatenate([first[None], rest.state]),
        touched=jnp.concatenate([touched[None], rest.touched]),
    )
