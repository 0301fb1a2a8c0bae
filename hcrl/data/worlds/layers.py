"""Pieces of the random, never trained, networks that make up a world."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float


class Affine(NamedTuple):
    """x @ weight + bias. Leading axes of both hold separate maps."""

    weight: ArrayLike
    bias: ArrayLike

    def __call__(self, x: Float[Array, "... rows n"]) -> Float[Array, "... rows m"]:
        return jnp.matmul(x, self.weight, precision="highest") + self.bias

    def standardised(self, sample: Float[Array, "... rows n"]) -> "Affine":
        """Fold in a frozen BatchNorm: on `sample`, outputs have mean `bias` and deviation 1."""
        output = jnp.matmul(sample, self.weight, precision="highest")
        scale = (output.var(-2, keepdims=True) + 1e-5) ** -0.5
        return Affine(scale * self.weight, self.bias - scale * output.mean(-2, keepdims=True))


Layers = tuple[Affine, ...]
Activation = Callable[[Array], Array]


def mlp(layers: Layers, activation: Activation, x: Array) -> Array:
    """The layers in turn, with `activation` between them."""
    for layer in layers[:-1]:
        x = activation(layer(x))
    return layers[-1](x)


@partial(jax.jit, static_argnames="activation")
def calibrate(layers: Layers, activation: Activation, sample: Array) -> Layers:
    """The same MLP, with each layer standardised on what reaches it from `sample`."""
    calibrated = []
    for layer in layers:
        calibrated.append(layer.standardised(sample))
        sample = activation(calibrated[-1](sample))
    return tuple(calibrated)


def uniform(rng: np.random.Generator, bound: float | np.ndarray, *shape: int) -> np.ndarray:
    return (bound * rng.uniform(-1, 1, shape)).astype(np.float32)


def normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """A uniformly random matrix with orthonormal rows; needs rows <= columns."""
    q, r = np.linalg.qr(rng.standard_normal((columns, rows)))
    return (q * np.sign(np.diag(r))).T.astype(np.float32)
