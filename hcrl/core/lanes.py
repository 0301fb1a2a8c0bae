"""`vmap` that keeps the batch along the last axis of every array in between.

A CPU vectorises along the last axis. A model of bodies has two or three values there, so under
`jax.vmap`, which puts the batch first, most of its work is scalar. This one replays the traced
function with one more axis at the end. An operation that has no rule here goes through `jax.vmap`.

XLA cannot vectorise a loop into which it has fused a join, a lookup or a long reduction. Barriers
keep those apart, under `cpu_options(keeps_barriers=True)`. They change no result.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

PyTree = Any
# A loop is vectorised across a reduction of up to so many terms. Choosing among so many values
# then costs less than looking one up.
_FEW_TERMS, _FEW_CHOICES = 12, 64
_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "rem", "max", "min", "clamp", "select_n"),
    *("and", "or", "eq", "ne", "lt", "le", "gt", "ge"),
}
# These name their axes by number, and none of those changes.
_JOINS, _CUTS = {"concatenate", "stack"}, {"split", "squeeze", "unstack"}
_LOOKUPS = {"gather", "dynamic_slice", "dynamic_update_slice", "scatter", "scatter-add", "top_k"}
_REDUCTIONS = {
    "reduce_sum": lax.reduce_sum,
    "reduce_max": lax.reduce_max,
    "reduce_min": lax.reduce_min,
    "reduce_and": lax.reduce_and,
    "reduce_or": lax.reduce_or,
}
_apart = lax.optimization_barrier


class _Value(NamedTuple):
    array: Any
    is_batched: bool

    def whole(self, size: int) -> Array:
        x = jnp.asarray(self.array)
        return x if self.is_batched else jnp.broadcast_to(x[..., None], (*x.shape, size))


def vmap_last(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Like `jax.vmap(function)`: arguments and results have the batch first."""

    def mapped(*arguments: PyTree) -> PyTree:
        size = len((leaves := jax.tree.leaves(arguments))[0])
        one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arguments)
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*one)
        results = _replay(
            size, traced, [_Value(_apart(jnp.moveaxis(x, 0, -1)), True) for x in leaves]
        )
        first = [jnp.moveaxis(_apart(each.whole(size)), -1, 0) for each in results]
        return jax.tree.unflatten(jax.tree.structure(shapes), first)

    return mapped


def _replay(size: int, traced: ClosedJaxpr, arguments: Sequence[_Value]) -> list[_Value]:
    jaxpr, constants = traced.jaxpr, [_Value(each, False) for each in traced.consts]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> _Value:
        return _Value(variable.val, False) if isinstance(variable, Literal) else known[variable]

    for equation in jaxpr.eqns:
        results = _apply(size, equation, list(map(read, equation.invars)))
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(size: int, equation: JaxprEqn, values: list[_Value]) -> list[_Value]:
    name, bind = equation.primitive.name, partial(_bind, equation)
    arrays, axes = [x.array for x in values], [-1 if x.is_batched else None for x in values]
    if not any(axes):
        return [_Value(each, False) for each in bind(*arrays)]
    if name == "jit":
        return _replay(size, equation.params["jaxpr"], values)
    found = list[Array]()
    if name in _ELEMENTWISE:
        found = bind(*jnp.broadcast_arrays(*(each.whole(size) for each in values)))
    elif name in _JOINS:
        found = _apart(bind(*(_apart(each.whole(size)) for each in values)))
    elif name in _CUTS:
        found = bind(*arrays)
    elif name in _REDUCTIONS:
        found = [_reduced(_REDUCTIONS[name], _apart(arrays[0]), equation.params["axes"])]
    elif name == "scan":
        found = _scan(size, equation, values)
    elif name in _RULES:
        found = _RULES[name](size, *values, **equation.params)
    if not found:
        kept = _apart if name in _LOOKUPS else list
        found = kept(jax.vmap(bind, axes, -1)(*kept(arrays)))
    return [_Value(each, True) for each in found]


def _bind(equation: JaxprEqn, *arrays: Array) -> list[Array]:
    primitive = equation.primitive
    with equation.ctx.manager:
        found = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
    return found if primitive.multiple_results else [found]


