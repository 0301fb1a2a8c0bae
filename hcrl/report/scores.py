"""A level's scores as a table and as heat maps."""

from typing import Any, NamedTuple

import numpy as np

from hcrl.hercules.evaluation import per_seed
from hcrl.report.heatmaps import Heatmap, heatmap

_MATRICES = {"r2": "R²", "spearman": "Spearman"}
_MEANINGS = {
    "r2_diag": "↑ a block predicts its own factors",
    "r2_sep": "↓ the other factor it predicts best",
    "r2_sep_mean": "↓ all other factors, on average",
    "spearman_diag": "↑ as r2_diag, by rank correlation",
    "spearman_sep": "↓ as r2_sep",
    "spearman_sep_mean": "↓ as r2_sep_mean",
    "mcc": "↑ latents match factors one to one",
    "dci_disentanglement": "↑ a latent serves one factor",
    "dci_completeness": "↑ a factor needs one latent",
    "dci_informativeness": "↑ the latents predict the factors",
    "triplet_distance": "↓ error in the factors after a swap",
}


class Row(NamedTuple):
    meaning: str
    values: list[float]
    mean: float
    deviation: float


class LevelScores(NamedTuple):
    """Means count every seed, even one that `diverged`. Heat maps are keyed by their titles."""

    test: str
    seeds: list[int]
    diverged: list[int]
    warnings: list[str]
    rows: dict[str, Row]
    mean_maps: dict[str, Heatmap]
    seed_maps: list[dict[str, Heatmap]]


def level_scores(scores: dict[str, Any]) -> LevelScores:
    """Arrange one result of `evaluate`."""
    everyone = np.arange(len(scores["seeds"]))
    rows = {name: _row(name, np.array(values, float)) for name, values in per_seed(scores).items()}
    matrices = {title: np.array(scores[key], float) for key, title in _MATRICES.items()}
    members = np.array(scores["members"], bool)

    def maps(seeds: np.ndarray) -> dict[str, Heatmap]:
        mostly = members[seeds].mean(0) > 0.5
        return {
            title: heatmap(values[seeds].mean(0), scores["names"], scores["factors"], mostly)
            for title, values in matrices.items()
        }

    described = scores["test"], scores["seeds"], scores["diverged"], scores["warnings"]
    each = [maps(seed) for seed in everyone[:, None]]
    return LevelScores(*described, rows, maps(everyone), each)


def _row(name: str, values: np.ndarray) -> Row:
    deviation = float(values.std()) if len(values) > 1 else np.nan
    return Row(_MEANINGS.get(name, ""), values.tolist(), float(values.mean()), deviation)
