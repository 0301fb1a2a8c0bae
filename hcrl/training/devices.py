"""This host's devices, and how programs are compiled for them."""

import gc
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

# On a CPU, data on the device is a second copy, and streaming costs next to nothing.
_CPU_ROOM = 2**28
# Each thread holds a piece of a job in memory, and XLA spreads a piece over cores too.
_MOST_THREADS = 8


def compute_dtype(precision: str) -> DTypeLike:
    """The type that hidden layers multiply in. "auto" is mixed precision on accelerators."""
    mixed = precision == "mixed" or (precision == "auto" and jax.default_backend() != "cpu")
    return jnp.bfloat16 if mixed else jnp.float32


# The CPU's fused sums crash on arrays of seven axes or more (jax-ml/jax#39257), and are slow over
# the few axes of space. These options of the compiler leave them out.
PLAIN_SUMS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


def cpu_options(
    runs: Literal["once", "briefly", "long"], *, keeps_barriers: bool = False
) -> dict[str, Any]:
    """Options under which a CPU compiles sooner. The user's `XLA_FLAGS` prevail.

    What `runs` long compiles in half the usual time, and what runs briefly in a quarter. Levels
    and dense networks run as fast with them, but not every program does, so measure first.
    With `keeps_barriers`, no loop is fused across an `optimization_barrier`.
    """
    if jax.default_backend() != "cpu":
        return {}
    options = PLAIN_SUMS | {
        "xla_backend_optimization_level": int(runs != "once"),
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_prefer_vector_width": 512,
    }
    if keeps_barriers:
        options["xla_disable_hlo_passes"] = "cse_barrier_expander"
    if runs != "long" and jax.__version_info__ < (0, 11):  # Later versions lack this one.
        options["xla_cpu_use_fusion_emitters"] = False
    return {
        key: each for key, each in options.items() if key not in os.environ.get("XLA_FLAGS", "")
    }


def exact_jit(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """`jit`, with float32 products that no accelerator shortens."""
    return jax.jit(jax.default_matmul_precision("highest")(function), **options)


def release_programs() -> None:
    """Free what has been compiled. A CPU maps memory for each program, and runs out of maps."""
    jax.clear_caches()
    gc.collect()


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_one_cpu() -> bool:
    """Whether JAX has a CPU alone, which the user has not split into several devices."""
    return jax.default_backend() == "cpu" and jax.local_device_count() == 1


def processors() -> int:
    """How many cores, or else devices, can each work on a seed."""
    return cores() if is_one_cpu() else jax.local_device_count()


def side_by_side(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`map`, on a CPU's threads."""
    if len(items) < 2 or not is_one_cpu():
        return list(map(function, items))
    with ThreadPoolExecutor(min(cores() + 1, _MOST_THREADS)) as pool:
        return list(pool.map(function, items))


def hardware() -> str:
    """This host's devices, in words."""
    if jax.default_backend() == "cpu":
        return f"{cores()} CPU core{'s' * (cores() > 1)}"
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"


def memory_per_device() -> int:
    """The bytes that one device offers. CPU devices divide the host's memory between them."""
    devices = jax.local_devices()
    if limit := (devices[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // len(devices)


def room_for_data() -> int:
    """The bytes of training data to keep on a device. More than that is streamed."""
    return _CPU_ROOM if jax.default_backend() == "cpu" else memory_per_device() // 3
