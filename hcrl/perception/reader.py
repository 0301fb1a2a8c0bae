"""Cross-modal attention from a sentence's phrases to a video's slots, into the context vector."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from hcrl.perception.corpus import CHANGES, MOODS, OUTCOMES, PHRASES, ROLES

_LAYERS, _HEADS, _REACH, _DROPOUT = 2, 4, 3, 0.15


class Read(NamedTuple):
    """Logits, but for the vectors.

    Attributes:
        roles: [word, role].
        queries, keys: [phrase, width] and [slot, width]; their products are `matches`.
        matches: [phrase, slot]; whether the phrase fits the object. None may, or several.
        classes: of the mood, the change and the outcome, which are read off the context vector.
    """

    roles: Array
    queries: Array
    keys: Array
    matches: Array
    classes: list[Array]


class Reader(nn.Module):
    """One sentence about one video. `roles` are given in training, and otherwise found."""

    width: int

    @nn.compact
    def __call__(
        self,
        alone: Float[Array, "word bert"],
        in_context: Float[Array, "word bert"],
        is_word: Bool[Array, " word"],
        slots: Float[Array, "slot width"],
        roles: Int[Array, " word"] | None = None,
    ) -> Read:
        drop, width = nn.Dropout(_DROPOUT, deterministic=roles is None), self.width
        plain = nn.Dense(width)(nn.LayerNorm(use_scale=False, use_bias=False)(alone))
        x = drop(plain) + drop(nn.Dense(width)(in_context.astype(jnp.float32)))
        for _ in range(_LAYERS):
            near = nn.LayerNorm()(x) * is_word[:, None]
            near = jnp.pad(near, ((_REACH // 2,) * 2, (0, 0)))
            near = jnp.hstack([near[i : i + len(x)] for i in range(_REACH)])
            x += drop(nn.Dense(width)(nn.gelu(nn.Dense(width)(near))))
            attend = nn.MultiHeadDotProductAttention(_HEADS)
            x += drop(attend(nn.LayerNorm()(x), mask=is_word[None, None]))
        x = nn.LayerNorm()(x)
        tags = nn.Dense(len(ROLES))(x)
        roles = tags.argmax(-1) if roles is None else roles

        # A phrase is known by its own words alone, so that no other phrase can colour it.
        members = (roles == jnp.arange(1, len(PHRASES) + 1)[:, None]) & is_word
        queries = nn.Dense(width)(nn.gelu(nn.Dense(width)(members.astype(x.dtype) @ plain)))
        keys = nn.Dense(width)(nn.gelu(nn.Dense(width)(slots))) / width**0.5
        matches = queries @ keys.T
        weights = jax.nn.sigmoid(matches) * slots.any(-1) * members.any(-1, keepdims=True)
        seen = weights @ nn.Dense(width // 4)(slots) / (1 + weights.sum(-1, keepdims=True))
        gist = jnp.where(is_word[:, None], nn.Dense(2 * width)(x), -1e9).max(0)
        context = nn.gelu(nn.Dense(2 * width)(jnp.concatenate([gist, drop(seen.ravel())])))
        classes = [nn.Dense(len(names))(context) for names in (MOODS, CHANGES, OUTCOMES)]
        return Read(tags, queries, keys, matches, classes)
