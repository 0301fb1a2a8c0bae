"""The figures behind a table: a tidy CSV file with a line for each row, seed and metric."""

from pathlib import Path
from statistics import fmean
from typing import Any

import filelock
import pandas as pd

from configs.tables.row import Row
from hcrl.analysis.evaluation import Scores
from hcrl.runs.files import as_path, write_bytes
from hcrl.training.devices import hardware

METRICS = ("r2_diag", "r2_sep", "r2_sep_mean", "spearman_diag", "spearman_sep", "triplet_distance")
KEYS = ["setting", "method", "protocol", "scale", "preset"]
COLUMNS = [
    *("table", "setting", "method", "scale", "seed", "metric", "value", "variable", "protocol"),
    *("preset", "fine_steps", "changes", "hardware", "command"),
]


def read(path: Path) -> pd.DataFrame:
    if not path.exists():
        return pd.DataFrame(columns=COLUMNS)
    return pd.read_csv(path, keep_default_na=False, na_values={"value": [""]})


def of_row(results: pd.DataFrame, row: Row, scale: str) -> pd.DataFrame:
    """The lines of `row`. Those of a config that has since changed do not count."""
    labels = _labels(row, scale)
    return results[(results[list(labels)] == pd.Series(labels)).all(axis=1)]


def missing_seeds(results: pd.DataFrame, row: Row, scale: str) -> tuple[int, ...]:
    done = set(of_row(results, row, scale).seed)
    return tuple(seed for seed in row.config.seeds if seed not in done)


def lines(scores: Scores) -> list[dict[str, Any]]:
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


def judge_lines(r2: dict[str, float], distances: dict[str, float]) -> list[dict[str, Any]]:
    values = [
        ("r2_diag", "", fmean(r2.values())),
        ("triplet_distance", "", fmean(distances.values())),
    ]
    values += [("r2", *pair) for pair in r2.items()] + [
        ("triplet", *pair) for pair in distances.items()
    ]
    return [{"seed": 0, "metric": m, "variable": v, "value": x} for m, v, x in values]


def record(path: Path, row: Row, scale: str, found: list[dict[str, Any]], command: str) -> None:
    """Add a row's lines in place of any that they outdate. Several processes may do so at once."""
    labels = _labels(row, scale)
    about = {"table": path.stem, "fine_steps": row.config.data.frames[-1] - 1}
    new = pd.DataFrame(found).assign(**labels, **about, hardware=hardware(), command=command)
    new["value"] = new.value.astype(float).round(4)
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        old = read(path)
        same = (old[KEYS] == pd.Series(labels)[KEYS]).all(axis=1)
        outdated = same & ((old.changes != labels["changes"]) | old.seed.isin(new.seed))
        both = pd.concat([old[~outdated], new[COLUMNS]]).sort_values(KEYS, kind="stable")
        write_bytes(as_path(path), both.to_csv(index=False).encode())


def _labels(row: Row, scale: str) -> dict[str, str]:
    changes = " ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
        for key, value in row.changes.items()
        if key != "seeds"
    )
    values = row.setting, row.method, row.protocol, scale, row.preset
    return dict(zip(KEYS, values, strict=True)) | {"changes": changes}
