"""The convolutional autoencoder of HERCULES' Table 2, for images of any size."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from hcrl.nets.dense import EncoderDecoder

_DENSE_UNITS = 256
_SMALLEST_SIDE = 4
_kernel = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
_CHANNELS_LAST = "NHWC", "HWIO", "NHWC"
_convolve = partial(jax.lax.conv_general_dilated, dimension_numbers=_CHANNELS_LAST)
Pairs = tuple[tuple[int, int], ...]


def pyramid(height: int, width: int) -> list[tuple[int, int]]:
    """The image's size, halved at least once, and until no side is longer than 4."""
    sizes = [(height, width)]
    while len(sizes) == 1 or max(sizes[-1]) > _SMALLEST_SIDE:
        sizes.append((-(-sizes[-1][0] // 2), -(-sizes[-1][1] // 2)))
    return sizes


def upsample(x: Float[Array, "n h w c"], size: tuple[int, int]) -> Float[Array, "n H W c"]:
    """Resize bilinearly with the corners aligned, as two small matrix products."""

    def weights(old: int, new: int) -> Array:
        distance = np.abs(np.linspace(0, old - 1, new)[:, None] - np.arange(old))
        return jnp.asarray(np.maximum(0, 1 - distance), x.dtype)

    x = jnp.einsum("Hh,nhwc->nHwc", weights(x.shape[1], size[0]), x)
    return jnp.einsum("Ww,nhwc->nhWc", weights(x.shape[2], size[1]), x)


def to_unit_range(images: UInt8[Array, "..."]) -> Array:
    """Pixels from 0..255 to -1..1."""
    return images.astype(jnp.float32) / 127.5 - 1


class _Layers(nn.Module):
    """The layers that the encoder and the decoder are both made of."""

    channels: int
    dtype: DTypeLike

    @nn.nowrap
    def conv(self, x: Array, kernel: int = 3, stride: int = 1) -> Array:
        """No bias: normalisation follows, and would remove it."""
        layer = partial(nn.Conv, use_bias=False, kernel_init=_kernel, conv_general_dilated=convolve)
        return layer(self.channels, (kernel, kernel), stride, kernel // 2, dtype=self.dtype)(x)

    @nn.nowrap
    def dense(self, x: Array, units: int) -> Array:
        return nn.Dense(units, kernel_init=_kernel, dtype=self.dtype)(x)

    @nn.nowrap
    def activate(self, x: Array, train: bool) -> Array:
        return nn.silu(nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype)(x))

    @nn.nowrap
    def bottleneck(self, x: Array) -> Array:
        return nn.silu(nn.LayerNorm(1e-5, dtype=self.dtype)(self.dense(x, _DENSE_UNITS)))

    @nn.nowrap
    def locate(self, x: Array) -> Array:
        """Add a learned linear function of each pixel's coordinates."""
        grid = jnp.meshgrid(*(jnp.linspace(-1, 1, n) for n in x.shape[1:3]), indexing="ij")
        return x + self.dense(jnp.stack(grid, -1), self.channels)


class ConvEncoder(_Layers):
    """From uint8 images to `outputs` features."""

    outputs: int

    @nn.compact
    def __call__(self, images: UInt8[Array, "n h w c"], train: bool = False) -> Array:
        x = to_unit_range(images)
        for stage in range(len(pyramid(*x.shape[1:3])) - 1):
            x = self.conv(x, stride=2)
            x = self.activate(x if stage else self.locate(x), train)
            x = self.activate(self.conv(x), train)
        return self.dense(self.bottleneck(x.reshape(len(x), -1)), self.outputs).astype(jnp.float32)


class ConvDecoder(_Layers):
    """From latents to images in -1..1, with `blocks` residual blocks at each size."""

    shape: tuple[int, ...]
    blocks: int

    @nn.compact
    def __call__(self, z: Float[Array, "n latent"], train: bool = False) -> Array:
        smallest, *sizes = reversed(pyramid(*self.shape[:2]))
        x = self.dense(self.bottleneck(z), smallest[0] * smallest[1] * self.channels)
        x = x.reshape(len(z), *smallest, self.channels)
        for size in sizes:
            x = upsample(x, size)
            for _ in range(self.blocks):
                branch = self.locate(self.conv(self.activate(x, train)))
                x += self.conv(self.activate(branch, train))
        x = self.locate(self.conv(self.activate(x, train), kernel=1))
        return jnp.tanh(self.dense(self.activate(x, train), self.shape[2]).astype(jnp.float32))


class ConvAutoencoder(EncoderDecoder):
    """Encodes uint8 images of `shape`, and decodes to -1..1."""

    shape: tuple[int, ...]
    latents: int
    channels: int
    blocks: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.encoder = ConvEncoder(self.channels, self.dtype, self.latents)
        self.decoder = ConvDecoder(self.channels, self.dtype, self.shape, self.blocks)


def convolve(
    x: Float[Array, "n h w c"],
    kernel: Float[Array, "k k c o"],
    strides: Any,
    padding: Any,
    **_: Any,
) -> Float[Array, "n H W o"]:
    """A `conv_general_dilated` for `nn.Conv` with explicit padding, and no dilation or groups.

    Its gradients stay fast on a CPU, where XLA has fast kernels for channels-last convolutions
    only. It rewrites the other layouts, in which automatic gradients come, just at a program's top
    level: in a loop they run 40 times slower.
    """
    function = _with_fast_gradients if jax.default_backend() == "cpu" else _convolve
    return function(x, kernel, tuple(strides), tuple(map(tuple, padding)))


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _with_fast_gradients(x: Array, kernel: Array, strides: tuple[int, ...], pad: Pairs) -> Array:
    return _convolve(x, kernel, strides, pad)


def _forward(x: Array, kernel: Array, strides: tuple[int, ...], pad: Pairs) -> tuple[Array, tuple]:
    return _convolve(x, kernel, strides, pad), (x, kernel)


def _backward(strides: tuple[int, ...], pad: Pairs, saved: tuple, grad: Array) -> tuple:
    x, kernel = saved
    x_pad, kernel_pad = [], []
    for axis, (stride, (low, _)) in enumerate(zip(strides, pad, strict=True)):
        size, width = x.shape[axis + 1], kernel.shape[axis]
        span = (grad.shape[axis + 1] - 1) * stride
        x_pad.append((width - 1 - low, size + low - span - 1))
        kernel_pad.append((low, span + width - size - low))
    flipped = kernel[::-1, ::-1].swapaxes(2, 3)
    by_x = _convolve(grad, flipped, (1, 1), x_pad, lhs_dilation=strides)
    x, grad = x.transpose(3, 1, 2, 0), grad.transpose(1, 2, 0, 3)
    by_kernel = _convolve(x, grad, (1, 1), kernel_pad, rhs_dilation=strides)
    return by_x, by_kernel.transpose(1, 2, 0, 3)


_with_fast_gradients.defvjp(_forward, _backward)
