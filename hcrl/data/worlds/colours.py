"""Colours from hues."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def hsv(hue: Float[Array, "..."], saturation: float) -> Float[Array, "... 3"]:
    """Red, green and blue, from 0 to 1, of a hue in radians at full value."""
    sector = (hue[..., None] * 3 / jnp.pi + jnp.array([5, 3, 1])) % 6
    return 1 - saturation * jnp.clip(jnp.minimum(sector, 4 - sector), 0, 1)
