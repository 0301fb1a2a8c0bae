"""Transition priors p(z' | z, I) that tie each latent to one slot's target (HERCULES, Eq. 5).

Both are Gaussian, and autoregressive within a slot. Under perfect interventions an intervened
slot cannot see z; under soft ones it can.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hcrl.hercules.kind import Transitions
from hcrl.hercules.kinds import assignment
from hcrl.nets import made
from hcrl.nets.made import Params


class Prior(NamedTuple):
    """`init(key, latents, slots)`, and `nll(params, psi, transitions, key)` for each latent."""

    init: Callable[[Array, int, int], Params]
    nll: Callable[[Params, Params, Transitions, Array], Float[Array, " latent"]]


def gaussian_nll(
    mean: Float[Array, "... row draw latent"],
    log_scale: Float[Array, "... row draw latent"],
    after: Float[Array, "row draw latent"],
) -> Float[Array, "... row latent"]:
    """Score each draw's prediction on every draw of `after`, in time linear in the draws."""
    error = (after.mean(1, keepdims=True) - mean) ** 2 + after.var(1, keepdims=True)
    return (log_scale + 0.5 * jnp.log(2 * jnp.pi) + 0.5 * error * jnp.exp(-2 * log_scale)).mean(-2)


def _uniform(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    return jax.random.uniform(key, shape, minval=-1) / jnp.sqrt(fan_in)


def made_prior(units: int, perfect: bool, temperature: float, dtype: DTypeLike) -> Prior:
    """The paper's prior: one MADE over all latents, run once for each slot."""

    def init(key: Array, latents: int, slots: int) -> Params:
        keys, width = jax.random.split(key, 5), latents * units
        everyone = jnp.ones((latents, latents), bool)
        return {
            "before": _uniform(keys[0], (latents, width), latents),
            "before_bias": _uniform(keys[1], (width,), latents),
            "target": _uniform(keys[2], (slots, width), slots),
            "after": made.masked_kaiming(keys[3], jnp.triu(everyone, 1), (2 * latents, width)),
            "after_bias": jnp.zeros(width),
            **made.init_tail(keys[4], everyone, units, 2, gain=1.0),
        }

    def nll(params: Params, psi: Params, batch: Transitions, key: Array) -> Array:
        targets = assignment.with_noise_slot(batch.targets)
        everyone = jnp.ones(2 * batch.after.shape[-1:], bool)
        members = assignment.sample(psi, key, batch.after.shape[:2], temperature)
        before, after = made.as_columns(batch.before), made.as_columns(batch.after)
        present = params["after"] * made.expand(jnp.triu(everyone, 1), params["after"].shape)
        of_past = params["before"], params["before_bias"]
        weights = jnp.vstack([*of_past, present, params["target"], params["after_bias"]]) / 2

        def slot_nll(member: Array, flag: Array, slot: Array) -> Array:
            """All inputs go through one product, with a row of ones for each bias."""
            flag = jnp.repeat(flag, batch.after.shape[1])
            ones = jnp.ones_like(flag)
            past = jnp.vstack([before, ones]) * (1 - flag if perfect else 1)
            pairs = jnp.stack([after * member, 2 * member - 1], 1).reshape(-1, len(flag))
            inputs = jnp.vstack([past, pairs, slot[:, None] * (flag + 1) - 1, ones])
            out = made.tail(params, weights.T.astype(dtype) @ inputs.astype(dtype), everyone, dtype)
            mean, log_scale = (out[:, i].T.reshape(batch.after.shape) for i in range(2))
            return gaussian_nll(mean, log_scale, batch.after).mean(0)

        by_slot = members.reshape(-1, *members.shape[-2:]).T
        slots = by_slot, targets.T, jnp.eye(targets.shape[1])
        if jax.default_backend() == "cpu" and weights.shape[1] >= made.LARGE:
            # One slot's activations fit a CPU's cache, where those of all slots do not.
            each = jnp.stack([slot_nll(*slot) for slot in zip(*slots, strict=True)], -1)
        else:
            each = jax.vmap(slot_nll, out_axes=-1)(*slots)
        return (assignment.probabilities(psi) * each).sum(-1)

    return Prior(init, nll)


def factored_prior(units: int, perfect: bool, temperature: float, dtype: DTypeLike) -> Prior:
    """A MADE whose hidden groups do not mix, so that one pass serves every slot.

    Each latent has its own small network with two heads, for being left alone and for being
    intervened on. Its cost is linear in the latents and does not grow with the slots.
    """

    def init(key: Array, latents: int, slots: int) -> Params:
        in_key, hidden_key = jax.random.split(key)
        return {
            "in": jax.random.normal(in_key, (latents, 2 * latents, units)) / jnp.sqrt(latents),
            "in_bias": jnp.zeros(latents * units),
            "hidden": jax.random.normal(hidden_key, (latents, units, units)) / jnp.sqrt(units),
            "hidden_bias": jnp.zeros(latents * units),
            "out": jnp.zeros((latents, units, 4)),
            "out_bias": jnp.zeros(latents * 4),
        }

    def heads(params: Params, before: Array, after: Array, sees: Array) -> Array:
        size = len(sees)
        x = made.as_columns(jnp.concatenate([before, after], -1)).astype(dtype)
        first = params["in"] * jnp.hstack([jnp.ones_like(sees), sees])[..., None]
        h = first.mT.astype(dtype) @ x
        h = made.silu(h + params["in_bias"].reshape(size, -1, 1).astype(dtype))
        h = params["hidden"].mT.astype(dtype) @ h
        h = made.silu(h + params["hidden_bias"].reshape(size, -1, 1).astype(dtype))
        out = params["out"].mT.astype(dtype) @ h + params["out_bias"].reshape(size, -1, 1)
        return jnp.moveaxis(out, 0, -1).reshape(2, 2, *after.shape)

    def nll(params: Params, psi: Params, batch: Transitions, key: Array) -> Array:
        member = assignment.sample(psi, key, (), temperature)
        sees = jnp.tril(member @ member.T, -1)
        out = heads(params, batch.before, batch.after, sees)
        if perfect:
            out = out.at[1].set(heads(params, 0 * batch.before, batch.after, sees)[1])
        alone, intervened = gaussian_nll(out[:, 0], out[:, 1], batch.after)
        chance = assignment.with_noise_slot(batch.targets) @ assignment.probabilities(psi).T
        return ((1 - chance) * alone + chance * intervened).mean(0)

    return Prior(init, nll)


PRIORS = {"made": made_prior, "factored": factored_prior}
