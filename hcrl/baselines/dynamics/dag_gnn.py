"""DAG-GNN (Yu et al., 2019): a VAE with z = f(y) (I - A), and y = g(z (I - A)⁻¹).

A node is a value of the target's change. The prior of z is centred on what the scene predicts,
with one deviation for all nodes. The weight is that of the evidence bound.
"""

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.baselines.dynamics import dags, network
from hcrl.baselines.dynamics.method import Array, Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

_NODE_UNITS, _DEVIATION, _SPARSITY = 8, 0.1, 0.01


def init(rng: Rng, row: Row, units: int) -> Params:
    values = len(row.change)
    return network.init(rng, row, units) | {
        "graph": np.zeros((values, values), np.float32),
        "encoder": init_mlp(rng, (1, _NODE_UNITS, 1), 0.01),
        "decoder": init_mlp(rng, (1, _NODE_UNITS, 1), 0.01),
        "posterior": np.full(values, -1.5, np.float32),
        "prior": init_dense(rng, units, 1, 0.02),
    }


def _by_node(params: Params, values: Array) -> Array:
    """One network for all nodes, which starts as the identity and leaves 0 where it is."""
    return values * (1 + jnp.tanh(mlp(params, values[:, None])[:, 0]) / 2)


def _decode(params: Params, latent: Array) -> Array:
    return _by_node(params["decoder"], latent @ dags.propagation(dags.adjacency(params["graph"])))


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    return _decode(params, network.change(params, code, view, edges))


def loss(params: Params, row: Row, key: Array) -> Metrics:
    code, graph = network.encode(params, row.view), dags.adjacency(params["graph"])
    predicted = network.change(params, code, row.view, row.causes)
    spread = network.log_scale(dense(params["prior"], network.gather(code, row.view, row.causes)))
    nodes, own = _by_node(params["encoder"], row.change), network.log_scale(params["posterior"])
    mean = nodes - nodes @ graph
    latent = mean + jnp.exp(own) * jax.random.normal(key, mean.shape)
    wrong = (((_decode(params, latent) - row.change) / _DEVIATION) ** 2).sum() / 2
    return {
        "bound": params["weight"] * (wrong + network.gaussian_kl(mean, own, predicted, spread)),
        "sparsity": _SPARSITY * jnp.abs(graph).sum(),
        "change": network.miss(_decode(params, predicted), row),
        **network.edge_costs(params, code, row),
    }


def cycles(params: Params) -> Array:
    return dags.polynomial_cycles(dags.adjacency(params["graph"]))


METHOD = Method(init, network.encode, change, loss, weights=(0.01, 0.1), constraint=cycles)
