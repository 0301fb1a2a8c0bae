"""`hcrl bench`: speed and memory at the paper's size, on the devices at hand."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from hcrl.bench.cases import autoencoder_case, level_case
from hcrl.bench.end_to_end import generator_rates, time_to_quality
from hcrl.bench.routing import attention_curve, time_scene_step
from hcrl.bench.steps import matmul_rate, time_step
from hcrl.core.errors import InputError
from hcrl.training.devices import hardware

PARTS = ("level", "autoencoder", "generators", "quality", "routing")
_log = logging.getLogger("hcrl")


def measure(
    parts: Sequence[str] | None = None, seeds: Sequence[int] = (1, 5, 16), limit: float = 10.0
) -> dict[str, Any]:
    """Measure `parts`. Steps that would take over `limit` seconds, or all memory, are skipped."""
    parts = parts or PARTS
    if not seeds or min(seeds) < 1:
        raise InputError(f"--seeds is {list(seeds)}. Give counts of 1 or more, such as 1,5,16.")
    rate = matmul_rate()
    figures = {"hardware": hardware(), "jax": version("jax"), "matmul_gflops": round(rate / 1e9)}
    cases = {"level": [level_case()], "autoencoder": [autoencoder_case(32), autoencoder_case(64)]}
    steps = []
    for case in (case for part in parts for case in cases.get(part, ())):
        for count in seeds:
            _log.info("Timing %s with %d seed(s).", case.name, count)
            steps.append(time_step(case, count, rate, limit))
            _log.info("%s", steps[-1].get("skipped") or f"{steps[-1]['ms']} ms a step.")
    alone = [step.get("ms") for step in steps if (step["step"], step["seeds"]) == ("level", 1)]
    figures |= {"level_ms": alone[0] if alone else None, "steps": steps}
    if "generators" in parts:
        figures["generators"] = generator_rates()
    if "quality" in parts:
        figures["quality"] = [time_to_quality()]
    if "routing" in parts:
        figures |= {"scene_step": [time_scene_step()], "attention": attention_curve()}
    return figures
