"""What the built-in encoders are made of: a fixed step on the host, and then a flax network."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from hcrl.core.blocks import in_padded_blocks
from hcrl.data.records import is_packed, pack
from hcrl.encoders.projection import fit_projection, project, unproject
from hcrl.training.devices import exact_jit

Weights = dict[str, Any]
Shape = tuple[int, ...]
_VALUES_AT_ONCE = 2**20


class Architecture(NamedTuple):
    """Sensors beside images get principal components of their own, which follow the images'.

    The weights hold those of the fixed step, the `network`, and `used`, which marks the network's
    latents that are kept. The others are decoded as 0.

    Attributes:
        fit_step: (observations, settings) -> the weights of the fixed step.
        step, undo_step: from observations to the network's inputs, and back.
        input_shape: (weights, shape of an observation) -> that of one input.
        network: (settings, shape of an input, latents, dtype) -> a module with `encode`, `decode`.
    """

    fit_step: Callable[[np.ndarray, ConfigDict], Weights]
    step: Callable[[Weights, np.ndarray], np.ndarray]
    undo_step: Callable[[Weights, np.ndarray, Shape], np.ndarray]
    input_shape: Callable[[Weights, Shape], Shape]
    network: Callable[[ConfigDict, Shape, int, DTypeLike], nn.Module]

    def fit_inputs(self, x: np.ndarray, settings: ConfigDict) -> tuple[Weights, np.ndarray]:
        """The weights of the fixed step, and the inputs that it makes of `x`."""
        weights = self.fit_step(x["image"] if is_packed(x) else x, settings)
        if is_packed(x):
            weights["sensors"] = fit_projection(x["sensors"], settings.components)
        return weights, self._inputs(weights, x)

    def encode(self, weights: Weights, x: np.ndarray, settings: ConfigDict) -> np.ndarray:
        inputs = self._inputs(weights, x)
        latents = self._apply("encode", weights, inputs, settings, inputs.shape[1:])
        return latents[:, weights["used"]]

    def decode(
        self, weights: Weights, latents: np.ndarray, settings: ConfigDict, shape: Shape
    ) -> np.ndarray:
        wide = np.zeros((len(latents), len(weights["used"])), np.float32)
        wide[:, weights["used"]] = latents
        inputs = self.input_shape(weights, shape)
        if "sensors" not in weights:
            outputs = self._apply("decode", weights, wide, settings, inputs)
            return self.undo_step(weights, outputs, shape)
        both = (inputs[0] + len(weights["sensors"]["axes"]),)
        images, sensors = np.hsplit(self._apply("decode", weights, wide, settings, both), inputs)
        images = as_pixels(self.undo_step(weights, images, shape))
        return pack(images, unproject(weights["sensors"], sensors))

    def _inputs(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        if not is_packed(x):
            return self.step(weights, x)
        sensors = project(weights["sensors"], x["sensors"])
        return np.hstack([self.step(weights, x["image"]), sensors])

    def _apply(
        self, method: str, weights: Weights, rows: np.ndarray, settings: ConfigDict, inputs: Shape
    ) -> np.ndarray:
        network = self.network(settings, inputs, len(weights["used"]), jnp.float32)
        function = partial(_compiled(network, method), jax.device_put(weights["network"]))
        size = int(np.clip(_VALUES_AT_ONCE // np.prod(inputs), 1, 1024))
        return in_padded_blocks(function, rows, size)


def as_pixels(images: np.ndarray) -> np.ndarray:
    """Decoded images from 0 to 255, as uint8."""
    return np.nan_to_num(images).round().clip(0, 255).astype(np.uint8)


@cache
def _compiled(network: nn.Module, method: str) -> Callable[..., jax.Array]:
    return exact_jit(partial(network.apply, method=method))
