"""What a world's latent process offers, and running one forward."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.data.worlds.chunks import map_chunks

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

    def step(self, state: jax.Array, targets: jax.Array, noise: jax.Array) -> jax.Array: ...

    def check(self, name: str, value: object) -> None:
        """Refuse a value that the variable cannot take."""


def rollout(
    process: Markov, targets: np.ndarray, noise: np.ndarray, forced: np.ndarray
) -> np.ndarray:
    """The states [rows, variables] that the same rows of `targets` and `noise` produce.

    Row 0 is an independent draw. A variable takes the value in `forced` wherever that is not NaN.
    """
    first = np.where(np.isnan(forced[0]), process.start(noise[0]), forced[0])
    state = jnp.asarray(first)

    def advance(*inputs: np.ndarray) -> jax.Array:
        nonlocal state
        state, states = _scan(process, state, inputs)
        return states

    return np.vstack([first, map_chunks(advance, _CHUNK, targets[1:], noise[1:], forced[1:])])


@jax.jit
def _scan(
    process: Markov, start: jax.Array, inputs: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    def advance(state: jax.Array, row: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        targets, noise, forced = row
        state = jnp.where(jnp.isnan(forced), process.step(state, targets, noise), forced)
        return state, state

    return jax.lax.scan(advance, start, inputs)
