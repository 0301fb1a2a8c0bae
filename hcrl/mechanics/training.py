"""Training through several steps of rollout, in three stages that each add freedom.

The first refines the named primitives, the second adds the unnamed forces that respect translation
and rotation, and the third a field that need not. The parameters at each stage's end are kept.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import Leaf, norm, turn_between
from hcrl.mechanics.model import Bodies, Model
from hcrl.mechanics.motion import Motion
from hcrl.mechanics.neighbours import nearest
from hcrl.mechanics.stepping import Given, bounded, step
from hcrl.training.devices import PLAIN_SUMS
from hcrl.training.loop import Metrics, Result, Trainer, train
from hcrl.training.monitor import Monitor

STAGES = "named", "unnamed", "field"
_ENDS, _MOST_BODIES, _FLOOR = np.array([0, 0.3, 0.75, 1]), 40_000, 0.05


class Window(NamedTuple):
    """Some steps of an episode. But for `bodies`, leaves are [step, entity, ...]."""

    bodies: Bodies
    state: Leaf
    is_seen: Leaf
    given: Given


class State(NamedTuple):
    params: Params
    opt_state: optax.OptState
    step: Array
    stages: Params


def windows(model: Model, motion: Motion, bodies: Bodies) -> Window:
    """A sample of them, in which those with nothing moving are rare."""
    _, length, size = motion.alive.shape
    horizon, x = min(model.config.horizon, length - 1), motion.state[..., model.layout.parts[0]]
    moving = (norm(np.diff(x, axis=1)).clip(0.02, 0.5) * motion.moves).sum(-1)[
        :, : length - horizon
    ]
    count = min(_MOST_BODIES // size + 1, 2 * np.count_nonzero(moving))
    drawn = np.random.default_rng(0).choice(
        moving.size, count, p=moving.ravel() / moving.sum(dtype=float)
    )
    episode, start = np.unravel_index(drawn, moving.shape)
    place = episode[:, None], start[:, None] + np.arange(horizon + 1)
    near = nearest(x[place], motion.alive[place], model.config.neighbours)
    given = Given(motion.alive[place], motion.action[place], near)
    return Window(
        pick(bodies, episode),
        motion.state[place],
        np.isfinite(motion.measured[place][..., 0]),
        given,
    )


def distance(model: Model, ours: Leaf, theirs: Leaf) -> Leaf:
    """Between states, in typical steps. A velocity counts as the way that it makes in two steps."""
    x, v, pose, spin, others = model.layout.parts
    gap, size = ours - theirs, model.constants.get("shapes", {}).get("size", 1.0)
    turn = norm(turn_between(theirs[..., pose], ours[..., pose])) + 2 * norm(gap[..., spin])
    return norm(gap[..., x]) + 2 * norm(gap[..., v]) + size * turn + norm(gap[..., others]) / 2


def window_loss(model: Model, params: Params, window: Window) -> Array:
    """The logarithm of the mean error, so that a window which went astray counts for little."""

    def advance(state: Array, later: tuple[Array, Array, Given]) -> tuple[Array, Array]:
        record, alive, given = later
        state = bounded(model, step(model, params, window.bodies, state, given)[0])[0]
        state = jnp.where((given.alive & alive)[:, None], state, record)
        return state, distance(model, state, record)

    later = window.state[1:], window.given.alive[1:], pick(window.given, slice(-1))
    errors = jax.lax.scan(advance, window.state[0], later)[1]
    counts = window.is_seen[1:] & window.given.alive[:-1] & window.bodies.is_mobile
    each = (errors * counts).sum(0) / jnp.maximum(counts.sum(0), 1)
    floor = _FLOOR * model.constants["kick"] + model.constants["noise"][0]
    return (jnp.log1p(each / floor) * counts.any(0)).sum() / jnp.maximum(counts.any(0).sum(), 1)


def _rates(model: Model, params: Params) -> Params:
    """Each parameter's natural size, and the stage from which it trains."""
    constants, layout = model.constants, model.layout
    kick, size = constants["kick"], constants.get("shapes", {}).get("size", 1.0)
    found = np.arange(len(params["mass"])) - len(layout.kinds)
    by_trait = np.where(
        (found >= 0) & (found < len(layout.names)) & (not model.has("links")), 0.2, 1
    )
    sizes = {
        "gravity": 0.03 * kick,
        "restoring force": 0.03 * kick / constants["spread"][0],
        "thrust": 0.1 * kick,
        "drag": 0.01 * kick * by_trait[:, None],
        "damping": 0.01 * kick,
        "vertices": 0.03 * size,
        "radius": 0.03 * size * (params.get("geometry", {}).get("radius", 0) != 0),
        "shift": 0.03 * size,
        "stretch": 0.01,
        "tilt": 0.005,
        "mass": by_trait,
        "others": 0.02,
    }

    def rate(keys: tuple, leaf: Array) -> np.ndarray:
        path = [key.key for key in keys]
        if path[0] == "unnamed":
            return 0.12 * np.array([0, path[1] != "field", 1])
        own = (
            0.03 * kick * by_trait if path == ["ambient", "friction"] else sizes.get(path[-1], 1.5)
        )
        return np.multiply.outer([1, 0.3, 0.2], own)

    return jax.tree.map_with_path(rate, params)


