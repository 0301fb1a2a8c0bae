"""Tables from delimited text, gzipped or not, and from Parquet files."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io import dialect, spelling
from hcrl.data.io.cells import Table
from hcrl.data.io.dialect import Record, records
from hcrl.data.names import check_unique, name_key, without
from hcrl.data.reading import Reading

TEXT = (".csv", ".tsv", ".txt", ".dat")
PARQUET = (".parquet", ".pq")
TABLES = (*TEXT, *(f"{suffix}.gz" for suffix in TEXT), *PARQUET)
HDF, XML = (".h5", ".hdf5", ".hdf", ".slp"), ".xml"
_MOST_UNIT_LINES = 3
_FIGURE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ eETZ]*")
_SPLIT = "Split it into a folder of smaller files."


def read_cells(
    path: Path, reading: Reading, remembered: Reading, as_text: Callable[[str], bool]
) -> Table:
    """Parse a table. Columns whose name passes `as_text` keep their spelling."""
    limits.check_limit(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes", _SPLIT)
    if path.suffix.lower() in (*HDF, XML):
        raise InputError(
            f"{path} can be read only as a tracker's trajectories: by `hcrl dynamics`, "
            "`hcrl inspect --trajectories` or `hcrl.load_trajectories`. Save a log as CSV."
        )
    if path.suffix.lower() in PARQUET:
        return _read_parquet(path)
    try:
        _check_unpacked(path)
        return _read_text(path, reading, remembered, as_text)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path} cannot be read as a table ({str(error).strip()}). "
            "Look for a quotation mark that is never closed, and check --sep."
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy it again.") from error


def _read_parquet(path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(path)
        limits.check_rows(str(path), about.num_rows)
        limits.check_columns(str(path), about.num_columns)
        size = 8 * about.num_rows * about.num_columns
        limits.check_limit(str(path), size, limits.TABLE_BYTES, "bytes", _SPLIT)
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, ValueError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Copy it again.") from error
    if frame.empty:
        raise InputError(f"{path} has no rows. Add data.")
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True)
        frame = frame.iloc[:, _repeated_index(frame, list(map(str, frame.columns))) :]
    columns = [part for item in frame.items() for part in _plain(str(item[0]).strip(), item[1])]
    limits.check_columns(str(path), len(columns))
    check_unique((column.name for column in columns), str(path))
    lines = pd.RangeIndex(1, len(frame) + 1, name="row")
    return Table(str(path), pd.concat(columns, axis=1).set_axis(lines))


def _plain(name: str, column: pd.Series) -> list[pd.Series]:
    """Numbers or text. Vectors of one length give a column for each of their places."""
    if isinstance(column.iloc[0], np.ndarray) and column.map(np.shape).nunique() == 1:
        parts = pd.DataFrame(column.tolist(), column.index)
        return [each for i, part in parts.items() for each in _plain(f"{name}[{i}]", part)]
    if column.dtype.kind not in "biuf":
        return [column.map(str, na_action="ignore").astype("str").rename(name)]
    return [(column if isinstance(column.dtype, np.dtype) else column.astype(float)).rename(name)]


def _opened(path: Path, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def _check_unpacked(path: Path) -> None:
    """Refuse too many bytes or lines without holding them."""
    size = lines = 0
    with _opened(path, "rb") as file:
        while block := file.read(2**20):
            size, lines = size + len(block), lines + block.count(b"\n")
            limits.check_limit(str(path), size, limits.TABLE_BYTES, "bytes", _SPLIT)
            limits.check_rows(str(path), lines - 1)


def _read_text(
    path: Path, reading: Reading, remembered: Reading, as_text: Callable[[str], bool]
) -> Table:
    source = str(path)
    with _opened(path, "rt", encoding="utf-8-sig") as file:
        head = _read_lines(islice(file, (reading.header_row or 0) + dialect.HEAD_LINES), source)
        skipped = (reading.header_row or 1) - 1
        head[skipped:] = dialect.uncommented(head[skipped:])
        sep, heading = dialect.find_heading(head, source, reading, remembered)
        limits.check_columns(source, len(heading[-1].cells))
        body = head[heading[-1].last_line :] + _read_lines(file, source)
    limits.check_rows(source, len(body))
    names, header = column_names([record.cells for record in heading]), heading[-1]
    units = _unit_lines(body, sep)
    body[:units] = ["\n"] * units
    lines, filled, restarts, cut = _scan(body, sep, header, len(names), source)
    decimal = reading.decimal or dialect.find_decimal(body, sep, header, source, remembered.decimal)
    text = "".join([sep.join(f"x{i}" for i in range(len(names))), "\n", *body]).encode()
    parse = partial(_parse, text, sep, len(names), lines)
    frame = parse(
        decimal="." if decimal == sep else decimal,
        dtype={i: str for i, name in enumerate(names) if as_text(name) or decimal == sep},
        na_values=spelling.MISSING,
    )[filled]
    kept, names = _kept(frame, names, f"{source}, line {header.line}")
    table = Table(
        source,
        frame[kept].set_axis(names, axis=1),
        decimal,
        sep,
        heading=[[record.cells[i] for i in kept] for record in heading],
        spelt=partial(parse, usecols=kept, dtype=str),
        restarts=restarts,
    )
    if not cut and not body[-1].endswith("\n") and filled[-1] and _ends_early(table):
        table, cut = table.take(np.arange(len(table) - 1)), lines[-1]
    notes = []
    if units:
        notes.append(f"{source}: the {units} line(s) of units under the header are left out.")
    if cut:
        notes.append(f"{source}, line {cut}: the last line is cut off, and is left out.")
    return replace(table, notes=notes)


def _unit_lines(body: Sequence[str], sep: str) -> int:
    """How many lines under the header hold just dashes, or words above the data's numbers."""
    head = records(body[: 2 * _MOST_UNIT_LINES + 2], sep)
    filled = [record for record in head if "".join(record.cells).strip()][: _MOST_UNIT_LINES + 1]
    top = [record.cells for record in filled]
    first = next((i for i, cells in enumerate(top) if any(map(_is_figure, cells))), 0)
    pairs = (pair for cells in top[:first] for pair in zip(cells, top[first], strict=False))
    has_units = any(spelling.is_word(above) and _is_figure(cell) for above, cell in pairs)
    has_units |= {cell.strip() for cells in top[:first] for cell in cells} - {""} == {"-"}
    count = filled[first - 1].last_line if has_units else 0
    return 0 if any(map(dialect.is_comment, body[: count + 1])) else count


