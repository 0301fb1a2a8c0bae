"""A table as named columns of cells, each of which knows its line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data.io import spelling
from hcrl.data.names import check_unique, typed


class Original(NamedTuple):
    """Where each cell of a reshaped table stands in the file's own; [row, column], or -1."""

    table: "Table"
    rows: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class Table:
    """Data rows under their column names. The frame's index is each row's line in the file.

    Attributes:
        heading: the file's header lines, cell by cell.
        spelt: reads every cell again, as the text that the file has.
        restarts: the lines on which the header stands again.
        byproducts: columns in which a tracker describes its detections, and not the bodies.
    """

    source: str
    frame: pd.DataFrame
    decimal: str = "."
    sep: str = ","
    heading: Sequence[Sequence[str]] = ()
    spelt: Callable[[], pd.DataFrame] | None = None
    restarts: Sequence[int] = ()
    notes: Sequence[str] = ()
    original: Original | None = None
    byproducts: Sequence[str] = ()
    _parsed: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def all_names(self) -> list[str]:
        """Its own columns, and those that the file had before it was reshaped."""
        before = self.original.table.names if self.original else []
        return list(dict.fromkeys(before + self.names))

    def place(self, row: int, name: str | None = None) -> str:
        if self.original and name and (own := self.original.rows[row, self.names.index(name)]) >= 0:
            return self.original.table.place(own)
        return f"{self.source}, {self.frame.index.name or 'line'} {self.frame.index[row]}"

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions, in this order."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        if original := self.original:
            original = Original(original.table, original.rows[rows], original.columns[rows])
        return replace(self, frame=self.frame.iloc[rows], original=original)

    def renamed(self, names: Mapping[str, str | None]) -> "Table":
        """With new names for some columns, or None to drop one. It is still written as it was."""
        new = [names.get(name, name) for name in self.names]
        kept = [i for i, name in enumerate(new) if name is not None]
        check_unique(filter(None, new), self.source)
        file, rows, columns = self.located()
        frame = self.frame.iloc[:, kept].set_axis([new[i] for i in kept], axis=1)
        return replace(self, frame=frame, original=Original(file, rows[:, kept], columns[:, kept]))

    def located(self) -> Original:
        """Where each cell stands in the file, whether or not the table was reshaped."""
        same = (
            np.broadcast_to(x, self.frame.shape) for x in np.indices(self.frame.shape, sparse=True)
        )
        return self.original or Original(self, *same)

    def refuse(self, bad: np.ndarray, name: str, remedy: str) -> None:
        """Raise for the first bad cell of a column, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            if len(self.frame.columns) > 1 and self._is_heading(row):
                remedy = "This line holds no numbers: delete it, or check --header-row and --sep."
            cell = self.frame[name].iloc[row]
            shown = f'"{str(cell)[:60]}"' if self.is_text(name) else f"{cell:.12g}"
            shown = "empty" if pd.isna(cell) else shown
            raise InputError(f"{self.place(row, name)}: {name} is {shown}. {remedy}")

    def is_text(self, name: str) -> bool:
        return self.frame[name].dtype.kind not in "biuf"

    def texts(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, and those texts without padding."""
        codes, distinct = pd.factorize(self.frame[name], use_na_sentinel=False)
        cells = distinct.tolist()
        return codes, ["" if cell != cell else spelling.from_text(str(cell)) for cell in cells]

    def parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A column's numbers, NaN where there is none, and which cells hold other text."""
        if not self.is_text(name):
            return self.frame[name].to_numpy(np.float64), np.zeros(len(self), bool)
        if name not in self._parsed:
            codes, texts = self.texts(name)
            parsed = spelling.numbers(texts, self.decimal)
            unread = np.array([value is None for value in parsed])
            self._parsed[name] = np.array(parsed, np.float64)[codes], unread[codes]
        return self._parsed[name]

    def numbers(self, name: str) -> np.ndarray:
        """A column's numbers, with NaN for empty cells. Text is refused."""
        values, unread = self.parse(name)
        if unread.any():
            self.refuse(unread, name, self._remedy(name, int(unread.argmax())))
        return values

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """The `numbers` of several columns; [rows, names]."""
        columns = [self.numbers(name) for name in names]
        return np.stack(columns, axis=1) if columns else np.empty((len(self), 0))

    def complete(self, name: str) -> np.ndarray:
        """The `numbers` of a column that may have no gaps."""
        values = self.numbers(name)
        self.refuse(~np.isfinite(values), name, "Give it a finite number on every row.")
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
