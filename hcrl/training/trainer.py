"""What can be trained: a pure `init` and `step` over pytrees."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

PyTree = Any
Metrics = dict[str, jax.Array]
# Pieces go through so many loops, which cores run side by side. Each has to be compiled.
_LOOPS = 2


class Trainer(NamedTuple):
    """`init(key, batch)` makes a state, and `step(state, batch, key)` advances it.

    `step` also returns scalar metrics, one of them named `loss`.
    """

    init: Callable[[jax.Array, PyTree], PyTree]
    step: Callable[[PyTree, PyTree, jax.Array], tuple[PyTree, Metrics]]


class State(NamedTuple):
    params: PyTree
    opt_state: optax.OptState


def minimise(
    init: Callable[[jax.Array, PyTree], PyTree],
    loss: Callable[[PyTree, PyTree, jax.Array], tuple[jax.Array, Metrics]],
    tx: optax.GradientTransformation,
    pieces: int = 1,
) -> Trainer:
    """Descend `loss(params, batch, key)`, which returns the loss and further metrics.

    A loss that is a mean over rows can be taken in `pieces` of the batch, one after another, so
    that a CPU finds each piece's activations in its cache.
    """
    whole = jax.value_and_grad(loss, has_aux=True)

    def in_pieces(params: PyTree, batch: PyTree, key: jax.Array) -> PyTree:
        def add(total: PyTree, piece: tuple[PyTree, jax.Array]) -> tuple[PyTree, PyTree]:
            values, grads = whole(params, *piece)
            return jax.tree.map(jnp.add, total, grads), values

        split = jax.tree.map(lambda x: x.reshape(pieces, len(x) // pieces, *x.shape[1:]), batch)
        zeros = jax.tree.map(jnp.zeros_like, params)
        every, count = (split, jax.random.split(key, pieces)), math.gcd(pieces, _LOOPS)
        parts = (jax.tree.map(itemgetter(slice(i, None, count)), every) for i in range(count))
        totals, values = zip(*(jax.lax.scan(add, zeros, part) for part in parts), strict=True)
        means = jax.tree.map(lambda *each: jnp.concatenate(each).mean(), *values)
        return means, jax.tree.map(lambda *each: sum(each) / pieces, *totals)

    def start(key: jax.Array, batch: PyTree) -> State:
        params = init(key, batch)
        return State(params, tx.init(params))

    def step(state: State, batch: PyTree, key: jax.Array) -> tuple[State, Metrics]:
        (value, metrics), grads = (in_pieces if pieces > 1 else whole)(state.params, batch, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(params, opt_state), {"loss": value, **metrics}

    return Trainer(start, step)
