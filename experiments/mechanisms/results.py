"""A file of scores, a line each, to which several processes may add."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import filelock
import pandas as pd

from hcrl.data.arenas.benchmark import Split
from hcrl.dcnet import scoring
from hcrl.storage import as_path, write_bytes
from hcrl.training.devices import hardware

COLUMNS = ["table", "setting", "method", "scale", "seed", "metric", "value"]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=COLUMNS)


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
        both = both.sort_values(["setting", "method"], kind="stable")
        write_bytes(as_path(path), both.to_csv(index=False).encode())
