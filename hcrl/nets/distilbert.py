"""DistilBERT for inference, with the weights of Hugging Face's."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Float, Int

WORDS = "embeddings.word_embeddings"


class DistilBert(nn.Module):
    """The hidden states after the embedding and after each layer. Padding is not attended to."""

    vocabulary: int = 30522
    positions: int = 512
    width: int = 768
    layers: int = 6
    heads: int = 12

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "n token"], is_real: Bool[Array, "n token"]
    ) -> list[Float[Array, "n token width"]]:
        def norm(x: Array, name: str) -> Array:
            return nn.LayerNorm(1e-12, use_fast_variance=False, name=name)(x)

        def dense(x: Array, name: str, width: int = self.width) -> Array:
            return nn.Dense(width, name=name)(x)

        places = nn.Embed(self.positions, self.width, name="embeddings.position_embeddings")
        x = nn.Embed(self.vocabulary, self.width, name=WORDS)(tokens)
        states = [norm(x + places(jnp.arange(tokens.shape[1])), "embeddings.LayerNorm")]
        for layer in range(self.layers):
            x, at = states[-1], f"transformer.layer.{layer}."
            query, key, value = (
                dense(x, f"{at}attention.{part}_lin").reshape(*tokens.shape, self.heads, -1)
                for part in "qkv"
            )
            mixed = nn.dot_product_attention(query, key, value, mask=is_real[:, None, None])
            mixed = dense(mixed.reshape(x.shape), at + "attention.out_lin")
            x = norm(x + mixed, at + "sa_layer_norm")
            inner = nn.gelu(dense(x, at + "ffn.lin1", 4 * self.width), approximate=False)
            states.append(norm(x + dense(inner, at + "ffn.lin2"), at + "output_layer_norm"))
        return states


def distilbert_variables(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The module's variables from a PyTorch state dict. Any task's head is left out."""
    found = {}
    for key, value in tensors.items():
        layer, _, part = key.removeprefix("distilbert.").rpartition(".")
        if not layer.startswith(("embeddings.", "transformer.")):
            continue
        if part in ("bias", "beta"):
            found["params", layer, "bias"] = value
        elif value.ndim == 1:
            found["params", layer, "scale"] = value
        elif layer.startswith("embeddings."):
            found["params", layer, "embedding"] = value
        else:
            found["params", layer, "kernel"] = value.T
    return unflatten_dict(found)
