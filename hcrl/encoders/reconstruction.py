"""Training an autoencoder to reconstruct, and choosing how many latents the data needs."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool
from ml_collections import ConfigDict

from hcrl.data import Sequences
from hcrl.encoders.architecture import Architecture
from hcrl.encoders.encoder import ENCODER_LIMITS, MOST_LATENTS, Fitted, Training, optimiser
from hcrl.encoders.projection import intrinsic_dimension, spread
from hcrl.nets.conv import to_unit_range
from hcrl.training.devices import cpu_options, exact_jit
from hcrl.training.loop import Metrics, PyTree, Trainer, train
from hcrl.training.optimisers import count_steps, stops_early
from hcrl.training.stopping import Decay, Stopping

_LEAST_WIDEST = 16
# The share by which the held-out loss must fall for training to go on.
_LEAST_GAIN = 0.007


class State(NamedTuple):
    """`statistics` are BatchNorm's; `variance` is the inputs' total, which scales the loss."""

    params: PyTree
    statistics: PyTree
    opt_state: optax.OptState
    variance: Array


def autoencoder_trainer(
    network: nn.Module, config: ConfigDict, steps: int | Decay, used: Bool[Array, " latent"]
) -> Trainer:
    """Reconstruct through the `used` latents, with noise added to them.

    Images get the paper's loss. Components get the share of variance left unexplained plus the
    information that the noisy latents carry, which silences those that the data does not need.
    """
    tx = optimiser(config, steps)

    def round_trip(module: nn.Module, x: Array, key: Array) -> tuple[Array, Array]:
        z = module.encode(x, train=True)
        noise = jax.random.normal(key, (z.size,)).reshape(z.shape)  # Flat is quicker.
        noisy = z + config.noise * noise
        return z * used, module.decode(noisy * used, train=True)

    def init(key: Array, x: Array) -> State:
        statistics = dict(network.init(key, x[:2], key, method=round_trip))
        params = statistics.pop("params")
        return State(params, statistics, tx.init(params), x.var(0).sum())

    def loss(params: PyTree, state: State, x: Array, key: Array) -> tuple[Array, tuple]:
        variables, mutable = {"params": params, **state.statistics}, list(state.statistics)
        (z, decoded), statistics = network.apply(
            variables, x, key, method=round_trip, mutable=mutable
        )
        if x.ndim > 2:
            error, penalty = jnp.mean((decoded - to_unit_range(x)) ** 2), 1e-6 * jnp.mean(z**2)
        else:
            error = jnp.sum((decoded - x) ** 2) / len(x) / state.variance
            rate = 0.5 * jnp.log1p(z.var(0) / (config.noise**2 + 1e-8)) + 0.05 * (z**2).mean(0)
            penalty = config.rate_weight * rate.sum()
        return error + penalty, (error, statistics)

    def step(state: State, x: Array, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, (error, statistics)), grads = gradient(state.params, state, x, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(params, statistics, opt_state, state.variance), {"loss": value, "error": error}

    return Trainer(init, step)


def candidate_widths(components: np.ndarray, variables: int) -> list[int]:
    """Widths worth trying: a few from the least that could do, and one with room to spare."""
    least = max(variables, int(intrinsic_dimension(components)))
    widths = least, least + 1, least + 3, max(2 * least, _LEAST_WIDEST)
    return sorted({min(width, components.shape[1], MOST_LATENTS) for width in widths})


def fit_reconstruction(architecture: Architecture, data: Sequences, training: Training) -> Fitted:
    """Without a number of latents, train several widths and keep what the best one uses."""
    config, seeds = training.settings, training.seeds
    weights, x = architecture.fit_inputs(data.observations, config)
    if config.latents:
        widths = [min(config.latents, x[0].size)] * len(seeds)
    else:
        widths = candidate_widths(x, training.variables)
        seeds = [config.seed] * len(widths)
    used = np.arange(max(widths)) < np.array(widths)[:, None]
    network = architecture.network(config, x.shape[1:], max(widths), training.dtype)
    steps = count_steps(config, len(x))
    may_stop = x.ndim == 2 and stops_early(config, ENCODER_LIMITS)
    state, history, diverged = train(
        lambda used, decay=steps: autoencoder_trainer(network, config, decay, used),
        x,
        seeds,
        steps=Stopping(steps, relative=_LEAST_GAIN) if may_stop else steps,
        batch_size=config.batch_size,
        given=used,
        init_rows=4096 if x.ndim == 2 else 2,
        split_batch=x.ndim > 2,
        compiler_options=cpu_options("briefly" if may_stop else "long") if x.ndim == 2 else None,
        monitor=training.monitor,
    )
    trained = {"params": state.params, **state.statistics}
    if config.latents:
        return Fitted(weights | {"network": trained, "used": used[0]}, history, diverged)

    last = max(1, history["loss"].shape[1] // 20)
    best = np.nan_to_num(history["loss"][:, -last:].mean(1), nan=np.inf).argmin()
    trained, history, diverged = jax.tree.map(lambda x: x[[best]], (trained, history, diverged))
    encode = exact_jit(partial(network.apply, method="encode"))
    codes = encode(jax.tree.map(lambda x: x[0], trained), spread(x, 4096))
    deviations = np.asarray(codes).std(0) * used[best]
    live = _live(deviations, 2 * config.noise, min(training.variables, widths[best]))
    return Fitted(weights | {"network": trained, "used": live}, history, diverged)


def _live(deviations: np.ndarray, floor: float, least: int) -> np.ndarray:
    """The latents that rise above `floor`, and the `least` largest in any case."""
    rank = np.argsort(np.argsort(-deviations, kind="stable"))
    return (deviations > floor) | (rank < max(least, 1))
