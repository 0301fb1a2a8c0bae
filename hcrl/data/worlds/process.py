"""The latent process: each variable is a noisy random function of its parents one step earlier."""

import math
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hcrl.core.errors import InputError
from hcrl.data.worlds.chunks import map_chunks
from hcrl.data.worlds.layers import Affine, normal, uniform

LIMIT = 7 * math.pi / 8
NOISE = 0.3
INTERVENTION_NOISE = 0.75

_HIDDEN = 32
_SLOPE = 0.1
_CALIBRATION_STEPS, _CALIBRATION_STATES, _CALIBRATION_RESETS = 10, 4096, 0.15
_CHUNK = 1024

Network = tuple[Affine, ...]
"""One MLP per variable, stacked on the first axis, with zero weights from non-parents."""


class Process(NamedTuple):
    """The means of the variables when left alone, and under soft interventions if there are any."""

    natural: Network
    intervened: Network | None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"c{index}" for index in range(jnp.shape(self.natural[0].weight)[0]))

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("continuous",) * len(self.names)

    def noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return normal(rng, rows, len(self.names))

    def start(self, noise: Float[Array, "... variables"]) -> Float[Array, "... variables"]:
        return squash(noise)

    def check(self, name: str, value: object) -> None:
        if not isinstance(value, Real) or not abs(float(value)) <= LIMIT:
            raise InputError(f"Cannot set {name} to {value!r}. Use a number within ±7π/8.")

    def step(
        self,
        state: Float[Array, " variables"],
        targets: Bool[Array, " variables"],
        noise: Float[Array, " variables"],
    ) -> Float[Array, " variables"]:
        """The next state, given standard normal exogenous noise."""
        natural = _means(self.natural, state[None])[0] + NOISE * noise
        intervened = INTERVENTION_NOISE * noise
        if self.intervened is not None:
            intervened += _means(self.intervened, state[None])[0]
        return squash(jnp.where(targets, intervened, natural))


@jax.jit
def squash(u: Float[Array, "..."]) -> Float[Array, "..."]:
    return LIMIT * jnp.tanh(u / 2)


def independent_states(rng: np.random.Generator, rows: int, variables: int) -> np.ndarray:
    """States whose variables are independent, each a squashed standard normal."""
    return map_chunks(squash, _CHUNK, normal(rng, rows, variables))


def random_process(rng: np.random.Generator, graph: np.ndarray, soft: bool) -> Process:
    """Draw mechanisms for `graph[parent, child]`. The natural ones do not depend on `soft`."""
    shape = (_CALIBRATION_STEPS, _CALIBRATION_STATES, len(graph))
    natural = _random_network(rng, graph)
    start = independent_states(rng, *shape[1:])
    resets = rng.random(shape) < _CALIBRATION_RESETS
    states = _typical_states(natural, start, resets, normal(rng, *shape))
    intervened = _calibrate(_random_network(rng, graph), states) if soft else None
    return Process(_calibrate(natural, states), intervened)


def _random_network(rng: np.random.Generator, graph: np.ndarray) -> Network:
    """Kaiming-uniform weights. A variable with no parents has mean zero."""
    count = len(graph)

    def layer(inputs: int, outputs: int, mask: np.ndarray, shift: float) -> Affine:
        weight = uniform(rng, math.sqrt(6 / inputs), count, inputs, outputs) * mask
        return Affine(weight, uniform(rng, shift, count, 1, outputs))

    has_parents = np.reshape(graph.any(0), (count, 1, 1))
    return (
        layer(count, _HIDDEN, graph.T[:, :, None], shift=0.2),
        layer(_HIDDEN, _HIDDEN, has_parents, shift=0.2),
        layer(_HIDDEN, 1, has_parents, shift=0.0),
    )


def _means(
    network: Network, states: Float[Array, "rows variables"]
) -> Float[Array, "rows variables"]:
    x = states
    for layer in network[:-1]:
        x = jax.nn.leaky_relu(layer(x), _SLOPE)
    return network[-1](x)[..., 0].T


@jax.jit
def _calibrate(network: Network, states: Float[Array, "rows variables"]) -> Network:
    x, layers = states, []
    for layer in network:
        layers.append(layer.standardised(x))
        x = jax.nn.leaky_relu(layers[-1](x), _SLOPE)
    return tuple(layers)


@jax.jit
def _typical_states(
    network: Network,
    start: Float[Array, "rows variables"],
    resets: Bool[Array, "steps rows variables"],
    noise: Float[Array, "steps rows variables"],
) -> Float[Array, "rows variables"]:
    """Run a population of states forward, calibrating the network on it at every step."""

    def advance(states: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        process = Process(_calibrate(network, states), None)
        return jax.vmap(process.step)(states, *row), None

    return jax.lax.scan(advance, start, (resets, noise))[0]
