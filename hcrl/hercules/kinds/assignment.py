"""The assignment ψ of latents to slots: one slot per group, and a last one for noise."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Params = dict[str, Array]
FORBIDDEN = -1e9


def init(slots: Bool[Array, "latent slot"], logits: Float[Array, "latent slot"]) -> Params:
    """Start from `logits`; a latent can only ever join its `slots`."""
    return {"logits": logits, "barrier": jnp.where(slots, 0.0, FORBIDDEN)}


def _logits(params: Params) -> Array:
    return params["logits"] + jax.lax.stop_gradient(params["barrier"])


def probabilities(params: Params) -> Float[Array, "latent slot"]:
    """The chance that each latent is in each slot."""
    return jax.nn.softmax(_logits(params))


def sample(
    params: Params, key: Array, shape: tuple[int, ...], temperature: float
) -> Float[Array, "... latent slot"]:
    """Draw one-hot assignments, with the gradient of the Gumbel-softmax relaxation."""
    # The draws lie along the last axis, where a CPU vectorises.
    logits = _logits(params).T[..., None]
    slots, latents, _ = logits.shape
    noise = jax.random.gumbel(key, (logits.size * math.prod(shape),))
    noisy = logits + noise.reshape(slots, latents, -1)
    soft, index = jax.nn.softmax(noisy / temperature, 0), jnp.arange(slots)[:, None, None]
    hard = index == jnp.where(noisy == noisy.max(0), index, slots).min(0)
    return (hard + (soft - jax.lax.stop_gradient(soft))).T.reshape(*shape, latents, slots)


def blocks(params: Params) -> Int[Array, " latent"]:
    """Each latent's likeliest group, or -1 for noise."""
    logits = _logits(params)
    slot = logits.argmax(-1)
    return jnp.where(slot == logits.shape[-1] - 1, -1, slot)


def with_noise_slot(targets: Float[Array, "row group"]) -> Float[Array, "row slot"]:
    """Append the noise slot's target, which is always 0."""
    return jnp.pad(targets, ((0, 0), (0, 1)))