def _reduced(reduction: Callable[..., Array], x: Array, axes: Sequence[int]) -> Array:
    """A few terms at a time."""
    for axis in sorted(axes, reverse=True):
        while (length := x.shape[axis]) > _FEW_TERMS:
            if (terms := max(n for n in range(1, _FEW_TERMS + 1) if length % n == 0)) == 1:
                break
            shape = *x.shape[:axis], terms, length // terms, *x.shape[axis + 1 :]
            x = _apart(reduction(x.reshape(shape), [axis]))
        x = _apart(reduction(x, [axis]))
    return x


def _argmax(_: int, x: _Value, *, axes: tuple, index_dtype: Any) -> list[Array]:
    """The first place of the largest value. NaN counts as that."""
    values = _apart(x.array)
    if values.shape[axes[0]] <= _FEW_TERMS:
        return [lax.argmax(values, axes[0], index_dtype)]
    largest = jnp.expand_dims(_reduced(lax.reduce_max, values, axes), axes)
    places = lax.broadcasted_iota(index_dtype, values.shape, axes[0])
    places = jnp.where((values == largest) | jnp.isnan(values), places, values.shape[axes[0]])
    return [_reduced(lax.reduce_min, places, axes)]


def _chosen(x: Array, axis: int, index: Array) -> Array:
    """Along `axis`, which the result keeps with length 1. `index` has the rank of `x`."""
    is_chosen = lax.broadcasted_iota(index.dtype, x.shape, axis) == index.clip(0, x.shape[axis] - 1)
    reduction = lax.reduce_or if x.dtype == bool else lax.reduce_sum
    return jnp.expand_dims(
        _reduced(reduction, jnp.where(is_chosen, x, jnp.zeros((), x.dtype)), [axis]), axis
    )


def _dynamic_slice(size: int, x: _Value, *starts: _Value, slice_sizes: tuple) -> list[Array]:
    found = _apart(x.whole(size))
    cut = [axis for axis, length in enumerate(slice_sizes) if length != found.shape[axis]]
    if any(slice_sizes[axis] != 1 or found.shape[axis] > _FEW_CHOICES for axis in cut):
        return []
    for axis in cut:
        found = _chosen(found, axis, starts[axis].whole(size))
    return [found]


def _broadcast(size: int, x: _Value, *, shape: tuple, **more: Any) -> list[Array]:
    kept = *more["broadcast_dimensions"], len(shape)
    return [lax.broadcast_in_dim(x.array, (*shape, size), kept)]


def _reshape(size: int, x: _Value, *, new_sizes: tuple, dimensions: Any, **_: Any) -> list[Array]:
    return [] if dimensions else [x.array.reshape(*new_sizes, size)]


def _transpose(_: int, x: _Value, *, permutation: tuple) -> list[Array]:
    return [lax.transpose(x.array, (*permutation, len(permutation)))]


def _slice(size: int, x: _Value, *, strides: tuple | None, **ends: tuple) -> list[Array]:
    first, last = (*ends["start_indices"], 0), (*ends["limit_indices"], size)
    return [lax.slice(x.array, first, last, (*strides, 1) if strides else None)]


def _pad(_: int, x: _Value, fill: _Value, *, padding_config: tuple) -> list[Array]:
    widths = *padding_config, (0, 0, 0)
    return [] if fill.is_batched else [_apart(lax.pad(x.array, fill.array, widths))]


def _gather(
    size: int, x: _Value, index: _Value, *, dimension_numbers: Any, slice_sizes: tuple, **more: Any
) -> list[Array]:
    kept, cut = dimension_numbers.offset_dims, dimension_numbers.start_index_map
    places = index.array.ndim - 1 - index.is_batched
    if not index.is_batched:
        numbers = dimension_numbers._replace(offset_dims=(*kept, len(kept) + places))
        return [
            _apart(lax.gather(_apart(x.array), index.array, numbers, (*slice_sizes, size), **more))
        ]
    shape = jnp.shape(x.array)[: len(slice_sizes)]
    is_plain = slice_sizes == tuple(1 if axis in cut else n for axis, n in enumerate(shape))
    is_plain &= more["mode"] != lax.GatherScatterMode.FILL_OR_DROP
    if (
        dimension_numbers.operand_batching_dims
        or not is_plain
        or max(shape[i] for i in cut) > _FEW_CHOICES
    ):
        return []
    found = _apart(x.array) if x.is_batched else x.whole(size)
    found = jnp.broadcast_to(found, (*index.array.shape[:places], *found.shape))
    for column, axis in enumerate(cut):
        own = jnp.expand_dims(_apart(index.array[..., column, :]), range(places, found.ndim - 1))
        found = _chosen(found, places + axis, own)
    found = found.squeeze([places + axis for axis in dimension_numbers.collapsed_slice_dims])
    return [jnp.moveaxis(found, range(places, places + len(kept)), kept)]


