"""CausalVAE (Yang et al., 2021): exogenous ε, a causal layer z = ε (I - A)⁻¹, and a mask layer.

A concept is a value of the target's change, which is also its label. The prior of ε is centred on
what the scene predicts. The weight is that of the evidence bound and the two masking losses.
"""

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.baselines.dynamics import dags, network
from hcrl.baselines.dynamics.method import Array, Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

_UNITS, _DEVIATION, _SPARSITY = 16, 0.1, 0.01


def init(rng: Rng, row: Row, units: int) -> Params:
    values = len(row.change)
    return network.init(rng, row, units) | {
        "graph": np.zeros((values, values), np.float32),
        "encoder": init_mlp(rng, (values, _UNITS, 2 * values), 0.01),
        "mask": init_mlp(rng, (values, _UNITS, values), 0.01),
        "decoder": init_mlp(rng, (values, _UNITS, values), 0.01),
        "prior": init_dense(rng, units, 1, 0.02),
    }


def masked(params: Params, concepts: Array, exogenous: Array) -> Array:
    """Each concept from its parents alone, g_i(A_i ∘ z) + ε_i. Set a parent here to intervene."""
    parents = dags.adjacency(params["graph"]).T * concepts
    bend = jnp.tanh(jnp.diagonal(mlp(params["mask"], parents))) / 2
    return parents.sum(1) * (1 + bend) + exogenous


def _concepts(params: Params, exogenous: Array) -> tuple[Array, Array]:
    """After the causal layer, and after the mask layer."""
    concepts = exogenous @ dags.propagation(dags.adjacency(params["graph"]))
    return concepts, masked(params, concepts, exogenous)


def _decode(params: Params, concepts: Array) -> Array:
    return concepts * (1 + jnp.tanh(mlp(params["decoder"], concepts)) / 2)


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    return _decode(params, _concepts(params, network.change(params, code, view, edges))[1])


def loss(params: Params, row: Row, key: Array) -> Metrics:
    code, graph = network.encode(params, row.view), dags.adjacency(params["graph"])
    predicted, labels = network.change(params, code, row.view, row.causes), row.change
    spread = network.log_scale(dense(params["prior"], network.gather(code, row.view, row.causes)))
    shift, raw = jnp.split(mlp(params["encoder"], labels), 2)
    mean, own = labels - labels @ graph + shift, network.log_scale(raw - 1.5)
    concepts, rebuilt = _concepts(params, mean + jnp.exp(own) * jax.random.normal(key, own.shape))
    wrong = (((_decode(params, rebuilt) - labels) / _DEVIATION) ** 2).sum() / 2
    bound = wrong + network.gaussian_kl(mean, own, predicted, spread)
    # The conditional prior p(z | u), the mask on the concepts, and the mask on the labels.
    gaps = concepts - labels, rebuilt - concepts, labels - labels @ graph - predicted
    return {
        "bound": params["weight"] * (bound + (jnp.stack(gaps) ** 2).sum()),
        "sparsity": _SPARSITY * jnp.abs(graph).sum(),
        "change": network.miss(_decode(params, _concepts(params, predicted)[1]), row),
        **network.edge_costs(params, code, row),
    }


def cycles(params: Params) -> Array:
    return dags.polynomial_cycles(dags.adjacency(params["graph"]))


METHOD = Method(init, network.encode, change, loss, weights=(0.01, 0.1), constraint=cycles)
