"""SlowVAE (Klindt et al., 2021): latents take sparse, Laplace steps. It ignores the targets."""

import jax.numpy as jnp
from jax.scipy.special import erf
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.baselines.variational import Objective, Pass
from hcrl.core.settings import Setting
from hcrl.hercules.kind import Params


def laplace_cross_entropy(gap: Array, scale: Array, rate: Array | float) -> Array:
    """E[-log Laplace(x; 0, 1 / rate)] for x ~ N(gap, scale²)."""
    ratio = gap / (jnp.sqrt(2) * scale)
    size = scale * jnp.sqrt(2 / jnp.pi) * jnp.exp(-(ratio**2)) + gap * erf(ratio)
    return rate * size - jnp.log(rate / 2)


def loss(settings: ConfigDict, params: Params, batch: Pass, key: Array) -> Array:
    """Both frames' ELBO, plus γ times each posterior's KL to a Laplace about the other's mean."""
    gap, scales = batch.mean[1] - batch.mean[0], jnp.exp(batch.log_scale)
    slow = laplace_cross_entropy(gap, scales, settings.rate).sum(-1) - batch.entropy()
    each = batch.misfit(settings.deviation) + settings.beta * batch.divergence()
    return (each + settings.gamma * slow).sum(0).mean()


SLOWVAE = Objective(
    settings={
        "beta": Setting(1.0, "weight of the KL"),
        "gamma": Setting(10.0, "weight of the Laplace term"),
        "rate": Setting(6.0, "rate of the Laplace distribution", above=0),
    },
    tuned={},
    paper={"gamma": 1.0, "rate": 1.0},
    init=lambda settings, key, batch: {},
    loss=loss,
)
