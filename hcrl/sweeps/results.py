"""A sweep's results: kept wave by wave, and gathered into one tidy table."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.storage import write_bytes, write_json
from hcrl.data.io.spelling import as_text
from hcrl.sweeps.cells import differing

Record = dict[str, Any]
CELLS = "cells.json"


def finished_cells(out: epath.Path) -> dict[str, Record]:
    """The record of each finished cell, by its name."""
    records: dict[str, Record] = {}
    for path in sorted(out.glob(f"waves/*/{CELLS}"), key=str):
        try:
            records |= json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is damaged. Delete it, and repeat the command.") from error
    return records


def tidy(records: Sequence[Record]) -> pd.DataFrame:
    """A row for each cell and metric, with a column for each setting in which cells differ."""
    swept, rows = differing([record["settings"] for record in records]), []
    for index, record in enumerate(records):
        own = {key: values[index] for key, values in swept.items()}
        own = {k: ",".join(map(str, v)) if isinstance(v, list) else v for k, v in own.items()}
        setting = " ".join(f"{key}={value}" for key, value in own.items()) or "default"
        head = {"table": record["table"], "setting": setting}
        head |= {key: record[key] for key in ("method", "scale", "seed")}
        tail = own | {key: record[key] for key in ("run", "position", "hardware", "command")}
        rows += [head | {"metric": k, "value": v} | tail for k, v in record["metrics"].items()]
    return pd.DataFrame(rows).astype({"value": float})


def write_results(out: epath.Path, results: pd.DataFrame) -> None:
    write_json(out / "results.json", results.to_dict("records"))
    write_bytes(out / "results.csv", results.map(as_text).to_csv(index=False).encode())
