"""The supervised encoder that reads factors off frames, for the triplet distance."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.metrics.factors import Head, balanced_loss, check_factors, head_losses, make_heads
from hcrl.training.devices import cpu_options, exact_jit
from hcrl.training.loop import Metrics, PyTree, Trainer, train

CHUNK = 256
WEIGHT_DECAY = 1e-4


def _wide_product(x: Array, kernel: Array, *_: object, **__: object) -> Array:
    """`x @ kernel`, whose gradient is a plain product too. A CPU takes that thrice as fast."""
    return jax.lax.optimization_barrier(kernel.T @ jax.lax.optimization_barrier(x.T)).T


class Perceptron(nn.Module):
    """The default network. A narrow linear layer comes first, since it dominates the cost."""

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Float[Array, "rows features"]:
        x = x.reshape(len(x), -1)
        first = nn.Dense(64, kernel_init=nn.initializers.normal(0.1), dot_general=_wide_product)
        x = first(10 * x / np.sqrt(x.shape[1]))
        for _ in range(3):
            x = nn.silu(nn.LayerNorm()(nn.Dense(128)(x)))
        return x


class Encoder(nn.Module):
    network: nn.Module
    outputs: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Float[Array, "rows outputs"]:
        features = self.network(x, train=train).reshape(len(x), -1)
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(features)


class EncoderState(NamedTuple):
    params: PyTree
    statistics: PyTree
    opt_state: optax.OptState


def fit_supervised(
    network: nn.Module | None,
    inputs: ArrayLike,
    factors: ArrayLike,
    kinds: Sequence[str],
    *,
    steps: int = 4000,
    batch_size: int = 64,
    learning_rate: float = 3e-3,
    seed: int = 0,
) -> Callable[[ArrayLike], Float[np.ndarray, "rows factors"]]:
    """Train a network, with a linear head for each factor, to read the factors off observations.

    Args:
        network: `network(batch, train=bool)` gives features. It gets batches of `inputs` as they
            are, uint8 included, and may use BatchNorm and dropout. With None, an MLP gets them
            standardised.
        inputs: [rows, ...], the observations.
        factors, kinds: as in `correlations`.
        steps, batch_size, learning_rate, seed: of the training, by AdamW.

    Returns:
        A function from observations to factors. It expects the scale of `inputs`: 0 to 255 for
        uint8 frames.

    Example:
        >>> judge = fit_supervised(None, test.observations, test.factors, test.factor_kinds)
    """
    factors = check_factors(factors, kinds)
    inputs = _check_inputs(np.asarray(inputs), len(factors))
    if min(steps, batch_size, learning_rate) <= 0:
        raise InputError("steps, batch_size and learning_rate must all be positive.")
    heads, targets = make_heads(factors, kinds)
    encoder = Encoder(Perceptron() if network is None else network, targets.shape[1])
    scale = _fit_scaler(inputs) if network is None else _unchanged
    # Bytes are scaled batch by batch, to save memory; anything else now, while it is float64.
    stored, prepare = (inputs, scale) if inputs.dtype == np.uint8 else (scale(inputs), _unchanged)

    schedule = optax.warmup_cosine_decay_schedule(0.0, learning_rate, steps // 20, steps)
    tx = optax.adamw(schedule, b2=0.99, weight_decay=WEIGHT_DECAY)
    trainer = _trainer(encoder, heads, prepare, tx)
    result = train(
        lambda _: trainer,
        (stored, targets),
        [seed],
        steps=steps,
        batch_size=batch_size,
        compiler_options=cpu_options("long") if network is None else None,
    )
    if result.diverged[0] >= 0:
        raise InputError(
            f"The supervised encoder diverged at step {result.diverged[0]}. "
            "Lower learning_rate, or make the network scale its inputs."
        )
    state = jax.tree.map(lambda leaf: leaf[0], result.state)
    variables, shape = {"params": state.params, **state.statistics}, inputs.shape[1:]
    apply = exact_jit(partial(encoder.apply, train=False))

    def predict(inputs: ArrayLike) -> Float[np.ndarray, "rows factors"]:
        inputs = np.asarray(inputs)
        if inputs.shape[1:] != shape or not inputs.size:
            raise InputError(
                f"inputs has shape {inputs.shape}. Pass one or more rows of shape {shape}, "
                "as in training."
            )
        outputs = np.concatenate([apply(variables, scale(chunk)) for chunk in _chunks(inputs)])
        return np.column_stack([head.decode(outputs) for head in heads])

    return predict


def _trainer(
    encoder: Encoder,
    heads: Sequence[Head],
    prepare: Callable[[PyTree], PyTree],
    tx: optax.GradientTransformation,
) -> Trainer:
    def init(key: Array, batch: PyTree) -> EncoderState:
        statistics = dict(encoder.init(key, prepare(batch[0]), train=False))
        params = statistics.pop("params")
        return EncoderState(params, statistics, tx.init(params))

    def loss(params: PyTree, statistics: PyTree, batch: PyTree, key: Array) -> tuple[Array, PyTree]:
        inputs, targets = batch
        outputs, statistics = encoder.apply(
            {"params": params, **statistics},
            prepare(inputs),
            train=True,
            mutable=list(statistics),
            rngs={"dropout": key},
        )
        return balanced_loss(head_losses(heads, outputs, targets)), statistics

    def step(state: EncoderState, batch: PyTree, key: Array) -> tuple[EncoderState, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, statistics), grads = gradient(state.params, state.statistics, batch, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        return EncoderState(params, statistics, opt_state), {"loss": value}

    return Trainer(init, step)


def _check_inputs(inputs: np.ndarray, rows: int) -> np.ndarray:
    if inputs.ndim < 2 or len(inputs) != rows:
        raise InputError(
            f"inputs has shape {inputs.shape}. Pass an array [rows, ...] "
            f"with the same {rows} rows as the factors."
        )
    if not all(np.isfinite(chunk).all() for chunk in _chunks(inputs)):
        raise InputError("inputs holds NaN or infinite values. Drop or fill those rows.")
    return inputs


def _fit_scaler(inputs: np.ndarray) -> Callable[[PyTree], PyTree]:
    """Columns get a spread each. Pixels share one, or errors in still ones would be magnified."""
    mean = inputs.mean(axis=0, dtype=np.float64)
    variance = sum(np.square(chunk - mean).sum(axis=0) for chunk in _chunks(inputs)) / len(inputs)
    varies = inputs.max(axis=0) > inputs.min(axis=0)
    variance = np.where(varies, variance, 0.0)
    spread = np.sqrt(variance if inputs.ndim == 2 else variance.mean())
    spread = np.where(spread > 0, spread, 1.0)
    return lambda batch: (batch - mean) / spread


def _chunks(inputs: np.ndarray) -> list[np.ndarray]:
    return [inputs[start : start + CHUNK] for start in range(0, len(inputs), CHUNK)]


def _unchanged(batch: PyTree) -> PyTree:
    return batch
