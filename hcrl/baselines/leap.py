"""LEAP (Yao et al., 2022): independent residuals, whose distributions change with the regime.

The targets are the regime. Each shifts the knots of the residuals' splines, which gives one spline
a regime if targets come singly. The discriminator shares the one optimiser, where LEAP uses SGD.
"""

import distrax
import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hcrl.baselines.variational import Objective, Pass, Perceptron, one_per_latent, prior_settings
from hcrl.core.settings import Setting
from hcrl.hercules.kind import Params

_BINS, _BOUND, _FIRST_LOGIT = 8, 5.0, 4.0


def _discriminator(settings: ConfigDict) -> Perceptron:
    return Perceptron(settings.units, settings.layers + 1)


def init(settings: ConfigDict, key: Array, batch: Pass) -> Params:
    keys, latents = jax.random.split(key, 3), batch.mean.shape[-1]
    return {
        "residuals": one_per_latent(settings).init(keys[0], jnp.zeros((latents, 1, latents + 1))),
        "discriminator": _discriminator(settings).init(keys[1], batch.sample[0]),
        "free": {
            "edges": _FIRST_LOGIT + jax.random.normal(keys[2], (latents, latents)),
            "knots": jnp.zeros((batch.targets.shape[1] + 1, latents, 3 * _BINS + 1)),
        },
    }


def residuals(
    settings: ConfigDict, params: Params, before: Array, after: Array
) -> tuple[Float[Array, "row latent"], Float[Array, "row latent"]]:
    """Each latent's residual, and its derivative by that latent."""
    seen = jax.nn.sigmoid(params["free"]["edges"])[:, None] * before

    def invert(own: Array) -> Array:
        inputs = jnp.concatenate([seen, own[..., None]], -1)
        change = one_per_latent(settings).apply(params["residuals"], inputs)
        return (own + jnp.asarray(change)[..., 0]).T

    return jax.jvp(invert, (after.T,), (jnp.ones_like(after.T),))


def _dependence(settings: ConfigDict, params: Params, noise: Array, key: Array) -> Array:
    """The total correlation that the discriminator finds, plus the loss that trains it."""

    def logit(weights: Params, x: Array) -> Array:
        return jnp.asarray(_discriminator(settings).apply(weights, x))

    real = jax.lax.stop_gradient(noise)
    shuffled = jax.random.permutation(key, real, independent=True)
    classification = jax.nn.softplus(-logit(params, real)) + jax.nn.softplus(
        logit(params, shuffled)
    )
    found = logit(jax.lax.stop_gradient(params), noise)
    return (settings.independence * found + classification).mean()


def loss(settings: ConfigDict, params: Params, batch: Pass, key: Array) -> Array:
    noise, slope = residuals(settings, params, batch.sample[0], batch.sample[1])
    regime = jnp.pad(batch.targets, ((0, 0), (1, 0)), constant_values=1)
    knots = jnp.tensordot(regime, params["free"]["knots"], 1)
    spline = distrax.RationalQuadraticSpline(knots, -_BOUND, _BOUND)
    normal, log_det = spline.forward_and_log_det(noise)
    log_prior = (norm.logpdf(normal) + log_det + jnp.log(jnp.abs(slope) + 1e-6)).sum(-1)
    divergence = settings.beta * batch.divergence()[0] - batch.entropy()[1] - log_prior
    price = settings.temporal_price * jax.nn.sigmoid(params["free"]["edges"]).sum()
    dependence = _dependence(settings, params["discriminator"], noise, key)
    return (batch.misfit(settings.deviation).sum(0) + divergence).mean() + price + dependence


# LEAP's weights are given for a summed squared error; these are they over 0.02, that of the KL.
LEAP = Objective(
    settings={
        "beta": Setting(0.1, "weight of the first frame's KL"),
        "independence": Setting(5e-5, "weight of the total correlation"),
        "temporal_price": Setting(0.05, "nats for each expected edge between latents"),
        **prior_settings(32),
    },
    tuned={"deviation": 0.3, "learning_rate": 0.03},
    paper={
        "temporal_price": 5e-3,
        "units": 128,
        "layers": 3,
        "deviation": 0.1,
        "weight_decay": 1e-4,
    },
    init=init,
    loss=loss,
)
