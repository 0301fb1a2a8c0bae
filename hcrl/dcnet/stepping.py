"""One step of one target: predicting it, and explaining it once it has happened."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.execution import Edges, Nodes, execute
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import NEVER, Model
from hcrl.dcnet.proposals import Proposals, propose
from hcrl.dcnet.routing.firing import Observed, bind, costs, fired, group_logits, infer, select
from hcrl.dcnet.routing.wiring import total_effect, wire
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import free_change

LAST_PRICE = 6.0
_MARGIN, _UNBOUNDED = 0.5, 1e9
# The pairs of entities that are worked on at once, and how many edges cost as much as a pair.
_PAIRS_AT_ONCE, _EDGES_A_PAIR = 2**14, 16


class Noise(NamedTuple):
    """A step's exogenous variables: with them, the model gives exactly what was observed.

    Attributes:
        logits: [source, primitive], added to the logits so that just `nodes` fire.
        shares: [node, changing value]; each node's part of the residual, which goes where it goes.
        rest: the part of the residual that belongs to no node.
        cost: the negative log-likelihood of all this.
    """

    logits: Array
    nodes: Nodes
    shares: Array
    rest: Array
    cost: Array


class Step(NamedTuple):
    change: Array
    nodes: Nodes


class Plan(NamedTuple):
    """Given nodes. Each has `gain` times its primitive's effect, plus a `constant` one."""

    source: np.ndarray
    primitive: np.ndarray
    gain: np.ndarray
    constant: np.ndarray


class Replayed(NamedTuple):
    change: Array
    effects: Array
    edges: Edges


def steps_at_once(size: int, slots: int) -> int:
    """How many steps of a scene with `size` entities fit into one batch."""
    return max(_PAIRS_AT_ONCE // (size * max(size, slots**2 // _EDGES_A_PAIR)), 1)


def observe(model: Model, own: Entity, later: Array) -> Observed:
    schema = model.schema
    now = own.state[: schema.changing]
    change = later[: schema.changing] - now - free_change(own, schema, model.constants)
    least = jnp.where(schema.is_count, jnp.minimum(-now, change), -_UNBOUNDED)
    room = jnp.maximum(model.constants["high"][: schema.changing] - now, change)
    return Observed(change, least, jnp.where(schema.is_count, room, _UNBOUNDED))


def logits_given(proposals: Proposals, logits: Array, causes: Array | None) -> Array:
    if causes is None:
        return logits
    return jnp.where((causes | proposals.is_own)[:, None], logits, NEVER)


def explain(
    model: Model,
    params: Params,
    scene: Entity,
    target: Array,
    later: Array,
    causes: Array | None = None,
) -> Noise:
    """Abduction: the least noise under which the target reaches the state `later`.

    `causes` [source] are the other entities that acted on it, if that is known.
    """
    proposals = propose(model, params, scene, target)
    observed = observe(model, pick(scene, target), later)
    # Nodes whose effects cancel are found only by predicting them.
    logits = logits_given(proposals, proposals.logits, causes)
    inferred = infer(model, proposals, logits, observed, LAST_PRICE, causes)
    predicted = select(model, proposals, logits)
    options = inferred, predicted
    first, second = (sum(costs(model, proposals, o, observed, o.effect.sum(0))) for o in options)
    if causes is not None:
        lacks_a_cause = (causes & ~fired(predicted, logits.shape).any(1)).any()
        second = jnp.where(lacks_a_cause, jnp.inf, second)
    # An option that fills its slots cannot be judged. It is passed on, so that more are made.
    is_first = inferred.is_full | ((first <= second) & ~predicted.is_full)
    nodes = jax.tree.map(partial(jnp.where, is_first), *options)
    effect = total_effect(model, params, nodes, proposals)
    missed = observed.change - jnp.clip(effect, observed.least, observed.most)
    portions = nodes.variance / (nodes.variance.sum(0) + proposals.noise**2)
    shares = missed * (portions @ model.schema.groups)
    cost = jnp.add(*costs(model, proposals, nodes, observed, effect))
    shift = _logits_noise(model, proposals, nodes)
    return Noise(shift, nodes, shares, missed - shares.sum(0), cost)


def _logits_noise(model: Model, proposals: Proposals, nodes: Nodes) -> Array:
    logits, exclusive = proposals.logits, model.bank.exclusive.astype(jnp.float32)
    is_fired = fired(nodes, logits.shape)
    strongest = group_logits(model, jnp.where(is_fired, NEVER, logits)) @ exclusive.T
    has_fired = (is_fired @ exclusive) @ exclusive.T > 0
    raised = jnp.maximum(jnp.maximum(strongest, 0) + _MARGIN - logits, 0)
    return jnp.where(is_fired, raised, jnp.minimum(-_MARGIN - strongest, 0) * ~has_fired)


def predict(
    model: Model, params: Params, scene: Entity, target: Array, shift: Array | float = 0.0
) -> Step:
    """Route and execute one step, with `shift` added to the logits."""
    proposals = propose(model, params, scene, target)
    nodes = select(model, proposals, proposals.logits + shift)
    free = free_change(pick(scene, target), model.schema, model.constants)
    return Step(free + total_effect(model, params, nodes, proposals), nodes)


def replay(model: Model, params: Params, scene: Entity, target: Array, plan: Plan) -> Replayed:
    """What given nodes do, without routing."""
    proposals = propose(model, params, scene, target)
    index = plan.source * proposals.logits.shape[1] + plan.primitive
    nodes = bind(model, proposals, jnp.asarray(index), jnp.asarray(plan.gain != 0))
    nodes = nodes._replace(effect=plan.gain[:, None] * nodes.effect)
    edges = wire(model, params, nodes, proposals)
    effects = execute(params, nodes, edges, model.schema.groups, model.config.rounds)
    free = free_change(pick(scene, target), model.schema, model.constants)
    return Replayed(free + (effects + plan.constant).sum(0), effects + plan.constant, edges)


def shifted_history(model: Model, scene: Entity, changes: Array, change: Array) -> Array:
    """The counts' last changes [entity, lag, count], after one more."""
    latest = change[:, None, model.schema.count] * scene.alive[:, None, None]
    return jnp.concatenate([latest, changes[:, :-1]], 1)


def matches(nodes: Nodes, factual: Nodes) -> Array:
    """[node, factual node]: which are the same primitive from the same source."""
    same = nodes.source[:, None] == factual.source
    same &= nodes.primitive[:, None] == factual.primitive
    return same & nodes.active[:, None] & factual.active


def settle(model: Model, state: Array, change: Array) -> Array:
    """The next state [..., value]. Counts stay whole and within what was ever seen."""
    schema = model.schema
    now = state[..., : schema.changing]
    highest = jnp.maximum(model.constants["high"][: schema.changing], now)
    whole = jnp.clip(jnp.round(now + change), jnp.minimum(now, 0), highest)
    moved = jnp.where(schema.is_count, whole, now + change)
    return jnp.concatenate([moved, state[..., schema.changing :]], -1)
