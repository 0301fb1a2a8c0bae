"""The scene of Causal3DIdent: a Lambertian object and floor, with their lights and camera."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hcrl.core.blocks import in_padded_blocks
from hcrl.data.worlds.colours import hsv
from hcrl.data.worlds.ident.meshes import EXTENT, SHAPES, dice, load_mesh
from hcrl.data.worlds.ident.raster import RADIUS, Vector, View

_LAMP = Vector(0.0, 0.0, 7.0)
# Intensities: of a 3,000 W spotlight, of a 50 W area lamp along its axis, and of the sun.
_SPOT_POWER, _LAMP_POWER, _SUN_POWER = 3000 / (4 * math.pi), 50 / 4, 0.5
_CONE, _CONE_BLEND = math.cos(math.radians(35 / 2)), 0.1
# The sun is a view from far above. Penumbras on the floor are shares of a shadow map's width.
_SPOT_SLOPE, _SUN_HEIGHT = 0.4, 1000.0
_SPOT_PENUMBRA, _SUN_PENUMBRA = 0.025, 0.02
_CAMERA, _CAMERA_SLOPE, _UP = Vector(8.0, 0.0, 8.0), 25 / 35, Vector(0.0, 0.0, 1.0)
# Points are diced for a surface this near to the camera.
_NEAR = 7.5
_LEAST_SAMPLES, _SAMPLES_PER_CHUNK = 128, 2**19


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
    """A coloured spotlight and a sun, which cast shadows, and a white lamp.

    It gives the irradiance at points as two parts: white, and of the spotlight's colour.
    """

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


class Scene(NamedTuple):
    """Renders factors as images.

    Attributes:
        surfaces: each shape's points and normals, dense enough to leave no sample empty.
        casters: sparser points, for the shadows.
        plane: maps the factors x and y to the object's place.
    """

    surfaces: Float[Array, "shape 6 point"]
    casters: Float[Array, "shape 3 caster"]
    plane: Float[np.ndarray, "2 2"]
    size: int

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    def observe(self, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Images [rows, size, size, 3] of uint8. They have no noise, so `rng` is unused."""
        factors = np.pad(factors.astype(np.float32), ((0, 0), (0, 10 - factors.shape[1])))
        factors[:, :2] = factors[:, :2] @ self.plane.T
        rows = max(1, _SAMPLES_PER_CHUNK // samples(self.size) ** 2)
        frames = partial(_frames, self.surfaces, self.casters, self.size)
        return in_padded_blocks(frames, factors, rows)


def plane(degrees: float, shear: float) -> Float[np.ndarray, "2 2"]:
    """Shear x along y, and then turn the xy-plane anticlockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]]) @ [[1, shear], [0, 1]]


def make_scene(shapes: bool, size: int) -> Scene:
    """The scene with the teapot alone, or with all seven shapes."""
    meshes = [load_mesh(name) for name in (SHAPES if shapes else SHAPES[:1])]

    def diced(spacing: float) -> Array:
        clouds = [dice(mesh, spacing) for mesh in meshes]
        most = max(cloud.shape[1] for cloud in clouds)
        return jnp.array(np.stack([cloud[:, np.arange(most) % cloud.shape[1]] for cloud in clouds]))

    half_a_sample = _NEAR * _CAMERA_SLOPE / samples(size)
    return Scene(diced(half_a_sample), diced(2 * half_a_sample)[:, :3], np.eye(2), size)


def samples(size: int) -> int:
    """The side of the grid that is shaded: an even multiple of the image's, for antialiasing."""
    return 2 * size * math.ceil(_LEAST_SAMPLES / (2 * size))


def camera() -> View:
    return View.aimed(_CAMERA, Vector(0.0, 0.0, 0.0), _UP, _CAMERA_SLOPE)


def turned(v: Vector, alpha: Array, beta: Array) -> Vector:
    """R_y(β) R_x(α) v."""
    y, z = v.y * jnp.cos(alpha) - v.z * jnp.sin(alpha), v.y * jnp.sin(alpha) + v.z * jnp.cos(alpha)
    return Vector(
        v.x * jnp.cos(beta) + z * jnp.sin(beta), y, z * jnp.cos(beta) - v.x * jnp.sin(beta)
    )


@partial(jax.jit, static_argnums=2)
def _frames(surfaces: Array, casters: Array, size: int, factors: Array) -> Array:
    """A CPU takes one frame at a time, which fits its cache."""
    render = partial(_render, surfaces, casters, size)
    on_cpu = jax.default_backend() == "cpu"
    return jax.lax.map(render, factors) if on_cpu else jax.vmap(render)(factors)


def _render(
    surfaces: Array, casters: Array, size: int, factors: Float[Array, " 10"]
) -> UInt8[Array, "size size 3"]:
    x, y, z, alpha, beta, rot_s, hue_o, hue_s, hue_b, shape = factors
    centre, grid = Vector(x, y, z + EXTENT / 2), samples(size)
    surface, caster = surfaces[shape.astype(int)], casters[shape.astype(int)]
    turn = partial(turned, alpha=alpha, beta=beta)
    lights = Lights.around(centre, rot_s, turn(Vector(*caster)) + centre, grid // 4)

    def colour(albedo: Array, white: Array, spot: Array) -> Float[Array, "3 side side"]:
        light = white + hsv(hue_s, 0.8)[:, None, None] * spot
        return (albedo[:, None, None] * light / np.pi).clip(max=1)

    index, covered = camera().nearest(turn(Vector(*surface[:3])) + centre, centre, grid)
    seen = [values.at[index].get(mode="promise_in_bounds") for values in surface]
    on_object = lights.on_object(turn(Vector(*seen[:3])) + centre, turn(Vector(*seen[3:])))
    rays = camera().rays(grid // 2)
    on_floor = lights.on_floor(_CAMERA + rays * ((-EXTENT - _CAMERA.z) / rays.z))

    uncovered = 1 - _shrink(covered.astype(jnp.float32), grid // 2)
    linear = _shrink(jnp.where(covered, colour(hsv(hue_o, 1.0), *on_object), 0), size)
    linear += _shrink(uncovered * colour(hsv(hue_b, 0.6), *on_floor), size)
    srgb = jnp.where(
        linear < 0.0031308, 12.92 * linear, 1.055 * jnp.exp(jnp.log(linear) / 2.4) - 0.055
    )
    return jnp.moveaxis(jnp.round(255 * srgb).astype(jnp.uint8), 0, -1)


def _shrink(image: Float[Array, "... side side"], size: int) -> Float[Array, "... size size"]:
    """The mean of each square of samples."""
    n = image.shape[-1] // size
    mean = np.eye(size, dtype=np.float32).repeat(n, axis=0) / n
    for _ in range(2 if n > 1 else 0):
        image = jnp.matmul(image, mean, precision="highest").mT
    return image
