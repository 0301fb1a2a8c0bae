"""Small vectors and rotations, in NumPy or JAX. Space has up to three axes.

A pose is nothing, an angle [1] or a unit quaternion [4], scalar first. A spin has 0, 1 or 3 values.
"""

from typing import Any

import numpy as np

# A NumPy array on the host, and a JAX array in a program.
Leaf = Any


def space_of(*arrays: Leaf) -> Any:
    spaces = (each.__array_namespace__() for each in arrays if hasattr(each, "__array_namespace__"))
    return next((each for each in spaces if each is not np), np)


def dot(a: Leaf, b: Leaf) -> Leaf:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.einsum("...i,...i", a, b)
    return (a * b).sum(-1)


def norm(a: Leaf) -> Leaf:
    """With a gradient at 0."""
    return (dot(a, a) + 1e-12) ** 0.5


def unit(a: Leaf) -> Leaf:
    return a / norm(a)[..., None]


def times(matrix: Leaf, vector: Leaf) -> Leaf:
    return dot(matrix, vector[..., None, :])


def across(a: Leaf) -> Leaf:
    """A vector of the plane, turned by a right angle."""
    return space_of(a).stack([-a[..., 1], a[..., 0]], -1)


def swept(arm: Leaf, spins: int) -> Leaf:
    """[..., axis, spin]: the velocity of the point at `arm` for each unit of spin."""
    xp = space_of(arm)
    if spins < 3:
        return across(arm)[..., None] if spins else xp.zeros((*arm.shape, 0))
    x, y, z = (arm[..., k] for k in range(3))
    return _matrix([[0 * x, z, -y], [-z, 0 * x, x], [y, -x, 0 * x]])


def _matrix(rows: list[list[Leaf]]) -> Leaf:
    xp = space_of(rows[0][0])
    return xp.stack([xp.stack(row, -1) for row in rows], -2)


def rotation(pose: Leaf, axes: int) -> Leaf:
    """The matrix [..., axis, axis] that takes a body's frame to the world's."""
    xp = space_of(pose)
    if not pose.shape[-1]:
        return xp.broadcast_to(xp.eye(axes), (*pose.shape[:-1], axes, axes))
    if pose.shape[-1] == 1:
        cos, sin = xp.cos(pose[..., 0]), xp.sin(pose[..., 0])
        return _matrix([[cos, -sin], [sin, cos]])
    w, x, y, z = (unit(pose)[..., k] for k in range(4))
    halves = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ]
    return 2 * _matrix(halves)


def _product(p: Leaf, q: Leaf) -> Leaf:
    xp, (a, u), (b, v) = space_of(p, q), (p[..., :1], p[..., 1:]), (q[..., :1], q[..., 1:])
    return xp.concatenate([a * b - dot(u, v)[..., None], a * v + b * u + xp.cross(u, v)], -1)


def turned(pose: Leaf, turn: Leaf) -> Leaf:
    """The pose after a rotation by the vector `turn`, which is in the world's frame."""
    if pose.shape[-1] < 4:
        return pose + turn
    xp, angle = space_of(pose, turn), norm(turn)[..., None]
    by = xp.concatenate([xp.cos(angle / 2), xp.sin(angle / 2) * turn / angle], -1)
    return unit(_product(by, pose))


def turn_between(first: Leaf, second: Leaf) -> Leaf:
    """The inverse of `turned`: for quaternions, the shortest turn."""
    if first.shape[-1] < 4:
        return second - first
    xp, by = space_of(first, second), _product(second, first * np.array([1, -1, -1, -1], "f4"))
    by = xp.where(by[..., :1] < 0, -by, by)
    return 2 * xp.arctan2(norm(by[..., 1:]), by[..., 0])[..., None] * unit(by[..., 1:])
