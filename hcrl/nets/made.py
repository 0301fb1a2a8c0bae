"""MADE (Germain et al., 2015), with the dependency structure given as data.

Examples lie along the last axis. No product then transposes an activation, forwards or backwards,
and a CPU vectorises over examples however few the latents are.
"""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

Params = dict[str, Array]
# From this width on, arithmetic outweighs the cost of compiling and launching more kernels.
LARGE = 256
_STRIPS = 4


@jax.custom_jvp
def silu(x: Array) -> Array:
    """`jax.nn.silu`, whose backward pass keeps one array instead of three."""
    # Flat, or XLA may work in place, and then a CPU does not vectorise.
    return jax.nn.silu(x.ravel()).reshape(x.shape)


@silu.defjvp
def _silu_tangent(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    gate = jax.nn.sigmoid(x := primals[0])
    return x * gate, tangents[0] * (gate * (1 + x * (1 - gate)))


def as_columns(x: Float[Array, "... value"]) -> Float[Array, "value example"]:
    return x.reshape(-1, x.shape[-1]).T


def expand(sees: Bool[Array, "src dst"], shape: tuple[int, ...]) -> Bool[Array, "rows columns"]:
    """Blow a mask between latents up to a weight matrix with a group of units per latent."""
    size = len(sees)
    return jnp.repeat(jnp.repeat(sees, shape[0] // size, axis=0), shape[1] // size, axis=1)


def masked_kaiming(key: Array, sees: Bool[Array, "src dst"], shape: tuple[int, int]) -> Array:
    """Kaiming-uniform weights, scaled by the inputs that each unit really has."""
    mask = expand(sees, shape)
    bound = jnp.sqrt(6 / jnp.maximum(mask.sum(0), 1))
    return jax.random.uniform(key, shape, minval=-1) * bound * mask


def masked_dense(
    x: Float[Array, "src example"], weights: Array, sees: Bool[Array, "src dst"], dtype: DTypeLike
) -> Float[Array, "dst example"]:
    """Multiply by the weights that the upper-triangular `sees` allows, in `dtype`."""
    x, weights = x.astype(dtype), jnp.where(expand(sees, weights.shape), weights, 0).astype(dtype)
    return weights.T @ x if weights.shape[1] < LARGE else _triangular(len(sees), x, weights)


def _strips(latents: int, shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """The rows and the columns of each square on the diagonal; one square, for few rows."""
    count = _STRIPS if shape[0] >= LARGE else 1
    edges = pairwise(latents * strip // count for strip in range(count + 1))
    rows, columns = (length // latents for length in shape)
    return [(slice(a * rows, b * rows), slice(a * columns, b * columns)) for a, b in edges]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _triangular(latents: int, x: Array, weights: Array) -> Array:
    """`weights.T @ x`, skipping the zeros below the diagonal.

    Its gradient is written out, because the automatic one pads and adds an array for each strip.
    """
    strips = _strips(latents, weights.shape)
    return jnp.vstack([weights[: rows.stop, cols].T @ x[: rows.stop] for rows, cols in strips])


def _triangular_forward(latents: int, x: Array, weights: Array) -> tuple[Array, tuple]:
    return _triangular(latents, x, weights), (x, weights)


def _triangular_backward(latents: int, saved: tuple, grad: Array) -> tuple[Array, Array]:
    (x, weights), strips = saved, _strips(latents, saved[1].shape)
    by_x, by_weights = [], []
    for rows, cols in strips:
        # Without the barrier, XLA transposes all of `grad` and slices that.
        own, later = jax.lax.optimization_barrier((x[rows], grad[cols.start :]))
        by_x.append(weights[rows, cols.start :] @ later)
        by_weights.append(jnp.pad(jnp.inner(own, later), ((0, 0), (cols.start, 0))))
    return jnp.vstack(by_x), jnp.vstack(by_weights)


_triangular.defvjp(_triangular_forward, _triangular_backward)


def init_tail(
    key: Array, together: Bool[Array, "latent latent"], units: int, outputs: int, gain: float
) -> Params:
    """Make the layers after the first: `units` hidden units and `outputs` outputs a latent."""
    size, sees = len(together), jnp.triu(together)
    hidden_key, out_key = jax.random.split(key)
    return {
        "hidden": masked_kaiming(hidden_key, sees, (size * units, size * units)),
        "hidden_bias": jnp.zeros(size * units),
        "out": gain * masked_kaiming(out_key, sees, (size * units, size * outputs)),
        "out_bias": jnp.zeros(size * outputs),
    }


def tail(
    params: Params,
    first: Float[Array, "unit example"],
    together: Bool[Array, "latent latent"],
    dtype: DTypeLike,
) -> Float[Array, "latent output example"]:
    """Map the first layer's pre-activations to outputs; group j sees its block's groups <= j."""
    sees = jnp.triu(together)
    hidden = masked_dense(silu(first), params["hidden"], sees, dtype)
    hidden = silu(hidden + params["hidden_bias"][:, None].astype(dtype))
    out = masked_dense(hidden, params["out"], sees, dtype) + params["out_bias"][:, None]
    return out.reshape(len(together), -1, out.shape[-1])


def init_made(
    key: Array, together: Bool[Array, "latent latent"], units: int, outputs: int, gain: float
) -> Params:
    """Make a MADE whose outputs start at `gain` times their Kaiming scale."""
    size = len(together)
    in_key, tail_key = jax.random.split(key)
    return {
        "in": masked_kaiming(in_key, jnp.triu(together, 1), (size, size * units)),
        "in_bias": jnp.zeros(size * units),
        **init_tail(tail_key, together, units, outputs, gain),
    }


def made(
    params: Params,
    x: Float[Array, "latent example"],
    together: Bool[Array, "latent latent"],
    dtype: DTypeLike = jnp.float32,
) -> Float[Array, "latent output example"]:
    """The outputs of latent j depend on the inputs i < j with `together[i, j]`, and no others."""
    first = masked_dense(x, params["in"], jnp.triu(together, 1), dtype)
    return tail(params, first + params["in_bias"][:, None].astype(dtype), together, dtype)
