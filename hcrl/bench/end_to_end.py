"""Whole jobs by the wall clock, compilation included."""

import time
from typing import Any

import jax
import numpy as np

from hcrl.data.worlds import generate
from hcrl.data.worlds.config import SCENES, WORLDS
from hcrl.hercules.evaluation import evaluate
from hcrl.hercules.fitting import fit

_FRAMES, _SCENE_FRAMES = 100_000, 20_000


def generator_rates() -> list[dict[str, Any]]:
    """Each world's time for a sequence and its test sets, which the rate does not count."""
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
