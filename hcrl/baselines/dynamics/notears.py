"""NOTEARS (Zheng et al., 2018), with lagged causes: y = y W + f(the scene) + noise.

y is the target's change, and W is sparse and acyclic. Edges between entities lead from one step to
the next, and so close no cycle. The weight is that of the L1 penalty.
"""

import jax.numpy as jnp
import numpy as np

from hcrl.baselines.dynamics import dags, network
from hcrl.baselines.dynamics.method import Array, Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng
from hcrl.training.trainer import Metrics


def init(rng: Rng, row: Row, units: int) -> Params:
    values = len(row.change)
    return network.init(rng, row, units) | {"graph": np.zeros((values, values), np.float32)}


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    lagged = network.change(params, code, view, edges)
    return lagged @ dags.propagation(dags.adjacency(params["graph"]))


def loss(params: Params, row: Row, key: Array) -> Metrics:
    code, graph = network.encode(params, row.view), dags.adjacency(params["graph"])
    lagged = network.change(params, code, row.view, row.causes)
    return {
        "equations": ((row.change - row.change @ graph - lagged) ** 2).sum() / 2,
        "sparsity": params["weight"] * jnp.abs(graph).sum(),
        "change": network.miss(lagged @ dags.propagation(graph), row),
        **network.edge_costs(params, code, row),
    }


def cycles(params: Params) -> Array:
    return dags.exponential_cycles(dags.adjacency(params["graph"]))


METHOD = Method(init, network.encode, change, loss, weights=(0.01, 0.1), constraint=cycles)
