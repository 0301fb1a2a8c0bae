"""Timing a training step, and counting its arithmetic."""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params

from hcrl.bench.cases import Case
from hcrl.training.devices import compute_dtype, memory_per_device

_REPEATS = 3


def count_flops(jaxpr: Jaxpr) -> float:
    """The operations of all matrix products and convolutions, two for a multiply-add.

    XLA's own count takes a loop's body once, however often it runs.
    """
    total = 0.0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        shapes = [getattr(var.aval, "shape", ()) for var in (*equation.invars, *equation.outvars)]
        if name == "dot_general":
            inner = math.prod(shapes[0][axis] for axis in params["dimension_numbers"][0][0])
            total += 2 * inner * math.prod(shapes[-1])
        elif name == "conv_general_dilated":
            inner = math.prod(shapes[1]) / shapes[1][params["dimension_numbers"].rhs_spec[0]]
            total += 2 * inner * math.prod(shapes[-1]) / math.prod(params["lhs_dilation"])
        times = params["mesh"].size if name == "shard_map" else params.get("length", 1)
        total += times * sum(map(count_flops, jaxprs_in_params(params)))
    return total


def _median_seconds(call: Callable[[], Any]) -> float:
    """After one call to warm up."""
    times = []
    for _ in range(_REPEATS + 1):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return sorted(times[1:])[_REPEATS // 2]


def matmul_rate() -> float:
    """Operations a second of a large product in the training type: one device, or all CPU cores."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), compute_dtype("auto"))
    product = jax.jit(jnp.matmul)
    return 2 * size**3 / _median_seconds(lambda: product(matrix, matrix))


def time_step(case: Case, seeds: int, rate: float, limit: float) -> dict[str, Any]:
    """One row of figures. Memory is what the compiled step needs on one device."""
    on_cpu = jax.default_backend() == "cpu"
    loop = case.loop(seeds, 1 if on_cpu else 100)
    carry, arguments = jax.eval_shape(loop.init), next(loop.inputs())
    start = time.perf_counter()
    traced = loop.advance.trace(carry, *arguments)
    placement = loop.placement
    flops = count_flops(traced.jaxpr.jaxpr) / loop.chunk * seeds / placement.padded
    rate *= 1 if on_cpu else placement.mesh.size
    row = {"step": case.name, "seeds": seeds, "gflop": round(flops / 1e9, 1)}
    if flops / rate > limit:
        return row | {"skipped": f"over {limit:g} s a step"}
    compiled = traced.lower().compile()
    row["compile_s"] = round(time.perf_counter() - start, 1)
    sizes = compiled.memory_analysis()
    peak = sizes.temp_size_in_bytes + sizes.argument_size_in_bytes
    row["peak_mb"] = round(peak / 2**20)
    if peak > 0.8 * memory_per_device():
        return row | {"skipped": "out of memory"}
    carry = loop.init()

    def advance() -> Any:
        nonlocal carry
        carry, metrics = compiled(carry, *arguments)
        return metrics

    seconds = _median_seconds(advance) / loop.chunk
    return row | {
        "ms": round(1e3 * seconds, 3),
        "ms_per_seed": round(1e3 * seconds / seeds, 3),
        "gflops": round(flops / seconds / 1e9),
        "of_matmul_rate": round(flops / seconds / rate, 2),
    }
