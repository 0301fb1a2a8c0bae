"""Fine data recorded as `advise` says, against the same number of uniform interventions."""

from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments.joined.systems import fitted, long, true_scores, world

SIZES, GOAL = (200, 280, 400, 560, 800, 1100, 1600), 0.9
ADVISED, UNIFORM = "advised", "uniform"


def curve(policy: str, system: str, cache: Path) -> pd.DataFrame:
    """Both policies intervene on at most one variable a step, and share the system's noise."""
    truth, run = world(system), fitted(system, cache, levels=1)
    names, advice = truth.system.names, hcrl.advise(run, truth.levels[0])
    shares = np.full(len(names), 1 / (len(names) + 1))
    if policy == ADVISED:
        shares = np.array([advice.shares.get(name, 0.0) for name in names])
    drawn = np.searchsorted(shares.cumsum(), np.random.default_rng(0).random(max(SIZES) + 1))
    data, parts = truth.system.scheduled(drawn[:, None] == np.arange(len(names)), 0), []
    for size in SIZES:
        refined = hcrl.refine(run, data.take(slice(size + 1)), progress=False)
        parts.append(true_scores(refined, truth.test).assign(steps=size))
    lines = long(pd.concat(parts), "steps")
    asked = pd.DataFrame([{"seed": -1, "metric": "advised_steps", "value": advice.steps}])
    return pd.concat([lines, asked]) if policy == ADVISED else lines
