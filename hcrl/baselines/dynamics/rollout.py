"""Abduction, action and prediction with any baseline, for one episode, as HCP-DCNet does them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.baselines.dynamics import network, views
from hcrl.baselines.dynamics.method import Method
from hcrl.causal import mechanism as causal
from hcrl.data.trajectories.edits import Edits
from hcrl.dcnet.counterfactual import Action, History, edited, intervened, recorded
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.scenes.encoding import Entity
from hcrl.dcnet.scenes.free import free_change
from hcrl.dcnet.stepping import settle, shifted_history

_MARGIN = 0.5


class Record(NamedTuple):
    """What a baseline makes of a recorded episode. Leaves are [step, target, ...].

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


def mechanism(method: Method, model: Model, params: Params) -> causal.Mechanism:
    """Its history comes with each entity's `past`, and its action with the `evidence`.

    An entity that no change has reached keeps its recorded states and edges. With `keeps_noise`,
    the others keep each edge's surprise, and their residual while the same edges lead to them.
    """
    threshold, keeps_noise = params["threshold"], params["keeps_noise"]

    def abduct(
        history: tuple[History, Array], action: tuple[Action, Array], later: Array
    ) -> Record:
        (_, past), (given, evidence) = history, action
        scene = given.scene(history[0])

        def of(target: Array, past: Array) -> tuple:
            view = views.view(model, scene, target, past, evidence)
            code = method.encode(params, view)
            logits = network.explain(params, code, view, views.seen(model, scene, target, later))
            both = jnp.stack([code.logits > 0, logits > threshold])
            changes = jax.vmap(method.change, (None, None, None, 0))(params, code, view, both)
            return code.logits, logits, *changes

        *logits, predicted, explained = jax.vmap(of)(jnp.arange(len(past)), past)
        residual = (later - _moved(model, scene, explained))[:, : model.schema.changing]
        return Record(logits[0], logits[1], _moved(model, scene, predicted), residual)

    def step(history: tuple[History, Array], action: tuple[Action, Array], own: Record) -> tuple:
        (now, past), (given, evidence) = history, action
        scene, touched = given.scene(now, ~given.edits.removed), now.touched
        factual = own.explained > threshold
        surprise = jnp.where(
            factual, jax.nn.relu(_MARGIN - own.predicted), -jax.nn.relu(_MARGIN + own.predicted)
        )

        def of(target: Array, past: Array) -> tuple[Array, Array]:
            view = views.view(model, scene, target, past, evidence)
            code = method.encode(params, view)
            predicted = code.logits + keeps_noise * surprise[target] > 0
            edges = jnp.where(touched | touched[target], predicted, factual[target])
            edges &= view.is_other & ~given.edits.cut[:, target]
            return method.change(params, code, view, edges), edges

        change, edges = jax.vmap(of)(jnp.arange(len(past)), past)
        is_same = (edges == factual).all(1)
        change += own.residual * (keeps_noise & is_same)[:, None]
        reached = (touched | ~is_same | (edges & touched).any(1)) & scene.alive
        moved = jnp.where(reached[:, None], _moved(model, scene, change), given.later.state)
        latest = views.trace(model, scene, views.beyond_free(model, scene, moved))
        moved, reached = edited(given.edits, moved, reached)
        changes = shifted_history(model, given.scene(now), now.changes, moved - now.state)
        past = jnp.concatenate([past[:, 1:], latest[:, None]], 1)
        return (History(moved, changes, reached, now.is_lost), past), Rolled(moved, edges)

    return causal.Mechanism(abduct, step)


def abduct(method: Method, model: Model, params: Params, episode: Entity) -> Record:
    histories, actions, states = recorded(episode)
    past, evidence = views.memories(model, params, episode)
    steps = (histories, past), (actions, evidence), states
    return causal.over_steps(mechanism(method, model, params).abduct, None, *steps)


def roll_out(
    method: Method, model: Model, params: Params, episode: Entity, record: Record, edits: Edits
) -> Rolled:
    """The episode under `edits`, in the model's units."""
    past, evidence = views.memories(model, params, episode)
    (start, actions), own = intervened(episode, edits), mechanism(method, model, params)
    _, rest = causal.roll_out(own, (start, past[0]), (actions, evidence), record)
    return rest._replace(state=jnp.concatenate([start.state[None], rest.state]))
