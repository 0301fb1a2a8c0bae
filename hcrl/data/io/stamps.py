"""Dates and times of day, as seconds."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from hcrl.data.io.cells import Table
from hcrl.data.names import name_key, without, words

DAY = 86_400

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_STAMP = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d\d(\d\d)?(?!\d)|\d\d?/\d\d?/\d|\d+:\d\d|\d{8}[t _-]\d{4}|"
    r"\d+ days?,? \d\d?:|\d{4}-(0\d|1[012])$|\d{4}-?q[1-4]$|"
    rf"([a-z]+,? )?(\d\d?\w*\.?[- ]{_MONTH}[-, ]+\d\d|{_MONTH} +\d)"
)
_TIME_OF_DAY = r"^(\d+):(\d\d)(?::(\d\d))?([.,]\d+)? ?(?:([ap])\.?m\.?)?$"
_DIGIT_FORMS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# So many numbers do not all look like dates or times by chance.
_FEWEST_DIGITS = 20
# The spellings of each part of a date and a time, and its lowest and highest value.
_CALENDAR = {
    "year": (("year", "yr", "yy", "yyyy"), 0, 9999),
    "month": (("month", "mo", "mm"), 1, 12),
    "day": (("day", "dd", "dy"), 0, np.inf),
    "doy": (("doy", "day of year"), 0, 366),
    "hour": (("hour", "hr", "hh"), 0, 24),
    "minute": (("minute",), 0, 59),
    "second": (("second",), 0, 60),
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}


def is_stamp(cell: object) -> bool:
    return bool(_STAMP.match(name_key(str(cell))))


def holds_stamps(table: Table, name: str) -> bool:
    if not table.is_text(name):
        return _digit_dates(table, name) is not None
    cells = table.frame[name].head(100)
    return 2 * sum(map(is_stamp, cells.dropna())) > len(cells)


def _is_time_of_day(table: Table, name: str) -> bool:
    cells = table.frame[name].head(100).dropna() if table.is_text(name) else ()
    return any(re.match(_TIME_OF_DAY, name_key(str(cell))) for cell in cells)


def seconds(table: Table, name: str) -> np.ndarray:
    """A clock's values, NaN where unknown. Numbers that are no dates stay as they are."""
    if _is_time_of_day(table, name):
        return _time_of_day(table.frame[name].astype("str").str.strip().str.lower())
    if table.is_text(name) and holds_stamps(table, name):
        return _dates(table.frame[name].astype("str").str.strip())
    if (dates := _digit_dates(table, name)) is not None:
        return _since_first(dates)
    values, _ = table.parse(name)
    return np.where(np.isfinite(values), values, np.nan)


def _calendar(parts: dict[str, np.ndarray]) -> np.ndarray:
    """Seconds from a year, with a month and perhaps a day, or with a day of the year."""
    year = parts["year"]
    date = {"month": 1, "day": 1} | {k: parts[k] for k in ("year", "month", "day") if k in parts}
    date["year"] = year + np.select([year < 69, year < 100], [2000, 1900])
    times = _since_first(pd.to_datetime(pd.DataFrame(date), errors="coerce"))
    return times if "month" in parts else times + DAY * parts["doy"]


def _digit_times(values: np.ndarray) -> np.ndarray | None:
    """Seconds, if numbers are times of day such as 1359 or 135959, and steadier when so read."""
    if len(values) < _FEWEST_DIGITS or not (values >= 0).all() or not 100 <= values.max() <= 24e4:
        return None
    digits = values if values.max() > 2400 else 100 * values
    hours, minutes, rest = digits // 10_000, digits // 100 % 100, digits % 100
    if max(minutes.max(), rest.max()) >= 60:
        return None
    times = 3600 * hours + 60 * minutes + rest
    plain, read = (len(np.unique(np.diff(each).round(3))) for each in (values, times))
    return times if read <= plain else None


def _digit_dates(table: Table, name: str) -> pd.Series | None:
    """The dates, if a column's numbers all are such as 202601, 20260131 or 202601312359."""
    values, _ = table.parse(name)
    first = f"{values[0]:.0f}"
    if len(first) not in _DIGIT_FORMS or first[:2] not in ("18", "19", "20"):
        return None
    if not (np.isfinite(values).all() and (values == np.rint(values)).all()):
        return None
    codes, distinct = pd.factorize(values)
    if len(distinct) < _FEWEST_DIGITS and "date" not in name_key(name):
        return None
    cells = [f"{value:.0f}" for value in distinct]
    dates = pd.to_datetime(cells, format=_DIGIT_FORMS[len(first)], errors="coerce")
    return None if dates.hasnans else pd.Series(dates[codes])


