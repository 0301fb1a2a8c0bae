"""Readings that are none: fill codes, wild values, and the silence of a slow sensor."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from hcrl.data import limits
from hcrl.data.names import listed, name_key

_NINES = [10.0**k - 1 + x for k in range(3, 8) for x in (0, 0.25, 0.9, 0.99, 0.999)]
_INTEGER_LIMITS = [2.0**k - x for k in (15, 16, 31, 32, 63, 64) for x in (0, 1)]
_CODES = np.array([*_NINES, *_INTEGER_LIMITS], np.float32)
# These are also ordinary readings, and must lie further out.
_SMALL_CODES = np.array([99, 99.9, 99.99, 127, 128], np.float32)
_HUGE = 1e30
# Distances from the other readings, in units of their range.
_CODE_GAP, _SMALL_CODE_GAP, _WILD_GAP, _GARBAGE_GAP = 0.1, 0.5, 1.5, 100.0
_FEWEST_READINGS, _RARE = 20, 0.02
_SLOW_SHARE, _LONGEST_HOLD = 0.45, 20


def find_codes(values: np.ndarray, missing: Sequence[float] | None) -> np.ndarray:
    """Which of a column's values are fill codes: those `missing`, or else the customary ones."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    codes = np.abs(values) > limits.MAGNITUDE
    if missing is not None:
        return codes | np.isin(single, np.array(missing, np.float32))
    size = np.abs(single)
    if (huge := size >= _HUGE).any() and not ((size < _HUGE) & (size > _HUGE / 1e6)).any():
        codes |= huge
    is_small = np.isin(size, _SMALL_CODES)
    suspect = (is_small | np.isin(size, _CODES)) & ~codes
    if not suspect.any():
        return codes
    rest, counts = np.unique(values[~(suspect | codes | np.isnan(values))], return_counts=True)
    for code in np.unique(values[suspect]):
        own = values == code
        if _is_code(code, own.sum(), bool(is_small[own][0]), rest, counts):
            codes |= own
    return codes


def _is_code(code: float, count: int, is_small: bool, rest: np.ndarray, counts: np.ndarray) -> bool:
    """`rest` are the column's other distinct values, and `counts` how often each occurs."""
    if len(rest) < (5 if is_small else 2):  # Such as a switch between 0 and 65535.
        return not is_small and (code < 0 or bool(rest.any() and count < counts.sum()))
    gap = max(rest[0] - code, code - rest[-1]) / (rest[-1] - rest[0])
    if is_small or gap > _CODE_GAP:
        return gap > (_SMALL_CODE_GAP if is_small else _CODE_GAP)
    # Within the range, only its frequency gives a code away. A sensor may saturate at any other.
    nearby = counts[max(0, np.searchsorted(rest, code) - 10) :][:20]
    return bool(
        code < 0 and np.float32(-code) in _CODES[: len(_NINES)] and count > 2 * nearby.max()
    )


