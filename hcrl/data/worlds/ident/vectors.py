"""Vectors in space, as three separate arrays: XLA fuses and vectorises these, but not stacks."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array


@dataclass(frozen=True)
class Vector:
    """The components broadcast against each other. `a @ b` is the dot product."""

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
