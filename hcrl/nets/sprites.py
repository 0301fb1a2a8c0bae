"""A keypoint autoencoder: it finds where things are and how each looks, and pastes them back."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hcrl.nets.conv import convolve

_FEATURES, _CONTRAST = 16, 4.0


class Sprites(nn.Module):
    """Encodes a frame's difference from its backdrop, in which 1 is the whole range of a pixel.

    Each keypoint's codes are its row and column in pixels, and `looks` numbers for its appearance.

    Attributes:
        shape: height, width and channels.
        side: that of a sprite, in pixels.
        floor: differences up to this size are noise.
    """

    shape: tuple[int, ...]
    keypoints: int
    looks: int
    side: int
    floor: float

    def setup(self) -> None:
        small, channels = nn.initializers.normal(0.01), self.shape[2]
        self.texture = nn.Conv(_FEATURES, (3, 3), padding=1, conv_general_dilated=convolve)
        self.place = nn.Dense(_FEATURES, use_bias=False, kernel_init=small)
        self.heat = nn.Dense(self.keypoints)
        self.reader = self.param("reader", small, (self.keypoints, _FEATURES + 4, self.looks))
        size = self.keypoints, 1 + self.looks, self.side, self.side, channels
        self.sprites = self.param("sprites", small, size)

    def __call__(self, foreground: Float[Array, "row h w c"]) -> Float[Array, "row h w c"]:
        return self.decode(self.encode(foreground))

    def encode(self, foreground: Float[Array, "row h w c"]) -> Float[Array, "row code"]:
        """Keypoints compete for each pixel, which counts by how much it stands out."""
        rows, height, width, _ = foreground.shape
        grid = jnp.indices((height, width), jnp.float32).reshape(2, -1).T
        unit = grid / max(height, width) * 2 - 1
        texture = self.texture(_CONTRAST * foreground).reshape(rows, -1, _FEATURES)
        features = nn.relu(texture + self.place(unit))
        salience = nn.relu(jnp.linalg.norm(foreground, axis=-1) - self.floor).reshape(rows, -1, 1)
        heat = nn.softmax(self.heat(features)) * (salience + 1e-6)
        mass = heat.sum(1)[..., None]
        powers = jnp.column_stack([unit, unit**2, unit.prod(1)])
        moments = jnp.einsum("rpk,pm->rkm", heat, powers) / mass
        centre = moments[..., :2]
        squares = jnp.concatenate([centre**2, centre.prod(-1, keepdims=True)], -1)
        spread = jnp.tanh(_CONTRAST**2 * (moments[..., 2:] - squares))
        pooled = jnp.einsum("rpk,rpf->rkf", heat, features) / mass
        seen = jnp.concatenate([pooled, spread, jnp.log1p(mass)], -1)
        look = jnp.einsum("rkf,kfa->rka", seen, self.reader)
        return jnp.concatenate([(centre + 1) / 2 * max(height, width), look], -1).reshape(rows, -1)

    def decode(self, codes: Float[Array, "row code"]) -> Float[Array, "row h w c"]:
        """Each keypoint's sprite is linear in its looks, and is pasted between pixels."""
        codes = codes.reshape(len(codes), self.keypoints, -1)
        mixture = jnp.concatenate([jnp.ones_like(codes[..., :1]), codes[..., 2:]], -1)
        sprites = jnp.einsum("rka,kastc->rkstc", mixture, self.sprites)
        offsets = jnp.arange(self.side) - (self.side - 1) / 2

        def shifts(axis: int) -> Array:
            places = codes[..., axis, None, None] + offsets[:, None]
            return jax.nn.relu(1 - jnp.abs(jnp.arange(self.shape[axis]) - places))

        columns = jnp.einsum("rkstc,rktw->rkswc", sprites, shifts(1))
        return jnp.einsum("rksh,rkswc->rhwc", shifts(0), columns)
