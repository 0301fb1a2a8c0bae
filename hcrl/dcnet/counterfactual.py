"""Abduction, action and prediction for one episode, as pure functions to jit and vmap."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.causal import mechanism as causal
from hcrl.core.sparse import Blocks, where_needed
from hcrl.data.trajectories.edits import Edits
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import NEVER, Model
from hcrl.dcnet.proposals import pair_logits
from hcrl.dcnet.recognition import recognised
from hcrl.dcnet.routing.firing import group_logits
from hcrl.dcnet.scenes.encoding import Entity, Leaf, pick
from hcrl.dcnet.stepping import (
    Noise,
    Step,
    explain,
    matches,
    predict,
    settle,
    shifted_history,
)

# Far from the data, a law's learnt deviation can be many times any change that was ever seen. So
# it is held to this share of a change's limit, which in space is a quarter of the highest speed.
_WIDEST_DRAW = 1 / 16
# The pairs of entities whose activations a CPU keeps in its cache.
_PAIRS_A_BLOCK = 1536
# Those that an accelerator takes at once, and the gates that worlds may draw side by side.
_PAIRS_A_KERNEL, _MOST_GATES = 2**16, 2**24


class Rollout(NamedTuple):
    """Leaves [step, entity, ...]. An entity is `touched` once it may differ from the record.

    `is_lost` [step] is true once the world has run away. What follows means nothing.
    """

    state: Array
    touched: Array
    nodes: Nodes
    is_lost: Array


class Worlds(NamedTuple):
    """One episode's counterfactual worlds.

    Attributes:
        difference: [world, step, entity, value], from the record.
        is_lost: [world]; whether it ran away.
        factual, nodes: those of the record and of the likeliest world.
        fullest: those of the world that fills most slots, to tell whether there are enough.
    """

    difference: Array
    is_lost: Array
    factual: Nodes
    nodes: Nodes
    fullest: Nodes


class History(NamedTuple):
    """The states [entity, value], the counts' last changes, and what `Rollout` says of them."""

    state: Any
    changes: Any
    touched: Any = None
    is_lost: Any = None


class Action(NamedTuple):
    """The record around a step, the edits on it, its random draws, and whose action is new."""

    now: Entity
    later: Entity
    edits: Any = None
    draws: Any = None
    is_driven: Any = None

    def scene(self, history: History, alive: Leaf | bool = True) -> Entity:
        """What leaves the scene is explained by nothing, and acts on nothing, in its last step."""
        alive = self.now.alive & self.later.alive & alive
        return self.now._replace(state=history.state, changes=history.changes, alive=alive)


def recorded(episode: Entity) -> tuple[History, Action, Leaf]:
    """An episode's steps, with leaves [step - 1, entity, ...], as abduction takes them."""
    now, later = pick(episode, slice(-1)), pick(episode, slice(1, None))
    return History(now.state, now.changes), Action(now, later), later.state


def intervened(episode: Entity, edits: Edits) -> tuple[History, Action]:
    """The first history under `edits`, and each step's action."""
    first = edits._replace(scale=edits.scale[0], shift=edits.shift[0])
    state, touched = edited(first, episode.state[0], jnp.zeros_like(edits.removed))
    removed = jnp.broadcast_to(edits.removed, episode.alive[1:].shape)
    steps = Edits(edits.scale[1:], edits.shift[1:], removed, edits.cut[:-1], edits.disabled[:-1])  # type: ignore[arg-type]
    start = History(state, episode.changes[0], touched, ~jnp.isfinite(state).all())
    return start, recorded(episode)[1]._replace(edits=steps)


def edited(edits: Edits, state: Leaf, touched: Array) -> tuple[Array, Array]:
    """The states [entity, value] under one step's edits, and who has been touched by then."""
    is_edited = ((edits.scale != 1) | (edits.shift != 0)).any(-1)
    return jnp.asarray(edits.scale * state + edits.shift), touched | is_edited


