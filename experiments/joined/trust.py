"""The diagnosis against the truth: runs of mixed quality, broken data, and real sensors."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hcrl
from experiments.joined.systems import fitted, long, relearnt, true_scores, world

GOOD = "default"
_COLD = {"level.warm_start": False}
# One level on the default run's autoencoder: its settings, and how many rows it learns from.
_WORSE: dict[str, tuple[dict[str, Any], int | None]] = {
    "300 rows": ({}, 300),
    "100 steps": ({"level.steps": 100}, None),
    "cold start, 100 steps": (_COLD | {"level.steps": 100}, None),
    "cold start, 500 steps": (_COLD | {"level.steps": 500}, None),
}
_HASTY = (
    "hasty autoencoder",
    {"autoencoder.latents": 6, "autoencoder.steps": 100, "level.steps": 100},
)
RECIPES = (GOOD, *_WORSE, _HASTY[0])
SETTINGS = _WORSE, _HASTY
_TUNNEL, _FACTORS = Path("examples/light_tunnel"), "red,green,blue,pol_1,pol_2"


def _shuffled_rows(data: hcrl.Sequences, order: np.ndarray) -> hcrl.Sequences:
    return replace(data.take(order), episodes=None)


def _moved(rows: Callable[[np.ndarray], np.ndarray]) -> Callable[..., hcrl.Sequences]:
    return lambda data, order: replace(data, targets=np.asarray(data.targets)[rows(order)])


# What breaks the data, given a random order of its rows, and the finding that should follow.
FAULTS: dict[str, tuple[Callable[..., hcrl.Sequences], str]] = {
    "shuffled targets": (_moved(lambda order: order), "unrelated_targets"),
    "targets a row early": (_moved(lambda order: np.roll(np.sort(order), -1)), "shifted_targets"),
    "targets a row late": (_moved(lambda order: np.roll(np.sort(order), 1)), "shifted_targets"),
    "shuffled rows": (_shuffled_rows, "no_time_dependence"),
}


def quality(recipe: str, system: str, cache: Path) -> pd.DataFrame:
    """Each seed is diagnosed alone, on the data that it learnt from."""
    truth, run = world(system), fitted(system, cache)
    data = truth.levels[-1]
    if recipe in _WORSE:
        settings, rows = _WORSE[recipe]
        run = relearnt(run, data := data.take(slice(rows)), settings)
    elif recipe != GOOD:
        run = hcrl.fit(data, settings=_HASTY[1], progress=False)
    found = [hcrl.diagnose(run.pick(seed), data) for seed in run.seeds]
    verdicts = {"score": [each.scores[0] for each in found], "ok": [each.ok for each in found]}
    return long(true_scores(run, truth.test).assign(**verdicts))


def fault(name: str, system: str, cache: Path) -> pd.DataFrame:
    """A level learns from the broken data, as a user's would, and is then diagnosed on it."""
    (breaks, code), data = FAULTS[name], world(system).levels[-1]
    data = breaks(data, np.random.default_rng(0).permutation(len(data)))
    run = relearnt(fitted(system, cache), data, {"level.steps": 500})
    found = [hcrl.diagnose(run.pick(seed), data) for seed in run.seeds]
    named = [code in (finding.code for finding in each.findings) for each in found]
    return long(pd.DataFrame({"seed": run.seeds, "ok": [x.ok for x in found], "named": named}))


def tunnel(system: str, cache: Path) -> pd.DataFrame:
    coarse, fine, test = (
        hcrl.load(_TUNNEL / f"{name}.csv", factors=_FACTORS) for name in ("coarse", "fine", "test")
    )
    run = hcrl.fit([coarse, fine], out=cache / system)
    true = np.diagonal(hcrl.evaluate(run, test)["r2"], axis1=1, axis2=2)
    rows = [
        {"seed": seed, "variable": each.name, "r2_diag": r2}
        | {key: getattr(each, key) for key in ("ok", "response", "leak")}
        for seed, own in zip(run.seeds, true, strict=True)
        for each, r2 in zip(hcrl.diagnose(run.pick(seed), fine).variables, own, strict=True)
    ]
    return long(pd.DataFrame(rows), "variable")
