"""The router's second half: the edges among the nodes that act on one target.

The two channels are fused under the conservation of causal flow (Eqs. 8-10).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from hcrl.dcnet.execution import Edges, Nodes, execute
from hcrl.dcnet.layers import Params, dense
from hcrl.dcnet.model import Model
from hcrl.dcnet.proposals import Proposals
from hcrl.dcnet.routing.attention import attend, weights_between
from hcrl.dcnet.routing.symbolic import symbolic_scores

Matrix = Float[Array, "node node"]
PULL = 0.5


def excess(weights: Matrix, capacity: Matrix, external: Float[Array, " node"]) -> Array:
    """Each node's outflow above its inflow and external input; Eq. 9, one-sidedly."""
    flow = weights * capacity
    return jnp.maximum(flow.sum(1) - flow.sum(0) - external, 0)


def fuse(
    symbolic: Matrix,
    neural: Matrix,
    allowed: Bool[Array, "node node"],
    capacity: Matrix,
    external: Float[Array, " node"],
    iterations: int = 3,
    blend: Float[ArrayLike, ""] = 0.5,
) -> Matrix:
    """Projected gradient descent on `excess`² + (1 - blend)|W - symbolic|² + blend|W - neural|².

    The flow on an edge is its weight times `capacity`. An edge that is not allowed stays exactly 0.
    The step is the inverse of a bound on the curvature, so that every iteration descends.
    """
    squares = jnp.where(allowed, capacity, 0) ** 2
    step = 1 / (4 * PULL + 4 * (squares.sum(0) + squares.sum(1)).max())
    middle = symbolic + blend * (neural - symbolic)
    weights = jnp.where(allowed, middle, 0)
    for _ in range(iterations):
        over = excess(weights, capacity, external)
        gradient = 2 * capacity * (over[:, None] - over) + 4 * PULL * (weights - middle)
        weights = jnp.where(allowed, jnp.clip(weights - step * gradient, 0, 1), 0)
    return weights


def with_scores(model: Model, params: Params) -> Params:
    """The parameters and the symbolic channel's scores, which no scene changes."""
    return params | {"scores": symbolic_scores(params["symbolic"], model.knowledge)}


def wire(model: Model, params: Params, nodes: Nodes, proposals: Proposals) -> Edges:
    """`params` come from `with_scores`. A node that does not fire has no say in any weight."""
    first, second = nodes.primitive[:, None], nodes.primitive[None]
    others = ~np.eye(len(nodes.active), dtype=bool)
    allowed = jnp.asarray(model.bank.feeds)[first, second] & others
    allowed &= nodes.active[:, None] & nodes.active
    # Feeding no other node is an option too, with a score of 0.
    affinity = jnp.where(allowed, jnp.exp(jnp.clip(params["scores"][first, second], -20, 20)), 0)
    symbolic = affinity / (1 + affinity.sum(1, keepdims=True))

    own = params["attention"]
    features = jnp.tanh(params["embeddings"] + dense(own["context"], proposals.context))
    queries, keys = jnp.split(dense(own["heads"], features), 2, axis=1)
    attention = attend(queries, keys, model.clusters)
    neural = weights_between(attention, model.clusters, jax.nn.sigmoid(own["gate"]), first, second)

    # Eq. 8: a node's entropy above the noise, times how far switching it on moves the target.
    entropy = jnp.log1p(nodes.variance / proposals.noise**2).mean(1) / 2
    strength = jnp.tanh(jnp.abs(nodes.effect).sum(1))
    capacity = jax.lax.stop_gradient(entropy * strength)[:, None] * allowed
    weights = fuse(symbolic, neural, allowed, capacity, 1.0 * nodes.active, blend=model.bank.blend)
    sender, receiver = np.nonzero(others)
    return Edges(jnp.asarray(sender), jnp.asarray(receiver), weights[sender, receiver])


def total_effect(model: Model, params: Params, nodes: Nodes, proposals: Proposals) -> Array:
    """Wire the nodes, execute the graph, and add up what it does to the target."""
    if not model.config.rounds:
        return nodes.effect.sum(0)
    edges = wire(model, params, nodes, proposals)
    return execute(params, nodes, edges, model.schema.groups, model.config.rounds).sum(0)
