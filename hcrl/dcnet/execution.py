"""The causal execution graph and its message passing (Definitions 9-10)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp

CAUSAL_THRESHOLD = 0.1
_HIDDEN = 16


class Nodes(NamedTuple):
    """Primitives bound to a source, for one target. Leaves [node, ...]; unused slots are inactive.

    `effect` is on each changing value, and `variance` that of each value of a group.
    """

    source: Array
    primitive: Array
    active: Array
    effect: Array
    variance: Array

    @property
    def is_full(self) -> Array:
        """Whether every slot is taken, so that a further node may have been left out."""
        return self.active.all(-1)

    def are_of(self, primitive: int) -> np.ndarray:
        """Which nodes are firings of that primitive."""
        return np.asarray(self.active & (self.primitive == primitive))

    def firings(self) -> list[tuple[int, ...]]:
        """The step, primitive, source and target of each node, from leaves [step, target, node]."""
        step, target, _ = fired = np.nonzero(self.active)
        columns = step, self.primitive[fired], self.source[fired], target
        return list(map(tuple, np.stack(columns, 1).tolist()))


class Edges(NamedTuple):
    """Leaves [edge]. Above the threshold an edge is causal, below it data-flow, and at 0 absent."""

    sender: Array
    receiver: Array
    weight: Array


def init_messages(rng: Rng, embedding: int, groups: int) -> Params:
    network = init_mlp(rng, (3 * groups + _HIDDEN, _HIDDEN, 2 * groups), 0.0)
    return {"network": network, "ends": init_mlp(rng, (embedding, 2 * _HIDDEN))}


def execute(params: Params, nodes: Nodes, edges: Edges, groups: np.ndarray, rounds: int) -> Array:
    """Each node's effect after Eqs. 11-13, at a cost linear in the edges.

    A node's state is its effect. A data message adds a multiple of the sender's effect, and a
    causal one scales the receiver's, so both respect the symmetries of space.
    """
    ends = mlp(params["messages"]["ends"], params["embeddings"])[nodes.primitive]
    pairing = ends[edges.sender, :_HIDDEN] + ends[edges.receiver, _HIDDEN:]
    is_causal = edges.weight > CAUSAL_THRESHOLD
    is_data = (edges.weight > 0) & ~is_causal
    state = nodes.effect * nodes.active[:, None]
    for _ in range(rounds):
        sent, held = state[edges.sender], state[edges.receiver]
        products = jnp.stack([sent * sent, sent * held, held * held], 1) @ groups.T
        inputs = jnp.concatenate([jnp.tanh(products).reshape(len(sent), -1), pairing], 1)
        message, cause = jnp.split(mlp(params["messages"]["network"], inputs), 2, axis=1)
        data = is_data[:, None] * (message @ groups) * sent
        causal = (is_causal * edges.weight)[:, None] * (cause @ groups)
        total = jax.ops.segment_sum(jnp.stack([data, causal], 1), edges.receiver, len(state))
        state = nodes.active[:, None] * (state * (1 + 2 * total[:, 1]) + total[:, 0])
    return state
