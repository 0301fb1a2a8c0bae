"""Slot attention over a video's cells (Locatello et al., 2020), with a slot for each mask."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_ROUNDS, _DROPOUT, _LEAK = 2, 0.2, 0.01


class Slots(nn.Module):
    """One video's slots, and the logits of each one's colour, shape and charge.

    A slot starts as the mean of the cells under its mask. Slots then compete for every cell, with
    the share of it that their masks cover as a prior.
    """

    width: int
    values: Sequence[int]

    @nn.compact
    def __call__(
        self,
        cells: Float[Array, "owner cell feature"],
        cover: Float[Array, "slot owner cell"],
        is_training: bool = False,
    ) -> tuple[Float[Array, "slot width"], list[Float[Array, "slot _"]]]:
        cells, cover = cells.reshape(-1, cells.shape[-1]), cover.reshape(len(cover), -1)
        cells = nn.Dropout(_DROPOUT, (0,), deterministic=not is_training)(cells.astype(jnp.float32))
        inputs = nn.LayerNorm()(nn.gelu(nn.Dense(self.width)(cells)))
        keys, values = jnp.split(nn.Dense(2 * self.width)(inputs), 2, -1)
        is_slot, is_cell = cover.any(1, keepdims=True), cover.any(0)
        prior = jnp.where(is_slot, jnp.log(cover + _LEAK), -1e9)
        ask, update = nn.Sequential([nn.LayerNorm(), nn.Dense(self.width)]), nn.GRUCell(self.width)
        refine = nn.Sequential(
            [nn.LayerNorm(), nn.Dense(self.width), nn.gelu, nn.Dense(self.width)]
        )
        slots = _mean(cover, inputs)
        for _ in range(_ROUNDS):
            claims = jax.nn.softmax(ask(slots) @ keys.T / self.width**0.5 + prior, axis=0)
            slots = update(slots, _mean(claims * is_cell, values))[0]
            slots += refine(slots)
        slots = nn.LayerNorm()(slots) * is_slot
        return slots, [nn.Dense(count)(slots) for count in self.values]


def _mean(weights: Array, values: Array) -> Array:
    return weights @ values / (weights.sum(1, keepdims=True) + 1e-6)
