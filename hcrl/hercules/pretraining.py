"""Training the autoencoder, and choosing how many latents the data needs."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.names import listed
from hcrl.data.records import is_packed
from hcrl.hercules.autoencoder import Autoencoder, make_network
from hcrl.hercules.config import MOST_LATENTS
from hcrl.hercules.contrast import fit_contrastive
from hcrl.hercules.glimpse import fit_glimpse, look
from hcrl.hercules.projection import fit_projection, intrinsic_dimension, project, spread
from hcrl.nets.conv import to_unit_range
from hcrl.training.devices import compute_dtype
from hcrl.training.loop import HEALTHY, Metrics, PyTree, Trainer, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, count_steps

_LEAST_WIDEST = 16


class State(NamedTuple):
    """`statistics` are BatchNorm's; `variance` is the inputs' total, which scales the loss."""

    params: PyTree
    statistics: PyTree
    opt_state: optax.OptState
    variance: Array


def autoencoder_trainer(
    network: nn.Module, config: ConfigDict, steps: int, used: Bool[Array, " latent"]
) -> Trainer:
    """Reconstruct through the `used` latents, with noise added to them.

    Images get the paper's loss. Components get the share of variance left unexplained plus the
    information that the noisy latents carry, which silences those that the data does not need.
    """
    tx = adamw(config, steps, decay=lambda path: config.weight_decay * (path[-1] == "kernel"))

    def round_trip(module: nn.Module, x: Array, key: Array) -> tuple[Array, Array]:
        z = module.encode(x, train=True)
        noisy = z + config.noise * jax.random.normal(key, z.shape)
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


def check_autoencoder(config: ConfigDict, data: Sequences, groups: int) -> None:
    """Refuse, before any training, data that this autoencoder cannot give enough latents."""
    is_image = data.images is not None
    sensors = len(data.observation_names) * is_image
    size = int(np.prod(data.shape)) + sensors
    if config.kind == "conv" and sensors:
        raise InputError(
            f"{data.source}: autoencoder.kind=conv takes images alone. Set autoencoder.kind=dense, "
            f"or leave the sensors out with --ignore: {listed(data.observation_names)}."
        )
    if config.kind == "none" and (is_image or size > MOST_LATENTS):
        raise InputError(
            f"{data.source}: autoencoder.kind=none takes at most {MOST_LATENTS} sensors, and no "
            "images. Set autoencoder.kind=dense."
        )
    if config.kind == "glimpse" and data.shape[2:] != (3,):
        raise InputError(
            f"{data.source}: autoencoder.kind=glimpse takes RGB images, but an observation has "
            f"shape {data.shape}. Use the preset quick, which takes any."
        )
    if (data.observations[0] == spread(data.observations, 4096)).all():
        raise InputError(f"{data.source}: the observations never change. Check the recording.")
    limits = {"observation values a row": size}
    if config.kind != "none":
        limits["latents (autoencoder.latents)"] = config.latents or MOST_LATENTS
        if config.kind == "dense" or not is_image:
            limits["components (autoencoder.components)"] = config.components
    for what, limit in limits.items():
        if limit < groups:
            raise InputError(
                f"{data.source}: {groups} groups are to be told apart with {limit} {what}. "
                "Each group needs one at least: use more, or leave targets out with --ignore."
            )


def candidate_widths(components: np.ndarray, variables: int) -> list[int]:
    """Widths worth trying: a few from the least that could do, and one with room to spare."""
    least = max(variables, int(intrinsic_dimension(components)))
    widths = least, least + 1, least + 3, max(2 * least, _LEAST_WIDEST)
    return sorted({min(width, components.shape[1], MOST_LATENTS) for width in widths})


def network_inputs(x: np.ndarray, config: ConfigDict) -> tuple[dict[str, PyTree], np.ndarray]:
    """The weights of any fixed step before the network, and what it makes of `x`."""
    if is_packed(x):
        weights, seen = network_inputs(x["image"], config)
        sensors = fit_projection(x["sensors"], config.components)
        return weights | {"sensors": sensors}, np.hstack([seen, project(sensors, x["sensors"])])
    if config.kind == "conv" and x.ndim > 2:
        return {}, x
    if config.kind == "glimpse":
        glimpse = fit_glimpse(x, config.components)
        return {"glimpse": glimpse}, look(glimpse, x)
    projection = fit_projection(x, None if config.kind == "none" else config.components)
    return {"projection": projection}, project(projection, x)


def fit_autoencoder(
    data: Sequences, config: ConfigDict, seeds: Sequence[int], variables: int, monitor: Monitor
) -> Autoencoder:
    """Train on `data`, in which at least `variables` things vary. Tables get a dense network."""
    dtype, config = compute_dtype(config.precision), config.autoencoder
    described = config, data.shape, tuple(data.observation_names)
    weights, x = network_inputs(data.observations, config)
    if config.kind == "none":
        return Autoencoder(*described, weights, {}, np.array([HEALTHY]))

    seeds = [config.seed] if config.shared else seeds
    if config.kind == "glimpse":
        learnt, history, diverged = fit_contrastive(x, data, config, dtype, seeds, monitor)
        return Autoencoder(*described, weights | learnt, history, diverged)
    if config.latents:
        widths = [min(config.latents, x[0].size)] * len(seeds)
    else:
        widths = candidate_widths(x, variables)
        seeds = [config.seed] * len(widths)
    used = np.arange(max(widths)) < np.array(widths)[:, None]
    network = make_network(config, x.shape[1:], max(widths), dtype)
    steps = count_steps(config, len(x))
    state, history, diverged = train(
        lambda used: autoencoder_trainer(network, config, steps, used),
        x,
        seeds,
        steps=steps,
        batch_size=config.batch_size,
        given=used,
        init_rows=4096 if x.ndim == 2 else 2,
        split_batch=x.ndim > 2,
        monitor=monitor,
    )
    trained = {"params": state.params, **state.statistics}, history, diverged
    if config.latents:
        return Autoencoder(
            *described, weights | {"network": trained[0], "used": used[0]}, *trained[1:]
        )

    best = np.nan_to_num(history["loss"][:, -max(1, steps // 20) :].mean(1), nan=np.inf).argmin()
    chosen, history, diverged = jax.tree.map(lambda leaf: leaf[best : best + 1], trained)
    codes = network.apply(
        jax.tree.map(lambda leaf: leaf[0], chosen), spread(x, 4096), method="encode"
    )
    live = _live(
        np.asarray(codes).std(0) * used[best], 2 * config.noise, min(variables, widths[best])
    )
    return Autoencoder(*described, weights | {"network": chosen, "used": live}, history, diverged)


def _live(deviations: np.ndarray, floor: float, least: int) -> np.ndarray:
    """The latents that rise above `floor`, and the `least` largest in any case."""
    rank = np.argsort(np.argsort(-deviations, kind="stable"))
    return (deviations > floor) | (rank < max(least, 1))