def mechanism(
    model: Model, params: Params, limit: Array | float = jnp.inf, spread: Array | float = 0.0
) -> causal.Mechanism:
    """HCP-DCNet, routed anew at every step. Its trace is a step of a `Rollout`.

    With a `spread` of 1, what the record says nothing about is drawn; with 0 it is left at its
    likeliest. An entity that no changed node has reached keeps its recorded state exactly. The
    world is lost once a step changes a value by more than its `limit`.
    """

    def abduct(history: History, action: Action, later: Array) -> Noise:
        scene = action.scene(history)
        causes, alive = None, jnp.asarray(scene.alive)
        if "recognition" in params:
            blocks = _blocks(model, len(alive) ** 2)
            causes = where_needed(
                partial(recognised, model), blocks, params, alive.any(), scene, later
            )
        return _for_targets(explain, model, params, scene, alive, later, causes)

    def step(history: History, action: Action, own: Noise) -> tuple[History, Rollout]:
        (state, changes, touched, is_lost), edits = history, action.edits
        scene, touched = (
            action.scene(history, ~edits.removed & ~is_lost),
            touched | action.is_driven,
        )
        barred = edits.cut.T[..., None] | edits.disabled
        is_new = touched[:, None] | touched
        gates = spread * is_new[..., None] * action.draws[0] / 2
        shift = jnp.where(barred, NEVER, own.logits + gates)
        is_open = scene.alive & _may_differ(model, params, scene, touched, own.nodes, shift)
        expected, nodes = _for_targets(predict, model, params, scene, is_open, shift)
        as_recorded = scene.alive & ~is_open
        nodes = jax.vmap(partial(jax.tree.map, jnp.where), (0, 0, 0))(
            jax.tree.map(lambda _: as_recorded, nodes), own.nodes, nodes
        )

        same = jax.vmap(matches)(nodes, own.nodes)
        is_kept, is_known = same.any(1), same.any(2)
        widening = params["calibration"][nodes.primitive] ** 2 * ~is_known
        variance = (nodes.variance * widening[..., None]).sum(1) @ model.schema.groups
        deviation = jnp.minimum(jnp.sqrt(variance), _WIDEST_DRAW * limit)
        drawn = deviation * action.draws[1]
        change = expected + own.rest + (own.shares * is_kept[..., None]).sum(1) + spread * drawn
        differs = nodes.active & (~is_known | touched[nodes.source])
        reached = (touched | differs.any(1) | (own.nodes.active & ~is_kept).any(1)) & scene.alive
        is_lost |= (reached[:, None] & ~(jnp.abs(change) <= limit)).any()
        reached &= ~is_lost
        moved = jnp.where(reached[:, None], settle(model, state, change), action.later.state)
        moved, reached = edited(edits, moved, reached)
        is_lost |= ~jnp.isfinite(moved).all()
        changes = shifted_history(model, action.now, changes, moved - state)
        return History(moved, changes, reached, is_lost), Rollout(moved, reached, nodes, is_lost)

    return causal.Mechanism(abduct, step)


def abduct(model: Model, params: Params, episode: Entity) -> Noise:
    """The noise [step - 1, target, ...] of a recorded episode, with leaves [step, entity, ...]."""
    return jax.vmap(mechanism(model, params).abduct)(*recorded(episode))


def predict_all(model: Model, params: Params, scene: Entity) -> Step:
    """Every target's step, with no noise."""
    return _for_targets(predict, model, params, scene, scene.alive)


def predict_steps(model: Model, params: Params, episode: Entity) -> tuple[Array, Nodes]:
    """Each next state from the recorded one before it."""
    before = pick(episode, slice(-1))
    step = jax.vmap(partial(predict_all, model, params))(before)
    return settle(model, jnp.asarray(before.state), step.change), step.nodes


def run_freely(
    model: Model, params: Params, episode: Entity, is_given: Array, limit: Array
) -> tuple[Array, Nodes]:
    """The states [step - 1, entity, value] from the second on, with no noise, where not given."""

    def step(history: History, own: tuple[Action, Array]) -> tuple[History, tuple[Array, Nodes]]:
        action, is_given = own
        scene = action.scene(history)
        change, nodes = predict_all(model, params, scene)
        moved = settle(model, history.state, jnp.clip(jnp.nan_to_num(change), -limit, limit))
        moved = jnp.where((is_given | ~scene.alive)[:, None], action.later.state, moved)
        changes = shifted_history(model, action.now, history.changes, moved - history.state)
        return History(moved, changes), (moved, nodes)

    start = History(episode.state[0], episode.changes[0])
    return jax.lax.scan(step, start, (recorded(episode)[1], is_given[1:]))[1]


