"""BERT for inference, with the weights of Hugging Face's."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Float, Int

_WORDS, _PLACES = "embeddings.word_embeddings", "embeddings.position_embeddings"
_SEGMENTS = "embeddings.token_type_embeddings.weight"


class Bert(nn.Module):
    """The hidden states after the embedding and after each layer. Padding is not attended to."""

    width: int
    layers: int
    vocabulary: int = 30522
    positions: int = 512
    heads: int = 12

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "n token"], is_real: Bool[Array, "n token"]
    ) -> list[Float[Array, "n token width"]]:
        def norm(x: Array, name: str) -> Array:
            return nn.LayerNorm(1e-12, use_fast_variance=False, name=name)(x)

        def dense(x: Array, name: str, width: int = self.width) -> Array:
            return nn.Dense(width, name=name)(x)

        places = nn.Embed(self.positions, self.width, name=_PLACES)
        x = nn.Embed(self.vocabulary, self.width, name=_WORDS)(tokens)
        states = [norm(x + places(jnp.arange(tokens.shape[1])), "embeddings.LayerNorm")]
        for layer in range(self.layers):
            x, at = states[-1], f"encoder.layer.{layer}."
            query, key, value = (
                dense(x, f"{at}attention.self.{part}").reshape(*tokens.shape, self.heads, -1)
                for part in ("query", "key", "value")
            )
            mixed = nn.dot_product_attention(query, key, value, mask=is_real[:, None, None])
            mixed = dense(mixed.reshape(x.shape), at + "attention.output.dense")
            x = norm(x + mixed, at + "attention.output.LayerNorm")
            inner = nn.gelu(dense(x, at + "intermediate.dense", 4 * self.width), approximate=False)
            states.append(norm(x + dense(inner, at + "output.dense"), at + "output.LayerNorm"))
        return states


def bert_variables(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The module's variables from a PyTorch state dict. Any task's head is left out."""
    found = {}
    for key, value in tensors.items():
        layer, _, part = key.rpartition(".")
        if not layer.startswith(("embeddings.", "encoder.")) or key == _SEGMENTS:
            continue
        if part == "bias":
            found["params", layer, "bias"] = value
        elif value.ndim == 1:
            found["params", layer, "scale"] = value
        elif layer.startswith("embeddings."):
            # A text is one segment, whose embedding is the same at every position.
            segment = tensors[_SEGMENTS][0] if layer == _PLACES else 0
            found["params", layer, "embedding"] = value + segment
        else:
            found["params", layer, "kernel"] = value.T
    return unflatten_dict(found)
