"""The baselines that learn an acyclic graph A over the values y of a target's change.

Edges between entities lead from one step to the next, and so close no cycle.

- NOTEARS (Zheng et al., 2018), with lagged causes: y = y A + f(the scene) + noise. Its weight is
  that of the L1 penalty.
- DAG-GNN (Yu et al., 2019): a VAE with z = f(y) (I - A), and y = g(z (I - A)⁻¹). Its weight is that
  of the evidence bound.
- CausalVAE (Yang et al., 2021): exogenous ε, concepts z = ε (I - A)⁻¹ whose labels are y, and a
  mask layer. Its weight is that of the evidence bound and the two masking losses.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.baselines.dynamics import network
from hcrl.baselines.dynamics.method import Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

_NODE_UNITS, _CONCEPT_UNITS, _DEVIATION, _SPARSITY = 8, 16, 0.1, 0.01


def adjacency(weights: Array) -> Array:
    """[cause, effect], with no loops."""
    return weights * (1 - jnp.eye(len(weights)))


def exponential_cycles(graph: Array) -> Array:
    """tr exp(W∘W) - d, to the d-th power, beyond which there is no new cycle."""
    term, total = jnp.eye(len(graph)), jnp.zeros(())
    for power in range(1, len(graph) + 1):
        term = term @ graph**2 / power
        total += jnp.trace(term)
    return total


def polynomial_cycles(graph: Array) -> Array:
    """tr (I + A∘A / d)^d - d."""
    size = len(graph)
    return jnp.trace(jnp.linalg.matrix_power(jnp.eye(size) + graph**2 / size, size)) - size


def propagation(graph: Array) -> Array:
    """(I - A)⁻¹ as the sum over paths, which is exact for an acyclic graph and needs no LAPACK."""
    total = jnp.eye(len(graph))
    for _ in range(math.ceil(math.log2(len(graph)))):
        total, graph = total + total @ graph, graph @ graph
    return total


def _init_graph(rng: Rng, row: Row, units: int) -> Params:
    values = len(row.change)
    return network.init(rng, row, units) | {"graph": np.zeros((values, values), np.float32)}


def _method(
    init: Callable, change: Callable, loss: Callable, cycles: Callable[[Array], Array]
) -> Method:
    def constraint(params: Params) -> Array:
        return cycles(adjacency(params["graph"]))

    return Method(init, network.encode, change, loss, weights=(0.01, 0.1), constraint=constraint)


def _prior(params: Params, code: Code, row: Row) -> tuple[Array, Array]:
    """A latent's mean, which the scene predicts, and one log-deviation for all nodes."""
    mean = network.change(params, code, row.view, row.causes)
    spread = dense(params["prior"], network.gather(code, row.view, row.causes))
    return mean, network.log_scale(spread)


def _notears_change(params: Params, code: Code, view: View, edges: Array) -> Array:
    lagged = network.change(params, code, view, edges)
    return lagged @ propagation(adjacency(params["graph"]))


def _notears_loss(params: Params, row: Row, key: Array) -> Metrics:
    code, graph = network.encode(params, row.view), adjacency(params["graph"])
    lagged = network.change(params, code, row.view, row.causes)
    return {
        "equations": ((row.change - row.change @ graph - lagged) ** 2).sum() / 2,
        "sparsity": params["weight"] * jnp.abs(graph).sum(),
        **network.costs(params, code, row, lagged @ propagation(graph)),
    }


NOTEARS = _method(_init_graph, _notears_change, _notears_loss, exponential_cycles)


def _dag_gnn_init(rng: Rng, row: Row, units: int) -> Params:
    return _init_graph(rng, row, units) | {
        "encoder": init_mlp(rng, (1, _NODE_UNITS, 1), 0.01),
        "decoder": init_mlp(rng, (1, _NODE_UNITS, 1), 0.01),
        "posterior": np.full(len(row.change), -1.5, np.float32),
        "prior": init_dense(rng, units, 1, 0.02),
    }


def _by_node(params: Params, values: Array) -> Array:
    """One network for all nodes, which starts as the identity and leaves 0 where it is."""
    return values * (1 + jnp.tanh(mlp(params, values[:, None])[:, 0]) / 2)


