"""Unnamed forces: networks for whatever the named primitives leave unexplained.

Those of a pair and of a body see only lengths and angles, and weigh the vectors that they were
taken from, so they turn and move with the scene. The field sees coordinates, and need not.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.layers import Params, init_mlp, mlp
from hcrl.mechanics.algebra import across, dot, norm, rotation, swept, unit
from hcrl.mechanics.model import Bodies, Model
from hcrl.mechanics.motion import world_spin

_MESSAGE = 8


class Unnamed(NamedTuple):
    """A step's changes: of velocity by each neighbour and by itself, of spin, and of others."""

    pairs: Array
    own: Array
    spin: Array
    others: Array


def _inputs(
    model: Model, bodies: Bodies, state: Array, action: Array, near: Array, push: Array
) -> dict[str, tuple[Array, Array]]:
    """For each network, what it sees, and the vectors [..., vector, axis] that it weighs."""
    layout, constants = model.layout, model.constants
    x, v, pose, _, others = (state[:, part] for part in layout.parts)
    spin, frame = world_spin(state, layout), rotation(pose, layout.axes).swapaxes(1, 2)
    others = others / constants["spread"][layout.parts[4]]
    down = unit(constants["ambient"]["gravity"]) if constants["ambient"]["gravity"].any() else None
    given = [v, push / constants["kick"]] + ([] if down is None else [0 * v + down])
    given += [frame[:, k] for k in range(layout.axes * bool(layout.turns))]
    spin = spin / constants["spread"][layout.parts[3]].mean() if layout.turns else spin
    described = jnp.concatenate([bodies.traits, others, action, norm(v)[:, None]], -1)
    described = jnp.concatenate([described, spin if layout.turns < 3 else norm(spin)[:, None]], -1)

    def handed(vectors: list[Array], first: Array) -> Array:
        return jnp.stack([*vectors, across(first)] if layout.axes == 2 else vectors, -2)

    own = handed(given + [spin] * (layout.turns == 3), v)
    apart = (x[:, None] - x[near]) / constants["spacing"]
    distance, away = norm(apart)[..., None], unit(apart)
    shared = [jnp.broadcast_to(each[:, None], apart.shape) for each in given]
    pair = handed([away, v[near] - v[:, None], *shared], away)
    nearness = [jnp.exp(-distance * rate) for rate in (0.3, 1.0, 3.0)]
    both = jnp.broadcast_to(described[:, None], (*near.shape, described.shape[1])), described[near]
    alike = (both[0] * both[1])[..., len(layout.kinds) + len(layout.names) : bodies.traits.shape[1]]
    angles = dot(pair[..., 1:, :], away[..., None, :]), dot(pair, pair[..., 1:2, :])
    place = x / constants["spread"][layout.parts[0]].max()
    field = [place, v, frame.reshape(len(x), -1) * bool(layout.turns), described]
    return {
        "pair": (
            jnp.concatenate(
                [*nearness, jnp.log1p(distance), *map(jnp.arcsinh, angles), *both, alike], -1
            ),
            pair,
        ),
        "own": (jnp.concatenate([jnp.arcsinh(dot(own, v[:, None])), described], -1), own),
        "field": (jnp.concatenate(field, -1), jnp.eye(layout.axes)),
    }


def init_unnamed(model: Model, bodies: Bodies, seed: int) -> Params:
    """At first they add nothing. `bodies` are those of any one episode."""
    layout, rng, size = model.layout, np.random.default_rng(seed), len(bodies.shape)
    state, action = (jnp.zeros((size, n)) for n in (len(layout.columns), len(layout.actions)))
    near = jnp.zeros((size, 1), int)
    seen = jax.eval_shape(
        lambda: _inputs(model, bodies, state, action, near, state[:, : layout.axes])
    )
    params, rest = {}, min(layout.turns, 1) + len(layout.others)
    for name, (inputs, vectors) in seen.items():
        count = vectors.shape[-2]
        outputs = {"pair": count + _MESSAGE, "own": 2 * count + rest, "field": count + rest}[name]
        sizes = inputs.shape[-1] + _MESSAGE * (name == "own"), *[model.config.units] * 2, outputs
        params[name] = init_mlp(rng, sizes, 0.0)
    params["pair"]["2"]["kernel"][:, -_MESSAGE:] = rng.normal(
        0, 0.1, (model.config.units, _MESSAGE)
    )
    return params


def unnamed(
    model: Model,
    params: Params,
    bodies: Bodies,
    state: Array,
    action: Array,
    near: Array,
    heard: Array,
    push: Array,
) -> Unnamed:
    """`heard` [entity, neighbour] weighs each neighbour; `push` is the acceleration by actions."""
    seen, turns = _inputs(model, bodies, state, action, near, push), model.layout.turns
    kick = model.constants["kick"]

    def weighed(weights: Array, vectors: Array) -> Array:
        return dot(vectors.swapaxes(-1, -2), weights[..., None, : vectors.shape[-2]])

    (inputs, vectors), count = seen["own"], seen["own"][1].shape[-2]
    pair = heard[..., None] * mlp(params["pair"], seen["pair"][0])
    own = mlp(params["own"], jnp.concatenate([inputs, pair[..., -_MESSAGE:].sum(1)], -1))
    field = mlp(params["field"], seen["field"][0])
    rest = own[:, 2 * count :] + field[:, model.layout.axes :]
    torque = weighed(own[:, count:], vectors)
    spin = (
        rest[:, :turns]
        if turns < 3
        else torque + rest[:, :1] * dot(swept(vectors[:, 0], 3), vectors[:, 2, None])
    )
    return Unnamed(
        pairs=kick * weighed(pair, seen["pair"][1]),
        own=kick * (weighed(own, vectors) + field[:, : model.layout.axes]),
        spin=model.constants["twist"] * spin,
        others=rest[:, min(turns, 1) :],
    )
