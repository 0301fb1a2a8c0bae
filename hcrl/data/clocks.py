"""Columns that count time or rows: they are no observations, but they show the rows' order."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from hcrl.data.cells import Table
from hcrl.data.names import name_key, typed
from hcrl.data.spelling import is_word
from hcrl.errors import InputError

LONG_PAUSE = 10
SUMMARY_ROWS = 5

_UNIT = r"([-_ /]*(s|secs?|seconds|ms|us|µs|ns|min|minutes|h|hours|utc)| ?[(\[（].*[)\]）])?"
_TIME = re.compile(rf"((elapsed|unix)[-_ ]?)?(time[-_ ]?(stamp)?|date[-_ /]?(time)?){_UNIT}")
_COUNTER = re.compile(
    rf"(t|ts|elapsed|epoch|seconds|millis){_UNIT}|#|n|i|id|idx|no\.?|nr\.?|"
    rf"(.*[^a-z])?(time|stamp|timestamp|clock|seq)\.?{_UNIT}|"
    r"(index|row|line|step|time[-_ ]?step|frame|sample|counter|tick)([-_ ]?(id|index|no|number))?"
)
_UNNAMED = re.compile(r"unnamed: \d+(\.\d+)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_STAMP = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d\d(\d\d)?(?!\d)|\d\d?/\d\d?/\d|\d\d?:\d\d|\d{8}t\d{4}|"
    r"\d+ days?,? \d\d?:|"
    rf"([a-z]+,? )?(\d\d?\w*\.?[- ]{_MONTH}[-, ]+\d\d|{_MONTH} +\d)"
)


def find_clocks(
    table: Table, names: Sequence[str], starts: np.ndarray, time: str | None
) -> list[str]:
    """Those of `names` that are time stamps or row indices. `starts` marks new episodes."""
    chosen = name_key(time or "")

    def is_clock(name: str) -> bool:
        key = name_key(name)
        if key == chosen or _UNNAMED.fullmatch(key):
            return True
        if chosen == "none":
            return False
        if _TIME.fullmatch(key) or _holds_stamps(table, name):
            return True
        return bool(_COUNTER.fullmatch(key)) and counts_up(table.parse(name)[0], starts)

    return list(filter(is_clock, names))


def counts_up(values: np.ndarray, starts: np.ndarray) -> bool:
    """Whether values rise on every step, except to start again. Gaps are passed over."""
    known = np.isfinite(values)
    if 2 * known.sum() <= len(values):
        return False
    values, inside = values[known], np.diff(np.cumsum(starts)[known]) == 0
    rises, restarts = (np.diff(values) > 0)[inside], (values[1:] <= values[0])[inside]
    return bool((rises | restarts).all() and 4 * rises.sum() >= 3 * len(rises))


def check_order(table: Table, name: str, starts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The rows on which a clock jumps back within an episode, and warnings on jumps and pauses."""
    _refuse_summary(table, name)
    if _UNNAMED.fullmatch(name_key(name)):
        return np.zeros_like(starts), []
    times = _times(table, name)
    steps = np.where(starts, np.nan, np.diff(times, prepend=np.nan))
    back, forward = steps < 0, steps > 0
    if back.sum() > 1 and 2 * back.sum() > forward.sum():
        raise InputError(
            f"{table.place(int(back.argmax()))}: {name} runs backwards, here and on "
            f"{back.sum() - 1} more rows. Sort the rows oldest first, or pass "
            f"--ignore {typed([name])} to take them as they stand, or --time none for a sensor."
        )
    notes = []
    if back.any():
        notes.append(
            f"{table.place(int(back.argmax()))}: {name} jumps back, so a new episode starts "
            f"({back.sum()} in all)."
        )
    if forward.any() and (pause := steps > LONG_PAUSE * np.median(steps[forward])).any():
        notes.append(
            f"{table.place(int(pause.argmax()))}: {name} pauses for over {LONG_PAUSE} usual steps "
            f"({pause.sum()} in all). If the recording stopped there, add an episode column."
        )
    return back, notes


def _refuse_summary(table: Table, name: str) -> None:
    """A word such as "Total" under a clock's values, or a last gap, marks a row of sums."""
    column, remedy = table.frame[name], "If this line sums up the others, delete it."
    if len(column) > 1 and column.iloc[:-1].notna().all():
        table.refuse(column.isna().to_numpy(), name, remedy)
    if table.is_text(name) and (_is_stamp(column.iloc[0]) or not is_word(str(column.iloc[0]))):
        last = column.tail(SUMMARY_ROWS)
        bad = np.zeros(len(column), bool)
        bad[-len(last) :] = [is_word(str(cell)) and not _is_stamp(cell) for cell in last]
        table.refuse(bad, name, remedy)


def _is_stamp(cell: object) -> bool:
    return bool(_STAMP.match(name_key(str(cell))))


def _holds_stamps(table: Table, name: str) -> bool:
    if not table.is_text(name):
        return False
    cells = table.frame[name].head(100).dropna()
    return 2 * sum(map(_is_stamp, cells)) > len(cells)


def _times(table: Table, name: str) -> np.ndarray:
    """A clock's values, NaN where unknown. Of day first and month first, the tidier is taken."""
    if not _holds_stamps(table, name):
        return table.parse(name)[0]
    cells = table.frame[name].str.strip()
    first = cells.dropna().iloc[0]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        formats = {guess_datetime_format(first, dayfirst=dayfirst) for dayfirst in (False, True)}
    if re.match(r"\d{4}-", first):
        formats = {"ISO8601"}
    readings = []
    for form in sorted(filter(None, formats)):
        stamps = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        readings.append((stamps - stamps.min()).dt.total_seconds().to_numpy())
    unknown = np.full(len(cells), np.nan)
    return min(readings, key=_untidiness, default=unknown)


def _untidiness(times: np.ndarray) -> tuple[int, float]:
    steps = np.diff(times)
    return int((~(steps >= 0)).sum()), float(np.nansum(np.abs(steps)))
