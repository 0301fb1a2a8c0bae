"""HCP-DCNet and its ablations in Table II: all trained with the true graphs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import hcrl
from experiments.mechanisms import results
from experiments.mechanisms.scores import FULL, UNEVOLVED
from hcrl.data.arenas import ARENAS, Episodes
from hcrl.dcnet import experiment, scoring
from hcrl.training.devices import release_programs

_SETTINGS: dict[str, dict[str, Any]] = {
    UNEVOLVED: {},
    FULL: {},
    "hcp-singlechannel": {"symbolic": False},
    "hcp-flat": {"primitives": "flat"},
}
# On counts, Flat has one executor for three. This width gives it as many parameters.
_FLAT_CODE = {"si_blocks": 76}
_log = logging.getLogger("hcrl")


def trained(
    world: str, cache: Path, name: str = UNEVOLVED, **settings: Any
) -> tuple[hcrl.Dynamics, Episodes]:
    config = hcrl.experiment_config(world)
    config.update(supervised=True, **settings)
    return experiment.train(config, cache / f"{world} {name}")


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """Score each method in each world, unless ours.csv has it. Only the full model evolves."""
    path = folder / "ours.csv"
    for world in ARENAS:
        for method in results.missing(path, world, _SETTINGS, only):
            _log.info("%s / %s", world, method)
            settings = dict(_SETTINGS[method])
            if method == "hcp-flat" and world in _FLAT_CODE:
                settings["code"] = _FLAT_CODE[world]
            base, episodes = trained(world, cache, method if settings else UNEVOLVED, **settings)
            found = []
            for seed in base.seeds:
                own = base
                if method == FULL:
                    out = cache / f"{world} {FULL} {seed}"
                    own = hcrl.evolve(base, episodes.train, out=out, seed=seed, supervised=True)
                found.append(_lines(scoring.Seed(own, seed), episodes).assign(seed=seed))
            lines = pd.concat(found).assign(setting=world, method=method)
            results.record(path, lines, "make table NAME=table2")
            release_programs()


def _lines(predictor: scoring.Seed, episodes: Episodes) -> pd.DataFrame:
    test = episodes.split()
    scores = scoring.score(predictor, *test) | {"step_ms": scoring.step_ms(predictor, test.data)}
    if record := predictor.run.evolution:
        scores |= {"added": len(record.added), "removed": len(record.removed)}
    combined = scoring.of_questions(predictor, *episodes.split("combinations"), consistency=False)
    return pd.concat(
        [results.lines(scores, split="test"), results.lines(combined, split="combinations")]
    )
