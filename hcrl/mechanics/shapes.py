"""Where bodies touch. A shape is the convex hull of some vertices, grown by a radius."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.mechanics.algebra import Leaf, dot, norm, times, unit

FAR = 1e4


class Solid(NamedTuple):
    """A body, or many under leading axes. Vertices and normals are in the world's frame.

    Attributes:
        vertices: [vertex, axis], from the centre. Padding repeats the first, and is not real.
        normals: [face, axis], outwards; 0 where a shape has fewer faces.
    """

    centre: Leaf
    vertices: Leaf
    are_real: Leaf
    normals: Leaf
    radius: Leaf

    def placed(self, centre: Leaf, rotation: Leaf) -> "Solid":
        """Of one that is in its own frame."""
        turn = rotation[..., None, :, :]
        vertices, normals = times(turn, self.vertices), times(turn, self.normals)
        return self._replace(centre=centre, vertices=vertices, normals=normals)


class Surfaces(NamedTuple):
    """Flat, one-sided and fixed. Leaves [surface, ...].

    Attributes:
        anchor: a point on it.
        tangents, low, high: its other axes [axis - 1, axis], and its extent along them.
    """

    normal: Leaf
    anchor: Leaf
    tangents: Leaf
    low: Leaf
    high: Leaf


def surface_gaps(solid: Solid, surfaces: Surfaces) -> Array:
    """[surface, vertex], for one body. A surface is `FAR` from behind, and beyond its ends."""
    centre = solid.centre - surfaces.anchor
    points = centre[:, None] + solid.vertices
    along = times(surfaces.tangents[:, None], points)
    is_over = ((along >= surfaces.low[:, None]) & (along <= surfaces.high[:, None])).all(-1)
    is_over &= (dot(centre, surfaces.normal) > -1)[:, None] & solid.are_real
    return jnp.where(is_over, dot(points, surfaces.normal[:, None]) - solid.radius, FAR)


def separation(first: Solid, second: Solid) -> tuple[Array, Array]:
    """The gap between two bodies, and the direction from the second to the first that has it.

    By the separating axis theorem, it is along a face's normal or from a vertex to a round body.
    """
    apart = first.centre - second.centre
    if first.vertices.shape[0] == 1:
        return norm(apart) - first.radius - second.radius, unit(apart)
    ours, theirs = apart + first.vertices, apart - second.vertices
    corners = [unit(each[dot(each, each).argmin()])[None] for each in (ours, theirs)]
    options = jnp.concatenate([-first.normals, second.normals, *corners])

    def gap(direction: Array) -> Array:
        low = dot(ours, direction[..., None, :]).min(-1)
        return low - dot(second.vertices, direction[..., None, :]).max(-1)

    gaps = jax.lax.stop_gradient(gap(options))
    best = options[jnp.where(dot(options, options) > 0.5, gaps, -FAR).argmax()]
    return gap(best) - first.radius - second.radius, best


def _outside(points: Array, solid: Solid) -> Array:
    """About how far points, from its centre, are outside a hull; negative inside."""
    reach = dot(solid.normals[:, None], solid.vertices).max(-1)
    beyond = dot(points[:, None], solid.normals) - reach
    beyond = jnp.where(dot(solid.normals, solid.normals) > 0.5, beyond, -FAR)
    return jnp.where(beyond.max(-1) > 0, norm(jax.nn.relu(beyond)), beyond.max(-1))


def manifold(first: Solid, second: Solid, count: int) -> tuple[Array, Array, Array]:
    """The normal, and the gaps and places (from the first's centre) of the nearest points."""
    gap, normal = separation(first, second)
    if count == 1:
        return normal, gap[None], -first.radius * normal[None]
    apart, radii = first.centre - second.centre, first.radius + second.radius
    gaps, points = [], []
    for own, other, sign in ((first, second, 1), (second, first, -1)):
        height = sign * dot(own.vertices, normal)
        outside = _outside(own.vertices + sign * apart, other) - radii
        gaps.append(jnp.where(own.are_real, jnp.maximum(gap + height - height.min(), outside), FAR))
        points.append(own.vertices - sign * own.radius * normal - (sign < 0) * apart)
    least, index = lowest(jnp.concatenate(gaps), count)
    return normal, least, jnp.concatenate(points)[index]


def lowest(values: Array, count: int) -> tuple[Array, Array]:
    """The `count` lowest along the last axis, and their places."""
    index = jax.lax.top_k(-jax.lax.stop_gradient(values), count)[1]
    return jnp.take_along_axis(values, index, -1), index
