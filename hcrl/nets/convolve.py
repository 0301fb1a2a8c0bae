"""A 2-D convolution whose gradients stay fast on a CPU.

XLA has fast CPU kernels for channels-last convolutions only. It rewrites the other layouts, in
which automatic gradients come, just at a program's top level: in a loop they run 40 times slower.
"""

from functools import partial
from typing import Any

import jax
from jaxtyping import Array, Float

_CHANNELS_LAST = "NHWC", "HWIO", "NHWC"
_convolve = partial(jax.lax.conv_general_dilated, dimension_numbers=_CHANNELS_LAST)
Pairs = tuple[tuple[int, int], ...]


def convolve(
    x: Float[Array, "n h w c"],
    kernel: Float[Array, "k k c o"],
    strides: Any,
    padding: Any,
    **_: Any,
) -> Float[Array, "n H W o"]:
    """A `conv_general_dilated` for `nn.Conv` with explicit padding, and no dilation or groups."""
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
    by_kernel = _convolve(
        x.transpose(3, 1, 2, 0),
        grad.transpose(1, 2, 0, 3),
        (1, 1),
        kernel_pad,
        rhs_dilation=strides,
    )
    return by_x, by_kernel.transpose(1, 2, 0, 3)


_with_fast_gradients.defvjp(_forward, _backward)
