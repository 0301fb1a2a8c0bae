"""Collisions from pixels: HCP-DCNet on what perception makes of videos with depth and masks.

Training sees pixels, depth, masks, the camera, the training videos' labels, and in one protocol the
true graphs. True states serve only to score.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hcrl
from experiments.dcnet.cells import defaults
from experiments.store import missing, record, retire
from hcrl.core.errors import InputError
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds.entities import Episodes
from hcrl.dcnet.fitting import fit_dynamics
from hcrl.dcnet.scoring import evaluate_dynamics, per_seed
from hcrl.perception.config import make_config
from hcrl.perception.memory import remembered
from hcrl.perception.sight import shown
from hcrl.perception.training import episodes_of

SETTING, SEEDS = "collisions from pixels", (0, 1, 2)
# Whether each method trains with the true graphs. `hcrl watch` does without.
_METHODS = {"hcp-nometa": True, "hcp-nometa without graphs": False}
_COMMAND, _FEATURES_FOLDER = "make table NAME=table2", "perception"


def default_settings() -> dict[str, Any]:
    """What decides a default run from pixels."""
    return defaults("collisions") | {"watch": make_config().to_dict(), "seeds": SEEDS}


def perceived(world: Episodes, cache: Path) -> tuple[Trajectories, Trajectories]:
    """The training and the test episodes as perceived, with the world's labels and true graphs."""
    if world.world != "collisions":
        raise InputError(f"Only collisions can be perceived, and not {world.world}.")

    def seen(split: str, truth: Trajectories) -> Trajectories:
        sights = [remembered(each, {}, cache / _FEATURES_FOLDER) for each in world.videos(split)]
        states = shown(episodes_of(sights, make_config().step), truth.features).states
        return replace(truth, states=states, source=f"{SETTING} ({split})")

    return seen("train", world.train), seen("test", world.split().data)


def trained(train: Trajectories, out: Path, **settings: Any) -> hcrl.Dynamics:
    """Dynamics on perceived episodes, with as many slots as their graphs need."""
    causes = int(np.sum(np.asarray(train.graphs), 2).max())
    settings["slots"] = max(make_config().dynamics.slots, causes)
    return fit_dynamics(train, out=out, seeds=SEEDS, settings=settings, supervised=True)


def run(results: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """Train and score, unless `results` has the scores."""
    path = results / "pixels.csv"
    for method, supervised in _METHODS.items():
        own = {"supervised": supervised}
        retire(path, default_settings() | own, setting=SETTING, method=method)
    for method in missing(path, SETTING, _METHODS, only):
        lines = scores(hcrl.generate("collisions"), cache, _METHODS[method])
        record(path, lines.assign(setting=SETTING, method=method, split="test"), _COMMAND)


def scores(world: Episodes, cache: Path, supervised: bool) -> pd.DataFrame:
    """A line for each seed and metric."""
    (train, test), (truth, questions) = perceived(world, cache), world.split()
    if supervised:
        dynamics = trained(train, cache / SETTING)
    else:
        out, settings = cache / f"{SETTING} without graphs", make_config().dynamics.to_dict()
        unlabelled = replace(train, graphs=None)
        dynamics = fit_dynamics(unlabelled, out=out, seeds=SEEDS, settings=settings)
    found: dict[str, Any] = per_seed(evaluate_dynamics(dynamics, test, questions))
    errors = test.states - truth.states
    for name, columns in (("position_error", slice(0, 2)), ("velocity_error", slice(2, 4))):
        found[name] = [np.nanmean(np.linalg.norm(errors[..., columns], axis=-1))] * len(SEEDS)
    lines = [(seed, name, own[i]) for name, own in found.items() for i, seed in enumerate(SEEDS)]
    return pd.DataFrame(lines, columns=["seed", "metric", "value"])
