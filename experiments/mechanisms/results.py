"""A file of scores, a line each, to which several processes may add.

A JSON file beside it holds a fingerprint of the settings behind each cell's lines.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from hcrl.core.storage import as_path, write_bytes, write_json
from hcrl.data.worlds.entities.benchmark import Split
from hcrl.dcnet import scoring
from hcrl.dcnet.experiment import entity_config
from hcrl.dcnet.primitives.seed import SEED_LIBRARY
from hcrl.sweeps.cells import fingerprint
from hcrl.training.devices import hardware

COLUMNS = ["table", "setting", "method", "scale", "seed", "metric", "value"]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=COLUMNS)


def defaults(world: str) -> list[Any]:
    """What decides a default run on a world of entities."""
    return [entity_config(world).to_dict(), repr(SEED_LIBRARY)]


def retire(path: Path, settings: Any, **labels: str) -> None:
    """Move the lines with `labels` to NAME.outdated.csv, unless they were run with `settings`."""
    name, beside = " / ".join(labels.values()), path.with_suffix(".json")
    with filelock.FileLock(path.with_suffix(".lock")):
        known = json.loads(beside.read_bytes()) if beside.exists() else {}
        if known.get(name) == (mark := fingerprint(settings)):
            return
        found = read(path)
        is_old = (found.reindex(columns=list(labels)) == pd.Series(labels)).all(axis=1)
        if is_old.any():
            aside = path.with_suffix(".outdated.csv")
            _write(aside, pd.concat([read(aside), found[is_old]]))
            _write(path, found[~is_old])
        write_json(as_path(beside), dict(sorted((known | {name: mark}).items())))


def missing(
    path: Path, setting: str, methods: Iterable[str], only: Sequence[str] = ()
) -> list[str]:
    """The methods that have no line yet, and any text of `only` in their "setting / method"."""
    found, wanted = read(path), [text.casefold() for text in only or [""]]
    done = set(found.method[found.setting == setting])
    labels = {method: f"{setting} / {method}" for method in methods if method not in done}
    return [method for method, label in labels.items() if any(text in label for text in wanted)]


def lines(scores: Mapping[str, float], **labels: object) -> pd.DataFrame:
    return pd.DataFrame({"metric": list(scores), "value": list(scores.values()), **labels})


def scored(
    predictor: scoring.Predictor, splits: Mapping[str, Split], about: Mapping[str, float]
) -> pd.DataFrame:
    """Every score on `test`, with what is known `about` the predictor, and any `combinations`."""
    test = splits["test"]
    timed = {"step_ms": scoring.step_ms(predictor, test.data)}
    found = [lines({**scoring.score(predictor, *test), **about, **timed}, split="test")]
    if "combinations" in splits:
        scores = scoring.of_questions(predictor, *splits["combinations"], consistency=False)
        found.append(lines(scores, split="combinations"))
    return pd.concat(found)


def record(path: Path, lines: pd.DataFrame, command: str) -> None:
    """Add `lines`, which have a setting, method, seed, metric and value, and may have more."""
    about = {"table": path.stem, "scale": "small", "hardware": hardware(), "command": command}
    with filelock.FileLock(path.with_suffix(".lock")):
        both = pd.concat([read(path), lines.round(4).assign(**about)])
        _write(path, both.sort_values(["setting", "method"], kind="stable"))


def _write(path: Path, lines: pd.DataFrame) -> None:
    write_bytes(as_path(path), lines.to_csv(index=False).encode())
