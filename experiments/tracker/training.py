"""`python -m experiments.tracker.training`: makes the weights that `hcrl track` carries."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.tracker.pictures import SIDE, pictures
from hcrl.tracker import network

PICTURES, STEPS, BATCH, CROP = 9000, 10000, 8, 80
Weights = dict[str, jax.Array]


def convolve(x: jax.Array, kernel: jax.Array, side: int, stride: int) -> jax.Array:
    if side == 1:
        return x @ kernel
    kernel, padding = kernel.reshape(side, side, x.shape[-1], -1), [((side - 1) // 2,) * 2] * 2
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, layout)


def initial(rng: np.random.Generator) -> Weights:
    weights = {}
    for name, (side, _, inputs, outputs) in network.LAYERS.items():
        shape = side * side * inputs, outputs
        weights[name] = jnp.asarray(rng.normal(0, shape[0] ** -0.5, shape), jnp.float32)
        weights[f"{name}_bias"] = jnp.zeros(outputs)
    return weights


def loss(weights: Weights, x: jax.Array, labels: jax.Array) -> jax.Array:
    """Cross-entropy. Seams count within objects alone, and for more, as they are rare."""
    errors = optax.sigmoid_binary_cross_entropy(network.forward(weights, x, convolve), labels)
    inside, seam = labels[..., 0], labels[..., 1]
    return jnp.mean(errors[..., 0] * (1 + 0.5 * inside) + errors[..., 1] * (inside + 2 * seam))


def batch(data: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Crops, perhaps mirrored, with their colours in any order."""
    inputs, labels = [], []
    for index in rng.integers(len(data), size=BATCH):
        row, column = rng.integers(SIDE - CROP + 1, size=2)
        crop = data[index, row : row + CROP, column : column + CROP][:, :: rng.choice([-1, 1])]
        order = rng.permutation(3)
        inputs.append(network.features(crop.take(order, -1), crop.take(order + 3, -1)))
        labels.append(crop[..., 6:])
    return np.stack(inputs), np.stack(labels).astype(np.float32)


def train(data: np.ndarray, steps: int, seed: int = 0) -> Weights:
    rng = np.random.default_rng(seed)
    ends = [steps // 50, steps // 3]
    ramps = [(0.0, 0.008, ends[0]), (0.008, 0.008, 1), (0.008, 0.0, steps - ends[1])]
    rate = optax.join_schedules([optax.linear_schedule(*ramp) for ramp in ramps], ends)
    muon = optax.contrib.muon(rate, weight_decay=0.03)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), muon)

    @jax.jit
    def step(
        weights: Weights, state: optax.OptState, x: jax.Array, labels: jax.Array
    ) -> tuple[Weights, optax.OptState, jax.Array]:
        value, grads = jax.value_and_grad(loss)(weights, x, labels)
        updates, state = optimiser.update(grads, state, weights)
        return optax.apply_updates(weights, updates), state, value

    weights = initial(rng)
    state, losses = optimiser.init(weights), []
    for number in range(1, steps + 1):
        weights, state, value = step(weights, state, *batch(data, rng))
        losses.append(float(value))
        if number % 500 == 0:
            print(f"step {number}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return weights


def save(weights: Weights) -> None:
    halves: dict = {name: np.asarray(values, np.float16) for name, values in weights.items()}
    np.savez_compressed(Path(network.__file__).with_name(network.WEIGHTS), **halves)


if __name__ == "__main__":
    save(train(pictures(PICTURES, seed=0), STEPS))