def _time_of_day(cells: pd.Series) -> np.ndarray:
    """Two numbers are hours and minutes, unless they can only be minutes and seconds."""
    parts = cells.str.extract(_TIME_OF_DAY)
    first, second, third = (parts[i].astype(float) for i in range(3))
    fraction = parts[3].str.replace(",", ".").astype(float).fillna(0)
    if third.isna().all() and (fraction.any() or first.max() > 24):
        return (60 * first + second + fraction).to_numpy()
    hours = first.where(parts[4].isna(), first % 12 + 12 * (parts[4] == "p"))
    return (3600 * hours + 60 * second + third.fillna(0) + fraction).to_numpy()


def _dates(cells: pd.Series) -> np.ndarray:
    """Of day first and month first, the tidier is taken."""
    first = next(filter(is_stamp, cells.dropna()), cells.iloc[0])
    if "day" in first.lower() and first[0].isdigit():
        return pd.to_timedelta(cells, errors="coerce").dt.total_seconds().to_numpy()
    with warnings.catch_warnings(action="ignore"):
        readings = []
        for dayfirst in (False, True):
            form = guess_datetime_format(first, dayfirst=dayfirst) or "mixed"
            options = {"dayfirst": dayfirst, "errors": "coerce", "utc": True}
            form = "ISO8601" if re.match(r"\d{4}-\d\d-", first) else form
            readings.append(_since_first(pd.to_datetime(cells, format=form, **options)))
            if re.match(r"\d{4}", first):
                break
    return min(readings, key=_untidiness)


def _since_first(stamps: pd.Series) -> np.ndarray:
    return (stamps - stamps.min()).dt.total_seconds().to_numpy()


def _untidiness(times: np.ndarray) -> tuple[int, int, float]:
    steps = np.diff(times)
    against = min((steps < 0).sum(), (steps > 0).sum())
    return int(np.isnan(times).sum()), int(against), float(np.nansum(np.abs(steps)))


def stated_times(
    table: Table, names: Sequence[str], others: Sequence[str], order: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The times of the columns `names`, and of the parts of a date among the `others`.

    A date and a time of day make one clock. A time of day alone runs on through midnight,
    in the `order` of the rows if that is known.
    """
    times = {name: seconds(table, name) for name in names}
    daily = [name for name in names if _is_time_of_day(table, name)]
    dates = [name for name in without(names, daily) if _holds_days(table, name, times[name])]
    for name in without(names, [*daily, *dates]):
        if words(name) == "time" and (read := _digit_times(times[name])) is not None:
            times[name] = read
            daily.append(name)
    daily, dates = daily[:1], dates[:1]

    columns = _calendar_columns(table, others)
    parts = {part: table.parse(name)[0] for part, name in columns.items()}
    if "year" in parts and ("month" in parts or "doy" in parts):
        dates = [name for part, name in columns.items() if part not in _SECONDS]
        times |= dict.fromkeys(dates, _calendar(parts))
    elif "day" in parts and "hour" in parts and not names:
        dates = [columns["day"]]
        times[dates[0]] = DAY * parts["day"]
    if dates and not daily and "hour" in parts:
        daily = [name for part, name in columns.items() if part in _SECONDS]
        times[daily[0]] = np.sum([_SECONDS[p] * parts[p] for p in _SECONDS if p in parts], axis=0)

    if daily and dates:
        times |= dict.fromkeys([*dates, *daily], times[dates[0]] + times[daily[0]])
    elif daily:
        own = times[daily[0]]
        times[daily[0]] = _past_midnight(own) if order is None else unwrapped(own, order, DAY)
    return times


def _holds_days(table: Table, name: str, times: np.ndarray) -> bool:
    is_date = holds_stamps(table, name) or "date" in words(name)
    return is_date and not (times % DAY > 0).any()


def _calendar_columns(table: Table, names: Sequence[str]) -> dict[str, str]:
    """The column of each part of a date and a time. `hr` may also be a heart rate."""
    found = {}
    for name in names:
        for part, (spellings, lowest, highest) in _CALENDAR.items():
            if words(name) in spellings:
                values = table.parse(name)[0]
                is_whole = part == "second" or not (np.floor(values) < values).any()
                if is_whole and not ((values < lowest) | (values > highest)).any():
                    found[part] = name
    return found


def unwrapped(values: np.ndarray, order: np.ndarray, period: float) -> np.ndarray:
    known, values = order[np.isfinite(values[order])], values.copy()
    values[known] = np.unwrap(values[known], period=period)
    return values


def _past_midnight(times: np.ndarray) -> np.ndarray:
    """Times of under half a day that keep their pace across midnight run on through it."""
    moments = np.unique(times[np.isfinite(times)])
    waits = np.diff(moments, append=moments[:1] + DAY)
    if len(waits) > 2 and waits[-1] <= 2 * np.median(waits) < DAY / 2 < waits.max():
        return times + DAY * (times <= moments[waits.argmax()])
    return times
