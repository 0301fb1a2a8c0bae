"""Abduction, action and prediction with any rival, for one episode, as HCP-DCNet does them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from hcrl.baselines.dynamics import network, views
from hcrl.baselines.dynamics.method import Array, Method
from hcrl.data.trajectories.interventions import Edits
from hcrl.dcnet.counterfactual import edited
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import free_change
from hcrl.dcnet.stepping import settle, shifted_history

_MARGIN = 0.5


class Record(NamedTuple):
    """What a rival makes of a recorded episode. Leaves are [step, target, ...].

    Attributes:
        predicted, explained: the logits [source] of an edge, before the outcome is seen and after.
        state: the next one, predicted.
        residual: the change that the explained edges leave unexplained.
    """

    predicted: Array
    explained: Array
    state: Array
    residual: Array


class Rolled(NamedTuple):
    """`state` [step, entity, value], and `edges` [step, target, source]."""

    state: Array
    edges: Array


def _moved(model: Model, scene: Entity, change: Array) -> Array:
    return settle(model, scene.state, free_change(scene, model.schema, model.constants) + change)


def predict(
    method: Method, model: Model, params: Params, scene: Entity, past: Array, evidence: Array
) -> tuple[Array, Array]:
    """One scene's next state, and its edges [target, source]."""

    def of(target: Array, past: Array) -> tuple[Array, Array]:
        view = views.view(model, scene, target, past, evidence)
        code = method.encode(params, view)
        return method.change(params, code, view, code.logits > 0), code.logits > 0

    change, edges = jax.vmap(of)(jnp.arange(len(scene.alive)), past)
    return _moved(model, scene, change), edges


def abduct(method: Method, model: Model, params: Params, episode: Entity) -> Record:
    def of(scene: Entity, later: Array, evidence: Array, target: Array, past: Array) -> tuple:
        view = views.view(model, scene, target, past, evidence)
        code = method.encode(params, view)
        logits = network.explain(params, code, view, views.seen(model, scene, target, later))
        both = jnp.stack([code.logits > 0, logits > params["threshold"]])
        changes = jax.vmap(method.change, (None, None, None, 0))(params, code, view, both)
        return code.logits, logits, *changes

    def of_step(inputs: tuple) -> Record:
        scene, later, past, evidence = inputs
        for_targets = jax.vmap(of, (None, None, None, 0, 0))
        *logits, predicted, explained = for_targets(
            scene, later, evidence, jnp.arange(len(past)), past
        )
        residual = (later - _moved(model, scene, explained))[:, : model.schema.changing]
        return Record(logits[0], logits[1], _moved(model, scene, predicted), residual)

    recalled = views.memories(model, params, episode)
    return jax.lax.map(of_step, (views.steps(episode), episode.state[1:], *recalled))


def roll_out(
    method: Method, model: Model, params: Params, episode: Entity, record: Record, edits: Edits
) -> Rolled:
    """The episode under `edits`, in the model's units.

    An entity that no change has reached keeps its recorded states and edges. With `keeps_noise`,
    the others keep each edge's surprise, and their residual while the same edges lead to them.
    """
    keeps_noise, everyone = params["keeps_noise"], jnp.arange(episode.alive.shape[-1])

    def advance(carry: tuple, inputs: tuple) -> tuple[tuple, Rolled]:
        (state, changes, past, touched), (index, now, later, own, evidence) = carry, inputs
        scene = now._replace(state=state, changes=changes, alive=now.alive & ~edits.removed)
        factual = own.explained > params["threshold"]
        surprise = jnp.where(
            factual, jax.nn.relu(_MARGIN - own.predicted), -jax.nn.relu(_MARGIN + own.predicted)
        )

        def of(target: Array, past: Array) -> tuple[Array, Array]:
            view = views.view(model, scene, target, past, evidence)
            code = method.encode(params, view)
            predicted = code.logits + keeps_noise * surprise[target] > 0
            edges = jnp.where(touched | touched[target], predicted, factual[target])
            edges &= view.is_other & ~jnp.asarray(edits.cut)[index, :, target]
            return method.change(params, code, view, edges), edges

        change, edges = jax.vmap(of)(everyone, past)
        is_same = (edges == factual).all(1)
        change += own.residual * (keeps_noise & is_same)[:, None]
        reached = (touched | ~is_same | (edges & touched).any(1)) & scene.alive
        moved = jnp.where(reached[:, None], _moved(model, scene, change), later)
        latest = views.trace(model, scene, views.beyond_free(model, scene, moved))
        moved, reached = edited(edits, moved, reached, index + 1)
        history = shifted_history(model, now, changes, moved - state)
        past = jnp.concatenate([past[:, 1:], latest[:, None]], 1)
        return (moved, history, past, reached), Rolled(moved, edges)

    past, evidence = views.memories(model, params, episode)
    first, touched = edited(edits, episode.state[0], jnp.zeros(len(everyone), bool), 0)
    start = first, pick(episode, 0).changes, past[0], touched
    inputs = jnp.arange(len(past)), views.steps(episode), episode.state[1:], record, evidence
    _, rest = jax.lax.scan(advance, start, inputs)
    return rest._replace(state=jnp.concatenate([first[None], rest.state]))
