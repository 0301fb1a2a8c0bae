"""Mapping a function over the places that need it, and over no others."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from hcrl.core.lanes import vmap_last

PyTree = Any


class Blocks(NamedTuple):
    """How many places are taken at once, and whether by `vmap_last`, which is slower to compile."""

    size: int
    is_vectorised: bool


def where_needed(
    function: Callable[..., PyTree], blocks: Blocks, params: PyTree, is_needed: Array, *rows: PyTree
) -> PyTree:
    """`function(params, *row)` at each place that `is_needed`, and zeros elsewhere.

    The leaves of `rows` begin with the axes of `is_needed`, any of which may have length 1. Under
    `vmap`, the needed places of the whole batch are packed together into `blocks`. `params`
    may not be mapped, and `function` may close over no traced value. There is no gradient.
    """
    once, mapper = jax.jit(function), vmap_last if blocks.is_vectorised else jax.vmap
    of_block = jax.jit(lambda params, *rows: mapper(partial(once, params))(*rows))

    @custom_vmap
    def mapped(params: PyTree, is_needed: Array, rows: PyTree) -> PyTree:
        size = blocks.size if blocks.is_vectorised else min(blocks.size, is_needed.size)
        return _in_blocks(partial(of_block, params), size, is_needed, rows)

    @mapped.def_vmap
    def _(size: int, is_mapped: PyTree, params: PyTree, *others: PyTree) -> tuple[PyTree, PyTree]:
        assert not any(jax.tree.leaves(is_mapped[0]))
        flags, rows = jax.tree.map(lambda x, on: x if on else x[None], others, tuple(is_mapped[1:]))
        found = mapped(params, jnp.broadcast_to(flags, (size, *flags.shape[1:])), rows)
        return found, jax.tree.map(lambda _: True, found)

    return mapped(params, is_needed, rows)


def _in_blocks(function: Callable[..., PyTree], block: int, flags: Array, rows: PyTree) -> PyTree:
    places = jnp.full(total := -(-flags.size // block) * block, flags.size)
    ranks = jnp.where(flags.ravel(), flags.cumsum() - 1, total)
    places = places.at[ranks].set(jnp.arange(flags.size), mode="drop")

    def at(own: Array, leaf: Array) -> Array:
        index, lengths = jnp.unravel_index(own, flags.shape), leaf.shape[: flags.ndim]
        flat = jnp.ravel_multi_index(index, lengths, mode="clip") if lengths else 0 * own
        return leaf.reshape(math.prod(lengths), *leaf.shape[flags.ndim :])[flat]

    def add_block(number: Array, found: PyTree) -> PyTree:
        own = jax.lax.dynamic_slice_in_dim(places, number * block, block)
        results = function(*jax.tree.map(partial(at, own), rows))
        return jax.tree.map(lambda x, new: x.at[own].set(new, mode="drop"), found, results)

    shapes = jax.eval_shape(function, *jax.tree.map(partial(at, places[:block]), rows))
    blank = jax.tree.map(lambda x: jnp.zeros((flags.size, *x.shape[1:]), x.dtype), shapes)
    found = jax.lax.fori_loop(0, -(-flags.sum() // block), add_block, blank)
    return jax.tree.map(lambda x: x.reshape(*flags.shape, *x.shape[1:]), found)
