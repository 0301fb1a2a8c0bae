"""A world's latent process, running one forward, and the random one of Voronoi and sensors.

In the random process, each variable is a noisy function of its parents one step earlier and, if
there is an instantaneous graph, of its parents in the same step.
"""

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hcrl.core.blocks import in_padded_blocks
from hcrl.core.errors import InputError
from hcrl.data.worlds.layers import Affine, Layers, calibrate, mlp, normal, uniform

LIMIT = 7 * math.pi / 8
NOISE = 0.3
INTERVENTION_NOISE = 0.75

_HIDDEN = 32
_LEAKY = partial(jax.nn.leaky_relu, negative_slope=0.1)
_CALIBRATION_STEPS, _CALIBRATION_STATES, _CALIBRATION_RESETS = 10, 4096, 0.15
_CHUNK = 1024


class Markov(Protocol):
    """A pytree whose next state is a function of the last, the targets and exogenous noise."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def kinds(self) -> tuple[str, ...]: ...

    def noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """Exogenous noise [rows, variables]."""

    def start(self, noise: Any) -> jax.Array:
        """States whose variables are independent."""

    def step(
        self,
        state: jax.Array,
        targets: jax.Array,
        noise: jax.Array,
        forced: jax.Array | float = ...,
    ) -> jax.Array:
        """The next state, in which a variable takes the value in `forced` unless that is NaN."""

    def check(self, name: str, value: object) -> None:
        """Refuse a value that the variable cannot take."""


class Process(NamedTuple):
    """The means of the variables when left alone, and under soft interventions if there are any.

    Each is one MLP per variable, stacked on the first axis, with zero weights from non-parents.
    With instantaneous effects, `natural` reads the last state followed by the present one.
    """

    natural: Layers
    intervened: Layers | None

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
        forced: Float[Array, " variables"] | float = math.nan,
    ) -> Float[Array, " variables"]:
        """The next state, given standard normal exogenous noise."""

        def given(causes: jax.Array) -> jax.Array:
            natural = _means(self.natural, causes) + NOISE * noise
            intervened = INTERVENTION_NOISE * noise
            if self.intervened is not None:
                intervened += _means(self.intervened, state)
            return impose(forced, squash(jnp.where(targets, intervened, natural)))

        if jnp.shape(self.natural[0].weight)[1] == len(state):
            return given(state)
        # Each pass settles one more generation of the instantaneous graph.
        return jax.lax.fori_loop(
            0, len(state), lambda _, present: given(jnp.concatenate([state, present])), state
        )


def impose(forced: jax.Array | float, state: jax.Array) -> jax.Array:
    """`state`, with the values of `forced` that are not NaN."""
    return jnp.where(jnp.isnan(forced), state, forced)


@jax.jit
def squash(u: Float[Array, "..."]) -> Float[Array, "..."]:
    return LIMIT * jnp.tanh(u / 2)


def independent_states(rng: np.random.Generator, rows: int, variables: int) -> np.ndarray:
    """States whose variables are independent, each a squashed standard normal."""
    return in_padded_blocks(squash, normal(rng, rows, variables), _CHUNK)


def random_process(
    rng: np.random.Generator, graph: np.ndarray, soft: bool, instantaneous: np.ndarray | None = None
) -> Process:
    """Draw mechanisms for graphs [parent, child]. The natural ones do not depend on `soft`.

    Even a soft intervention cuts a variable off from its `instantaneous` parents.
    """
    edges = graph if instantaneous is None else np.vstack([graph, instantaneous])
    is_lagged = not edges[len(graph) :].any()
    shape = (_CALIBRATION_STEPS, _CALIBRATION_STATES, len(graph))
    natural = _random_network(rng, graph if is_lagged else edges)
    start = independent_states(rng, *shape[1:])
    resets = rng.random(shape) < _CALIBRATION_RESETS
    start = start if is_lagged else np.hstack([start, independent_states(rng, *shape[1:])])
    causes = _typical_causes(natural, start, resets, normal(rng, *shape))
    states = causes[:, : len(graph)]
    intervened = calibrate(_random_network(rng, graph), _LEAKY, states) if soft else None
    return Process(calibrate(natural, _LEAKY, causes), intervened)


def _random_network(rng: np.random.Generator, graph: np.ndarray) -> Layers:
    """Kaiming-uniform weights. A variable with no parents has mean zero."""
    causes, count = graph.shape

    def layer(inputs: int, outputs: int, mask: np.ndarray, shift: float) -> Affine:
        weight = uniform(rng, math.sqrt(6 / inputs), count, inputs, outputs) * mask
        return Affine(weight, uniform(rng, shift, count, 1, outputs))

    has_parents = np.reshape(graph.any(0), (count, 1, 1))
    return (
        layer(causes, _HIDDEN, graph.T[:, :, None], shift=0.2),
        layer(_HIDDEN, _HIDDEN, has_parents, shift=0.2),
        layer(_HIDDEN, 1, has_parents, shift=0.0),
    )


def _means(network: Layers, state: Float[Array, " variables"]) -> Float[Array, " variables"]:
    return mlp(network, _LEAKY, state[None])[..., 0].T[0]


@jax.jit
def _typical_causes(
    network: Layers,
    start: Float[Array, "rows causes"],
    resets: Bool[Array, "steps rows variables"],
    noise: Float[Array, "steps rows variables"],
) -> Float[Array, "rows causes"]:
    """Run a population of the network's inputs forward, calibrating it on them at every step."""

    def advance(causes: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        process = Process(calibrate(network, _LEAKY, causes), None)
        states = causes[:, -noise.shape[-1] :]
        pairs = jnp.hstack([states, jax.vmap(process.step)(states, *row)])
        return pairs[:, -causes.shape[1] :], None

    return jax.lax.scan(advance, start, (resets, noise))[0]


def rollout(
    process: Markov, targets: np.ndarray, noise: np.ndarray, forced: np.ndarray
) -> np.ndarray:
    """The states [rows, variables] that the same rows of `targets` and `noise` produce.

    Row 0 is an independent draw. A variable takes the value in `forced` wherever that is not NaN.
    """
    first = np.where(np.isnan(forced[0]), process.start(noise[0]), forced[0])
    state = jnp.asarray(first)

    def advance(inputs: tuple[np.ndarray, ...]) -> jax.Array:
        nonlocal state
        state, states = _scan(process, state, inputs)
        return states

    later = in_padded_blocks(advance, (targets[1:], noise[1:], forced[1:]), _CHUNK)
    return np.vstack([first, later])


@jax.jit
def _scan(
    process: Markov, start: jax.Array, inputs: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    def advance(state: jax.Array, row: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        targets, noise, forced = row
        state = process.step(state, targets, noise, forced)
        return state, state

    return jax.lax.scan(advance, start, inputs)
