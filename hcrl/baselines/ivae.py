"""iVAE (Khemakhem et al., 2020), as CITRIS adapts it to time.

The auxiliary variable is the previous latents with the targets, and a flow follows the posterior.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.baselines.variational import Objective, Pass, Perceptron, prior_settings
from hcrl.core.settings import Setting
from hcrl.hercules.kind import Params
from hcrl.nets.flow import BlockFlow


def _prior(settings: ConfigDict, batch: Pass) -> nn.Module:
    return Perceptron(settings.units, settings.layers, 2 * batch.mean.shape[-1], nn.silu)


def _one_block(batch: Pass) -> Array:
    return jnp.ones(2 * batch.mean.shape[-1:], bool)


def init(settings: ConfigDict, key: Array, batch: Pass) -> Params:
    flow_key, prior_key = jax.random.split(key)
    sizes = {"layers": settings.flow_layers, "units": settings.flow_units, "gain": 0.0}
    flow = BlockFlow.init(flow_key, batch.sample[1], _one_block(batch), **sizes)
    # The flow starts as a random rotation, which would undo whatever the encoder has sorted out.
    unit = BlockFlow(flow, _one_block(batch)).forward(jnp.eye(batch.mean.shape[-1] + 1)[:, 1:])
    undo = jnp.linalg.inv(unit[1:] - unit[0]) / batch.sample[1].std(0)
    given = jnp.hstack([batch.sample[0], batch.targets])
    return {
        "flow": BlockFlow.turn(flow, undo),
        "prior": _prior(settings, batch).init(prior_key, given),
    }


def loss(settings: ConfigDict, params: Params, batch: Pass, key: Array) -> Array:
    """The later frame's misfit, plus β times a one-sample KL to the conditional prior."""
    flow = BlockFlow(params["flow"], _one_block(batch))
    (before, after), log_det = flow.forward_and_log_det(batch.sample)
    out = _prior(settings, batch).apply(params["prior"], jnp.hstack([before, batch.targets]))
    mean, log_scale = jnp.split(jnp.asarray(out), 2, axis=-1)
    log_prior = norm.logpdf(after, mean, jnp.exp(log_scale)).sum(-1) + log_det[1]
    divergence = -batch.entropy()[1] - log_prior
    return (batch.misfit(settings.deviation)[1] + settings.beta * divergence).mean()


IVAE = Objective(
    settings={
        "beta": Setting(1.0, "weight of the KL"),
        **prior_settings(128),
        "flow_layers": Setting(2, "layers of the flow after the posterior", least=1),
        "flow_units": Setting(4, "its hidden units for each latent", least=1),
    },
    tuned={"deviation": 0.05},
    paper={"units": 256, "flow_layers": 4, "flow_units": 16, "weight_decay": 0.01},
    init=init,
    loss=loss,
)
