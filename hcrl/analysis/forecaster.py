"""The network with which the diagnosis predicts each block from all blocks of the step before.

Every block sends a message to every other, whose update is a network of their sum. It has two
regimes: left alone, and intervened on.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hcrl.core.settings import configure
from hcrl.structural.variables import Variables
from hcrl.training.devices import exact_jit
from hcrl.training.loop import Metrics, PyTree, Trainer, minimise, train
from hcrl.training.optimisers import adamw, count_steps, optimiser_settings

Params = dict[str, Any]

_UNITS = 48
_TRAINING = optimiser_settings(steps=1000, epochs=40, batch_size=256, learning_rate=8e-3)
_TRAINING |= optimiser_settings(final_rate=0.02, weight_decay=0.05, clip=1.0)
_LEAST_SCALE = 0.02
_STRETCHES, _HELD_EVERY, _ROWS_AT_ONCE = 48, 4, 1024


class Steps(NamedTuple):
    """Transitions. `before` and `after` are [seed, row, block, width]; `flags` has no width."""

    before: Any
    after: Any
    flags: Any

    @classmethod
    def of(cls, variables: Variables, rows: np.ndarray) -> "Steps":
        values = variables.values
        return cls(values[:, rows - 1], values[:, rows], variables.flags[:, rows])


def split(transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to learn from, and a quarter to judge on, in stretches so that neighbours stay apart."""
    stretch = np.arange(len(transitions)) * _STRETCHES // len(transitions)
    is_held = stretch % _HELD_EVERY == _HELD_EVERY - 1
    return transitions[~is_held], transitions[is_held]


def init(key: Array, blocks: int, width: int, units: int) -> Params:
    node_key, bias_key, hidden_key = jax.random.split(key, 3)
    return {
        "nodes": jax.random.normal(node_key, (blocks, blocks, width + 1, units)) / jnp.sqrt(blocks),
        "linear": jnp.zeros((blocks, blocks, width + 1, 2 * width)),
        "regime": 0.5 * jax.random.normal(bias_key, (blocks, 2, units)),
        "hidden": jax.random.normal(hidden_key, (blocks, units, units)) / jnp.sqrt(units),
        "hidden_bias": jnp.zeros((blocks, 1, units)),
        "out": jnp.zeros((blocks, units, 4 * width)),
        "out_bias": jnp.zeros((blocks, 1, 4 * width)),
    }


def next_step(
    params: Params,
    sources: Float[Array, "row source width"],
    flags: Bool[Array, "row target"],
) -> tuple[Float[Array, "row target width"], Float[Array, "row target width"]]:
    """The mean and the deviation of each target."""
    blocks, rows = flags.shape[::-1]
    sent = jnp.pad(sources, ((0, 0), (0, 0), (0, 1)), constant_values=1).reshape(rows, -1)
    sent, on = jnp.broadcast_to(sent, (blocks, *sent.shape)), flags.T[..., None]
    total = sent @ params["nodes"].reshape(blocks, sent.shape[-1], -1)
    hidden = jax.nn.silu(total + jnp.where(on, params["regime"][:, 1:], params["regime"][:, :1]))
    hidden = jax.nn.silu(hidden @ params["hidden"] + params["hidden_bias"])
    out = hidden @ params["out"] + params["out_bias"]
    linear = sent @ params["linear"].reshape(blocks, sent.shape[-1], -1)

    def chosen(both: Array) -> Array:
        alone, intervened = jnp.split(both, 2, -1)
        return jnp.where(on, intervened, alone).swapaxes(0, 1)

    mean, spread = jnp.split(chosen(out), 2, -1)
    return mean + chosen(linear), _LEAST_SCALE + jax.nn.softplus(spread)


def fit(variables: Variables, rows: np.ndarray) -> Params:
    """Train a network for each seed of `variables` on `rows`, all from the same first weights."""
    config, seeds = configure(_TRAINING), [0] * len(variables.values)
    blocks, width = variables.values.shape[2:]
    steps = count_steps(config, len(rows))
    decayed = ("nodes", "hidden", "out")
    tx = adamw(config, steps, decay=lambda path: config.weight_decay * (path[-1] in decayed))

    def build(held: Array) -> Trainer:
        def loss(params: Params, batch: PyTree, key: Array) -> tuple[Array, Metrics]:
            before, after, flags = batch[1]
            mean, scale = next_step(params, before, flags)
            nll = held * (0.5 * ((after - mean) / scale) ** 2 + jnp.log(scale))
            # Unweighted, the likelihood gives up on the means wherever the scale is large.
            return (jax.lax.stop_gradient(scale) * nll).mean(), {"nll": nll.sum((1, 2)).mean()}

        return minimise(lambda key, _: init(key, blocks, width, _UNITS), loss, tx)

    return train(
        build,
        np.zeros((len(rows), 0), np.float32),
        seeds,
        seed_data=Steps.of(variables, rows),
        given=variables.padding.held,
        steps=steps,
        batch_size=config.batch_size,
    ).state.params


_next_step_all = exact_jit(jax.vmap(next_step))


def predict(params: Params, steps: Steps) -> np.ndarray:
    """The means of `next_step` for every seed, with host arrays of any length."""
    rows, parts = steps.flags.shape[1], []
    for start in range(0, rows, _ROWS_AT_ONCE):
        at = np.arange(start, start + _ROWS_AT_ONCE).clip(max=rows - 1)
        parts.append(_next_step_all(params, steps.before[:, at], steps.flags[:, at])[0])
    return np.concatenate(parts, 1)[:, :rows]
