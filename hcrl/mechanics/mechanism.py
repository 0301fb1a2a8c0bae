"""Free runs, abduction and counterfactuals of one episode, as pure functions to jit and vmap."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.causal import mechanism as causal
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import dot, norm
from hcrl.mechanics.model import Bodies, Model
from hcrl.mechanics.neighbours import nearest_now
from hcrl.mechanics.stepping import Given, Trace, bounded, step

# In typical steps: a fainter change reaches no entity, and a larger one makes a contact another.
_LEAST_CHANGE, _ANOTHER = 1e-3, 0.3


class Record(NamedTuple):
    """An episode, with leaves [step, entity, ...]."""

    state: Any
    alive: Any
    action: Any


class Changes(NamedTuple):
    """An intervention on an episode. Leaves are [step, ...], but for `bodies` and `removed`.

    Attributes:
        scale, shift: a state becomes `scale * state + shift`, and then the world moves on.
        bodies, regime: the bodies [regime, ...] as statics change, and each step's regime.
    """

    scale: Any
    shift: Any
    action: Any
    cuts: Any
    disabled: Any
    regime: Any
    bodies: Any = None
    removed: Any = None


class Noise(NamedTuple):
    """What the model expects of a recorded step, what acted in it, and what it leaves over."""

    expected: Array
    trace: Trace
    residual: Array


class World(NamedTuple):
    """An entity is `touched` once it may differ from the record."""

    state: Any
    touched: Any = None
    is_lost: Any = None


def _advance(
    model: Model,
    params: Params,
    bodies: Bodies,
    state: Array,
    alive: Array,
    action: Array,
    *barred: Array,
) -> tuple[Array, Trace]:
    near = nearest_now(state[:, model.layout.parts[0]], alive, model.config.neighbours)
    return step(model, params, bodies, state, Given(alive, action, near, *barred))


def run_freely(
    model: Model, params: Params, bodies: Bodies, record: Record, is_given: Array
) -> Array:
    """The states [step, entity, value]. Speeds are held to a few times the data's."""

    def advance(state: Array, own: tuple[Record, Record, Array]) -> tuple[Array, Array]:
        now, later, is_given = own
        moved = bounded(model, _advance(model, params, bodies, state, now.alive, now.action)[0])[0]
        moved = jnp.where(jnp.isfinite(moved), moved, state)
        return (jnp.where((is_given | ~now.alive)[:, None], later.state, moved),) * 2

    steps = pick(record, slice(-1)), pick(record, slice(1, None)), is_given[1:]
    return jnp.concatenate([record.state[:1], jax.lax.scan(advance, record.state[0], steps)[1]])


def mechanism(
    model: Model,
    params: Params,
    bodies: Bodies,
    removed: Array | None = None,
    widening: Array | float = 1.0,
) -> causal.Mechanism:
    """Its action is the record around a step and the changes; its trace, the world and nodes."""

    def abduct(world: World, action: tuple[Record, ...], later: Array) -> Noise:
        expected, trace = _advance(
            model, params, bodies, world.state, action[0].alive, action[0].action
        )
        return Noise(expected, trace, later - expected)

    def advance(
        world: World, action: tuple[Record, Record, Changes], noise: Noise
    ) -> tuple[World, Any]:
        now, later, changes = action
        alive, own = now.alive & ~removed, pick(bodies, changes.regime)  # type: ignore[operator]
        expected, trace = _advance(
            model, params, own, world.state, alive, changes.action, changes.cuts, changes.disabled
        )
        gap = expected - noise.expected
        kept = _kept(model, gap, now, removed)
        # A contact that the model missed is in the residual, and goes with the other body.
        is_spared = (1 - kept) * norm(noise.residual[:, model.layout.parts[1]]) > _ANOTHER / 2
        is_reached = norm(gap) > _LEAST_CHANGE * model.constants["kick"]
        touched = (world.touched | is_reached | is_spared) & alive
        state, is_lost = bounded(model, expected + kept[:, None] * noise.residual, widening)
        state, touched = edited(changes, jnp.where(touched[:, None], state, later.state), touched)
        world = World(
            state, touched, world.is_lost | (is_lost & touched.any()) | ~jnp.isfinite(state).all()
        )
        return world, (world, trace)

    return causal.Mechanism(abduct, advance)


def _kept(model: Model, gap: Array, now: Record, removed: Any) -> Array:
    """How much of each entity's residual carries over.

    Where things touch or nearly meet, it is mostly the error of that. It goes when the entity
    moves otherwise, or its nearest neighbour does while within reach.
    """
    if not model.has("shapes") and not model.is_singular:
        return jnp.ones(len(gap))
    x, v = model.layout.parts[:2]
    squares = dot(gap[:, x], gap[:, x]) + 9 * dot(gap[:, v], gap[:, v])
    alike = jnp.exp(-squares / _ANOTHER**2) * ~removed
    if not model.collides or len(gap) < 2:
        return alike
    near = nearest_now(now.state[:, x], now.alive, model.config.neighbours)
    offsets = now.state[:, None] - now.state[near]
    apart = norm(offsets[..., x]) - norm(offsets[..., v])
    is_close = now.alive[near] & (apart < 2.5 * model.constants["shapes"]["size"])
    return jnp.minimum(alike, jnp.where(is_close, alike[near], 1).min(1))


def edited(changes: Changes, state: Array, touched: Array) -> tuple[Array, Array]:
    is_edited = ((changes.scale != 1) | (changes.shift != 0)).any(-1)
    return changes.scale * state + changes.shift, touched | is_edited


def explain(model: Model, params: Params, bodies: Bodies, record: Record) -> Noise:
    """The noise [step - 1, ...] of a recorded episode."""
    now, abduct = pick(record, slice(-1)), mechanism(model, params, bodies).abduct
    return causal.over_steps(abduct, None, World(now.state), (now,), record.state[1:])


def intervene(
    model: Model, params: Params, changes: Changes, record: Record, noise: Noise, widening: Array
) -> tuple[World, Trace]:
    """The worlds [step, ...] under `changes`, and what acted [step - 1, ...]."""
    steps, early = changes._replace(bodies=None, removed=None), partial(pick, index=slice(-1))
    state, touched = edited(pick(steps, 0), record.state[0], jnp.zeros_like(changes.removed))
    start = World(state, touched, ~jnp.isfinite(state).all())
    steps = early(steps)._replace(scale=changes.scale[1:], shift=changes.shift[1:])
    own = mechanism(model, params, changes.bodies, changes.removed, widening)
    worlds, trace = causal.roll_out(
        own, start, (early(record), pick(record, slice(1, None)), steps), noise
    )[1]
    return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), start, worlds), trace