def _dot(size: int, a: _Value, b: _Value, *, dimension_numbers: Any, **more: Any) -> list[Array]:
    """Weights go on the left. A short sum is written out, which costs less than a call."""
    if a.array.dtype == bool:
        return []
    (summed_a, summed_b), (paired_a, paired_b) = dimension_numbers
    precision, dtype = more["precision"], more["preferred_element_type"]
    # Axes are named by their place in `a`, and those of `b` alone follow.
    left = list(range(jnp.ndim(a.array) - a.is_batched))
    right = [len(left) + axis for axis in range(jnp.ndim(b.array) - b.is_batched)]
    for i, j in zip((*summed_a, *paired_a), (*summed_b, *paired_b), strict=True):
        right[j] = i
    of_a, of_b = [i for i in left if i not in right], [j for j in right if j not in left]
    result, terms = [*paired_a, *of_a, *of_b], math.prod(a.array.shape[i] for i in summed_a)

    def aligned(value: _Value, names: list[int]) -> Array:
        order = [*summed_a, *result]
        x = jnp.expand_dims(
            _apart(value.array) if value.is_batched else value.whole(size),
            range(len(names), len(order)),
        )
        names = [*names, *(name for name in order if name not in names)]
        return x.transpose(*map(names.index, order), len(order)).astype(dtype or x.dtype)

    if terms <= _FEW_TERMS or paired_a or (a.is_batched and b.is_batched):
        products = aligned(a, left) * aligned(b, right)
        return [_reduced(lax.reduce_sum, products, range(len(summed_a)))]
    # One plain product, of weights [output, term] and values [term, all else].
    (fixed, by_weights), (batched, by_x) = sorted(
        [(a, summed_a), (b, summed_b)], key=lambda e: e[0].is_batched
    )
    weights = jnp.moveaxis(fixed.array, by_weights, range(-len(by_weights), 0))
    x = _apart(jnp.moveaxis(batched.array, by_x, range(len(by_x))))
    found = lax.dot(
        weights.reshape(-1, terms),
        x.reshape(terms, -1),
        precision=precision,
        preferred_element_type=dtype,
    )
    found = _apart(found.reshape(*weights.shape[: -len(by_weights)], *x.shape[len(by_x) :]))
    order = [*of_a, *of_b] if b.is_batched else [*of_b, *of_a]
    return [found.transpose(*map(order.index, result), len(result))]


def _scan(size: int, equation: JaxprEqn, values: list[_Value]) -> list[Array]:
    """The carries are found by rank, since versions of JAX name their number differently."""
    jaxpr, more = equation.params["jaxpr"], equation.params

    def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.ndim for a, b in zip(outer, inner, strict=True))

    end = unstacked(equation.invars, jaxpr.in_avals)
    start = end - unstacked(equation.outvars, jaxpr.out_avals)
    fixed, first, steps = values[:start], values[start:end], values[end:]

    def step(carry: list[Array], own: list[Array]) -> tuple[list[Array], list[Array]]:
        now = [each._replace(array=x) for each, x in zip(steps, own, strict=True)]
        found = _replay(size, jaxpr, [*fixed, *(_Value(x, True) for x in carry), *now])
        arrays = [each.whole(size) for each in found]
        return arrays[: len(carry)], arrays[len(carry) :]

    arrays = [each.whole(size) for each in first], [each.array for each in steps]
    last, stacked = lax.scan(step, *arrays, more["length"], more["reverse"], more["unroll"])
    return [*last, *stacked]


# A rule gives no results where it does not apply.
_RULES: dict[str, Callable[..., list[Array]]] = {
    "argmax": _argmax,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "pad": _pad,
    "gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "dot_general": _dot,
}
