"""How well each block of latents predicts each true factor (HERCULES, appendix B).

The probes are small MLPs, each of which predicts every factor from one block.
"""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float
from numpy.typing import ArrayLike
from scipy.special import ndtri

from hcrl.core.errors import InputError
from hcrl.metrics.distance import drop_guesses, r2_scores, spearman_scores
from hcrl.metrics.factors import (
    Head,
    balanced_loss,
    check_factors,
    check_latents,
    halves,
    head_losses,
    make_heads,
    ranks,
    standardise,
    typical,
)
from hcrl.training.devices import cpu_options, exact_jit
from hcrl.training.loop import Metrics, PyTree, State, Trainer, minimise, train

HIDDEN = 128
BATCH = 64
ROUNDS = 30
UPDATES_A_ROUND = 40
LEARNING_RATE = 1e-2
WEIGHT_DECAY = 0.1
# Under Adam, these set how fast the first and last layers learn, relative to the middle one.
INPUT_GAIN = 3.0
OUTPUT_GAIN = 0.25
VALIDATION_SHARE = 0.25
MAX_VALIDATION_ROWS = 2000
STANDARD_ERRORS = 2.0


class Correlations(NamedTuple):
    r2: Float[np.ndarray, "seeds blocks factors"]
    spearman: Float[np.ndarray, "seeds blocks factors"]


def correlations(
    latents: ArrayLike, assignment: ArrayLike, blocks: int, factors: ArrayLike, kinds: Sequence[str]
) -> Correlations:
    """Fit a probe for each seed and block on a random half of the rows, and score it on the rest.

    Args:
        latents: [seeds, rows, latents].
        assignment: [seeds, latents]; each latent's block, or -1 for noise.
        blocks: the number of blocks.
        factors: [rows, factors], the ground truth.
        kinds: "continuous", "circular" (radians) or "categorical", for each factor.

    Returns:
        `r2` and `spearman`, each [seeds, blocks, factors]. An empty block scores 0. A seed with
        any latent that is not finite scores NaN throughout.

    Example:
        >>> correlations(factors[None], [[0, 1]], 2, factors, ["continuous"] * 2).r2.shape
        (1, 2, 2)
    """
    factors = check_factors(factors, kinds)
    latents = check_latents(latents, len(factors), ("seeds", "rows", "latents"))
    masks = _block_masks(np.asarray(assignment), blocks, latents.shape)
    finite = np.isfinite(latents).all(axis=(1, 2))

    scores = np.zeros((2, len(latents), blocks, len(kinds)))
    scores[:, ~finite] = np.nan
    probed = finite[:, None] & masks.any(axis=2)
    if probed.any():
        inputs = [_inputs(latents[seed], masks[seed, block]) for seed, block in np.argwhere(probed)]
        scores[:, probed] = _score(np.stack(inputs), factors, kinds)
    return Correlations(*scores)


def _block_masks(
    assignment: np.ndarray, blocks: int, shape: tuple[int, ...]
) -> Bool[np.ndarray, "seeds blocks latents"]:
    if assignment.shape != (shape[0], shape[2]):
        raise InputError(
            f"assignment has shape {assignment.shape}, but the latents need "
            f"{(shape[0], shape[2])}. Pass a block for each seed and latent."
        )
    if blocks < 1:
        raise InputError(f"blocks is {blocks}. Pass the number of blocks, at least 1.")
    if (unknown := np.setdiff1d(assignment, np.arange(-1, blocks))).size:
        raise InputError(
            f"assignment holds {unknown[0]}. Use a block from 0 to {blocks - 1}, or -1 for noise."
        )
    return assignment[:, None, :] == np.arange(blocks)[:, None]


def _inputs(
    latents: Float[np.ndarray, "rows latents"], mask: Bool[np.ndarray, " latents"]
) -> Float[np.ndarray, "rows inputs"]:
    """Show a block's latents standardised and as normal scores, which no monotone warp changes."""
    own = latents[:, mask]
    views = np.zeros((*latents.shape, 2), np.float32)
    views[:, : own.shape[1], 0] = standardise(own)
    views[:, : own.shape[1], 1] = ndtri(ranks(own) / (len(own) + 1))
    return views.reshape(len(own), -1) / np.float32(np.sqrt(own.shape[1]))


def _score(
    inputs: Float[np.ndarray, "probes rows inputs"], factors: np.ndarray, kinds: Sequence[str]
) -> Float[np.ndarray, "2 probes factors"]:
    fit, test = halves(len(factors))
    true, constant = factors[test], typical(factors[fit], kinds)
    predictions = [
        drop_guesses(predicted, true, kinds, constant)
        for predicted in probe(inputs[:, fit], factors[fit], kinds, inputs[:, test])
    ]
    r2 = [r2_scores(predicted, true, kinds, constant) for predicted in predictions]
    return np.array([r2, [spearman_scores(predicted, true, kinds) for predicted in predictions]])


