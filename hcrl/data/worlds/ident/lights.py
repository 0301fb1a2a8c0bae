"""The scene's lights: a coloured spotlight and a sun, which cast shadows, and a white lamp."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from hcrl.data.worlds.ident.meshes import EXTENT
from hcrl.data.worlds.ident.raster import RADIUS, View
from hcrl.data.worlds.ident.vectors import Vector

_LAMP = Vector(0.0, 0.0, 7.0)
# Intensities: of a 3,000 W spotlight, of a 50 W area lamp along its axis, and of the sun.
_SPOT_POWER, _LAMP_POWER, _SUN_POWER = 3000 / (4 * math.pi), 50 / 4, 0.5
_CONE, _CONE_BLEND = math.cos(math.radians(35 / 2)), 0.1
# The sun is a view from far above. Penumbras on the floor are shares of a shadow map's width.
_SPOT_SLOPE, _SUN_HEIGHT = 0.4, 1000.0
_SPOT_PENUMBRA, _SUN_PENUMBRA = 0.025, 0.02


class Shadow(NamedTuple):
    """The object's depth in each of `side` by `side` pixels, as a light sees it."""

    view: View
    depths: Array
    side: int

    def reaches(self, points: Vector, normals: Vector) -> Array:
        """Whether the light reaches the object's points, lifted so that none shades itself."""
        texel = 2 * RADIUS / self.side
        pixel, depth = self.view.pixel(points + normals * texel, self.side)
        return depth < self.depths.at[pixel].get(mode="promise_in_bounds") + texel

    def passes(self, points: Vector, penumbra: float) -> Array:
        """The share of the light that reaches points behind the whole object."""
        side, fine = self.side, 4 * self.side
        gaps = (np.arange(fine)[:, None] + 0.5) / fine - (np.arange(side) + 0.5) / side
        blur = np.exp(-0.5 * (gaps / penumbra) ** 2).astype(np.float32)
        blur /= blur.sum(1).max()
        outline = jnp.isfinite(self.depths[:-1]).reshape(side, side).astype(jnp.float32)
        shadow = jnp.linalg.multi_dot([blur, outline, blur.T], precision="highest")
        return 1 - shadow.ravel().at[self.view.pixel(points, fine)[0]].get(
            mode="fill", fill_value=0
        )


class Lights(NamedTuple):
    """Gives the irradiance at points, as two parts: white, and of the spotlight's colour."""

    spot: Shadow
    sun: Shadow

    @classmethod
    def around(cls, centre: Vector, angle: Array, casters: Vector, side: int) -> "Lights":
        """The lights on the object at `centre`, with the spotlight at `angle`."""
        spot = Vector(4 * jnp.sin(angle), 4 * jnp.cos(angle), 6 + EXTENT), _SPOT_SLOPE
        sun = centre + Vector(0.0, 0.0, _SUN_HEIGHT), RADIUS / _SUN_HEIGHT
        views = (View.aimed(at, centre, Vector(1.0, 0.0, 0.0), slope) for at, slope in (spot, sun))
        return cls(*(Shadow(view, view.depths(casters, side), side) for view in views))

    def on_object(self, points: Vector, normals: Vector) -> tuple[Array, Array]:
        return self._light(points, normals, *(shadow.reaches(points, normals) for shadow in self))

    def on_floor(self, points: Vector) -> tuple[Array, Array]:
        shares = self.spot.passes(points, _SPOT_PENUMBRA), self.sun.passes(points, _SUN_PENUMBRA)
        return self._light(points, Vector(0.0, 0.0, 1.0), *shares)

    def _light(
        self, points: Vector, normals: Vector, spot: Array, sun: Array
    ) -> tuple[Array, Array]:
        direction, irradiance = _towards(_LAMP, points, normals)
        white = _LAMP_POWER * irradiance * direction.z.clip(0)
        white += _SUN_POWER * jnp.maximum(normals.z, 0) * sun
        direction, irradiance = _towards(self.spot.view.origin, points, normals)
        inside = -(direction @ self.spot.view.ahead) - _CONE
        edge = (inside / (_CONE_BLEND * (1 - _CONE))).clip(0, 1)
        return white, _SPOT_POWER * irradiance * edge**2 * (3 - 2 * edge) * spot


def _towards(light: Vector, points: Vector, normals: Vector) -> tuple[Vector, Array]:
    """The direction to a point light, and the irradiance that a unit of intensity gives."""
    path = light - points
    return path.unit(), (path.unit() @ normals).clip(0) / (path @ path)
