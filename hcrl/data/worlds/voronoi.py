"""The Voronoi world: a random flow entangles the variables into the hues of fixed cells."""

from functools import partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from scipy.spatial.distance import cdist, pdist

from hcrl.core.blocks import in_padded_blocks
from hcrl.core.errors import InputError
from hcrl.data.worlds.colours import hsv
from hcrl.data.worlds.layers import Affine, Layers, mlp, orthogonal, uniform
from hcrl.data.worlds.process import LIMIT, independent_states, squash

_UNITS_PER_VARIABLE = 16
_SAMPLE = 10_000
_MARGIN, _SPACING, _SITE_DRAWS = 4 / 32, 10 / 32, 1000
_BORDER_PIXELS = 0.7
_SUBPIXELS = 8
_PIXELS_PER_CHUNK = 2**19


class Flow(NamedTuple):
    """ActNorm, MADE shift, ActNorm, rotation, MADE shift, ActNorm."""

    norms: tuple[Affine, Affine, Affine]
    shifts: tuple[Layers, Layers]
    rotation: Affine


def random_flow(rng: np.random.Generator, variables: int) -> Flow:
    zero = np.zeros(variables, np.float32)
    shifts = _random_made(rng, variables), _random_made(rng, variables)
    rotation = Affine(orthogonal(rng, variables, variables), zero)
    return _calibrate(shifts, rotation, independent_states(rng, _SAMPLE, variables))


def entangle(flow: Flow, factors: Float[Array, "rows variables"]) -> Float[Array, "rows variables"]:
    """Hues in radians. Invertible for factors within 99% of their limit."""
    x = _shift(flow.shifts[0], flow.norms[0](_unsquash(factors)))
    x = _shift(flow.shifts[1], flow.rotation(flow.norms[1](x)))
    return squash(flow.norms[2](x))


@jax.jit
def _calibrate(shifts: tuple[Layers, Layers], rotation: Affine, sample: jax.Array) -> Flow:
    identity = Affine(jnp.eye(sample.shape[1], dtype=sample.dtype), rotation.bias)
    x = _unsquash(sample)
    first = identity.standardised(x)
    x = _shift(shifts[0], first(x))
    second = identity.standardised(x)
    x = _shift(shifts[1], rotation(second(x)))
    return Flow((first, second, identity.standardised(x)), shifts, rotation)


def _unsquash(factors: jax.Array) -> jax.Array:
    return jnp.arctanh(jnp.clip(factors / LIMIT, -0.99, 0.99))


def _shift(made: Layers, x: jax.Array) -> jax.Array:
    return x + mlp(made, jax.nn.silu, x)


def _random_made(rng: np.random.Generator, variables: int) -> Layers:
    """A network whose output j depends only on the inputs before j."""

    def layer(mask: np.ndarray, gain: float, bias: float) -> Affine:
        bound = gain * np.sqrt(3 / np.maximum(mask.sum(0), 1))
        return Affine(
            uniform(rng, bound, *mask.shape) * mask,
            uniform(rng, bias / np.sqrt(len(mask)), mask.shape[1]),
        )

    ends = np.arange(variables)
    units = np.repeat(ends, _UNITS_PER_VARIABLE)
    return (
        layer(ends[:, None] < units, gain=np.sqrt(2), bias=1),
        layer(units[:, None] <= units, gain=np.sqrt(2), bias=1),
        layer((units[:, None] <= ends) & (ends > 0), gain=0.2, bias=0),
    )


class Voronoi(NamedTuple):
    """`sites` are (row, column) in the unit square; `weights` is [size, size, cells]."""

    flow: Flow
    sites: np.ndarray
    weights: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    def observe(self, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Images [rows, size, size, 3] of uint8. They have no noise, so `rng` is unused."""
        rows = max(1, _PIXELS_PER_CHUNK // len(self.weights) ** 2)
        frames = partial(_frames, self.flow, jnp.asarray(self.weights))
        return in_padded_blocks(frames, factors, rows)


def random_voronoi(rng: np.random.Generator, variables: int, size: int) -> Voronoi:
    flow, sites = random_flow(rng, variables), _random_sites(rng, variables)
    weights = cell_weights(sites, size)
    if weights.sum((0, 1)).min() < 1:
        raise InputError(
            f"With {variables} variables at size {size}, a cell is smaller than a pixel. "
            "Raise size, or lower variables."
        )
    return Voronoi(flow, sites, weights)


def cell_weights(sites: np.ndarray, size: int) -> np.ndarray:
    """The share of each cell's colour in each pixel; the rest of the pixel is black border."""
    sites = sites * size
    pixels = np.indices((size, size)).reshape(2, -1).T
    gaps = cdist(sites, sites) + np.eye(len(sites))
    cover, border = np.zeros((size**2, len(sites))), np.zeros((size**2, 1))
    for offset in product((np.arange(_SUBPIXELS) + 0.5) / _SUBPIXELS, repeat=2):
        squared = cdist(pixels + offset, sites, "sqeuclidean")
        nearest = squared.argmin(1)
        inside = nearest[:, None] == np.arange(len(sites))
        to_bisector = (squared - squared.min(1, keepdims=True)) / (2 * gaps[nearest])
        cover += inside
        border += (~inside & (to_bisector < _BORDER_PIXELS / 2)).any(1, keepdims=True)
    # Both neighbours stroke a border, so it darkens a pixel twice.
    weights = cover / _SUBPIXELS**2 * (1 - border / _SUBPIXELS**2) ** 2
    return weights.reshape(size, size, -1).astype(np.float32)


def render(
    weights: Float[Array, "size size cells"], hues: Float[Array, "rows cells"]
) -> UInt8[Array, "rows size size 3"]:
    """Paint each cell with its hue, in radians, at full saturation and value."""
    colours = 255 * hsv(hues, 1.0)
    # One map from (cell, channel) to (pixel, channel) saves transposing the images.
    painter = jnp.einsum("hwk,cd->kchwd", weights, jnp.eye(3), precision="highest")
    return jnp.round(jnp.tensordot(colours, painter, precision="highest")).astype(jnp.uint8)


@jax.jit
def _frames(flow: Flow, weights: jax.Array, factors: jax.Array) -> jax.Array:
    return render(weights, entangle(flow, factors))


def _random_sites(rng: np.random.Generator, count: int) -> np.ndarray:
    """The first well-spaced draw, or else the best."""
    draws = rng.uniform(_MARGIN, 1 - _MARGIN, (_SITE_DRAWS, count, 2))
    return max(draws, key=lambda sites: min(pdist(sites).min(), _SPACING))
