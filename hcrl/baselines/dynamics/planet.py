"""PlaNet's world model (Hafner et al., 2019): Gaussian latents, and free nats."""

import jax
import jax.numpy as jnp

from hcrl.baselines.dynamics import network, rssm
from hcrl.baselines.dynamics.method import Array

# The paper's 3 free nats for 30 latents, in proportion.
_SIZE, _FREE_NATS = 8, 0.8


def _moments(statistics: Array) -> tuple[Array, Array]:
    return statistics[:_SIZE], network.log_scale(statistics[_SIZE:])


def _typical(statistics: Array) -> Array:
    return statistics[:_SIZE]


def _sample(statistics: Array, key: Array) -> Array:
    mean, log_scale = _moments(statistics)
    return mean + jnp.exp(log_scale) * jax.random.normal(key, mean.shape)


def _beyond_free(posterior: Array, prior: Array) -> Array:
    return jax.nn.relu(network.gaussian_kl(*_moments(posterior), *_moments(prior)) - _FREE_NATS)


LATENT = rssm.Latent(_SIZE, 2 * _SIZE, _sample, _typical, _beyond_free)
METHOD = rssm.method(LATENT, weights=(0.3, 3.0))
