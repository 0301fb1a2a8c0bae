"""Spreading work over this host's devices: many seeds by seed, and a lone one by batch."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
from jax.typing import DTypeLike

from hcrl.training.trainer import PyTree

_AXIS = "devices"
# On a CPU, data on the device is a second copy, and streaming costs next to nothing.
_CPU_ROOM = 2**28


def compute_dtype(precision: str) -> DTypeLike:
    """The type that hidden layers multiply in. "auto" is mixed precision on accelerators."""
    mixed = precision == "mixed" or (precision == "auto" and jax.default_backend() != "cpu")
    return jnp.bfloat16 if mixed else jnp.float32


# The CPU's fused sums crash on arrays of seven axes or more (jax-ml/jax#39257), and are slow over
# the few axes of space. These options of the compiler leave them out.
PLAIN_SUMS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


def cpu_options(*, runs_once: bool = False) -> dict[str, Any]:
    """Options under which a CPU compiles in half the time. The user's `XLA_FLAGS` prevail.

    Levels and dense autoencoders run as fast with them, but not every step does, so measure
    first. For what `runs_once`, compiling is quicker still.
    """
    if jax.default_backend() != "cpu":
        return {}
    options = PLAIN_SUMS | {
        "xla_backend_optimization_level": int(not runs_once),
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_prefer_vector_width": 512,
    }
    if runs_once and jax.__version_info__ < (0, 11):  # Later versions lack this one.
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


def split_cpu() -> None:
    """Make each CPU core a device, unless the user chose a number or JAX is already running.

    The networks are too small to gain from threads within a step, but seeds run side by side.
    """
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and "JAX_NUM_CPU_DEVICES" not in os.environ:
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", cores())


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


class Placement:
    """Where the seeds of one training run live.

    Seeds are padded, with copies of the last, to a multiple of the devices in use.
    """

    def __init__(self, seeds: int, batch_size: int, *, split_batch: bool) -> None:
        devices = jax.local_devices()
        self.seeds = seeds
        self.by_batch = split_batch and seeds == 1 and batch_size % len(devices) == 0
        each = -(-seeds // len(devices))
        used = len(devices) if self.by_batch else -(-seeds // each)
        self.padded = 1 if self.by_batch else each * used
        self.mesh = Mesh(np.array(devices[:used]), (_AXIS,))

    def per_seed(self, tree: PyTree) -> PyTree:
        """Put leaves [seeds, ...] on the devices."""
        index = np.minimum(np.arange(self.padded), self.seeds - 1)
        spec = P() if self.by_batch else P(_AXIS)
        padded = tree if self.padded == self.seeds else jax.tree.map(lambda x: x[index], tree)
        return jax.device_put(padded, NamedSharding(self.mesh, spec))

    def shared(self, tree: PyTree) -> PyTree:
        """Put a copy on each device."""
        return jax.device_put(tree, NamedSharding(self.mesh, P()))

    def fetch(self, tree: PyTree) -> PyTree:
        """Copy leaves [padded seeds, ...] to the host, without the padding."""
        return jax.tree.map(lambda x: np.array(x[: self.seeds]), jax.device_get(tree))

    def batch(self, batch: PyTree) -> PyTree:
        """Under `jit`, split a lone seed's batch between the devices."""
        if not self.by_batch:
            return batch
        return jax.lax.with_sharding_constraint(batch, NamedSharding(self.mesh, P(_AXIS)))

    def over_seeds(self, function: Callable[..., PyTree], **options: Any) -> jax.stages.Wrapped:
        """Map `function(state, own, shared)` over the seed axis of its first two arguments."""
        mapped = jax.vmap(function, in_axes=(0, 0, None))
        if self.mesh.size > 1 and not self.by_batch:
            specs = P(_AXIS), P(_AXIS), P()
            mapped = jax.shard_map(
                mapped, mesh=self.mesh, in_specs=specs, out_specs=P(_AXIS), check_vma=False
            )
        spec = P() if self.by_batch else P(_AXIS)
        shardings = NamedSharding(self.mesh, spec)
        return exact_jit(mapped, donate_argnums=0, out_shardings=shardings, **options)
