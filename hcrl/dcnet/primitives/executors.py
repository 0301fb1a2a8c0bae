"""The four families of executor (Definition 5). Each turns a pair's embedding into a code.

A primitive reads its logit, gains and uncertainty off its family's code with a row of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp, normal
from hcrl.dcnet.scenes.schema import HISTORY

_STATES, _HEADS = 4, 2


class Family(NamedTuple):
    """`init(rng, units, code, changes)`, `apply(params, embedding, changes)`, a gain's link."""

    init: Callable[[Rng, int, int, int], Params]
    apply: Callable[[Params, Array, Array], Array]
    link: Callable[[Array, Array], Array]


def _one_layer(rng: Rng, units: int, code: int, _: int) -> Params:
    return init_dense(rng, units, code, 1.4)


def _physical(params: Params, embedding: Array, _: Array) -> Array:
    """A physics-informed network: it scales directions that carry the symmetries and masses."""
    return jax.nn.silu(dense(params, embedding))


def _functional(params: Params, embedding: Array, _: Array) -> Array:
    """Small state machines side by side: the code is the next state of each, as probabilities."""
    logits = dense(params, embedding).reshape(-1, _STATES)
    return _STATES / 2 * jax.nn.softmax(logits).ravel()


def _init_event(rng: Rng, units: int, code: int, changes: int) -> Params:
    return {
        "query": init_dense(rng, units, code),
        "tokens": init_dense(rng, changes, 2 * code),
        "lags": normal(rng, (HISTORY, 2 * code), 0.5),
        "out": init_mlp(rng, (code, code, code)),
    }


def _event(params: Params, embedding: Array, changes: Array) -> Array:
    """A transformer block in which the present attends to the last steps' changes."""
    query = dense(params["query"], embedding)
    tokens = (dense(params["tokens"], changes) + params["lags"]).reshape(HISTORY, 2, _HEADS, -1)
    scores = (tokens[:, 0] * query.reshape(_HEADS, -1)).sum(-1) / tokens.shape[-1] ** 0.5
    present = query + (jax.nn.softmax(scores, 0)[..., None] * tokens[:, 1]).sum(0).ravel()
    return 0.5 * (present + mlp(params["out"], present))


def _init_rule(rng: Rng, units: int, code: int, _: int) -> Params:
    members = normal(rng, (2 * code, code), 1.5) - 4.5
    return {"predicates": init_dense(rng, units, code, 2.0), "members": members}


def _rule(params: Params, embedding: Array, _: Array) -> Array:
    """Product logic: each clause is a conjunction of learnt predicates or their negations."""
    logits = dense(params["predicates"], embedding)
    literals = jax.nn.log_sigmoid(jnp.concatenate([logits, -logits]))
    return 3 * jnp.exp(literals @ jax.nn.sigmoid(params["members"]) / 2)


def _free(first: Array, learnt: Array) -> Array:
    return first + learnt


def _whether(first: Array, learnt: Array) -> Array:
    """On counts, a law either moves a feature in full or leaves it."""
    return first * jax.nn.sigmoid(3 * learnt)


FAMILIES = {
    "physical": Family(_one_layer, _physical, _free),
    "functional": Family(_one_layer, _functional, _whether),
    "event": Family(_init_event, _event, _whether),
    "rule": Family(_init_rule, _rule, _whether),
}
