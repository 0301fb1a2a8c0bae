"""An accelerator's shortened float32 products, emulated on any device."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jax import lax

MANTISSA_BITS = {"tensorfloat32": 10, "bfloat16": 7}


@contextmanager
def shortened_products(kind):
    """Round the operands of each product and convolution that does not ask for HIGHEST.

    Gradients are made of the same primitives, so they are rounded too. `kind` also becomes the
    default precision, which keeps these traces apart from all others in JAX's caches.
    """

    def rounded(x):
        if jnp.iscomplexobj(x):
            return lax.complex(rounded(x.real), rounded(x.imag))
        return lax.reduce_precision(x, 8, MANTISSA_BITS[kind]) if x.dtype == jnp.float32 else x

    def bind(original, *operands, precision, **options):
        if precision != (lax.Precision.HIGHEST,) * 2:
            operands = map(rounded, operands)
        return original(*operands, precision=precision, **options)

    dot, conv = (
        patch.object(primitive, "bind", partial(bind, primitive.bind))
        for primitive in (lax.dot_general_p, lax.conv_general_dilated_p)
    )
    with dot, conv, jax.default_matmul_precision(kind):
        yield
