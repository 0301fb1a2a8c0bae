"""The likelihood of the counts' changes, summed over every set of nodes that could fire."""

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.dcnet.model import Model
from hcrl.dcnet.proposals import Proposals
from hcrl.dcnet.routing.firing import Observed

Array = jax.Array
_LEAK, _UNEXPLAINED = 1e-3, 2e-6


# Small probabilities come out as differences of terms near 1, which shortened products lose.
@jax.default_matmul_precision("highest")
def count_cost(model: Model, proposals: Proposals, observed: Observed, sources: Array) -> Array:
    """The negative log-likelihood for each choice of `sources` [choice, source] that may act.

    Each source and exclusive group moves a count independently, so the distribution of their sum is
    a convolution, taken here as a product of characteristic functions.
    """
    count, bank = model.schema.count, model.bank
    logits, exclusive = jnp.clip(proposals.logits, -80, 15), bank.exclusive.astype(np.float32)
    chance = (1 - _LEAK) * jnp.exp(logits) / (1 + jnp.exp(logits) @ exclusive @ exclusive.T)
    leads = jnp.einsum("pd,sdv->vsp", bank.directions[:, 0], proposals.directions[..., count])
    gates = jnp.einsum("spg,gv->vsp", proposals.gains[:, :, 0], model.schema.groups[:, count])
    change, least, most = (each[count, None] for each in observed)

    # A move is cut one past the count's bounds, so that sums stay within the period.
    reach = int(model.constants["high"][count].max()) + 1
    sizes, sums = np.arange(-reach, reach + 1), np.arange(-2 * reach, 2 * reach + 1)
    frequencies = 2 * np.pi * np.arange(2 * reach + 1) / len(sums)
    moves = jnp.clip(leads.round(), least[..., None] - 1, most[..., None] + 1)
    chances = (chance * jnp.clip(gates, 0, 1))[..., None] * (moves[..., None] == sizes)
    by_set = jnp.einsum("vspm,pr->vsrm", chances, exclusive)
    angles = sizes[:, None] * frequencies
    own = jax.lax.complex(1 + by_set @ (np.cos(angles) - 1), by_set @ np.sin(angles)).prod(2)
    joint = jnp.where(sources[:, None, :, None], own, 1).prod(2)
    inverse = np.exp(-1j * sums[:, None] * frequencies) * (1 + (frequencies > 0)) / len(sums)
    fitting = (jnp.clip(sums, least, most) == change) @ inverse
    likelihood = (joint * fitting).real.sum(-1)
    return -jnp.log(_UNEXPLAINED + jnp.abs(likelihood)).sum(-1)
