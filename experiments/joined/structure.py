"""The graph between learned variables, and variables from actions alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments.joined.systems import fitted, long, relearnt, world


def graphs(system: str, cache: Path) -> pd.DataFrame:
    """Each seed's own graph, and the vote that `hcrl graph` reports, whose seed is -1."""
    run, truth = fitted(system, cache), world(system)
    voted = hcrl.graph(run, truth.levels[-1])
    count = len(truth.graph)
    found = np.r_[voted.adjacency[None], voted.gains > 0]
    # The arm's place decides what is intervened on, so it has no true edges to compare with.
    wrong = (found[:, :count, :count] != truth.graph).sum((1, 2))
    rows = [
        {"seed": seed, "shd": shd, "edges": truth.graph.sum()}
        for seed, shd in zip((-1, *run.seeds), wrong, strict=True)
    ]
    rows[0]["disagreements"] = len(voted.disagreements)
    return long(pd.DataFrame(rows)).dropna()


def biscuit(system: str, cache: Path) -> pd.DataFrame:
    """One level on the fine frames, which sees where the arm was and no target."""
    truth = world(system)
    unlabelled = replace(truth.levels[-1], targets=None, target_names=())
    scores = hcrl.evaluate(relearnt(fitted(system, cache), unlabelled, {}), truth.test)
    columns = {name: scores[name] for name in ("r2_diag", "r2_sep")}
    return long(pd.DataFrame({"seed": scores["seeds"], **columns}))
