"""Contact: impulses that keep bodies apart, with Coulomb friction and Newton's restitution.

They are found by projected Gauss-Seidel within each pair of bodies, and by Jacobi steps with mass
splitting between the pairs. One solve moves the bodies, and a second gives their velocities.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import dot, norm, swept, times
from hcrl.mechanics.shapes import FAR, Solid, Surfaces, lowest, manifold, surface_gaps

# The share of an overlap that a step undoes, and how many pairs may touch for each body.
_PUSH_OUT, _PAIRS_A_BODY = 0.2, 3


class Contacts(NamedTuple):
    """Pairs that may touch, with leaves [pair, ...]. A surface is the body after the last.

    Attributes:
        surface: which one the second is, or -1.
        normal: from the second to the first.
        gap, point: [pair, point] and [pair, point, axis], the latter from the first's centre.
    """

    first: Array
    second: Array
    surface: Array
    normal: Array
    gap: Array
    point: Array


def with_surfaces(solids: Solid, surfaces: Surfaces, alive: Array, points: int) -> Contacts:
    """Each body, with as many of the nearest surfaces as can meet in a corner."""
    size, axes = solids.centre.shape
    gaps = jnp.where(alive[:, None, None], jax.vmap(surface_gaps, (0, None))(solids, surfaces), FAR)
    each = min(gaps.shape[1], axes)
    first, surface = jnp.repeat(jnp.arange(size), each), lowest(gaps.min(-1), each)[1].ravel()
    gap, vertex = lowest(gaps[first, surface], points)
    normal = surfaces.normal[surface]
    point = solids.vertices[first[:, None], vertex] - (solids.radius[first, None] * normal)[:, None]
    return Contacts(first, jnp.full_like(first, size), surface, normal, gap, point)


def with_bodies(solids: Solid, near: Array, alive: Array, points: int) -> Contacts:
    """The pairs among neighbours [entity, neighbour] whose bounding spheres are nearest."""
    size = len(alive)
    if size <= 2 * _PAIRS_A_BODY + 1:
        first, second = jnp.triu_indices(size, 1)
        is_pair = alive[first] & alive[second]
    else:
        own, bound = jnp.arange(size)[:, None], norm(solids.vertices).max(-1) + solids.radius
        is_once = (own < near) | ~(near[near] == own[..., None]).any(-1)
        is_once &= (own != near) & alive[:, None] & alive[near]
        apart = norm(solids.centre[:, None] - solids.centre[near]) - bound[:, None] - bound[near]
        count = size * min(_PAIRS_A_BODY, near.shape[1])
        least, index = lowest(jnp.where(is_once, apart, FAR).ravel(), count)
        first, second, is_pair = index // near.shape[1], near.ravel()[index], least < FAR
    normal, gap, point = jax.vmap(manifold, (0, 0, None))(
        pick(solids, first), pick(solids, second), points
    )
    gap = jnp.where(is_pair[:, None], gap, FAR)
    return Contacts(first, second, jnp.full_like(first, -1), normal, gap, point)


class Resolved(NamedTuple):
    """Velocities with spins [entity, freedom]: to move by, and to go on with.

    `change` [2, pair] is how much each pair changed the speed of its first and its second body.
    """

    moving: Array
    after: Array
    change: Array


def resolve(
    contacts: Contacts,
    centres: Array,
    mobility: Array,
    before: Array,
    free: Array,
    friction: Array,
    restitution: Array,
    span: float,
    sweeps: int,
) -> Resolved:
    """Correct the velocities that bodies would have after `span` steps, were they `free`.

    `mobility` [2, pair, freedom, freedom] is the inverse mass matrix of each pair's two bodies.
    """
    size, axes = centres.shape
    ends, normal = jnp.stack([contacts.first, contacts.second]), contacts.normal[:, None]
    before, free, centres = (jnp.pad(each, [(0, 1), (0, 0)]) for each in (before, free, centres))
    arms = contacts.point + (centres[contacts.first] - centres[ends])[:, :, None]
    linear = jnp.broadcast_to(jnp.eye(axes), (*arms.shape, axes))
    jacobian = jnp.concatenate([linear, swept(arms, free.shape[1] - axes)], -1)
    jacobian *= jnp.array([1.0, -1.0]).reshape(2, 1, 1, 1, 1)
    response = dot(mobility[:, :, None, :, None], jacobian[..., None, :, :])

    def relative(own: Array, rows: Array) -> Array:
        both = times(rows, own)
        return both[0] + both[1]

    closing, approach = (
        -dot(relative(each[ends][:, :, None], jacobian), normal) for each in (free, before)
    )
    room, bounce = jax.nn.relu(contacts.gap) / span, restitution[:, None] * jax.nn.relu(approach)
    may_touch = (room < 1.5 * jnp.abs(closing) + 0.05).any(-1)
    shared = jnp.maximum(jnp.zeros(size + 1).at[ends].add(may_touch * 1.0), 1)[ends]
    split = response * shared[..., None, None, None]
    stiffness = dot(jacobian[..., None, :], split.swapaxes(-1, -2)[..., None, :, :]).sum(0)
    pushed = times(stiffness, normal)
    along = dot(pushed, normal) + 1e-9
    sideways = jnp.trace(stiffness, axis1=-2, axis2=-1) - along + 2e-9
    sideways *= 0.75 if axes == 3 else 1  # The two tangents' sum bounds the larger by this, about.

    def by_point(values: Array) -> Array:
        return jnp.moveaxis(values, 1 if values.ndim < 4 else 2, 0)

    fixed = tuple(map(by_point, (jacobian, split, pushed, along, sideways)))

    def project(own: Array, point: tuple[Array, ...]) -> tuple[Array, Array]:
        (rows, split, pushed, along, sideways, least, impulse), n = point, contacts.normal
        speed, was = relative(own, rows), dot(impulse, n)
        now = jax.nn.relu(was + (least - dot(speed, n)) / along)
        slip = impulse - (speed + (now - was)[:, None] * pushed) / sideways[:, None]
        slip -= dot(slip, n)[:, None] * n
        found = now[:, None] * n + jnp.minimum(1, friction * now / norm(slip))[:, None] * slip
        return own + times(split, found - impulse), found

    def sweep(
        least: Array, carry: tuple[Array, Array], _: None
    ) -> tuple[tuple[Array, Array], None]:
        velocity, impulses = carry
        own, impulses = jax.lax.scan(project, velocity[ends], (*fixed, least, impulses))
        return (velocity.at[ends].add((own - velocity[ends]) / shared[..., None]), impulses), None

    # A body that would arrive within the span spends the rest of it on the way back.
    rebound = bounce * jax.nn.relu(1 - room / jnp.maximum(closing, 1e-6))
    arriving = rebound - room + _PUSH_OUT * jax.nn.relu(-contacts.gap)

    def solve(carry: tuple[Array, Array], is_first: Array) -> tuple[tuple[Array, Array], Array]:
        has_hit = dot(carry[1], contacts.normal) > 1e-6
        least = jnp.where(is_first, arriving.T, jnp.where(has_hit, bounce.T, -room.T))
        carry = jax.lax.scan(partial(sweep, least), carry, length=sweeps)[0]
        return carry, carry[0]

    start = free, by_point(jnp.zeros_like(contacts.point))
    (_, impulses), (moving, after) = jax.lax.scan(solve, start, jnp.array([True, False]))
    change = norm(times(response, impulses.swapaxes(0, 1)).sum(2)[..., :axes])
    return Resolved(moving[:size], after[:size], change)
