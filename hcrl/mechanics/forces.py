"""The smooth named primitives: what surrounds a body, forces at a distance, and rigid links."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.layers import Params
from hcrl.mechanics.algebra import Leaf, dot, norm, space_of, unit
from hcrl.mechanics.model import Bodies
from hcrl.mechanics.motion import Constants

# The rate, in a step, at which a link returns to its length, and the mass of what is fixed.
_STIFFENING, _IMMOVABLE = 1.0, 1e4


class Acts(NamedTuple):
    """One primitive's nodes in a step: who acts on whom, and the change of speed that it makes."""

    source: Leaf
    target: Leaf
    size: Leaf


def ambient(
    params: Params, bodies: Bodies, x: Array, v: Array, push: Array, span: float
) -> dict[str, Array]:
    """Each one's acceleration [entity, axis]. In `span` steps, friction at most stops a body."""
    speed, drag = norm(v), bodies.traits @ params["drag"]
    friction = jnp.minimum(bodies.traits @ params["friction"] + bodies.friction, speed / span)
    return {
        "gravity": jnp.broadcast_to(params["gravity"], x.shape),
        "restoring force": -params["restoring force"] * x,
        "friction": -jnp.maximum(friction, 0)[:, None] * unit(v),
        "drag": -jnp.minimum(drag[:, 0] + drag[:, 1] * speed, 1 / span)[:, None] * v,
        "thrust": push,
    }


def profiles(found: Constants, distance: Leaf) -> Leaf:
    """[..., profile]: a power of the distance, times a function that is linear between knots."""
    xp, knots = space_of(distance), found["knots"]
    logs = xp.log(xp.maximum(distance / found["reach"], found["nearest"]))
    return xp.stack(
        [
            xp.exp(float(power) * logs)
            * (table[0] if np.ptp(table) == 0 else xp.interp(logs, knots, table))
            for power, table in zip(found["powers"], found["tables"], strict=True)
        ],
        -1,
    )


def at_a_distance(found: Constants, bodies: Bodies, x: Array) -> Array:
    """[entity, partner, axis]: the acceleration away from each partner."""
    apart = x[:, None] - x[bodies.partners]
    return dot(bodies.relations, profiles(found, norm(apart)))[..., None] * unit(apart)


class Linkage(NamedTuple):
    """Points that rods join, in Cartesian coordinates with a constant mass matrix.

    Attributes:
        incidence: [link, entity]; 1 and -1 at a link's ends, or 0 for a link that does not hold.
        inverse: of the mass matrix [entity, entity]. A rod's own inertia couples its ends.
    """

    incidence: Array
    lengths: Array
    mass: Array
    inverse: Array
    damping: Array


def linkage(params: Params, bodies: Bodies, mass: Array, holds: Array) -> Linkage:
    ends = bodies.links[..., None] == jnp.arange(len(mass))
    incidence = (1.0 * ends[:, 0] - ends[:, 1]) * holds[:, None]
    traits = bodies.traits[bodies.links].mean(1)
    inert = jnp.where(bodies.is_mobile, mass, _IMMOVABLE)
    # Below the ends' reduced masses, shared among their links, the matrix stays positive definite.
    shares = jnp.maximum(jnp.abs(incidence).sum(0), 1) / inert
    coupling = -jnp.expm1(traits @ params["inertia"]) / shares[bodies.links].sum(1)
    matrix = jnp.diag(inert) - incidence.T @ (coupling[:, None] * incidence)
    inverse = _solve(matrix, jnp.eye(len(mass))) * jnp.outer(bodies.is_mobile, bodies.is_mobile)
    return Linkage(incidence, bodies.lengths, mass, inverse, traits @ params["damping"])


def constrained(rods: Linkage, x: Array, v: Array, free: Array) -> tuple[Array, Array]:
    """The accelerations that keep the links' lengths, and the tension in each link."""
    apart, closing = rods.incidence @ x, rods.incidence @ v
    length, along, holds = norm(apart), unit(apart), rods.incidence.any(1)
    force = rods.mass[:, None] * free - rods.incidence.T @ (rods.damping[:, None] * closing)
    free, stretching = rods.inverse @ force, dot(closing, along)
    wanted = (stretching**2 - dot(closing, closing)) / jnp.maximum(length, 1e-3)
    wanted -= _STIFFENING * (2 * stretching + _STIFFENING * (length - rods.lengths))
    matrix = (rods.incidence @ rods.inverse @ rods.incidence.T) * (along @ along.T)
    excess = holds * (dot(rods.incidence @ free, along) - wanted)
    tension = _solve(matrix + jnp.diag(1e-5 + ~holds), excess[:, None])
    return free - rods.inverse @ rods.incidence.T @ (tension * along), tension[:, 0]


def _solve(matrix: Array, right: Array) -> Array:
    """Gauss-Jordan elimination, for a small positive definite matrix and columns `right`."""

    def eliminate(both: Array, k: Array) -> tuple[Array, None]:
        is_pivot = (jnp.arange(len(matrix)) == k)[:, None]
        row = both[k] / both[k, k]
        return jnp.where(is_pivot, row, both - both[:, k, None] * row), None

    both = jnp.concatenate([matrix, right], 1)
    if len(matrix) > 4:
        return jax.lax.scan(eliminate, both, jnp.arange(len(matrix)))[0][:, len(matrix) :]
    for k in range(len(matrix)):
        both, _ = eliminate(both, k)  # type: ignore[arg-type]
    return both[:, len(matrix) :]
