"""A text file as named columns of cells, each of which knows its line."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.data import limits, spelling
from hcrl.data.dialect import HEAD_LINES, Record, find_decimal, find_header, records
from hcrl.data.names import check_unique, typed, without
from hcrl.data.reading import Reading
from hcrl.errors import InputError


@dataclass(frozen=True)
class Table:
    """Data rows under their column names. The frame's index is each row's line in the file."""

    source: str
    frame: pd.DataFrame
    decimal: str
    sep: str

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.frame.index[row]}"

    def take(self, keep: np.ndarray) -> "Table":
        return self if keep.all() else replace(self, frame=self.frame[keep])

    def refuse(self, bad: np.ndarray, name: str, remedy: str) -> None:
        """Raise for the first bad cell of a column, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            if len(self.frame.columns) > 1 and self._is_heading(row):
                remedy = "This line holds no numbers: delete it, or check --header-row and --sep."
            cell = self.frame[name].iloc[row]
            shown = f'"{str(cell)[:60]}"' if self.is_text(name) else f"{cell:g}"
            shown = "empty" if pd.isna(cell) else shown
            raise InputError(f"{self.place(row)}: {name} is {shown}. {remedy}")

    def is_text(self, name: str) -> bool:
        return self.frame[name].dtype.kind not in "biuf"

    def is_remark(self, name: str) -> bool:
        """Whether a column holds nothing but words and gaps."""
        cells = self.frame[name].dropna()
        if not self.is_text(name):
            return cells.empty
        return all(spelling.is_remark(str(cell)) for cell in cells.unique())

    def texts(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, and those texts without padding."""
        codes, distinct = pd.factorize(self.frame[name], use_na_sentinel=False)
        cells = distinct.tolist()
        return codes, ["" if cell != cell else spelling.from_text(str(cell)) for cell in cells]

    def parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A column's numbers, NaN where there is none, and which cells hold other text."""
        if not self.is_text(name):
            return self.frame[name].to_numpy(np.float64), np.zeros(len(self.frame), bool)
        codes, texts = self.texts(name)
        parsed = [spelling.number(text, self.decimal) for text in texts]
        unread = np.array([value is None for value in parsed])
        return np.array(parsed, np.float64)[codes], unread[codes]

    def numbers(self, name: str) -> np.ndarray:
        """A column's numbers, with NaN for gaps. Text and infinities are refused."""
        values, unread = self.parse(name)
        if unread.any():
            self.refuse(unread, name, self._remedy(name, int(unread.argmax())))
        huge = np.abs(values) > limits.MAGNITUDE
        self.refuse(huge, name, "Correct it, or empty the cell to drop the row.")
        return values

    def _is_heading(self, row: int) -> bool:
        cells = self.frame.iloc[row].dropna()
        return all(isinstance(cell, str) and spelling.is_word(cell) for cell in cells)

    def _remedy(self, name: str, row: int) -> str:
        other = "," if self.decimal == "." else "."
        if spelling.number(str(self.frame[name].iloc[row]), other) is not None:
            return (
                f"The file is read with '{self.decimal}' as its decimal mark. "
                "Use one mark throughout, or name it with --decimal."
            )
        return (
            f"A number is needed: correct the cell, or drop the column: --ignore {typed([name])}."
        )


def read_cells(
    path: Path, reading: Reading, remembered: Reading, as_text: Callable[[str], bool]
) -> Table:
    """Parse a delimited file. Columns whose name passes `as_text` keep their spelling."""
    _check_size(path)
    source = str(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = _read_lines(islice(file, (reading.header_row or 0) + HEAD_LINES), source)
            sep, header = find_header(head, source, reading, remembered)
            limits.check_columns(source, len(header.cells))
            body = head[header.last_line :] + _read_lines(file, source)
        limits.check_rows(source, len(body))
        names = _names(header)
        starts, filled = _scan(body, sep, header, len(names), source)
        decimal = reading.decimal or find_decimal(body, sep, header, source, remembered.decimal)
        frame = pd.read_csv(
            io.BytesIO("".join([sep.join("x" * len(names)), "\n", *body]).encode()),
            sep=sep,
            decimal="." if decimal == sep else decimal,
            names=range(len(names)),
            header=0,
            usecols=range(len(names)),
            index_col=False,
            dtype={i: str for i, name in enumerate(names) if as_text(name) or decimal == sep},
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=spelling.MISSING,
            low_memory=False,
        )
        frame.index = starts
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{source} cannot be read as a table ({str(error).strip()}). "
            "Look for a quotation mark that is never closed, and check --sep."
        ) from error
    frame = _named(frame[filled], names, f"{source}, line {header.line}")
    return Table(source, frame, decimal, sep)


def _check_size(path: Path) -> None:
    """Refuse too many bytes or lines without holding them."""
    size, remedy = path.stat().st_size, "Split it into a folder of smaller files."
    limits.check_limit(str(path), size, limits.TABLE_BYTES, "bytes", remedy)
    if size > limits.ROWS:
        with path.open("rb") as file:
            lines = sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
        limits.check_rows(str(path), lines - 1)


def _read_lines(file: Iterable[str], source: str) -> list[str]:
    not_text = f'{source} is not UTF-8 text. Save it as "CSV UTF-8", or as an .npz archive.'
    try:
        lines = list(file)
    except UnicodeDecodeError as error:
        raise InputError(not_text) from error
    if any("\0" in line for line in lines):
        raise InputError(not_text)
    return lines


def _names(header: Record) -> list[str]:
    """The header's names, without padding, trailing blanks or the "# " of np.savetxt."""
    names = [" ".join(spelling.from_text(cell).split()) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")
    while not names[-1]:
        names.pop()
    return names


def _scan(
    body: Sequence[str], sep: str, header: Record, width: int, source: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's line, and whether it holds anything. pandas would pad short rows silently."""
    starts, filled = [], []
    for line, _, cells in records(body, sep, header.last_line + 1):
        holds = bool("".join(cells).strip())
        if holds and len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(
                f"{source}, line {line}: {len(cells)} cells, but the header on line {header.line} "
                f"names {width} columns. Mend or delete the line, or check --sep and --header-row."
            )
        starts.append(line)
        filled.append(holds)
    if not any(filled):
        raise InputError(f"{source} has no rows under its header, line {header.line}. Add data.")
    return np.array(starts), np.array(filled)


def _named(frame: pd.DataFrame, names: list[str], place: str) -> pd.DataFrame:
    """Name the columns. Empty ones without a name go; only the first may otherwise lack one."""
    kept = [i for i, name in enumerate(names) if name or frame[i].notna().any()]
    for i in kept[1:]:
        if not names[i]:
            raise InputError(f"{place}: column {i + 1} has values but no name. Name or delete it.")
    check_unique([names[i] for i in kept], place)
    # As pandas names them, also in a table that it has saved twice with its index.
    spare = f"Unnamed: {kept[0]}"
    while not without([spare], names):
        spare += ".1"
    return frame[kept].set_axis([names[i] or spare for i in kept], axis=1)
