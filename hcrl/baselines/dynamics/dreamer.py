"""DreamerV2's world model (Hafner et al., 2021): categorical latents, and KL balancing."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from hcrl.baselines.dynamics import rssm
from hcrl.baselines.dynamics.method import Array

_VARIABLES, _CLASSES, _TOWARDS_POSTERIOR = 4, 8, 0.8


def _log_chances(logits: Array) -> Array:
    return jax.nn.log_softmax(logits.reshape(_VARIABLES, _CLASSES))


def _typical(logits: Array) -> Array:
    return jnp.exp(_log_chances(logits)).ravel()


def _sample(logits: Array, key: Array) -> Array:
    """One-hot, with the gradient of the chances passed straight through."""
    drawn = jax.nn.one_hot(jax.random.categorical(key, _log_chances(logits)), _CLASSES).ravel()
    return drawn + _typical(logits) - stop_gradient(_typical(logits))


def _kl(posterior: Array, prior: Array) -> Array:
    return _typical(posterior) @ (_log_chances(posterior) - _log_chances(prior)).ravel()


def _balanced(posterior: Array, prior: Array) -> Array:
    """The prior moves towards the posterior faster than the posterior towards the prior."""
    teaching, taming = _kl(stop_gradient(posterior), prior), _kl(posterior, stop_gradient(prior))
    return _TOWARDS_POSTERIOR * teaching + (1 - _TOWARDS_POSTERIOR) * taming


LATENT = rssm.Latent(_VARIABLES * _CLASSES, _VARIABLES * _CLASSES, _sample, _typical, _balanced)
METHOD = rssm.method(LATENT, weights=(0.3, 3.0))
