"""The probe: small MLPs that predict every factor from one block of latents each."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from hcrl.metrics.heads import Head, balanced_loss, head_losses, make_heads
from hcrl.training.devices import exact_jit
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

    ignorant = head_losses(heads, jnp.zeros_like(held_targets), held_targets)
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
        search = _keep_best(search, state, losses(state.params, held_targets, held), ignorant)
        return search, {"loss": metrics["loss"].mean()}

    return Trainer(init, step)


def _keep_best(
    search: Search,
    state: State,
    losses: Float[Array, "rows factors"],
    ignorant: Float[Array, "rows factors"],
) -> Search:
    """Take the new weights for the factors whose validation loss they lower.

    After the first round they must also beat `ignorant`, the loss of an untrained probe, by more
    than luck would explain. Otherwise some overfitted round would win by chance on pure noise.
    """
    gain, mean = ignorant - losses, losses.mean(axis=0)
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
