"""Balanced questions: yes as often as no, and changed by the intervention as often as not."""

import numpy as np
import pandas as pd

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.questions import COLUMNS
from hcrl.data.worlds.entities.simulator import Simulator

_THRESHOLDS = 4


def balanced_questions(
    simulator: Simulator,
    factual: Trajectories,
    twins: Trajectories,
    plans: list[str],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Questions on `twins`, which are the episodes of `factual` under `plans`."""
    found = _endings(simulator, factual, twins, rng)
    if simulator.mutual:
        found = pd.concat([found, _meetings(factual, twins)])
    found = found.assign(episode=factual.episodes[found.twin], do=np.array(plans)[found.twin])
    cell = ["ask", "factual", "answer"]
    found = found.iloc[rng.permutation(len(found))].drop_duplicates(["episode", "do", *cell])
    sizes = found.groupby(cell).size().groupby("ask").agg(["min", "count"])
    fewest = sizes["min"] * (sizes["count"] == 4)
    kept = found[found.groupby(cell).cumcount().to_numpy() < fewest[found.ask].to_numpy()]
    return kept.sort_values("twin", kind="stable")[list(COLUMNS)].reset_index(drop=True)


def _endings(
    simulator: Simulator, factual: Trajectories, twins: Trajectories, rng: np.random.Generator
) -> pd.DataFrame:
    """Thresholds come from other episodes' endings, so they tell nothing of the answer."""
    parts = []
    for kind, features in simulator.asked.items():
        twin, entity = np.nonzero((twins.kinds == kind) & twins.present[:, -1])
        for feature in features * _THRESHOLDS if len(twin) else ():
            column = factual.features.index(feature)
            before, after = (each.states[twin, -1, entity, column] for each in (factual, twins))
            threshold = (rng.choice(before, len(twin)) + rng.choice(before, len(twin))) / 2
            threshold = np.floor(threshold) + 0.5 if (before % 1 == 0).all() else threshold.round(4)
            asked = {"twin": twin, "ask": "ends_above", "entity": twins.entities[twin, entity]}
            answers = {"factual": before > threshold, "answer": after > threshold}
            parts.append(pd.DataFrame(asked | {"about": feature, "threshold": threshold} | answers))
    return pd.concat(parts)


def _meetings(factual: Trajectories, twins: Trajectories) -> pd.DataFrame:
    """Pairs that the intervention leaves in the scene."""
    stays = twins.present[:, -1]
    twin, first, second = np.nonzero(np.triu(stays[:, :, None] & stays[:, None], 1))
    before, after = (each.summary_graphs[twin, first, second] for each in (factual, twins))
    names = {"entity": twins.entities[twin, first], "about": twins.entities[twin, second]}
    answers = {"threshold": np.nan, "factual": before, "answer": after}
    return pd.DataFrame({"twin": twin, "ask": "acts"} | names | answers)
