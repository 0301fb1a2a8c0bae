"""`hcrl bench`: speed and memory at the paper's size, on the devices at hand."""

import logging
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hcrl.bench.jobs import USUAL, time_jobs
from hcrl.bench.routing import attention_curve, time_scene_step
from hcrl.bench.steps import autoencoder_case, level_case, matmul_rate, time_step
from hcrl.core.errors import InputError
from hcrl.data.worlds import generate
from hcrl.data.worlds.config import SCENES, WORLDS
from hcrl.hercules.evaluation import evaluate
from hcrl.hercules.fitting import fit
from hcrl.training.devices import hardware

PARTS = ("level", "autoencoder", "generators", "quality", "routing")
_log = logging.getLogger("hcrl")
_FRAMES, _SCENE_FRAMES = 100_000, 20_000


def measure(
    parts: Sequence[str] | None = None,
    seeds: Sequence[int] = (1, 5, 16),
    limit: float = 10.0,
    jobs: Sequence[str] | None = None,
    scales: Sequence[float] | None = None,
    run: Path | None = None,
) -> dict[str, Any]:
    """Measure `parts`. Steps that would take over `limit` seconds, or all memory, are skipped.

    The part "jobs" takes long, and is measured only if it is named. `time_jobs` has its arguments.
    """
    parts = parts or PARTS
    if (jobs or scales or run) and "jobs" not in parts:
        raise InputError("--job, --scale and --run go with --only jobs. Add that.")
    if not seeds or min(seeds) < 1:
        raise InputError(f"--seeds is {list(seeds)}. Give counts of 1 or more, such as 1,5,16.")
    # These come first: once this process has used an accelerator, no other can.
    whole = time_jobs(jobs or tuple(USUAL), scales or (1, 10), run=run) if "jobs" in parts else []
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
    return figures | ({"jobs": whole} if whole else {})


def generator_rates() -> list[dict[str, Any]]:
    """Each world's time to compile and make a sequence, and test sets that the rate leaves out."""
    rows = []
    for world in WORLDS:
        frames, start = _SCENE_FRAMES if world in SCENES else _FRAMES, time.perf_counter()
        generate(world, levels="single", frames=frames)
        seconds = time.perf_counter() - start
        rate = round(frames / seconds)
        rows.append(
            {"world": world, "frames": frames, "seconds": round(seconds, 1), "frames_per_s": rate}
        )
    return rows


def time_to_quality() -> dict[str, Any]:
    """Generate Voronoi and fit two levels with the `quick` preset, then score the result.

    Training runs its fixed length: the score says whether the target was met, and never stops it.
    """
    frames, seeds, target = (
        (12_000, 3, 0.95) if jax.default_backend() == "cpu" else (_FRAMES, 5, 0.97)
    )
    start = time.perf_counter()
    world = generate("voronoi", frames=frames)
    run = fit(world.levels, seeds=seeds)
    seconds = time.perf_counter() - start
    scores = evaluate(run, world.test)["r2_diag"]
    return {
        "frames_per_level": frames,
        "seeds": seeds,
        "seconds": round(seconds),
        "r2_diag": np.round(scores, 3).tolist(),
        "target": target,
        "reached": bool(np.mean(scores) >= target),
    }
