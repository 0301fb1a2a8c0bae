"""The symbolic channel (Eqs. 1-5): how well one primitive may feed another."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp, normal
from hcrl.dcnet.routing.knowledge import Knowledge

_WIDTH = 16


def init_symbolic(rng: Rng, knowledge: Knowledge) -> Params:
    entities, relations = knowledge.triples[:, ::2].max() + 1, knowledge.triples[:, 1].max() + 1
    return {
        "entities": normal(rng, (entities, _WIDTH)),
        "relations": normal(rng, (relations + 1, _WIDTH)),
        "mix": normal(rng, (4, _WIDTH, _WIDTH), _WIDTH**-0.5),
        "score": init_mlp(rng, (3, _WIDTH, 1), 0.3),
    }


def compgcn(params: Params, triples: np.ndarray) -> tuple[Array, Array]:
    """One CompGCN layer, composing by product. The last relation is an entity's loop to itself."""
    entities, relations, (head, relation, tail) = params["entities"], params["relations"], triples.T
    forward, backward, loop, on_relations = params["mix"]

    def heard(sender: np.ndarray, receiver: np.ndarray) -> Array:
        total = jax.ops.segment_sum(entities[sender] * relations[relation], receiver, len(entities))
        return total / jnp.maximum(jnp.bincount(receiver, length=len(entities)), 1)[:, None]

    mixed = heard(head, tail) @ forward + heard(tail, head) @ backward
    return jnp.tanh(mixed + (entities * relations[-1]) @ loop), relations @ on_relations


def symbolic_scores(params: Params, knowledge: Knowledge) -> Float[Array, "primitive primitive"]:
    """The logits of Eq. 1. Their softmax is taken over the nodes that fire."""
    entities, relations = compgcn(params, knowledge.triples)
    own = entities[: len(knowledge.subsumption)]
    consistency = jnp.tanh((own * relations[-1]) @ own.T)
    features = jnp.stack([knowledge.subsumption, consistency, knowledge.entailment], -1)
    return mlp(params["score"], features)[..., 0]
