"""The figures behind a table: a tidy CSV file with a line for each row, seed and metric.

A JSON Lines file beside it holds the settings that each row was run with.
"""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import filelock
import pandas as pd

from configs.tables.row import Row
from hcrl.baselines.settings import VAES, vae_settings
from hcrl.core.settings import flatten
from hcrl.core.storage import as_path, write_bytes
from hcrl.hercules.evaluation import Scores
from hcrl.sweeps.cells import INCIDENTAL
from hcrl.training.devices import hardware

METRICS = ("r2_diag", "r2_sep", "r2_sep_mean", "spearman_diag", "spearman_sep", "triplet_distance")
KEYS = ["setting", "method", "protocol", "scale", "preset"]
COLUMNS = [
    *("table", "setting", "method", "scale", "seed", "metric", "value", "variable", "protocol"),
    *("preset", "fine_steps", "hardware", "command"),
]
Line = dict[str, Any]


def of_row(path: Path, row: Row, scale: str) -> pd.DataFrame:
    """The lines of `row`; none if a setting that it was run with has changed since."""
    results, labels, now = _read(path), _labels(row, scale), _settings(row)
    then = _read_settings(path).get(_name(labels), {})
    defaults = _settings(row._replace(changes={}))  # for settings that are newer than the lines
    is_current = bool(then) and defaults | then == now
    return results[_matches(results, labels) & is_current]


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
    """Add a row's lines in place of any that they outdate. Several processes may do so at once."""
    labels = _labels(row, scale)
    about = {"table": path.stem, "fine_steps": row.config.data.frames[-1] - 1}
    new = pd.DataFrame(found).assign(**labels, **about, hardware=hardware(), command=command)
    new["value"] = new.value.astype(float).round(4)
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        old, own = _read(path), of_row(path, row, scale)
        parts = old[~_matches(old, labels)], own[~own.seed.isin(new.seed)], new[COLUMNS]
        results = pd.concat(parts).sort_values(KEYS, kind="stable")
        write_bytes(as_path(path), results.to_csv(index=False).encode())
        settings = _read_settings(path) | {_name(labels): _settings(row)}
        text = "".join(json.dumps({name: settings[name]}) + "\n" for name in sorted(settings))
        write_bytes(as_path(path.with_suffix(".jsonl")), text.encode())


def _read(path: Path) -> pd.DataFrame:
    if not path.exists():
        return pd.DataFrame(columns=COLUMNS)
    return pd.read_csv(path, keep_default_na=False, na_values={"value": [""]})


def _read_settings(path: Path) -> dict[str, dict[str, Any]]:
    beside = path.with_suffix(".jsonl")
    entries = map(json.loads, beside.read_text().splitlines() if beside.exists() else ())
    return {name: settings for entry in entries for name, settings in entry.items()}


def _settings(row: Row) -> dict[str, Any]:
    """All that decides a seed's result, as JSON gives it back."""
    settings = {key: value for key, value in flatten(row.config) if key not in INCIDENTAL}
    settings |= {f"last {key}": value for key, value in row.last.items()}
    if row.method in VAES:
        settings |= flatten(vae_settings(row.method, row.preset, row.vae), "vae.")
    if row.method == "supervised":
        settings = {key: value for key, value in settings.items() if key.startswith("data.")}
    return json.loads(json.dumps(settings))


def _labels(row: Row, scale: str) -> dict[str, str]:
    return dict(zip(KEYS, (row.setting, row.method, row.protocol, scale, row.preset), strict=True))


def _name(labels: dict[str, str]) -> str:
    return " / ".join(labels.values())


def _matches(results: pd.DataFrame, labels: dict[str, str]) -> pd.Series:
    return (results[KEYS] == pd.Series(labels)).all(axis=1)