def _find_own_codes(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Where a column's lowest or highest value recurs exactly, far from readings that vary.

    It must be rare, or the only negative one: a sensor may well rest at 0, or saturate. A series
    that has it throughout has it as a property.
    """
    known, found = np.isfinite(values), np.zeros(len(values), bool)
    distinct, counts = np.unique(values[known], return_counts=True)
    if len(distinct) < _FEWEST_READINGS:
        return found
    for end, neighbour in ((0, 1), (-1, -2)):
        value, count = distinct[end], counts[end]
        is_far = abs(value - distinct[neighbour]) > _WILD_GAP * (distinct[-2] - distinct[1])
        is_odd = (value != 0 and count <= _RARE * known.sum()) or value < 0 <= distinct[1]
        if count > 1 and is_far and is_odd:
            found |= values == value
    return found & (np.bincount(series, found) < np.bincount(series, known))[series]


def find_wild(values: np.ndarray, series: np.ndarray, gap: float) -> np.ndarray:
    """Which of a column's values stand alone, far outside the range of all the others.

    Values that recur out there are events, unless they are absurdly far. So are those of a series
    that is out there most of its time.
    """
    known = np.isfinite(values)
    if known.sum() < _FEWEST_READINGS:
        return np.zeros(len(values), bool)
    ordered = np.sort(values[known])
    count = len(ordered)
    tail, few = min(max(3, int(_RARE * count)), count // 8), max(3, count // 2000)
    if ordered[tail] == ordered[-tail - 1]:  # Such as rainfall: its few events are all it shows.
        gap = _GARBAGE_GAP
    needed = np.where(np.arange(tail, 0, -1) <= few, gap, _GARBAGE_GAP)
    wild = values > _last_tame(ordered[tail:], needed)
    wild |= values < -_last_tame(-ordered[::-1][tail:], needed)
    if not wild.any():
        return wild
    return wild & (np.bincount(series, wild) < np.bincount(series, known) / 2)[series]


def _last_tame(ordered: np.ndarray, needed: np.ndarray) -> float:
    """Among the highest values, the one below the first gap that is as wide as `needed`."""
    top = ordered[-len(needed) - 1 :]
    gaps, ranges = np.diff(top), top[:-1] - ordered[0]
    wide = np.flatnonzero((gaps > needed * ranges) & (ranges > 0))
    return top[wide[0]] if len(wide) else np.inf


def find_faults(
    values: np.ndarray, series: np.ndarray, missing: Sequence[float] | None, sensors: Sequence[str]
) -> np.ndarray:
    """Fill codes and wild readings in [rows, columns]. An empty `missing` keeps everything.

    The columns after the `sensors` are actions. Those, and rewards, may be rare and large.
    """
    faults = np.zeros(values.shape, bool)
    for i in range(values.shape[1]):
        is_sensor = i < len(sensors) and "reward" not in name_key(sensors[i])
        column = values[:, i].copy()
        column[find_codes(column, missing)] = np.nan
        if is_sensor and missing is None:
            column[_find_own_codes(column, series)] = np.nan
        if missing != ():
            column[find_wild(column, series, _WILD_GAP if is_sensor else _GARBAGE_GAP)] = np.nan
        faults[:, i] = np.isnan(column) & ~np.isnan(values[:, i])
    return faults


def held(values: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill the gaps that stand for an unchanged reading, and say which columns are slow.

    Those are the gaps of a column that never changes within a series, and of one that mostly skips
    rows, but for long outages. Each series is in consecutive rows, oldest first.
    """
    values, slow = values.copy(), np.zeros(values.shape[1], bool)
    for i in np.flatnonzero(np.isnan(values).any(axis=0)):
        column, rows = values[:, i], np.flatnonzero(~np.isnan(values[:, i]))
        inside = np.diff(series[rows]) == 0
        waits = np.diff(rows)[inside]
        is_static = not np.diff(column[rows])[inside].any()
        skipped = (waits - 1).sum() > 2 and (waits > 1).mean() >= _SLOW_SHARE
        slow[i] = skipped and not is_static
        if is_static or slow[i]:
            limit = _LONGEST_HOLD * int(np.median(waits) + 1) if slow[i] else None
            own = pd.Series(column).groupby(series)
            values[:, i] = own.ffill(limit=limit).where(own.ffill().notna(), own.bfill(limit=limit))
    return values, slow


def filled(values: np.ndarray, series: np.ndarray, sensors: int) -> np.ndarray:
    """Within each series, the first `sensors` columns interpolated, and the others held."""
    places = pd.DataFrame(np.where(np.isnan(values), np.nan, np.arange(len(values))[:, None]))
    before, after = places.groupby(series).ffill(), places.groupby(series).bfill()
    before, after = (a.fillna(b).to_numpy() for a, b in ((before, after), (after, before)))
    own = np.arange(len(values))[:, None]
    before, after = (np.where(np.isnan(rows), own, rows).astype(int) for rows in (before, after))
    share = (own - before) / (after - before).clip(1)
    first, last = (np.take_along_axis(values, rows, 0) for rows in (before, after))
    return np.asarray(first + (last - first) * share * (np.arange(values.shape[1]) < sensors))


def fault_notes(
    values: np.ndarray, faults: np.ndarray, names: Sequence[str], place: Callable[[int, str], str]
) -> list[str]:
    """One note on all that was taken for a gap, if any. `place` says where a row's cell stands."""
    rows, columns = np.nonzero(faults)
    if not len(rows):
        return []
    shown = listed((f"{value:.9g}" for value in pd.unique(values[faults])), 3)
    affected = listed(names[i] for i in np.unique(columns))
    return [
        f"{place(rows[0], names[columns[0]])}: {len(rows)} value(s) of {affected} are taken for "
        f"gaps: {shown}. If those are true readings, pass --missing none."
    ]


def hold_notes(source: str, names: Sequence[str]) -> list[str]:
    note = f"{source}: {listed(names)}: not on every row, so the last reading is held."
    return [note] if names else []
