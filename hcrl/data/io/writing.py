"""Data as files that the readers take back. Text stays text, and cells keep their spelling."""

import csv
import gzip
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data.io import spelling
from hcrl.data.io.cells import Table
from hcrl.data.io.reshaping import open_table
from hcrl.data.io.roles import Role, assign_roles, bare_name
from hcrl.data.io.table_files import HDF, PARQUET, XML
from hcrl.data.names import among, positions
from hcrl.data.preparing import newest
from hcrl.data.reading import Reading
from hcrl.data.sequences import Sequences

_LABEL = r"[+-]?0\d.*|\d{16,}"
_NOT_WRITTEN = (*HDF, XML, ".npz", ".npy", ".json", ".xlsx", ".xls", ".mat", ".pkl", ".pickle")


def check_suffix(data: Sequences, suffix: str) -> None:
    """Images need an .npz file. Sensors may also go in a table."""
    if data.images is not None and suffix.lower() != ".npz":
        raise InputError("Frames are written as arrays. Give an --out that ends in .npz.")


def check_table_suffix(suffix: str) -> None:
    """Refuse a name that promises a format in which hcrl writes no table."""
    if suffix.lower() in _NOT_WRITTEN:
        raise InputError(
            f"This table cannot be written as {suffix}. Give a name that ends in .csv, .csv.gz or "
            ".parquet."
        )


def to_bytes(data: Sequences, suffix: str) -> bytes:
    """An .npz file if `suffix` says so, or else a table. Row t's flags produced row t."""
    check_suffix(data := newest(data), suffix)
    if suffix.lower() == ".npz":
        return _archive(data)
    parts = (
        ("", data.observation_names, data.observations),
        ("action_", data.action_names, data.actions),
        ("do_", data.target_names, None if data.targets is None else data.targets.astype(int)),
    )
    columns = {"episode": data.episodes} if np.any(data.episodes) else {}
    for prefix, names, values in parts:
        columns |= {prefix + name: np.asarray(values)[:, i] for i, name in enumerate(names)}
    return table_bytes(pd.DataFrame(columns), suffix)


def in_layout(data: Sequences, was: Sequences, path: Path, reading: Reading, suffix: str) -> bytes:
    """The table at `path`, from which `was` was read, with what differs in `data`.

    True factors are left out, since they would no longer be true.
    """
    table, data, was = open_table(path, reading, was.reading), newest(data), newest(was)
    roles, own = assign_roles(table, data.reading), np.asarray(data.rows)
    before, rows = np.argsort(np.asarray(was.rows)), _rows_written(data)
    before = before[np.searchsorted(np.asarray(was.rows)[before], own)]
    is_later, values = data.places()[1] >= (was.reading.given or np.inf), {}
    for role, field, names in (
        (Role.OBSERVATION, "sensors", data.observation_names),
        (Role.ACTION, "actions", data.action_names),
        (Role.TARGET, "targets", data.target_names),
    ):
        keys = [name if role is Role.OBSERVATION else bare_name(name) for name in roles[role]]
        for name, place in zip(roles[role], positions(keys, names), strict=True):
            if place is not None:
                new, old = getattr(data, field)[:, place], getattr(was, field)[before, place]
                is_new = (new != old) | (is_later & (role is Role.OBSERVATION))
                values[name] = np.full(len(rows), np.nan)
                values[name][own[is_new] - rows[0]] = new[is_new]
    fills = roles[Role.ACTION, Role.OBSERVATION] if is_later.any() else roles[Role.ACTION]
    cells = rewritten(table, rows, values, roles[Role.FACTOR], fills)
    return table_bytes(cells, suffix, table)


def _rows_written(data: Sequences) -> np.ndarray:
    """The episode's first rows may have been dropped for a stack or a gap, and are written too."""
    own = np.asarray(data.rows)
    dropped = data.places()[1][0] if own[0] == own.min() else 0
    return np.arange(max(0, own.min() - dropped), own.max() + 1)


def interval_bytes(
    data: Sequences,
    low: np.ndarray,
    high: np.ndarray,
    path: Path | None,
    reading: Reading,
    suffix: str,
) -> bytes:
    """A table with NAME_low and NAME_high for each sensor, after the columns that place a row.

    It has the rows of `in_layout` if `path` is a table with a line for each; else those of `data`.
    """
    table = open_table(path, reading, data.reading) if path else None
    names, ends = newest(data).observation_names, {"low": low, "high": high}
    bounds = pd.DataFrame(
        {f"{n}_{end}": x[:, i] for i, n in enumerate(names) for end, x in ends.items()}
    )
    if table is None or table.original:
        keys = pd.DataFrame(dict(zip(("episode", "step"), data.places(), strict=True)))
        return table_bytes(pd.concat([keys, bounds], axis=1), suffix)
    roles, rows = assign_roles(table, data.reading), _rows_written(data)
    others = [*among(table.names, names), *roles[Role.ACTION, Role.TARGET, Role.FACTOR]]
    keys = rewritten(table, rows, {}, others).reset_index(drop=True)
    bounds = bounds.set_axis(data.rows).reindex(rows).reset_index(drop=True)
    return table_bytes(pd.concat([keys, bounds], axis=1), suffix, table)


