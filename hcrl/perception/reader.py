"""The reader: a small transformer that tags each word, over a frozen text encoder.

`python -m experiments.perception.reading` makes its weights.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hcrl.perception.backbones import Backbone, head, word_states
from hcrl.perception.tags import ASKS, ROLES, SENSES
from hcrl.training.devices import exact_jit

WEIGHTS, DROPOUT = "reader.npz", 0.2
_WIDTH, _BLOCKS, _HEADS, _FARTHEST, _BUCKET = 128, 3, 4, 12, 32
# Each pass drops other features of the words, and gives several draws.
_PASSES, _DRAWS = 16, 16


class Tags(NamedTuple):
    """Logits of, or draws of, each word's sense and role, and what the sentence asks."""

    senses: Any
    roles: Any
    ask: Any


class Reader(nn.Module):
    """It knows the words' order from a short convolution, and a bias on attention by distance."""

    @nn.compact
    def __call__(
        self, words: Float[Array, "n word feature"], is_word: Bool[Array, "n word"]
    ) -> Tags:
        x, places = nn.Dense(_WIDTH)(words), jnp.arange(words.shape[1])
        offsets = (places - places[:, None]).clip(-_FARTHEST, _FARTHEST) + _FARTHEST
        for _ in range(_BLOCKS):
            y = jnp.pad(nn.LayerNorm()(x) * is_word[..., None], ((0, 0), (1, 1), (0, 0)))
            behind, ahead = jnp.split(y, 2, -1)
            x += nn.relu(nn.Dense(_WIDTH)(jnp.concatenate([behind[:, :-2], ahead[:, 2:]], -1)))
            parts = nn.Dense(3 * _WIDTH)(nn.LayerNorm()(x)).reshape(*is_word.shape, 3 * _HEADS, -1)
            bias = 8 * nn.Embed(2 * _FARTHEST + 1, _HEADS, embedding_init=_by_distance)(offsets)
            query, key, value = jnp.split(parts, 3, 2)
            mixed = nn.dot_product_attention(
                query, key, value, bias.transpose(2, 0, 1), is_word[:, None, None]
            )
            x += nn.Dense(_WIDTH)(mixed.reshape(x.shape))
            x += nn.Dense(_WIDTH)(nn.relu(nn.Dense(2 * _WIDTH)(nn.LayerNorm()(x))))
        x = nn.LayerNorm()(x)
        whole = (nn.softmax(nn.Dense(1)(x), 1, is_word[..., None]) * x).sum(1)
        return Tags(nn.Dense(len(SENSES))(x), nn.Dense(len(ROLES))(x), nn.Dense(len(ASKS))(whole))


def _by_distance(key: jax.Array, shape: Sequence[int], dtype: Any) -> jax.Array:
    """Two heads start out looking back and ahead, one nearby, and one everywhere."""
    offsets = jnp.arange(-_FARTHEST, _FARTHEST + 1.0)
    near = -jnp.abs(offsets) / 4
    return jnp.stack([near - 3 * (offsets > 0), near - 3 * (offsets < 0), near, 0 * near], 1) / 8


def alone(encoder: Backbone, words: Sequence[str]) -> np.ndarray:
    """[word, width]: each as a text of its own, where words of one meaning lie close together."""
    states = np.concatenate(word_states(encoder, [[word] for word in words], is_last=True))
    return states / np.std(states, axis=1, keepdims=True, dtype="f4")


@cache
def _program() -> Any:
    return exact_jit(Reader().apply)


def draws(encoder: Backbone, words: Sequence[str]) -> Tags:
    """Taggings [draw, ...] of a sentence, as frequent as the reader finds them likely."""
    rng, padding = np.random.default_rng(0), -len(words) % _BUCKET
    own = alone(encoder, [*words, *"?" * padding])[: len(words)]
    features = np.pad(np.hstack([own, word_states(encoder, [words])[0]]), ((0, padding), (0, 0)))
    kept = (rng.random((_PASSES, *features.shape)) > DROPOUT) / (1 - DROPOUT)
    is_word = np.tile(np.arange(len(features)) < len(words), (_PASSES, 1))
    logits = _program()(head(WEIGHTS, encoder), np.float32(features * kept), is_word)
    repeated = (np.repeat(each, _DRAWS, 0) for each in jax.device_get(logits))
    senses, roles, ask = ((each + rng.gumbel(size=each.shape)).argmax(-1) for each in repeated)
    return Tags(senses[:, : len(words)], roles[:, : len(words)], ask)
