"""How each block follows from the blocks of the step before.

This is HCP-DCNet's execution graph for entities that have no geometry. A node sends a message from
one source to one target, and nothing else passes between blocks. The target's update is a network
of the summed messages, so it can combine several parents in any way. It has two regimes: left
alone, and intervened on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from hcrl.core.settings import Setting, Settings, configure
from hcrl.structural.variables import Variables
from hcrl.training.devices import exact_jit
from hcrl.training.loop import Metrics, PyTree, Result, Trainer, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, count_steps, optimiser_settings

Params = dict[str, Any]
ALONE, INTERVENED = 0, 1

SETTINGS = {
    "units": Setting(48, "width of each variable's network", least=1),
    **optimiser_settings(steps=2000, epochs=80, batch_size=256, learning_rate=8e-3),
    **optimiser_settings(final_rate=0.02, weight_decay=0.05, clip=1.0),
    "least_gain": Setting(0.04, "the gain in nats a step that makes an edge"),
    "checkpoint_seconds": Setting(30.0, "seconds between checkpoints"),
}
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


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them."""
    return configure(SETTINGS, settings)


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
    sources: Float[Array, "#target row source width"],
    flags: Bool[Array, "row target"],
    nodes: Bool[Array, "target row source"],
) -> tuple[Float[Array, "row target width"], Float[Array, "row target width"]]:
    """The mean and the deviation of each target, from the messages of the `nodes` that fire."""
    blocks, rows = flags.shape[::-1]
    sent = jnp.pad(sources, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=1) * nodes[..., None]
    sent, on = sent.reshape(blocks, rows, -1), flags.T[..., None]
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


def routed(graph: Array, flags: Array) -> Array:
    """[target, row, source], from a graph [regime, source, target] and each target's regime."""
    return jnp.where(flags.T[..., None], graph[INTERVENED].T[:, None], graph[ALONE].T[:, None])


def fit(
    variables: Variables,
    rows: np.ndarray,
    chances: np.ndarray | float,
    seeds: Sequence[int],
    config: ConfigDict,
    monitor: Monitor | None = None,
) -> Result:
    """Train a network for each seed of `variables`, on `rows`.

    Each node fires with its chance [seed, regime, source, target], drawn anew for every row. Below
    1, the network learns to do without any source.
    """
    blocks, width = variables.values.shape[2:]
    steps = count_steps(config, len(rows))
    decayed = ("nodes", "hidden", "out")
    tx = adamw(config, steps, decay=lambda path: config.weight_decay * (path[-1] in decayed))

    def build(given: tuple[Array, Array]) -> Trainer:
        graph, held = given

        def loss(params: Params, batch: PyTree, key: Array) -> tuple[Array, Metrics]:
            before, after, flags = batch[1]
            nodes = jax.random.bernoulli(key, routed(graph, flags))
            mean, scale = next_step(params, before[None], flags, nodes)
            nll = held * (0.5 * ((after - mean) / scale) ** 2 + jnp.log(scale))
            # Unweighted, the likelihood gives up on the means wherever the scale is large.
            return (jax.lax.stop_gradient(scale) * nll).mean(), {"nll": nll.sum((1, 2)).mean()}

        return minimise(lambda key, _: init(key, blocks, width, config.units), loss, tx)

    graphs = np.broadcast_to(np.float32(chances), (len(seeds), 2, blocks, blocks))
    return train(
        build,
        np.zeros((len(rows), 0), np.float32),
        seeds,
        seed_data=Steps.of(variables, rows),
        given=(graphs, variables.padding.held),
        steps=steps,
        batch_size=config.batch_size,
        monitor=monitor,
    )


@exact_jit
@jax.vmap
def _next_step_all(
    params: Params, before: Array, flags: Array, graph: Array
) -> tuple[Array, Array]:
    return next_step(params, before[None], flags, routed(graph, flags))


def predict(params: Params, steps: Steps, graph: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`next_step` for every seed, with host arrays of any length."""
    (seeds, rows, blocks), parts = steps.flags.shape, []
    graph = np.broadcast_to(graph, (seeds, 2, blocks, blocks))
    for start in range(0, rows, _ROWS_AT_ONCE):
        at = np.arange(start, start + _ROWS_AT_ONCE).clip(max=rows - 1)
        parts.append(_next_step_all(params, steps.before[:, at], steps.flags[:, at], graph))
    mean, scale = (np.concatenate(part, 1)[:, :rows] for part in zip(*parts, strict=True))
    return mean, scale
