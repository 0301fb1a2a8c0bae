"""The sensor world: nonlinear mixtures of the variables, each in its own unit, with noise."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.core.blocks import in_padded_blocks
from hcrl.data.worlds.layers import (
    Activation,
    Affine,
    Layers,
    calibrate,
    mlp,
    normal,
    orthogonal,
    uniform,
)
from hcrl.data.worlds.process import independent_states

# No slope is below 0.2, which keeps the mixing injective and well conditioned.
ACTIVATIONS: dict[str, Activation] = {
    "tanh": lambda x: 0.2 * x + jnp.tanh(1.5 * x),
    "leaky_relu": lambda x: jax.nn.leaky_relu(x, 0.2),
}

_HIDDEN_LAYERS = 2
_SAMPLE = 10_000
_CHUNK = 4096

mix = jax.jit(mlp, static_argnums=1)


class Sensors(NamedTuple):
    """Readings are `offsets + scales * (mix(factors) + noise * n)`, with n standard normal."""

    layers: Layers
    activation: Activation
    scales: np.ndarray
    offsets: np.ndarray
    noise: float

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"s{index}" for index in range(len(self.scales)))

    def observe(self, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Readings [rows, sensors] of float32."""
        clean = in_padded_blocks(partial(mix, self.layers, self.activation), factors, _CHUNK)
        return self.offsets + self.scales * (clean + self.noise * normal(rng, *clean.shape))


def random_sensors(
    rng: np.random.Generator, variables: int, sensors: int, mixing: str, noise: float
) -> Sensors:
    """Orthogonal layers, each standardised on independent states; needs sensors >= variables."""
    shapes = [(variables, 1.0)] + [(sensors, 1.0)] * (_HIDDEN_LAYERS - 1) + [(sensors, 0.0)]
    layers = tuple(
        Affine(orthogonal(rng, inputs, sensors), uniform(rng, shift, sensors))
        for inputs, shift in shapes
    )
    activation = ACTIVATIONS[mixing]
    layers = calibrate(layers, activation, independent_states(rng, _SAMPLE, variables))
    scales = 10 ** uniform(rng, 3, sensors)
    return Sensors(layers, activation, scales, scales * uniform(rng, 10, sensors), noise)
