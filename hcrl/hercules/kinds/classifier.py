"""The target classifier: a slot's latents should reveal its own target, and no other's."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hcrl.hercules.kind import Params
from hcrl.hercules.kinds.assignment import with_noise_slot


class Classifier(nn.Module):
    """Predicts every target from the previous latents and a masked part of the next ones."""

    units: int
    groups: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, before: Array, after: Array, mask: Array) -> Float[Array, "... group"]:
        x = jnp.concatenate(jnp.broadcast_arrays(before, after * mask, mask), -1)
        x = nn.Dense(self.units, dtype=self.dtype)(x)
        x = nn.silu(nn.LayerNorm(epsilon=1e-5, dtype=self.dtype)(x))
        last = nn.Dense(self.groups, kernel_init=nn.initializers.zeros, dtype=self.dtype)
        return last(x).astype(jnp.float32)


def target_rates(targets: Float[Array, "row group"]) -> Float[Array, "given slot group"]:
    """P(I_j = 1 | I_k = given), for each slot k and group j. The noise slot has I_k = 0."""
    flags = with_noise_slot(targets)
    rows = jnp.stack([1 - flags, flags])
    return jnp.einsum("grk,rj->gkj", rows, targets) / jnp.maximum(rows.sum(1), 1)[..., None]


def losses(
    model: Classifier,
    params: Params,
    before: Float[Array, "row latent"],
    after: Float[Array, "row latent"],
    targets: Float[Array, "row group"],
    members: Float[Array, "row latent slot"],
) -> tuple[Array, Array]:
    """Return the loss that trains the classifier, and the one that trains the flow and ψ.

    The classifier sees each slot alone, then all latents. The second loss asks it to be right
    about a slot's own target, and to know no more of another than that target implies.
    """
    rows, groups = targets.shape
    masks = jnp.concatenate([jnp.moveaxis(members, -1, 0), jnp.ones((1, *after.shape))])
    rates = jax.lax.stop_gradient(params["rates"])
    flags = with_noise_slot(targets).T[..., None]
    implied = jnp.where(flags > 0, rates[1][:, None], rates[0][:, None])
    labels = jnp.concatenate([implied, targets[None]])
    own = jnp.eye(groups + 2, groups).at[-1].set(1)[:, None]

    stop, bce = jax.lax.stop_gradient, optax.sigmoid_binary_cross_entropy
    for_classifier = model.apply(params["net"], *stop((before, after, masks)))
    for_latents = model.apply(stop(params["net"]), before, after, masks)
    weights = 1 + (groups - 1) * own
    size = rows * groups
    own_loss = bce(for_classifier, targets).sum() / size
    return own_loss, (weights * bce(for_latents, labels)).sum() / size