def _archive(data: Sequences) -> bytes:
    arrays = {
        "images": data.images,
        "observations": data.sensors,
        "observation_names": data.observation_names,
        "targets": data.targets,
        "keys_targets": data.target_names,
        "actions": data.actions,
        "action_names": data.action_names,
        "episodes": data.episodes,
    }
    given = {key: value for key, value in arrays.items() if value is not None and len(value)}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **given)
    return buffer.getvalue()


def rewritten(
    table: Table,
    rows: np.ndarray,
    values: Mapping[str, np.ndarray],
    dropped: Sequence[str] = (),
    fills: Sequence[str] = (),
) -> pd.DataFrame:
    """The cells of the file for some `rows` of its table, with new `values` in some columns.

    An empty cell stays empty, but in the columns `fills`. Lines keep their order and shape.
    """
    file, lines, columns = table.located()
    spelt = file.spelt().loc[file.frame.index] if file.spelt else file.frame
    cells = [column.array for _, column in spelt.items()]
    kept, gone = np.zeros(len(file), bool), np.setdiff1d(np.arange(len(table)), rows)
    own = lines[rows][:, [i for i, name in enumerate(table.names) if name not in dropped]]
    kept[own[own >= 0]] = True
    for name, new in values.items():
        i, old = table.names.index(name), table.parse(name)[0][rows]
        changed = (
            (~np.isnan(old) | ((name in fills) & (lines[rows, i] >= 0)))
            & ~np.isnan(new)
            & (new != old)
        )
        blanked = gone[(lines[gone, i] >= 0) & kept[lines[gone, i]]]
        edited = np.concatenate([rows[changed], blanked])
        numbers = np.concatenate([new[changed], np.full(len(blanked), np.nan)])
        for column, at in pd.Series(edited).groupby(columns[edited, i]).indices.items():
            cells[column] = _set(cells[column], lines[edited[at], i], numbers[at], file.decimal)
    named = {name: x for name, x in zip(file.names, cells, strict=True) if name not in dropped}
    return pd.DataFrame(named, file.frame.index)[kept]


def _set(cells: Any, lines: np.ndarray, numbers: np.ndarray, decimal: str) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        column = np.array(cells, np.float64)
        column[lines] = numbers
    else:
        column = np.array(cells, object)
        column[lines] = [
            spelling.respelt(cell if isinstance(cell, str) else "", number, decimal)
            for cell, number in zip(column[lines], numbers.tolist(), strict=True)
        ]
    return column


def to_csv(table: pd.DataFrame, like: Table | None = None) -> bytes:
    """Whole numbers are written without a fraction, and text is kept from becoming a formula."""
    like = like.original.table if like and like.original else like
    sep, decimal = (like.sep, like.decimal) if like else (",", ".")
    floats = table.select_dtypes("float")
    whole = floats.columns[((floats % 1 == 0) & (floats.abs() < 2**53)).all()]
    table = table.astype(dict.fromkeys(whole, np.int64))

    def guarded(cell: object) -> object:
        text = spelling.as_text(cell)
        return cell if text != cell and spelling.is_signed(str(cell), decimal) else text

    texts = set(table.select_dtypes(exclude="number"))
    table = pd.DataFrame(
        {n: x.map(guarded, na_action="ignore") if n in texts else x for n, x in table.items()}
    )
    heading = [list(table)]
    if like and like.heading and set(table) <= set(like.names):
        places = like.frame.columns.get_indexer(table.columns)
        heading = [[line[i] for i in places] for line in like.heading]
    writer = csv.writer(text := io.StringIO(), delimiter=sep, lineterminator="\n")
    writer.writerows(map(spelling.as_text, line) for line in heading)
    # pandas' own chunks have fewer rows the wider the table, and each goes through every column.
    options = {"sep": sep, "decimal": decimal, "lineterminator": "\n", "chunksize": 10_000}
    table.to_csv(text, header=False, index=False, **options)
    return text.getvalue().encode()


def table_bytes(table: pd.DataFrame, suffix: str, like: Table | None = None) -> bytes:
    """Parquet or gzipped text if the file's last `suffix` says so, or else text."""
    check_table_suffix(suffix)
    if suffix.lower() not in PARQUET:
        text = to_csv(table, like)
        return gzip.compress(text, mtime=0) if suffix.lower() == ".gz" else text
    typed = {name: _typed(column, like.decimal if like else ".") for name, column in table.items()}
    return pd.DataFrame(typed).to_parquet(index=False)


def _typed(column: pd.Series, decimal: str) -> pd.Series:
    """Text that spells numbers becomes them, unless it would lose digits, as 007 would."""
    if column.dtype.kind in "biuf" or column.astype("str").str.fullmatch(_LABEL).any():
        return column
    numbers = pd.to_numeric(column.astype("str").str.replace(decimal, "."), errors="coerce")
    return numbers if (numbers.notna() | column.isin(spelling.MISSING)).all() else column
