"""Dense layers as plain dictionaries, which a run stores as they are."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jax import Array

Params = dict[str, Any]
Rng = np.random.Generator


def normal(rng: Rng, shape: Sequence[int], scale: float = 1.0) -> np.ndarray:
    return (scale * rng.standard_normal(tuple(shape))).astype(np.float32)


def init_dense(rng: Rng, inputs: int, outputs: int, scale: float = 1.0) -> Params:
    kernel = normal(rng, (inputs, outputs), scale / np.sqrt(max(inputs, 1)))
    return {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}


def dense(params: Params, inputs: Array) -> Array:
    return inputs @ params["kernel"] + params["bias"]


def init_mlp(rng: Rng, sizes: Sequence[int], last_scale: float = 1.0) -> Params:
    scales = [1.4] * (len(sizes) - 2) + [last_scale]
    layers = enumerate(zip(pairwise(sizes), scales, strict=True))
    return {str(i): init_dense(rng, *shape, scale) for i, (shape, scale) in layers}


def mlp(params: Params, inputs: Array) -> Array:
    for index in range(len(params) - 1):
        inputs = jax.nn.silu(dense(params[str(index)], inputs))
    return dense(params[str(len(params) - 1)], inputs)
