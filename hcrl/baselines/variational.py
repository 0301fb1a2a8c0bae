"""Training an encoder and a decoder under a baseline's objective."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.baselines.kind import widened
from hcrl.baselines.objective import Objective, Pass
from hcrl.nets.conv import to_unit_range
from hcrl.training.loop import Metrics, PyTree, Trainer
from hcrl.training.optimisers import adamw

# The posterior's log-scale starts at the first, and stays within the second of it.
_LOG_SCALE, _LOG_SCALE_REACH = -2.5, 4.0
_MEMORY = 0.95


class State(NamedTuple):
    """`signal` is a running mean, for each latent, of its mean's variance less the posterior's."""

    params: PyTree
    statistics: PyTree
    opt_state: optax.OptState
    signal: Array


def vae_trainer(
    objective: Objective, network: nn.Module, settings: ConfigDict, steps: int, noise: float
) -> Trainer:
    """Train on rows (pairs [row, 2, ...], targets), with `noise` added to inputs that are codes."""
    tx = adamw(
        settings,
        steps,
        rate=lambda path: settings.free_rate if "free" in path else 1.0,
        decay=lambda path: settings.weight_decay * (path[-1] == "kernel"),
    )

    def through(module: nn.Module, rows: PyTree, key: Array) -> Pass:
        (pairs, targets), (noise_key, key) = rows, jax.random.split(key)
        x = pairs.swapaxes(0, 1).reshape(-1, *pairs.shape[2:])
        x = x + noise * jax.random.normal(noise_key, x.shape) if noise else x
        mean, raw = jnp.split(module.encode(x, train=True), 2, axis=-1)
        log_scale = _LOG_SCALE + _LOG_SCALE_REACH * jnp.tanh(raw / _LOG_SCALE_REACH)
        sample = mean + jnp.exp(log_scale) * jax.random.normal(key, mean.shape)
        gaps = module.decode(widened(sample), train=True) - (to_unit_range(x) if x.ndim > 2 else x)
        mean, log_scale, sample, gaps = (
            part.reshape(2, len(pairs), -1) for part in (mean, log_scale, sample, gaps)
        )
        return Pass(mean, log_scale, sample, jnp.square(gaps).sum(-1), x[0].size, targets)

    def init(key: Array, rows: PyTree) -> State:
        network_key, pass_key, key = jax.random.split(key, 3)
        batch, variables = network.init_with_output(network_key, rows, pass_key, method=through)
        statistics = dict(variables)
        params = {"network": statistics.pop("params"), "own": objective.init(settings, key, batch)}
        return State(params, statistics, tx.init(params), jnp.zeros(batch.mean.shape[-1]))

    def loss(params: PyTree, statistics: PyTree, rows: PyTree, key: Array) -> tuple[Array, tuple]:
        variables = {"params": params["network"], **statistics}
        pass_key, key = jax.random.split(key)
        batch, statistics = network.apply(
            variables, rows, pass_key, method=through, mutable=list(statistics)
        )
        signal = batch.mean[1].var(0) - jnp.exp(2 * batch.log_scale[1]).mean(0)
        value = objective.loss(settings, params["own"], batch, key)
        return value, (statistics, signal, batch.error[1].mean())

    def step(state: State, rows: PyTree, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, (statistics, signal, error)), grads = gradient(*state[:2], rows, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        signal = _MEMORY * state.signal + (1 - _MEMORY) * signal
        return State(params, statistics, opt_state, signal), {"loss": value, "error": error}

    return Trainer(init, step)
