"""What the cells of HCP-DCNet's tables share: their default settings, and how they are scored."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import hcrl
from experiments.store import lines
from hcrl.data.worlds.entities.episodes import Split
from hcrl.dcnet import scoring
from hcrl.dcnet.primitives.seed import SEED_LIBRARY
from hcrl.dcnet.storage import describe
from hcrl.sweeps.cells import deciding, fingerprint

# The worlds of the result tables.
WORLDS = "push", "stack", "chain", "si_blocks", "collisions"


def defaults(world: str) -> dict[str, Any]:
    """What decides a default run on a world of entities."""
    library = fingerprint([describe(law) for law in SEED_LIBRARY.values()])
    return deciding(hcrl.experiment_config(world)) | {"library": library}


def scored(
    predictor: scoring.Predictor, splits: Mapping[str, Split], about: Mapping[str, float]
) -> pd.DataFrame:
    """Every score on `test`, with what is known `about` the predictor, and any `combinations`."""
    test = splits["test"]
    timed = {"step_ms": scoring.step_ms(predictor, test.data)}
    found = [lines({**scoring.score(predictor, *test), **about, **timed}, split="test")]
    if "combinations" in splits:
        scores = scoring.of_questions(predictor, *splits["combinations"])
        found.append(lines(scores, split="combinations"))
    return pd.concat(found)