class Probe(nn.Module):
    """Two tanh layers. Random biases let them fit even functions from the start."""

    outputs: int

    @nn.compact
    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        hidden = partial(nn.Dense, HIDDEN, bias_init=nn.initializers.normal(0.5))
        x = nn.tanh(hidden(kernel_init=nn.initializers.normal(1 / 4))(INPUT_GAIN * x))
        x = nn.tanh(hidden()(x))
        return OUTPUT_GAIN * nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(x)


class Search(NamedTuple):
    """A probe in training, with the weights that have served each factor best so far.

    Attributes:
        best: weights, with a leading axis over factors.
        losses: their mean losses on the validation rows.
    """

    current: State
    best: PyTree
    losses: Float[Array, " factors"]


def probe(
    inputs: Float[np.ndarray, "probes rows inputs"],
    factors: Float[np.ndarray, "rows factors"],
    kinds: Sequence[str],
    queries: Float[np.ndarray, "probes queries inputs"],
) -> Float[np.ndarray, "probes queries factors"]:
    """Fit independent probes on shuffled rows, and predict the factors of their queries.

    All probes start from the same weights and draw the same batches, so that a prediction depends
    on nothing but the probe's own inputs. Rows of inputs should have a norm of order 1.
    """
    heads, targets = make_heads(factors, kinds)
    network = Probe(targets.shape[1])
    held = min(int(VALIDATION_SHARE * len(targets)), MAX_VALIDATION_ROWS)
    search = train(
        partial(_trainer, network, heads, jnp.asarray(targets[:held])),
        targets[held:],
        [0] * len(inputs),
        steps=ROUNDS,
        batch_size=UPDATES_A_ROUND * BATCH,
        seed_data=inputs[:, held:],
        given=inputs[:, :held],
        compiler_options=cpu_options("briefly"),
    ).state
    best, apply = jax.device_get(search.best), exact_jit(network.apply)
    predicted = np.empty((*queries.shape[:2], len(heads)))
    for index, factor in np.ndindex(len(queries), len(heads)):
        params = jax.tree.map(itemgetter((index, factor)), best)
        predicted[index, :, factor] = heads[factor].decode(apply(params, queries[index]))
    return predicted


def _trainer(network: Probe, heads: Sequence[Head], held_targets: Array, held: Array) -> Trainer:
    """One step is a round of updates, followed by a look at the validation rows."""

    def losses(params: PyTree, targets: Array, inputs: Array) -> Array:
        return head_losses(heads, jnp.asarray(network.apply(params, inputs)), targets)

    untrained = head_losses(heads, jnp.zeros_like(held_targets), held_targets)
    descent = minimise(
        lambda key, batch: network.init(key, batch[1]),
        lambda params, batch, key: (balanced_loss(losses(params, *batch)), {}),
        _optimiser(),
    )

    def init(key: Array, batch: PyTree) -> Search:
        state = descent.init(key, batch)
        best = jax.tree.map(lambda leaf: jnp.stack([leaf] * len(heads)), state.params)
        return Search(state, best, jnp.full(len(heads), jnp.inf, jnp.float32))

    def step(search: Search, batch: PyTree, key: Array) -> tuple[Search, Metrics]:
        batches = jax.tree.map(lambda leaf: leaf.reshape(UPDATES_A_ROUND, BATCH, -1), batch)
        state, metrics = jax.lax.scan(lambda s, b: descent.step(s, b, key), search.current, batches)
        search = _keep_best(search, state, losses(state.params, held_targets, held), untrained)
        return search, {"loss": metrics["loss"].mean()}

    return Trainer(init, step)


def _keep_best(
    search: Search,
    state: State,
    losses: Float[Array, "rows factors"],
    untrained: Float[Array, "rows factors"],
) -> Search:
    """Take the new weights for the factors whose validation loss they lower.

    After the first round they must also beat `untrained`, the loss before any update, by more
    than chance would explain. Otherwise some overfitted round would win on pure noise.
    """
    gain, mean = untrained - losses, losses.mean(axis=0)
    real = gain.mean(axis=0) > STANDARD_ERRORS * gain.std(axis=0) / np.sqrt(len(gain))
    better = jnp.isinf(search.losses) | (real & (mean < search.losses))
    choose = jax.vmap(jnp.where, in_axes=(0, None, 0))
    best = jax.tree.map(partial(choose, better), state.params, search.best)
    return Search(state, best, jnp.where(better, mean, search.losses))


def _optimiser() -> optax.GradientTransformation:
    """A gentle start makes the first round, which is always kept, a shrunken linear fit."""
    updates = ROUNDS * UPDATES_A_ROUND
    warm = updates // 5
    schedule = optax.join_schedules(
        [
            lambda count: LEARNING_RATE * (count / warm) ** 1.5,
            optax.cosine_decay_schedule(LEARNING_RATE, updates - warm),
        ],
        [warm],
    )
    return optax.adamw(schedule, b2=0.99, weight_decay=WEIGHT_DECAY)
