"""The scene of Causal3DIdent: an object above a floor, both Lambertian, and its camera."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hcrl.data.worlds.chunks import map_chunks
from hcrl.data.worlds.colours import hsv
from hcrl.data.worlds.ident.lights import Lights
from hcrl.data.worlds.ident.meshes import EXTENT, SHAPES, dice, load_mesh
from hcrl.data.worlds.ident.raster import View
from hcrl.data.worlds.ident.vectors import Vector

_CAMERA, _CAMERA_SLOPE, _UP = Vector(8.0, 0.0, 8.0), 25 / 35, Vector(0.0, 0.0, 1.0)
# Points are diced for a surface this near to the camera.
_NEAR = 7.5
_LEAST_SAMPLES, _SAMPLES_PER_CHUNK = 128, 2**19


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
        return map_chunks(partial(_frames, self.surfaces, self.casters, self.size), rows, factors)

    def transformed(self, degrees: float, shear: float) -> "Scene":
        return self._replace(plane=plane(degrees, shear))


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
