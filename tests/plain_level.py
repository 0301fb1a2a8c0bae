"""A level's flow and prior, plainly: rows of examples, and whole masked matrices."""

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.hercules.kinds import assignment
from hcrl.nets.bijectors import MAX_LOG_SCALE, BlockLinear


def masked(weights, sees):
    return weights * np.kron(sees, np.ones(np.array(weights.shape) // len(sees), "f4"))


def plain_tail(params, first, together):
    hidden = jax.nn.silu(first) @ masked(params["hidden"], np.triu(together))
    out = jax.nn.silu(hidden + params["hidden_bias"]) @ masked(params["out"], np.triu(together))
    return (out + params["out_bias"]).reshape(*first.shape[:-1], len(together), -1)


def plain_made(params, x, together):
    first = x @ masked(params["in"], np.triu(together, 1)) + params["in_bias"]
    return plain_tail(params, first, together)


def plain_flow(params, x, together):
    total = 0
    for index in range(len(params["norm"]["shift"])):
        own = jax.tree.map(lambda leaf, index=index: leaf[index], params)
        x = (x + own["norm"]["shift"]) * jnp.exp(own["norm"]["log_scale"])
        out = plain_made(own["affine"], x, together)
        bound = MAX_LOG_SCALE * jnp.tanh(jnp.exp(own["affine"]["bound"]) / MAX_LOG_SCALE)
        log_scale = bound * jnp.tanh(out[..., 1] / jnp.maximum(bound, 1))
        linear = BlockLinear(own["linear"], together)
        x = ((x + out[..., 0]) * jnp.exp(log_scale)) @ linear.matrix
        total += own["norm"]["log_scale"].sum() + log_scale.sum(-1) + linear.log_det
    return x, total


def plain_made_prior(params, psi, batch, key, perfect):
    """The negative log-likelihood of each latent, over every pair of draws."""
    targets, size = assignment.with_noise_slot(batch.targets), batch.after.shape[-1]
    members, everyone = assignment.sample(psi, key, batch.after.shape[:2], 1.0), np.ones([size] * 2)
    past, total = batch.before @ params["before"] + params["before_bias"], 0
    for slot, own in enumerate(np.eye(targets.shape[1])):
        member, flag = members[..., slot], targets[:, slot, None, None]
        pairs = jnp.stack([batch.after * member, 2 * member - 1], -1).reshape(*past.shape[:2], -1)
        first = pairs @ masked(params["after"], np.triu(everyone, 1)) + params["after_bias"]
        first += (own * (flag + 1) - 1) @ params["target"] + past * (1 - flag * perfect)
        out = plain_tail(params, first / 2, everyone)[:, :, None]
        density = jax.scipy.stats.norm.logpdf(
            batch.after[:, None], out[..., 0], jnp.exp(out[..., 1])
        )
        total -= assignment.probabilities(psi)[:, slot] * density.mean((0, 1, 2))
    return total
