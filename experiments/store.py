"""The one store of results: a tidy CSV file of scores, to which several processes may add.

A cell is the lines that share some labels. A JSON Lines file beside the scores holds the
settings that each cell was run with.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from hcrl.core.settings import flatten
from hcrl.core.storage import as_path, write_bytes
from hcrl.training.devices import hardware

COLUMNS = ["table", "setting", "method", "scale", "seed", "metric", "value"]
Settings = Mapping[str, Any]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=COLUMNS)


def current(
    path: Path, settings: Settings, defaults: Settings | None = None, **labels: str
) -> pd.DataFrame:
    """A cell's lines; none if it was run with other settings.

    A setting that is newer than the lines counts as having had its value in `defaults`.
    """
    found = read(path)
    return found[_is_in(found, labels) & _is_current(path, settings, defaults, labels)]


def retire(path: Path, settings: Settings, defaults: Settings | None = None, **labels: str) -> None:
    """Move a cell's lines to NAME.outdated.csv unless they are `current`, and note `settings`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if _is_current(path, settings, defaults, labels):
            return
        found, aside = read(path), path.with_suffix(".outdated.csv")
        if (is_old := _is_in(found, labels)).any():
            _write(aside, pd.concat([read(aside), found[is_old]]))
            _write(path, found[~is_old])
        known = sorted((_known(path) | {_name(labels): _plain(settings)}).items())
        text = "".join(json.dumps(dict([entry])) + "\n" for entry in known)
        write_bytes(as_path(path.with_suffix(".jsonl")), text.encode())


def missing(
    path: Path, setting: str, methods: Iterable[str], only: Sequence[str] = ()
) -> list[str]:
    """The methods that have no line yet, and any text of `only` in their "setting / method"."""
    found, wanted = read(path), [text.casefold() for text in only or [""]]
    done = set(found.method[found.setting == setting])
    labels = {m: f"{setting} / {m}".casefold() for m in methods if m not in done}
    return [method for method, label in labels.items() if any(text in label for text in wanted)]


def lines(scores: Mapping[str, float], **labels: object) -> pd.DataFrame:
    return pd.DataFrame({"metric": list(scores), "value": list(scores.values()), **labels})


def record(path: Path, lines: pd.DataFrame, command: str) -> None:
    """Add `lines`, which have a setting, method, seed, metric and value, and may have more."""
    about = {"table": path.stem, "hardware": hardware(), "command": command}
    new = lines.round(4).assign(**about, scale=lines.get("scale", "small"))
    with filelock.FileLock(path.with_suffix(".lock")):
        _write(path, pd.concat([read(path), new]).sort_values(["setting", "method"], kind="stable"))


def _is_current(path: Path, now: Settings, defaults: Settings | None, labels: Settings) -> bool:
    then = _known(path).get(_name(labels))
    return then is not None and _plain(defaults or {}) | then == _plain(now)


def _known(path: Path) -> dict[str, Any]:
    beside = path.with_suffix(".jsonl")
    entries = map(json.loads, beside.read_text().splitlines() if beside.exists() else ())
    return {name: settings for entry in entries for name, settings in entry.items()}


def _plain(settings: Settings) -> dict[str, Any]:
    """As JSON gives them back."""
    return json.loads(json.dumps(dict(flatten(settings))))


def _name(labels: Settings) -> str:
    return " / ".join(labels.values())


def _is_in(found: pd.DataFrame, labels: Settings) -> pd.Series:
    return (found.reindex(columns=list(labels)) == pd.Series(labels)).all(axis=1)


def _write(path: Path, lines: pd.DataFrame) -> None:
    write_bytes(as_path(path), lines.to_csv(index=False).encode())
