"""An encoder of your own: one linear layer each way, for sensors or for small images.

hcrl fit log.csv --out runs/linear --encoder examples/linear_encoder.py --set autoencoder.latents=6
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

import hcrl


def flat(observations: np.ndarray) -> np.ndarray:
    return observations.reshape(len(observations), -1).astype(float)


def fit(data: hcrl.Sequences, training: hcrl.Training) -> hcrl.Fitted:
    """Learn to reconstruct standardised observations. hcrl adds the seeds and the checkpoints."""
    x = flat(data.observations)
    mean, scale = x.mean(0), x.std(0) + 1e-6
    down, up = nn.Dense(training.settings.latents), nn.Dense(x.shape[1])

    def init(key: Array, batch: Array) -> dict:
        down_key, up_key = jax.random.split(key)
        latents, first = down.init_with_output(down_key, batch)
        return {"down": first, "up": up.init(up_key, latents)}

    def loss(params: dict, batch: Array, key: Array) -> tuple[Array, dict]:
        decoded = up.apply(params["up"], down.apply(params["down"], batch))
        return ((jnp.asarray(decoded) - batch) ** 2).mean(), {}

    return training.minimise(init, loss, ((x - mean) / scale).astype("f4"), mean=mean, scale=scale)


def encode(weights: dict, observations: np.ndarray, settings: ConfigDict) -> Array:
    x = (flat(observations) - weights["mean"]) / weights["scale"]
    return jnp.asarray(nn.Dense(settings.latents).apply(weights["network"]["down"], x))


def decode(weights: dict, latents: np.ndarray, settings: ConfigDict, shape: tuple) -> np.ndarray:
    x = nn.Dense(len(weights["mean"])).apply(weights["network"]["up"], latents)
    return (np.asarray(x) * weights["scale"] + weights["mean"]).reshape(-1, *shape)


LINEAR = hcrl.Encoder(
    name="linear",
    fit=fit,
    encode=encode,
    decode=decode,
    settings={"latents": hcrl.Setting(8, "how many latents there are", least=1, most=256)},
)
