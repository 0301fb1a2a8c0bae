"""A trained variational baseline as a level, so that its run is scored and saved like any other.

Its parameters may hold a dense `network` on an earlier autoencoder's latents, and a `flow`.
"""

from typing import NoReturn

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from hcrl.core.errors import InputError
from hcrl.hercules.kind import LevelKind, Params, Parent
from hcrl.nets.dense import DenseAutoencoder
from hcrl.nets.flow import BlockFlow


def widened(latents: Array) -> Array:
    """The decoder is as wide as the encoder's means and log-scales, and gets zeros for those."""
    return jnp.concatenate([latents, jnp.zeros_like(latents)], -1)


def _network(params: Params) -> nn.Module:
    latents, units = params["network"]["params"]["encoder"]["Dense_0"]["kernel"].shape
    return DenseAutoencoder(latents, 2 * latents, units)


def _forward(params: Params, latents: Array, parent: Parent) -> Array:
    if "network" in params:
        both = _network(params).apply(params["network"], latents, method="encode")
        latents = jnp.asarray(both)[..., : latents.shape[-1]]
    return BlockFlow(params["flow"], parent.mask).forward(latents) if "flow" in params else latents


def _inverse(params: Params, latents: Array, parent: Parent) -> Array:
    if "flow" in params:
        latents = BlockFlow(params["flow"], parent.mask).inverse(latents)
    if "network" not in params:
        return latents
    return jnp.asarray(_network(params).apply(params["network"], widened(latents), method="decode"))


def _untrainable(*_: object) -> NoReturn:
    raise InputError("A variational baseline is trained by hcrl.baselines.fit_vae.")


def _blocks(params: Params, parent: Parent) -> Array:
    return params["blocks"]


KINDS = {
    method: LevelKind(f"hcrl.{method}", _untrainable, _untrainable, _forward, _inverse, _blocks)
    for method in ("ivae", "slowvae", "dmsvae", "leap")
}
