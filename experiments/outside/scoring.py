"""Fitting one of these worlds with the defaults, and recording its scores."""

from pathlib import Path

import pandas as pd

import hcrl
from experiments import store
from hcrl.hercules.evaluation import per_seed


def score(name: str, train: hcrl.Sequences, test: hcrl.Sequences) -> None:
    scores = hcrl.evaluate(hcrl.fit(train, out=f"runs/{name}"), test)
    by_seed = pd.DataFrame(per_seed(scores)).assign(seed=scores["seeds"])
    path, labels = Path("experiments/results/quick.csv"), {"setting": name, "method": "citris"}
    if store.missing(path, name, ["citris"]):
        lines = by_seed.melt("seed", var_name="metric").assign(**labels)
        store.record(path, lines, f"python -m experiments.outside.{name}")
    print(by_seed.round(3).to_string(index=False))