def _dag_gnn_decode(params: Params, latent: Array) -> Array:
    return _by_node(params["decoder"], latent @ propagation(adjacency(params["graph"])))


def _dag_gnn_change(params: Params, code: Code, view: View, edges: Array) -> Array:
    return _dag_gnn_decode(params, network.change(params, code, view, edges))


def _dag_gnn_loss(params: Params, row: Row, key: Array) -> Metrics:
    code, graph = network.encode(params, row.view), adjacency(params["graph"])
    predicted, spread = _prior(params, code, row)
    nodes, own = _by_node(params["encoder"], row.change), network.log_scale(params["posterior"])
    mean = nodes - nodes @ graph
    latent = mean + jnp.exp(own) * jax.random.normal(key, mean.shape)
    wrong = (((_dag_gnn_decode(params, latent) - row.change) / _DEVIATION) ** 2).sum() / 2
    return {
        "bound": params["weight"] * (wrong + network.gaussian_kl(mean, own, predicted, spread)),
        "sparsity": _SPARSITY * jnp.abs(graph).sum(),
        **network.costs(params, code, row, _dag_gnn_decode(params, predicted)),
    }


DAG_GNN = _method(_dag_gnn_init, _dag_gnn_change, _dag_gnn_loss, polynomial_cycles)


def _causal_vae_init(rng: Rng, row: Row, units: int) -> Params:
    values = len(row.change)
    return _init_graph(rng, row, units) | {
        "encoder": init_mlp(rng, (values, _CONCEPT_UNITS, 2 * values), 0.01),
        "mask": init_mlp(rng, (values, _CONCEPT_UNITS, values), 0.01),
        "decoder": init_mlp(rng, (values, _CONCEPT_UNITS, values), 0.01),
        "prior": init_dense(rng, units, 1, 0.02),
    }


def masked(params: Params, concepts: Array, exogenous: Array) -> Array:
    """Each concept from its parents alone, g_i(A_i ∘ z) + ε_i. Set a parent here to intervene."""
    parents = adjacency(params["graph"]).T * concepts
    bend = jnp.tanh(jnp.diagonal(mlp(params["mask"], parents))) / 2
    return parents.sum(1) * (1 + bend) + exogenous


def _concepts(params: Params, exogenous: Array) -> tuple[Array, Array]:
    """After the causal layer, and after the mask layer."""
    concepts = exogenous @ propagation(adjacency(params["graph"]))
    return concepts, masked(params, concepts, exogenous)


def _causal_vae_decode(params: Params, concepts: Array) -> Array:
    return concepts * (1 + jnp.tanh(mlp(params["decoder"], concepts)) / 2)


def _causal_vae_change(params: Params, code: Code, view: View, edges: Array) -> Array:
    _, concepts = _concepts(params, network.change(params, code, view, edges))
    return _causal_vae_decode(params, concepts)


def _causal_vae_loss(params: Params, row: Row, key: Array) -> Metrics:
    code, graph = network.encode(params, row.view), adjacency(params["graph"])
    (predicted, spread), labels = _prior(params, code, row), row.change
    shift, raw = jnp.split(mlp(params["encoder"], labels), 2)
    mean, own = labels - labels @ graph + shift, network.log_scale(raw - 1.5)
    concepts, rebuilt = _concepts(params, mean + jnp.exp(own) * jax.random.normal(key, own.shape))
    wrong = (((_causal_vae_decode(params, rebuilt) - labels) / _DEVIATION) ** 2).sum() / 2
    bound = wrong + network.gaussian_kl(mean, own, predicted, spread)
    # The conditional prior p(z | u), the mask on the concepts, and the mask on the labels.
    gaps = concepts - labels, rebuilt - concepts, labels - labels @ graph - predicted
    bound = params["weight"] * (bound + (jnp.stack(gaps) ** 2).sum())
    sparsity = _SPARSITY * jnp.abs(graph).sum()
    guess = _causal_vae_decode(params, _concepts(params, predicted)[1])
    return {"bound": bound, "sparsity": sparsity, **network.costs(params, code, row, guess)}


CAUSAL_VAE = _method(_causal_vae_init, _causal_vae_change, _causal_vae_loss, polynomial_cycles)
