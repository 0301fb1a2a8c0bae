"""The recurrent state-space model of PlaNet and Dreamer, with one state for each entity.

The recurrent state filters the target's last steps. Messages from the other entities take the
place of the action, and the graph network decodes the change from both states.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hcrl.baselines.dynamics import network
from hcrl.baselines.dynamics.method import Array, Code, Method, Row, View
from hcrl.baselines.dynamics.views import squash
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics


class Latent(NamedTuple):
    """A family of stochastic states of some `size`, each member given by `statistics` numbers.

    Attributes:
        typical: the state that stands for a member when nothing is drawn.
        divergence: the cost of a posterior against a prior.
    """

    size: int
    statistics: int
    sample: Callable[[Array, Array], Array]
    typical: Callable[[Array], Array]
    divergence: Callable[[Array, Array], Array]


def method(latent: Latent, weights: tuple[float, float]) -> Method:
    """The weight is that of the divergence."""
    init, encode = partial(_init, latent), partial(_encode, latent)
    return Method(
        init, encode, partial(_change, latent), partial(_loss, latent), weights, ("past",)
    )


def _init(latent: Latent, rng: Rng, row: Row, units: int) -> Params:
    values, memory = len(row.change), units // 2
    return network.init(rng, row, units, context=memory + latent.size) | {
        "cell": network.init_gru(rng, latent.size + values, memory),
        "action": init_dense(rng, units, memory),
        "prior": init_mlp(rng, (memory, memory, latent.statistics), 0.3),
        "posterior": init_mlp(rng, (memory + values, memory, latent.statistics), 0.3),
    }


def posterior(params: Params, state: Array, squashed: Array) -> Array:
    return mlp(params["posterior"], jnp.concatenate([state, squashed]))


def _encode(latent: Latent, params: Params, view: View) -> Code:
    def advance(state: Array, trace: Array) -> tuple[Array, None]:
        before, squashed = jnp.split(trace, 2)
        stochastic = latent.typical(posterior(params, state, squashed))
        return network.gru(params["cell"], state, jnp.concatenate([stochastic, before])), None

    start = jnp.zeros_like(params["action"]["bias"])
    return network.encode(params, view)._replace(memory=jax.lax.scan(advance, start, view.past)[0])


def deterministic(params: Params, code: Code, view: View, edges: Array) -> Array:
    return jnp.tanh(dense(params["action"], network.gather(code, view, edges))) + code.memory


def _change(latent: Latent, params: Params, code: Code, view: View, edges: Array) -> Array:
    state = deterministic(params, code, view, edges)
    imagined = latent.typical(mlp(params["prior"], state))
    return network.change(params, code, view, edges, jnp.concatenate([state, imagined]))


def _loss(latent: Latent, params: Params, row: Row, key: Array) -> Metrics:
    code = _encode(latent, params, row.view)
    state = deterministic(params, code, row.view, row.causes)
    inferred, prior = posterior(params, state, squash(row.change)), mlp(params["prior"], state)

    def miss(stochastic: Array) -> Array:
        context = jnp.concatenate([state, stochastic])
        return network.miss(network.change(params, code, row.view, row.causes, context), row)

    return {
        "reconstruction": miss(latent.sample(inferred, key)),
        "divergence": params["weight"] * latent.divergence(inferred, prior),
        "change": miss(latent.typical(prior)),
        **network.edge_costs(params, code, row),
    }