def make_trainer(model: Model, rates: Params, first: Params) -> Trainer:
    config, ends = model.config, _ENDS * model.config.steps
    tx = optax.flatten(
        optax.chain(
            optax.zero_nans(),
            optax.clip(1e6),
            optax.clip_by_global_norm(config.clip),
            optax.scale_by_adam(b2=0.98),
        )
    )

    def loss(params: Params, rows: Window) -> Array:
        return jax.vmap(partial(window_loss, model, params))(rows).mean()

    def advance(state: State, rows: Window, _: Array) -> tuple[State, Metrics]:
        stage = (state.step >= ends[1:-1]).sum()
        since = state.step - jnp.asarray(ends)[stage]
        share = (
            jnp.minimum((since + 1) / 10, 1)
            * (1 + jnp.cos(jnp.pi * since / jnp.diff(ends)[stage]))
            / 2
        )
        value, grads = jax.value_and_grad(loss)(state.params, rows)
        now = jax.tree.map(lambda rate: jnp.asarray(rate, jnp.float32)[stage], rates)
        # Adam starts afresh with each stage, whose new parameters have had no gradient.
        moments = jax.tree.map(lambda leaf: leaf * (since >= 1), state.opt_state)
        updates, opt_state = tx.update(jax.tree.map(jnp.multiply, grads, now), moments)
        params = jax.tree.map(
            lambda p, u, rate: p - config.learning_rate * share * rate * u,
            state.params,
            updates,
            now,
        )
        is_due = jnp.arange(len(STAGES)) >= stage
        stages = jax.tree.map(
            lambda kept, p: jnp.where(is_due.reshape(-1, *[1] * p.ndim), p, kept),
            state.stages,
            params,
        )
        return State(params, opt_state, state.step + 1, stages), {"loss": value}

    def init(*_: object) -> State:
        stages = jax.tree.map(lambda leaf: jnp.stack([leaf] * len(STAGES)), first)
        return State(first, tx.init(first), jnp.int32(0), stages)

    return Trainer(init, advance)


def train_seeds(
    model: Model,
    motion: Motion,
    bodies: Bodies,
    seeds: Sequence[int],
    first: Params,
    monitor: Monitor,
) -> Result:
    """`first` has each seed's parameters before training."""
    return train(
        partial(make_trainer, model, _rates(model, pick(first, 0))),
        windows(model, motion, bodies),
        seeds,
        monitor=monitor,
        steps=model.config.steps,
        batch_size=int(np.clip(model.config.bodies // motion.alive.shape[2], 1, 32)),
        given=first,
        compiler_options=PLAIN_SUMS,
    )
