"""Laws that are in no vocabulary: what evolution removes of the error that more training leaves."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import hcrl
from experiments import store
from experiments.outside import unknown_laws
from hcrl.dcnet import forecasts, scoring
from hcrl.dcnet.evolution.config import make_config
from hcrl.dcnet.evolution.open_discovery import discover
from hcrl.dcnet.rules.scoring import RulesSeed
from hcrl.training.devices import release_programs

SEEDS, EPISODES, COMMAND = (0, 1, 2), 300, "make table NAME=composition"
# The named laws get twice their default steps, and evolution starts from those runs.
LONGER = {"model": "laws", "steps": 3000}
METHOD = "evolved"
_log = logging.getLogger("hcrl")


def trained(world: str, seed: int, cache: Path) -> tuple[hcrl.Dynamics, hcrl.Trajectories]:
    data, out = unknown_laws.episodes(world, EPISODES, 0), cache / f"{world} {seed}"
    laws = hcrl.fit_dynamics(data, seeds=[seed], settings=LONGER, out=out)
    assert isinstance(laws, hcrl.Dynamics)
    return laws, data


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """The search for formulas alone, without the meta-episodes that follow if it finds none."""
    path, settings = folder / "discovery.csv", {"episodes": EPISODES, "laws": LONGER}
    for world in unknown_laws.WORLDS:
        store.retire(path, settings, setting=world, method=METHOD)
        if store.missing(path, world, [METHOD], only):
            _log.info("%s / %s", world, METHOD)
            found = pd.concat(_lines(world, seed, cache) for seed in SEEDS)
            store.record(path, found.assign(setting=world, method=METHOD), COMMAND)
            release_programs()


def _lines(world: str, seed: int, cache: Path) -> pd.DataFrame:
    (laws, data), test = trained(world, seed, cache), unknown_laws.episodes(world, 100, 1)
    started = time.process_time()
    rules = discover(laws, data, seed, make_config())
    scores = {"seconds": time.process_time() - started}
    after = (rules, RulesSeed(rules, seed)) if rules else (laws, scoring.Seed(laws, seed))
    for name, (own, predictor) in {
        "before": (laws, scoring.Seed(laws, seed)),
        "after": after,
    }.items():
        scores[f"step {name}"] = 1000 * scoring.score(predictor, test)["observation_mse"]
        scores[f"run {name}"] = forecasts.rollout_error(own, *forecasts.trial(test), seed)
    added = (
        [e for e in rules.evolution.log if e.action == "add"] if rules and rules.evolution else []
    )
    law = max(added, key=lambda entry: entry.reward).subject if added else "nothing"
    return store.lines(scores | {"added": len(added)}, seed=seed, law=law)
