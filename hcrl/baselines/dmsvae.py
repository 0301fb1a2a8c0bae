"""Disentanglement via mechanism sparsity (Lachapelle et al., 2022), with the targets as actions.

Each latent's mean comes from its own network, behind masks that are pushed to be sparse.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.baselines.variational import Objective, Pass, one_per_latent, prior_settings
from hcrl.core.settings import Setting
from hcrl.hercules.kind import Params

_FIRST_LOGIT = 5.0


def init(settings: ConfigDict, key: Array, batch: Pass) -> Params:
    latents, actions = batch.mean.shape[-1], batch.targets.shape[1]
    free = {
        "edges": jnp.full((latents, latents + actions), _FIRST_LOGIT),
        "log_scale": jnp.full(latents, jnp.log(settings.first_scale)),
        "log_deviation": jnp.log(settings.deviation),
    }
    return {"means": one_per_latent(settings).init(key, free["edges"][:, None]), "free": free}


def loss(settings: ConfigDict, params: Params, batch: Pass, key: Array) -> Array:
    """The negative ELBO of both frames, plus a price for each edge that is expected."""
    free, latents = params["free"], batch.mean.shape[-1]
    masks = jax.nn.sigmoid(free["edges"] + jax.random.logistic(key, free["edges"].shape))
    inputs = masks[:, None] * jnp.hstack([batch.sample[0], batch.targets])
    mean = jnp.asarray(one_per_latent(settings).apply(params["means"], inputs))[..., 0].T
    divergence = batch.divergence()[0] + batch.divergence(mean, free["log_scale"])[1]
    misfit = batch.misfit(jnp.exp(free["log_deviation"])).sum(0)
    temporal, action = jnp.split(jax.nn.sigmoid(free["edges"]), [latents], axis=1)
    price = settings.temporal_price * temporal.sum() + settings.action_price * action.sum()
    return (misfit + divergence).mean() + price


DMSVAE = Objective(
    settings={
        "temporal_price": Setting(0.03, "nats for each expected edge between latents"),
        "action_price": Setting(0.03, "nats for each expected edge from a target"),
        "first_scale": Setting(0.3, "the prior's deviation at the start", above=0),
        **prior_settings(32),
    },
    tuned={},
    paper={"first_scale": 0.01, "units": 512, "layers": 5},
    init=init,
    loss=loss,
)
