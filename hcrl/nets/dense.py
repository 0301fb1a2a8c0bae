"""Dense autoencoders for principal components."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array


class EncoderDecoder(nn.Module):
    """A subclass sets up the two halves, `encoder` and `decoder`."""

    def encode(self, x: Array, train: bool = False) -> Array:
        return self.encoder(x, train)

    def decode(self, z: Array, train: bool = False) -> Array:
        return self.decoder(z, train)


class _NearlyLinear(nn.Module):
    """A linear map that starts by copying its first inputs, plus a small two-layer correction."""

    outputs: int
    units: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        linear = self.param("linear", lambda _: jnp.eye(x.shape[-1], self.outputs))
        hidden = nn.silu(nn.Dense(self.units, dtype=self.dtype)(x))
        hidden = nn.silu(nn.Dense(self.units, dtype=self.dtype)(hidden))
        small = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
        return x @ linear + nn.Dense(self.outputs, kernel_init=small, dtype=self.dtype)(hidden)


class DenseAutoencoder(EncoderDecoder):
    """Starts as truncated PCA, given components in order of variance, and learns to bend."""

    inputs: int
    latents: int
    units: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.encoder = _NearlyLinear(self.latents, self.units, self.dtype)
        self.decoder = _NearlyLinear(self.inputs, self.units, self.dtype)


class Residual(nn.Module):
    """`blocks` two-layer residual blocks between two linear maps. Its output starts small."""

    outputs: int
    units: int
    blocks: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        dense, norm = partial(nn.Dense, dtype=self.dtype), partial(nn.LayerNorm, dtype=self.dtype)
        x = dense(self.units)(x)
        for _ in range(self.blocks):
            hidden = nn.relu(dense(self.units)(norm()(x)))
            x += dense(self.units)(hidden)
        small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        return dense(self.outputs, kernel_init=small)(norm()(x)).astype(jnp.float32)


class ResidualAutoencoder(EncoderDecoder):
    """For components whose variables lie far from any linear map of them."""

    inputs: int
    latents: int
    units: int
    blocks: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.encoder = Residual(self.latents, self.units, self.blocks, self.dtype)
        self.decoder = Residual(self.inputs, self.units, self.blocks, self.dtype)