def _is_figure(cell: str) -> bool:
    """Whether a cell is a number or a date, and not a unit such as 1/s."""
    return bool(_FIGURE.fullmatch(cell.strip()))


def _parse(text: bytes, sep: str, width: int, lines: np.ndarray, **options: Any) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(text),
        sep=sep,
        names=range(width),
        header=0,
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        low_memory=False,
        **{"usecols": range(width)} | options,
    ).set_axis(lines)


def _read_lines(file: Iterable[str], source: str) -> list[str]:
    """A logger that loses power may leave zero bytes after its last line."""
    not_text = f'{source} is not UTF-8 text. Save it as "CSV UTF-8", or as an .npz archive.'
    try:
        lines = list(file)
    except UnicodeDecodeError as error:
        raise InputError(not_text) from error
    lines[-1:] = filter(None, (line.rstrip("\0") for line in lines[-1:]))
    if any("\0" in line for line in lines):
        raise InputError(not_text)
    return lines


def column_names(heading: Sequence[Sequence[str]]) -> list[str]:
    """The columns' names, without padding or trailing blanks."""
    parts = zip(*(heading[1:] or heading), strict=True)
    names = [" ".join(" ".join(map(spelling.from_text, cells)).split()) for cells in parts]
    while not names[-1]:
        names.pop()
    return ["frame", *names[1:]] if len(heading) > 1 else names


def _scan(
    body: list[str], sep: str, header: Record, width: int, source: str
) -> tuple[np.ndarray, np.ndarray, list[int], int | None]:
    """Each record's line, whether it holds data, the header's repeats, and a cut-off last line.

    What holds no data is blanked in `body`. pandas would pad short rows silently.
    """
    first, lines, restarts, short = header.last_line + 1, [], [], None
    filled: list[bool] = []
    for line, last_line, cells in records(body, sep, first):
        start, repeats = body[line - first], cells == header.cells
        if len(cells) == width and start[:1].isalnum() and not (repeats or short):
            lines.append(line)  # Nearly every line is like this, and needs no closer look.
            filled.append(True)
            continue
        holds = bool("".join(cells).strip())
        fits = len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip())
        is_comment = dialect.is_comment(start) and (not fits or start[1:2] in " #")
        if holds and not (repeats or is_comment) and (short or not fits):
            if short or len(cells) > width or sum(filled) < 2:
                at, count = short or (line, len(cells))
                raise InputError(
                    f"{source}, line {at}: {count} cells, but the header on line {header.line} "
                    f"names {width} columns. Mend or delete the line, or check --sep and "
                    "--header-row."
                )
            short = line, len(cells)
        if repeats:
            restarts.append(line)
        if holds and (repeats or is_comment or short):
            body[line - first : last_line - first + 1] = ["\n"] + [""] * (last_line - line)
            holds = False
        lines.append(line)
        filled.append(holds)
    if not any(filled):
        raise InputError(f"{source} has no rows under its header, line {header.line}. Add data.")
    return np.array(lines), np.array(filled), restarts, short[0] if short else None


def _ends_early(table: Table) -> bool:
    """Whether the very last cell is the only one of its column that holds no number."""
    missing = np.isnan(table.parse(table.names[-1])[0])
    return bool(len(table) > 2 and missing[-1] and not missing[:-1].any())


def _repeated_index(frame: pd.DataFrame, names: Sequence[str]) -> int:
    """How many first columns are an index that stands again as columns, as trackpy leaves it."""
    count = 0
    while name_key(names[count]) in ("frame", "particle") and names[count] in names[count + 1 :]:
        again = names.index(names[count], count + 1)
        if not frame.iloc[:, count].equals(frame.iloc[:, again]):
            break
        count += 1
    return count


def _kept(frame: pd.DataFrame, names: list[str], place: str) -> tuple[list[int], list[str]]:
    """Columns and their names. Empty ones without a name go; only the first may else lack one."""
    kept = [i for i, name in enumerate(names) if name or frame[i].notna().any()]
    kept = kept[_repeated_index(frame, names) :]
    for i in kept[1:]:
        if not names[i]:
            raise InputError(f"{place}: column {i + 1} has values but no name. Name or delete it.")
    check_unique([names[i] for i in kept], place)
    # As pandas names them, also in a table that it has saved twice with its index.
    spare = f"Unnamed: {kept[0]}"
    while not without([spare], names):
        spare += ".1"
    return kept, [names[i] or spare for i in kept]
