"""Timing the loop's own training steps, with the `paper` preset on random data."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from hcrl.core.settings import Settings
from hcrl.data import Sequences
from hcrl.encoders.conv import ARCHITECTURE
from hcrl.encoders.reconstruction import autoencoder_trainer
from hcrl.hercules.config import make_config
from hcrl.hercules.growing import Given, Windows, level_settings, level_trainer
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.layout import Blocks, split_by_targets
from hcrl.metrics import time_per_step
from hcrl.training.devices import compute_dtype, cpu_options, memory_per_device
from hcrl.training.loop import Loop

_ROWS, _VARIABLES = 2048, 6
_REPEATS = 3


class Case(NamedTuple):
    """`loop(seeds, steps)` makes the training run."""

    name: str
    loop: Callable[[int, int], Loop]


def level_case(settings: Settings | None = None) -> Case:
    """A first level: 32 latents, 6 variables, batch 512, 4 flow layers and 8 noise draws."""
    config, rng = make_config("paper", settings), np.random.default_rng(0)
    latents = config.autoencoder.latents
    data = Sequences(rng.normal(size=(_ROWS, 1)), rng.random((_ROWS, _VARIABLES)) < 0.15)
    targets = np.asarray(data.targets, "f4")
    rows = Windows(targets, targets[:, None, :0], rng.standard_normal((_ROWS, 2, latents), "f4"))
    groups = [[(name,) for name in data.target_names]]

    def loop(seeds: int, steps: int) -> Loop:
        parent = split_by_targets(Blocks.whole(seeds, latents), groups, data)
        return Loop(
            partial(level_trainer, CITRIS, [], steps),
            rows,
            range(seeds),
            seed_data={},
            given=Given(parent._replace(settings=level_settings(config)), ()),
            steps=steps,
            batch_size=config.level.batch_size,
            compiler_options=cpu_options("long"),
        )

    return Case("level", loop)


def autoencoder_case(side: int, settings: Settings | None = None) -> Case:
    """The convolutional autoencoder with two residual blocks a stage, at batch 512."""
    config = make_config("paper", {"autoencoder.blocks": 2, **(settings or {})})
    section, shape = config.autoencoder, (side, side, 3)
    network = ARCHITECTURE.network(section, shape, section.latents, compute_dtype(config.precision))
    images = np.random.default_rng(0).integers(0, 256, (_ROWS, *shape), np.uint8)

    def loop(seeds: int, steps: int) -> Loop:
        return Loop(
            lambda used: autoencoder_trainer(network, section, steps, used),
            images,
            range(seeds),
            given=np.ones((seeds, section.latents), bool),
            steps=steps,
            batch_size=section.batch_size,
            init_rows=2,
            split_batch=True,
        )

    return Case(f"autoencoder {side}x{side}", loop)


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
    return time_per_step(lambda: jax.block_until_ready(call()), _REPEATS) / 1000


def matmul_rate() -> float:
    """Operations a second of a large product in the training type: one device, or all CPU cores."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), compute_dtype("auto"))
    product = jax.jit(jnp.matmul)
    return 2 * size**3 / _median_seconds(lambda: product(matrix, matrix))


@contextmanager
def stepper(loop: Loop) -> Iterator[Callable[[], Any]]:
    """A function that takes the loop's first chunk of steps once more."""
    carry, arguments = loop.init(), next(loop.inputs())

    def advance() -> None:
        nonlocal carry
        carry, _ = call(carry, [arguments], np.zeros(loop.placement.seeds, bool))

    with loop.placement.running(loop.advance().program.result()) as call:
        yield advance


def time_step(case: Case, seeds: int, rate: float, limit: float) -> dict[str, Any]:
    """One row of figures. Memory is what the compiled step needs on one device."""
    on_cpu = jax.default_backend() == "cpu"
    loop = case.loop(seeds, 1 if on_cpu else 100)
    start, placement = time.perf_counter(), loop.placement
    flops = count_flops(loop.traced().jaxpr.jaxpr) / loop.chunk * seeds / placement.in_program
    rate *= 1 if on_cpu else placement.at_once
    row = {"step": case.name, "seeds": seeds, "gflop": round(flops / 1e9, 1)}
    if flops / rate > limit:
        return row | {"skipped": f"over {limit:g} s a step"}
    compiled = loop.advance().program.result()
    row["compile_s"] = round(time.perf_counter() - start, 1)
    sizes: Any = compiled.memory_analysis()
    peak = sizes.temp_size_in_bytes + sizes.argument_size_in_bytes
    peak *= 1 if placement.is_batched else placement.at_once
    row["peak_mb"] = round(peak / 2**20)
    if peak > 0.8 * memory_per_device():
        return row | {"skipped": "out of memory"}
    with stepper(loop) as advance:
        seconds = _median_seconds(advance) / loop.chunk
    return row | {
        "ms": round(1e3 * seconds, 3),
        "ms_per_seed": round(1e3 * seconds / seeds, 3),
        "gflops": round(flops / seconds / 1e9),
        "of_matmul_rate": round(flops / seconds / rate, 2),
    }
