"""An autoencoder that also learns from time, which the paper's does not.

Reconstruction alone spends the latents on whatever covers most pixels, and learns an object's pose
last. Here each group of level 1 has a share of the latents. On steps that leave the group alone,
the frame before must pick that share out from those of other frames; on steps that intervene on
it, the frame before must not. Levels then sort the latents as usual, and are not told the shares.
"""

from collections.abc import Sequence
from itertools import pairwise

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hcrl.config import MOST_LATENTS
from hcrl.data import Sequences
from hcrl.data.groups import find_groups, group_targets
from hcrl.hercules.autoencoder import make_network
from hcrl.hercules.kind import Params
from hcrl.nets.dense import Residual
from hcrl.training.feed import paired
from hcrl.training.loop import Metrics, PyTree, Trainer, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, count_steps

# An angle needs two latents, and any variable may be one.
_LATENTS_A_VARIABLE, _VARIABLES_WITHOUT_TARGETS = 2, 8
_PREDICTOR_UNITS, _PRECISION = 64, 4.0
_INTERVENED_WEIGHT, _ERROR_WEIGHT = 2.0, 4.0
# No step counts for more nats than this, or the easiest variables would take all the effort.
_MOST_NATS = 9.0


def shares(sizes: Sequence[int], latents: int) -> list[slice]:
    """A run of latents for each group: one, and the rest in proportion to its further variables."""
    weights = np.cumsum([0, *(_LATENTS_A_VARIABLE * size - 1 for size in sizes)])
    ends = np.arange(len(weights)) + weights * (latents - len(sizes)) // weights[-1]
    return [slice(*pair) for pair in pairwise(ends.tolist())]


def evidence(
    guess: Float[Array, "row latent"], found: Float[Array, "row latent"]
) -> Float[Array, " row"]:
    """The log of how much likelier a row's own latents are about its guess than other rows' are."""
    rows = len(found)
    scores = _PRECISION * (guess @ found.T - 0.5 * jnp.square(found).sum(1))
    own = _PRECISION * (found * (guess - 0.5 * found)).sum(1)
    others = jax.nn.logsumexp(scores - 1e6 * jnp.eye(rows), axis=1) - jnp.log(max(rows - 1, 1))
    return own - others


def _mean(values: Array, weights: Array) -> Array:
    return values @ weights / jnp.maximum(weights.sum(), 1)


def contrastive_trainer(
    network: nn.Module, config: ConfigDict, steps: int, blocks: Sequence[slice]
) -> Trainer:
    """Train on rows (pairs [row, 2, component], targets [row, block])."""
    predictor = Residual(blocks[-1].stop, _PREDICTOR_UNITS, 1)

    def init(key: Array, rows: PyTree) -> Params:
        x, (network_key, key) = rows[0][:, 0], jax.random.split(key)
        variables = network.init(network_key, x[:2], method=lambda m, x: m.decode(m.encode(x)))
        guesser = predictor.init(key, jnp.zeros((2, predictor.outputs)))
        return {"network": variables, "predictor": guesser, "variance": x.var(0).sum()}

    def loss(params: Params, rows: PyTree, key: Array) -> tuple[Array, Metrics]:
        (pairs, targets), variables = rows, params["network"]
        x = pairs.swapaxes(0, 1).reshape(-1, pairs.shape[-1])
        z = jnp.asarray(network.apply(variables, x, method="encode"))
        before, after = jnp.split(z, 2)
        guess = jnp.asarray(predictor.apply(params["predictor"], before))
        nats, leaked = jnp.zeros(()), jnp.zeros(())
        for block, on in zip(blocks, targets.T, strict=True):
            found = evidence(guess[:, block], after[:, block])
            nats += _mean(found.clip(max=_MOST_NATS), 1 - on)
            leaked += _mean(jax.nn.softplus(found), on)

        # The decoder learns well enough from some of the frames.
        some = -(-len(pairs) // 2)
        noisy = z[:some] + config.noise * jax.random.normal(key, z[:some].shape)
        gaps = network.apply(variables, noisy, method="decode") - x[:some]
        error = jnp.square(gaps).sum(1).mean() / jax.lax.stop_gradient(params["variance"])
        size = config.rate_weight * jnp.square(z).mean(0).sum()
        total = _ERROR_WEIGHT * error + _INTERVENED_WEIGHT * leaked + size - nats
        return total, {"error": error, "nats": nats}

    tx = adamw(config, steps, decay=lambda path: config.weight_decay * (path[-1] == "kernel"))
    return minimise(init, loss, tx)


def fit_contrastive(
    x: np.ndarray,
    data: Sequences,
    config: ConfigDict,
    dtype: DTypeLike,
    seeds: Sequence[int],
    monitor: Monitor,
) -> tuple[Params, dict[str, np.ndarray], np.ndarray]:
    """Learn from `x`, the components of `data`. Without targets, all latents are one share."""
    at, groups = data.transitions, find_groups(data)
    sizes = [len(group) for group in groups] or [_VARIABLES_WITHOUT_TARGETS]
    width = config.latents or min(_LATENTS_A_VARIABLE * sum(sizes), MOST_LATENTS)
    network, steps = make_network(config, x.shape[1:], width, dtype), count_steps(config, len(at))
    state, history, diverged = train(
        lambda _: contrastive_trainer(network, config, steps, shares(sizes, width)),
        (paired(x, at), group_targets(data, groups or [()])[at].astype("f4")),
        seeds,
        steps=steps,
        batch_size=config.batch_size,
        init_rows=4096,
        monitor=monitor,
    )
    return {"network": state.params["network"], "used": np.ones(width, bool)}, history, diverged
