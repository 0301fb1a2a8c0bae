"""All methods' scores in one frame, and what they say of the full model."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from experiments import store

FULL, UNEVOLVED, UNTRAINED = "hcp-dcnet", "hcp-nometa", "untrained"
BASELINES = {
    "notears": "NOTEARS",
    "dag-gnn": "DAG-GNN",
    "causalvae": "CausalVAE",
    "dreamerv2": "DreamerV2+GNN",
    "planet": "PlaNet+GNN",
    "citris": "CITRIS",
    "cophy": "CoPhy",
    "ltn": "LTN",
    "interaction-network": "interaction network",
}
ABLATIONS = {
    "hcp-singlechannel": "HCP-SingleChannel",
    UNEVOLVED: "HCP-NoMeta",
    "hcp-flat": "HCP-Flat",
}
TRIVIAL = ("nothing changes", "no edges", "constant graph", "distance threshold")
NAMES = {name: name for name in (*TRIVIAL, UNTRAINED)} | BASELINES | ABLATIONS | {FULL: "HCP-DCNet"}
HEADS = {
    "shd": "SHD ↓",
    "cf_accuracy": "CF accuracy ↑",
    "predicted_edge_f1": "own edge F1 ↑",
    "edge_f1": "edge F1 ↑",
    "observation_mse": "observation MSE ↓",
    "combined_accuracy": "CF accuracy on combinations ↑",
    "generalisation": "compositional generalisation ↑",
    "step_ms": "ms a step ↓",
}
_KEYS = ["setting", "method", "seed", "metric", "split"]


class Column(NamedTuple):
    setting: str
    metric: str

    @property
    def head(self) -> str:
        return f"{self.setting} {HEADS[self.metric]}"

    @property
    def sign(self) -> int:
        """1 if more is better, and -1 if less is."""
        return 1 if HEADS[self.metric].endswith("↑") else -1

    def of(self, scores: pd.DataFrame) -> pd.DataFrame:
        return scores[(scores.setting == self.setting) & (scores.metric == self.metric)]


def gather(folder: Path) -> pd.DataFrame:
    """The scores on `test`, and the accuracy on `combinations` as a metric of its own."""
    plain = store.read(folder / "dynamics.csv").replace({"method": {FULL: UNEVOLVED}})
    plain = plain[plain.protocol == "with graphs"] if len(plain) else plain
    files = [
        plain,
        *(store.read(folder / f"{n}.csv") for n in ("pixels", "ours", "baselines", "workshop")),
    ]
    found = pd.concat([each for each in files if len(each)] or [plain.assign(split="")])
    # Rules are Table II's model on the workshop alone.
    found = found[(found.table != "workshop") | (found.setting == "workshop")]
    found = found[found.method.isin(NAMES)].drop_duplicates(_KEYS, keep="last")
    combined = found[(found.split == "combinations") & (found.metric == "cf_accuracy")]
    return pd.concat([found[found.split == "test"], combined.assign(metric="combined_accuracy")])


def verdicts(scores: pd.DataFrame, columns: list[Column]) -> str:
    """Where the full model loses to a baseline, and where an ablation is as good as it is."""
    losses, equals, wins, open_ = [], {name: list[str]() for name in ABLATIONS}, [], []
    for column in columns:
        values = column.of(scores).groupby("method").value
        merit, spread = (column.sign * values.mean()).round(4), values.std().fillna(0)
        ours = FULL if FULL in merit else UNEVOLVED
        baselines = merit[merit.index.isin([*BASELINES, *TRIVIAL])]
        if ours not in merit or not baselines.index.isin(BASELINES).any():
            open_.append(column.head)
            continue
        head = column.head + f" (with {NAMES[ours]} in its place)" * (ours != FULL)
        if better := int((baselines > merit[ours]).sum()):
            best = baselines.idxmax()
            is_close = merit[best] - merit[ours] <= spread[[best, ours]].max()
            losses.append(
                f"  - {head}: {abs(merit[ours]):.3f} against {abs(merit[best]):.3f} of "
                f"{NAMES[best]}{', within the deviation' * int(is_close)}. "
                f"{better} of {len(baselines)} baselines do better."
            )
        else:
            wins.append(head)
        for name in merit.index.intersection(list(ABLATIONS)) if ours == FULL else ():
            if merit[FULL] - merit[name] <= spread[[name, FULL]].max():
                equals[name].append(column.head)
    judged = len(columns) - len(open_)
    lines = [f"- **The full model loses in {len(losses)} of {judged} columns.**", *losses]
    lines += [f"- It matches or beats every baseline in: {'; '.join(wins)}."] * bool(wins)
    lines += [
        f"- {NAMES[name]} is as good as the full model in: {'; '.join(heads)}."
        for name, heads in equals.items()
        if heads
    ]
    return "\n".join(lines + [f"- Not compared yet: {'; '.join(open_)}."] * bool(open_))
