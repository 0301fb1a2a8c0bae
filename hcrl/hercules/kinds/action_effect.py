"""What the actions add to the mean of each latent's next value, in a level with targets.

They do not enter its variance. Actions often tell which group was intervened on, and a latent
whose variance could follow every group's target would have no reason to hold one group alone.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hcrl.hercules.kind import Params, Transitions

_UNITS = 32


def standardised(actions: Float[Array, "row action"]) -> Float[Array, "row action"]:
    return (actions - actions.mean(0)) / (actions.std(0) + 1e-6)


def init(key: Array, batch: Transitions) -> Params:
    """To be merged into a level's parameters; nothing for data without actions."""
    actions, size = batch.actions, batch.after.shape[-1]
    if not actions.size:
        return {}
    inputs = size + actions.shape[1]
    effect = {
        "unit": {"mean": actions.mean(0), "scale": actions.std(0) + 1e-6},
        "linear": jnp.zeros((2, actions.shape[1], size)),
        "in": jax.random.normal(jax.random.fold_in(key, 1), (2, inputs, _UNITS)) / jnp.sqrt(inputs),
        "in_bias": jnp.zeros((2, 1, 1, _UNITS)),
        "out": jnp.zeros((2, _UNITS, size)),
    }
    return {"actions": effect}


def shift(
    params: Params,
    before: Float[Array, "row draw latent"],
    actions: Float[Array, "row action"],
    intervened: Float[Array, "row latent"],
) -> Float[Array, "row draw latent"] | float:
    """The effect may depend on the past, except on a latent that is intervened on."""
    if "actions" not in params:
        return 0.0
    own = params["actions"]
    unit = jax.lax.stop_gradient(own["unit"])
    actions = (actions[:, None] - unit["mean"]) / unit["scale"]
    actions = jnp.broadcast_to(actions, (2, *before.shape[:2], actions.shape[-1]))
    x = jnp.concatenate([jnp.stack([before, 0 * before]), actions], -1)
    hidden = jax.nn.silu(jnp.einsum("hrdi,hiu->hrdu", x, own["in"]) + own["in_bias"])
    weights = jnp.concatenate([own["linear"], own["out"]], 1)
    alone, moved = jnp.einsum("hrdi,hil->hrdl", jnp.concatenate([actions, hidden], -1), weights)
    return alone + intervened[:, None] * (moved - alone)
