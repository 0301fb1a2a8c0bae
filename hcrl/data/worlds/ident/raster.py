"""Views of a diced mesh: which point is nearest along each ray of a camera or a light."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# No point of any shape is farther than this from its centre.
RADIUS = 3.5
_EMPTY = np.uint32(2**32 - 1)


@dataclass(frozen=True)
class Vector:
    """Vectors in space, as three separate arrays: XLA fuses and vectorises these, but not stacks.

    The components broadcast against each other. `a @ b` is the dot product.
    """

    x: Any
    y: Any
    z: Any

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vector") -> "Vector":
        return self + other * -1

    def __mul__(self, scale: Any) -> "Vector":
        return Vector(self.x * scale, self.y * scale, self.z * scale)

    def __matmul__(self, other: "Vector") -> Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Vector") -> "Vector":
        a, b = self, other
        return Vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)

    def unit(self) -> "Vector":
        return self * (1 / jnp.sqrt(self @ self))


class View(NamedTuple):
    """A pinhole at `origin`, whose picture spans `slope` to each side for each unit of depth."""

    origin: Vector
    down: Vector
    right: Vector
    ahead: Vector
    slope: float

    @classmethod
    def aimed(cls, origin: Vector, target: Vector, up: Vector, slope: float) -> "View":
        ahead = (target - origin).unit()
        right = ahead.cross(up).unit()
        return cls(origin, ahead.cross(right), right, ahead, slope)

    def project(self, points: Vector, size: int) -> tuple[Array, Array, Array]:
        """Row and column, in pixels from the picture's corner, and depth."""
        path = points - self.origin
        depth = path @ self.ahead
        scale = size / (2 * self.slope * depth)
        return path @ self.down * scale + size / 2, path @ self.right * scale + size / 2, depth

    def rays(self, size: int) -> Vector:
        """The direction through the centre of each pixel."""
        ticks = self.slope * ((2 * jnp.arange(size) + 1) / size - 1)
        return self.down * ticks[:, None] + self.right * ticks + self.ahead

    def pixel(self, points: Vector, size: int) -> tuple[Int[Array, "..."], Array]:
        """Each point's flat pixel index, which is `size**2` outside the picture, and its depth."""
        row, column, depth = self.project(points, size)
        inside = (jnp.minimum(row, column) >= 0) & (jnp.maximum(row, column) < size)
        return jnp.where(inside, row.astype(int) * size + column.astype(int), size**2), depth

    def depths(self, points: Vector, size: int) -> Float[Array, " pixel"]:
        """The least depth in each pixel, infinite if it is empty, and one more for the outside."""
        pixel, depth = self.pixel(points, size)
        return jnp.full(size**2 + 1, jnp.inf).at[pixel].min(depth, mode="promise_in_bounds")

    def nearest(
        self, points: Vector, centre: Vector, size: int
    ) -> tuple[Int[Array, "size size"], Bool[Array, "size size"]]:
        """In each pixel, the nearest of the points around `centre`, and whether there is one."""
        pixel, depth = self.pixel(points, size)
        # With the depth in the high bits and the index in the low ones, one minimum finds both.
        bits, least = len(depth).bit_length(), (centre - self.origin) @ self.ahead - RADIUS
        level = (depth - least) * (2 ** (32 - bits) / (2 * RADIUS))
        keys = level.astype(jnp.uint32) << bits | jnp.arange(len(depth), dtype=jnp.uint32)
        best = jnp.full(size**2 + 1, _EMPTY).at[pixel].min(keys, mode="promise_in_bounds")
        best = best[:-1].reshape(size, size)
        return jnp.where(best == _EMPTY, 0, best & (2**bits - 1)), best != _EMPTY
