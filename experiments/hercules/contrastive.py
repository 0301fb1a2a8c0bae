"""The objective of the encoder `glimpse`: that of `hcrl.encoders.shares`, with one network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from experiments.hercules.lookalikes import BUNDLE, bundles, by_appearance
from hcrl.data import Sequences
from hcrl.data.groups import find_groups, group_targets
from hcrl.data.windows import take_windows
from hcrl.encoders.architecture import Architecture, Weights
from hcrl.encoders.encoder import MOST_LATENTS, Fitted, Training, optimiser
from hcrl.encoders.shares import evidence
from hcrl.nets.dense import Residual
from hcrl.training.loop import Metrics, PyTree, State, Trainer, minimise, train
from hcrl.training.optimisers import count_steps

# Any variable may be an angle, which needs two latents, and a third to untangle itself in.
_LATENTS_A_VARIABLE, _VARIABLES_WITHOUT_TARGETS = 3, 8
_PREDICTOR_UNITS, _RESOLUTION = 64, 16.0
_INTERVENED_WEIGHT, _ERROR_WEIGHT, _SIZE_WEIGHT = 2.0, 4.0, 0.01
# No step counts for more nats than this, or the easiest variables would take all the effort.
_MOST_NATS = 9.0


def shares(sizes: Sequence[int], latents: int) -> list[slice]:
    """A run of latents for each group: one, and the rest in proportion to its further variables."""
    weights = np.cumsum([0, *(_LATENTS_A_VARIABLE * size - 1 for size in sizes)])
    ends = np.arange(len(weights)) + weights * (latents - len(sizes)) // weights[-1]
    return [slice(*pair) for pair in pairwise(ends.tolist())]


def _mean(values: Array, weights: Array) -> Array:
    return values @ weights / jnp.maximum(weights.sum(), 1)


class Frames(NamedTuple):
    """All of a level's data. `order` lists the two rows of each transition, by appearance."""

    components: Float[Array, "row component"]
    targets: Float[Array, "row block"]
    order: Int[Array, "transition 2"]


def contrastive_trainer(
    network: nn.Module, config: ConfigDict, steps: int, blocks: Sequence[slice], frames: Frames
) -> Trainer:
    """A batch is the places in `frames.order` at which its bundles start."""
    predictor = Residual(blocks[-1].stop, _PREDICTOR_UNITS, 1)

    def init(key: Array, _: PyTree) -> Weights:
        x, (network_key, key) = frames.components, jax.random.split(key)
        variables = network.init(network_key, x[:2], method=lambda m, x: m.decode(m.encode(x)))
        guesser = predictor.init(key, jnp.zeros((2, predictor.outputs)))
        return {"network": variables, "predictor": guesser, "variance": x.var(0).sum()}

    def loss(params: Weights, batch: tuple[Array, Array], key: Array) -> tuple[Array, Metrics]:
        (starts, count), (rows_key, key) = batch, jax.random.split(key)
        rows, variables = bundles(frames.order, starts, rows_key), params["network"]
        x = frames.components[rows.T.ravel()]
        z = jnp.asarray(network.apply(variables, x, method="encode"))
        before, after = jnp.split(z, 2)
        guess = jnp.asarray(predictor.apply(params["predictor"], before))
        nats, leaked = jnp.zeros(()), jnp.zeros(())
        for block, on in zip(blocks, frames.targets[rows[:, 1]].T, strict=True):
            found = evidence(guess[:, block], after[:, block])
            nats += _mean(found.clip(max=_MOST_NATS), 1 - on)
            leaked += _mean(jax.nn.softplus(found), on)

        # The decoder learns well enough from every fourth frame.
        noisy = z[::4] + config.noise * jax.random.normal(key, z[::4].shape)
        gaps = jnp.asarray(network.apply(variables, noisy, method="decode")) - x[::4]
        error = jnp.square(gaps).sum(1).mean() / jax.lax.stop_gradient(params["variance"])
        # Latents are free for the first third of training, in which faint variables find room.
        price = config.rate_weight * jnp.clip(3 * count / steps - 1, 0, 1)
        size = price * 0.5 * jnp.log1p(_RESOLUTION * z.var(0)) + _SIZE_WEIGHT * (z**2).mean(0)
        total = _ERROR_WEIGHT * error + _INTERVENED_WEIGHT * leaked + size.sum() - nats
        return total, {"error": error, "nats": nats}

    tx = optimiser(config, steps)
    descent = minimise(init, loss, tx)

    def step(counted: tuple[State, Array], starts: Array, key: Array) -> tuple[PyTree, Metrics]:
        state, metrics = descent.step(counted[0], (starts, counted[1]), key)
        return (state, counted[1] + 1), metrics

    return Trainer(lambda key, starts: (descent.init(key, starts), jnp.int32(0)), step)


def fit_contrastive(architecture: Architecture, data: Sequences, training: Training) -> Fitted:
    """Without targets, all latents are one share."""
    config, seeds = training.settings, training.seeds
    weights, x = architecture.fit_inputs(data.observations, config)
    groups = find_groups(data)
    sizes = [len(group) for group in groups] or [_VARIABLES_WITHOUT_TARGETS]
    width = config.latents or min(_LATENTS_A_VARIABLE * sum(sizes), MOST_LATENTS)
    network = architecture.network(config, x.shape[1:], width, training.dtype)
    order = take_windows(np.arange(len(x)), by_appearance(x, data.transitions))
    frames = x, group_targets(data, groups or [()]).astype("f4"), order
    steps = count_steps(config, len(order))
    (state, _), history, diverged = train(
        lambda own: contrastive_trainer(network, config, steps, shares(sizes, width), own),
        np.arange(len(order), dtype="i4"),
        seeds,
        steps=steps,
        batch_size=-(-config.batch_size // BUNDLE),
        given=Frames._make(np.broadcast_to(part, (len(seeds), *part.shape)) for part in frames),
        monitor=training.monitor,
    )
    weights |= {"network": state.params["network"], "used": np.ones(width, bool)}
    return Fitted(weights, history, diverged)
