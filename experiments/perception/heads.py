"""The loop that trains a head on frozen features, and the file that the package carries."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict

from hcrl.perception import backbones


def fitted(
    variables: Any, loss: Callable[..., jax.Array], batches: Iterator[Any], steps: int, peak: float
) -> Any:
    rate = optax.schedules.warmup_cosine_decay_schedule(0, peak, steps // 30, steps, peak / 100)
    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0), optax.contrib.muon(rate, weight_decay=0.05)
    )

    @jax.jit
    def step(variables: Any, state: Any, batch: Any) -> tuple[Any, Any, jax.Array]:
        value, grads = jax.value_and_grad(loss)(variables, *batch)
        updates, state = optimiser.update(grads, state, variables)
        return optax.apply_updates(variables, updates), state, value

    state, losses = optimiser.init(variables), []
    for number in range(1, steps + 1):
        variables, state, value = step(variables, state, next(batches))
        losses.append(float(value))
        if number % 250 == 0:
            print(f"step {number}: loss {np.mean(losses[-250:]):.4f}", flush=True)
    return variables


def dropout_masks(rng: np.random.Generator, width: int, rate: float) -> np.ndarray:
    """Rows to draw from, which costs far less than new random numbers at every step."""
    return (rng.random((4096, width)) > rate).astype(np.float32) / (1 - rate)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean over the labels that are not -1."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))
    return (losses * (labels >= 0)).sum() / (labels >= 0).sum().clip(1)


def save(variables: Any, name: str, backbone: backbones.Backbone) -> None:
    halves: dict = {
        key: np.float16(value) for key, value in flatten_dict(variables, sep="/").items()
    }
    path = Path(backbones.__file__).with_name(name)
    np.savez_compressed(path, fingerprint=backbone.fingerprint, **halves)
