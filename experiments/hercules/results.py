"""A row of a table as a cell of the store: its labels, its settings and its lines."""

from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from configs.tables.row import Row
from experiments import store
from hcrl.baselines.settings import VAES, vae_settings
from hcrl.core.settings import flatten
from hcrl.hercules.evaluation import Scores
from hcrl.sweeps.cells import deciding

METRICS = ("r2_diag", "r2_sep", "r2_sep_mean", "spearman_diag", "spearman_sep", "triplet_distance")
Line = dict[str, Any]


def of_row(path: Path, row: Row, scale: str) -> pd.DataFrame:
    """The lines of `row`; none if a setting that it was run with has changed since."""
    defaults = _settings(row._replace(changes={}))
    return store.current(path, _settings(row), defaults, **_labels(row, scale))


def missing_seeds(path: Path, row: Row, scale: str) -> tuple[int, ...]:
    done = set(of_row(path, row, scale).seed)
    return tuple(seed for seed in row.config.seeds if seed not in done)


def lines(scores: Scores) -> list[Line]:
    """Each seed's scores, overall and for each variable."""
    found = []
    for i, seed in enumerate(scores["seeds"]):
        values = [(metric, "", scores[metric][i]) for metric in METRICS]
        values.append(("diverged", "", seed in scores["diverged"]))
        for j, name in enumerate(scores["factors"]):
            values.append(("r2", name, scores["r2"][i][scores["names"].index(name)][j]))
            values.append(("triplet", name, scores["triplet_by_factor"][i][j]))
        found += [{"seed": seed, "metric": m, "variable": v, "value": x} for m, v, x in values]
    return found


def judge_lines(r2: dict[str, float], distances: dict[str, float]) -> list[Line]:
    values = [("r2_diag", "", fmean(r2.values()))]
    values += [("triplet_distance", "", fmean(distances.values()))]
    for name in r2:
        values += [("r2", name, r2[name]), ("triplet", name, distances[name])]
    return [{"seed": 0, "metric": m, "variable": v, "value": x} for m, v, x in values]


def record(path: Path, row: Row, scale: str, found: list[Line], command: str) -> None:
    """Add a row's lines in place of any that they outdate."""
    labels = _labels(row, scale)
    store.retire(path, _settings(row), _settings(row._replace(changes={})), **labels)
    new = pd.DataFrame(found).assign(**labels, fine_steps=row.config.data.frames[-1] - 1)
    store.record(path, new.astype({"value": float}), command)


def _settings(row: Row) -> dict[str, Any]:
    """All that decides a seed's result."""
    settings = deciding(row.config) | {f"last {key}": value for key, value in row.last.items()}
    if row.method in VAES:
        settings |= flatten(vae_settings(row.method, row.preset, row.vae), "vae.")
    if row.method == "supervised":
        return {key: value for key, value in settings.items() if key.startswith("data.")}
    return settings


def _labels(row: Row, scale: str) -> dict[str, str]:
    labels = {"setting": row.setting, "method": row.method, "protocol": row.protocol}
    return labels | {"scale": scale, "preset": row.preset}