def _is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _blocks(model: Model, pairs: int) -> Blocks:
    """For a function of so many pairs of entities."""
    if not _is_cpu():
        return Blocks(max(_PAIRS_A_KERNEL // pairs, 1), False)
    if not model.is_vectorised:
        return Blocks(max(_PAIRS_A_BLOCK // (8 * pairs), 1), False)
    return Blocks(int(np.clip(_PAIRS_A_BLOCK // pairs // 16, 1, 32)) * 16, True)


def _for_targets(
    function: Callable[..., Any],
    model: Model,
    params: Params,
    scene: Entity,
    is_needed: Leaf,
    *own: Any,
) -> Any:
    """`function(model, params, scene, target, ...)`, with each target's part of `own`."""
    rows = pick(scene, None), jnp.arange(size := len(is_needed)), *own
    return where_needed(partial(function, model), _blocks(model, size), params, is_needed, *rows)


def _may_differ(
    model: Model, params: Params, scene: Entity, touched: Array, factual: Nodes, shift: Array
) -> Array:
    """The targets whose step may not be the recorded one. Only they need to be routed.

    Each is touched, loses a node, or is the target of one from a touched source.
    """

    def fires(params: Params, source: Entity, target: Entity, shift: Array) -> Array:
        return (group_logits(model, pair_logits(model, params, source, target) + shift) > 0).any()

    targets = jnp.arange(len(touched))[:, None]
    is_barred = shift[targets, factual.source, factual.primitive] == NEVER
    is_changed = (touched | ~scene.alive)[factual.source] | is_barred
    differs = touched | (factual.active & is_changed).any(1)
    is_asked = (scene.alive & ~differs)[:, None] & scene.alive & touched
    pairs = pick(scene, None), pick(scene, np.s_[:, None])
    return differs | where_needed(fires, _blocks(model, 1), params, is_asked, *pairs, shift).any(1)


def roll_out(
    model: Model,
    params: Params,
    episode: Entity,
    noise: Noise,
    edits: Edits,
    is_driven: Array,
    limit: Array,
    key: Array,
    spread: Array,
) -> Rollout:
    """The episode under `edits`, in the model's units."""
    start, actions = intervened(episode, edits)
    # Drawing costs far less for all steps at once.
    gate_key, effect_key = jax.random.split(key)
    gates = jax.random.logistic(gate_key, (noise.logits.size,)).reshape(noise.logits.shape)
    effects = jax.random.normal(effect_key, (noise.rest.size,)).reshape(noise.rest.shape)
    actions = actions._replace(draws=(gates, effects), is_driven=is_driven[:-1])
    _, rest = causal.roll_out(mechanism(model, params, limit, spread), start, actions, noise)
    return rest._replace(
        state=jnp.concatenate([start.state[None], rest.state]),
        touched=jnp.concatenate([start.touched[None], rest.touched]),
    )


def worlds(
    model: Model,
    params: Params,
    episode: Entity,
    action: Array,
    masses: Array,
    edits: Edits,
    limit: Array,
) -> Worlds:
    """Abduct, and then roll out a world for each of `masses` [world, entity], which are added.

    The first world is the likeliest. The others' draws are the same in every episode.
    """
    noise, is_driven = abduct(model, params, episode), (action != episode.action).any(-1)

    def world(number: Array, masses: Array) -> Rollout:
        own = episode._replace(state=episode.state.at[..., -2].add(masses), action=action)
        drawn = jax.random.key(number), jnp.minimum(number, 1.0)
        rollout = roll_out(model, params, own, noise, edits, is_driven, limit, *drawn)
        return rollout._replace(state=rollout.state - own.state)

    count, most = len(masses), max(_MOST_GATES // noise.logits.size, 1)
    each = jnp.arange(count), masses
    if count <= most:
        found = jax.vmap(world)(*each)
    else:
        at_once = max(n for n in range(1, most + 1) if count % n == 0)
        found = jax.lax.map(lambda own: world(*own), each, batch_size=at_once)
    unread: Any = None
    nodes = pick(found.nodes, 0)._replace(effect=unread, variance=unread)
    factual = noise.nodes._replace(effect=unread, variance=unread)
    fullest = Nodes(unread, unread, found.nodes.is_full.any(keepdims=True), unread, unread)
    return Worlds(found.state, found.is_lost[:, -1], factual, nodes, fullest)
