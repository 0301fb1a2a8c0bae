"""The systems that these experiments share, their runs, and the true scores of those."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hcrl
from configs.tables.ident import GLIMPSE_RECIPE
from experiments.hercules.glimpse import own_encoder
from hcrl import metrics
from hcrl.data.worlds.benchmark import Benchmark, generate_sequences
from hcrl.hercules.config import make_config as run_config, next_config
from hcrl.hercules.fitting import Job, plan_levels
from hcrl.sweeps.cells import deciding
from hcrl.sweeps.experiment import changed

# Every threshold was chosen on the systems of seed 10.
VORONOI = ("voronoi 0", "voronoi 1", "voronoi 2")
TEAPOT, UNEQUAL, TUNNEL = "teapot 0", "unequal 0", "light tunnel"
_WORLDS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "voronoi": ("voronoi", {}, {"actions": True}),
    "unequal": ("voronoi", {}, {"variables": 9, "levels": "0|1|2|3,4|5,6,7,8;single"}),
    "teapot": ("teapot", GLIMPSE_RECIPE, {"frames": (100_000, 20_000), "test_frames": 4000}),
}


@cache
def world(system: str) -> Benchmark:
    kind, seed = system.split()
    name, _, settings = _WORLDS[kind]
    return generate_sequences(name, {"seed": int(seed), "triplets": 1, **settings})


def settings_of(system: str) -> dict[str, Any]:
    """What decides the system's data and its default run."""
    name, recipe, own = _WORLDS.get(system.split()[0], ("files", {}, {}))
    return deciding(changed(hcrl.experiment_config(name), recipe)) | {"own": own}


def fitted(system: str, folder: Path, levels: int = 2) -> hcrl.Run:
    """The run of three seeds, with the settings that its figures were measured with."""
    config = run_config(settings=_WORLDS[system.split()[0]][1])
    plans = plan_levels(world(system).levels[:levels])
    job = Job(config, (0, 1, 2), plans, plans[0], own_encoder(config), chooses_kind=True)
    return job.run(folder / system, progress=True)


def relearnt(run: hcrl.Run, data: hcrl.Sequences, settings: dict[str, Any]) -> hcrl.Run:
    """One new level on the autoencoder of `run`."""
    config = next_config(run, settings)[0]
    return Job(config, run.seeds, plan_levels(data), replace(run, levels=())).run(None, False)


def true_scores(run: hcrl.Run, test: hcrl.Sequences) -> pd.DataFrame:
    """R² diag and sep by seed, as `evaluate` gives them, if each block is named like a factor."""
    level = run.levels[-1]
    latents = run.lift(run.with_noise(run.autoencoder.encode(test.observations)))
    truth = np.asarray(test.factors), test.factor_kinds
    found = metrics.correlations(latents, level.assignment, len(level.names), *truth).r2
    members = [[name == factor for factor in test.factor_names] for name in level.names]
    rows = [metrics.summarise(matrix, members) for matrix in found]
    columns = {"r2_diag": [row.diag for row in rows], "r2_sep": [row.sep for row in rows]}
    return pd.DataFrame({"seed": run.seeds, **columns})


def long(table: pd.DataFrame, *labels: str) -> pd.DataFrame:
    """A line for each seed and metric."""
    return table.melt(["seed", *labels], var_name="metric").astype({"value": float})
