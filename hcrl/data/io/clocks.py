"""Columns that count time or rows: they are no observations, but they show the rows' order."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hcrl.data.io import stamps
from hcrl.data.io.cells import Table
from hcrl.data.io.roles import Role, Roles, chosen_among, left_open, words
from hcrl.data.io.spelling import is_word
from hcrl.data.names import name_key, without
from hcrl.data.reading import Reading

FEWEST_STEPS = 20
SUMMARY_ROWS = 5


class Rank(IntEnum):
    """How far a column is trusted to show the order of rows. A tally shows nothing."""

    CHOSEN, TIME, STEP, INDEX, UNNAMED, TALLY = range(6)


class Clock(NamedTuple):
    """`times` follow the table's rows. A clock that has `counted` its samples is exact."""

    name: str
    times: np.ndarray
    rank: Rank
    counted: bool = False


_UNIT = r"( ?(s|secs?|seconds|ms|us|µs|ns|min|minutes|h|hours|utc)| ?[(\[（].*[)\]）])?"
_NUMBERED = r"( ?(id|idx|index|no|nr|num|number|count|counter))?"
TIME = re.compile(rf"((elapsed|unix) ?)?(time ?(stamp)?|date ?(time)?){_UNIT}")
ELAPSED = re.compile(
    rf"(t|ts|elapsed|epoch|unix|secs?|seconds|millis|micros|uptime){_UNIT}|"
    rf"(.*[^a-z])?(time|stamp|timestamp|clock){_UNIT}"
)
STEP = re.compile(rf"(.+ )?((time ?)?steps?|frame|tick|iteration|iter){_NUMBERED}")
PERIOD = re.compile(rf"(year|week|day|cycle|period|wave|visit|sample){_NUMBERED}")
_PACKET = re.compile(rf"(.+ )?(packet|pkt|seq|sequence|msg|message){_NUMBERED}")
_INDEX = re.compile(rf"#|n|i|id|idx|no|nr|(index|row|line|record|entry|counter){_NUMBERED}")
_UNNAMED = re.compile(r"unnamed: \d+( \d+)?")
_CYCLIC = re.compile(r"season|quarter|month|weekday|day of (week|year)|doy|hour|minute|second")
_TALLY = re.compile(r"(.+ )?(count|counter|packets|bytes|uptime)( .+)?")
_COUNTDOWN = re.compile(r"(.+ )?(left|remaining|until|countdown)( .+)?")
_SUBSECOND = re.compile(r"(.+ )?((stamp|time) (u|micro)|n|nano)secs?")
# What an experiment may sweep as evenly as a clock runs.
_SWEPT = re.compile(
    r"(.+ )?(set ?point|angle|theta|pos|position|temp|temperature|voltage|current|speed|pressure|"
    r"freq|frequency|level|height|distance|battery)( .+|\d+)?"
)
_TWO_FACED = ("cycle", "line", "wave", "period")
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


def find_clocks(
    table: Table, roles: Roles, reading: Reading, order: np.ndarray, series: np.ndarray
) -> list[Clock]:
    """The clocks and counters, the most trusted first.

    `order` lists the rows of one series after another, and `series` numbers them in that order.
    """
    chosen = chosen_among(roles[Role.CLOCK], reading)
    others = left_open([*roles[Role.OBSERVATION], *roles[Role.IDENTIFIER]], reading)
    named = roles[Role.CLOCK]
    if name_key(reading.time or "") == "none":
        others, named = [name for name in others if _UNNAMED.fullmatch(words(name))], chosen
    named = [*named, *(name for name in others if TIME.fullmatch(words(name)))]
    named.sort(key=lambda name: not TIME.fullmatch(words(name)))
    clocks = []
    for name, times in stated_times(table, named, others, order).items():
        counted = bool(STEP.fullmatch(words(name))) and not (times % 1 > 0).any()
        moves = (np.abs(steps_of(times[order], series)) > 0).any()
        rank = Rank.CHOSEN if name in chosen else Rank.TIME
        clocks.append(Clock(name, times, rank if moves else Rank.TALLY, counted))
    for name in without(others, (clock.name for clock in clocks)):
        if clock := _by_values(name, table.parse(name)[0], order, series):
            clocks.append(clock)
    return sorted(clocks, key=lambda clock: clock.rank)


def is_part_of_time(name: str) -> bool:
    """Whether a column is named like one that tells apart the rows of a year, or of a second."""
    return bool(_CYCLIC.fullmatch(words(name)) or _SUBSECOND.fullmatch(words(name)))


def is_erratic(clock: Clock, series: np.ndarray) -> bool:
    """Whether a clock, with its rows in order, often slips back, or counts by no usual step."""
    steps = steps_of(clock.times, series)
    forward = steps[steps > 0]
    if not len(forward):
        return True
    # Unlike a fresh start, a slip leaves it nearer to where it was than to its lowest value.
    slips = (steps < 0) & (-steps < clock.times - np.nanmin(clock.times))
    commonest = np.unique(forward, return_counts=True)[1].max()
    return bool(slips.sum() > max(2, len(forward) // 50)) or (
        clock.counted and 2 * commonest < len(forward)
    )


def steps_of(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each row's value less that of the row before; NaN where a series starts."""
    return np.where(np.diff(series, prepend=-1) == 0, np.diff(values, prepend=np.nan), np.nan)


def stated_times(
    table: Table, names: Sequence[str], others: Sequence[str], order: np.ndarray
) -> dict[str, np.ndarray]:
    """The times of the columns `names`, and of the parts of a date among the `others`.

    A date and a time of day make one clock. A time of day alone runs on through midnight.
    """
    times = {name: stamps.seconds(table, name) for name in names}
    daily = [name for name in names if stamps.is_time_of_day(table, name)]
    dates = [name for name in without(names, daily) if _holds_days(table, name, times[name])]
    for name in without(names, [*daily, *dates]):
        if words(name) == "time" and (read := stamps.digit_times(times[name])) is not None:
            times[name] = read
            daily.append(name)
    daily, dates = daily[:1], dates[:1]

    columns = _calendar_columns(table, others)
    parts = {part: table.parse(name)[0] for part, name in columns.items()}
    if "year" in parts and ("month" in parts or "doy" in parts):
        dates = [name for part, name in columns.items() if part not in _SECONDS]
        times |= dict.fromkeys(dates, stamps.calendar(parts))
    elif "day" in parts and "hour" in parts and not names:
        dates = [columns["day"]]
        times[dates[0]] = stamps.DAY * parts["day"]
    if dates and not daily and "hour" in parts:
        daily = [name for part, name in columns.items() if part in _SECONDS]
        times[daily[0]] = sum(_SECONDS[part] * parts[part] for part in _SECONDS if part in parts)

    if daily and dates:
        times |= dict.fromkeys([*dates, *daily], times[dates[0]] + times[daily[0]])
    elif daily:
        times[daily[0]] = _unwrapped(times[daily[0]], order, stamps.DAY)
    return times


def _holds_days(table: Table, name: str, times: np.ndarray) -> bool:
    is_date = stamps.holds_stamps(table, name) or "date" in words(name)
    return is_date and not (times % stamps.DAY > 0).any()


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


def _unwrapped(values: np.ndarray, order: np.ndarray, period: float) -> np.ndarray:
    known, values = order[np.isfinite(values[order])], values.copy()
    values[known] = np.unwrap(values[known], period=period)
    return values


def _by_values(
    name: str, values: np.ndarray, order: np.ndarray, series: np.ndarray
) -> Clock | None:
    """A clock, if the values count as steadily as the name requires."""
    spelt = words(name)
    if _SUBSECOND.fullmatch(spelt):
        return Clock(name, values, Rank.TALLY)
    unnamed = Clock(name, values, Rank.TALLY) if _UNNAMED.fullmatch(spelt) else None
    known = np.abs(values[order]) < 1e30
    if 2 * known.sum() <= len(values):
        return unnamed
    rows, series = order[known], series[known]
    whole, size = not (values[rows] % 1).any(), np.ptp(values[rows]) + 1
    if whole and _wraps(spelt, size):
        values = _unwrapped(values, rows, size)
    rank = _rank(name, _Course.of(values[rows], series), whole)
    if rank is None and _restarts(spelt) and _is_shuffled(values[rows], series):
        rank = Rank.STEP
    if rank is None:
        return unnamed
    return Clock(name, values, rank, whole and not ELAPSED.fullmatch(spelt))


def _wraps(spelt: str, size: float) -> bool:
    """Whether a counter of this name, with this many values, runs on when it begins again."""
    if _CYCLIC.fullmatch(spelt) or (_PACKET.fullmatch(spelt) and size in (10, 100, 1000, 10_000)):
        return True
    return bool(size >= 4 and np.log2(size) % 1 == 0 and not _restarts(spelt))


def _restarts(spelt: str) -> bool:
    """Whether a clock of this name begins a new episode when it begins again."""
    return any(each.fullmatch(spelt) for each in (ELAPSED, STEP, PERIOD))


class _Course(NamedTuple):
    """How a column moves from row to row.

    Attributes:
        moves: how often it changes.
        counts: it moves one way, but to start again.
        regular: the share of its moves that are the usual one.
        ties: "none", "even" if it stays at each value for as many rows, or "uneven".
        is_straight: it never turns, and keeps close to the line between its ends.
    """

    moves: int
    rises: bool
    counts: bool
    regular: float
    ties: str
    is_straight: bool

    @classmethod
    def of(cls, values: np.ndarray, series: np.ndarray) -> "_Course":
        steps = steps_of(values, series)
        moved = np.flatnonzero(np.abs(steps) > 0)
        if not len(moved):
            return cls(0, False, False, 0.0, "none", False)
        rises = 2 * (steps[moved] > 0).sum() >= len(moved)
        forward, is_long = (1 if rises else -1) * steps[moved], len(moved) >= FEWEST_STEPS
        if np.mean(forward > 0) < (0.6 if is_long else 0.75):
            return cls(len(moved), rises, False, 0.0, "none", False)
        usual = np.quantile(forward[forward > 0], 0.5, method="lower")
        # A turn that does not lead back to the start is a stray, of which a long log may have some.
        lower = np.minimum(values[moved], values[moved - 1])[forward < 0]
        slack, allowed = (3 * usual, max(2, len(moved) // 50)) if is_long else (0, 0)
        strays = (lower > values[0 if rises else -1] + slack).sum()
        stays = np.diff(np.flatnonzero(steps != 0), append=len(steps))
        ties = "even" if np.mean(stays == np.median(stays)) >= 0.75 else "uneven"
        line = np.linspace(values[0], values[-1], len(values))
        return cls(
            moves=len(moved),
            rises=rises,
            counts=strays <= allowed,
            regular=float(np.mean(np.abs(forward / usual - 1) < 0.02)),
            ties="none" if (steps == 0).sum() <= len(moved) // 20 else ties,
            is_straight=bool((forward > 0).all() and np.ptp(values - line) < 2 * usual),
        )


def _rank(name: str, course: _Course, whole: bool) -> Rank | None:
    spelt = words(name)
    if not course.counts or (course.moves < 3 and not course.rises):
        return None
    is_steady = course.regular >= 0.5 or course.is_straight
    if _COUNTDOWN.fullmatch(spelt) and is_steady:
        return Rank.TALLY
    if len(spelt) == 1 or STEP.fullmatch(spelt) or spelt in _TWO_FACED:
        # These also name sensors, such as a temperature T or the step of a recipe.
        is_plain = name == "t" and course.rises and course.ties == "none"
        if course.ties == "uneven" or not (is_steady or is_plain or STEP.fullmatch(spelt)):
            return None
    if _restarts(spelt) or (whole and _PACKET.fullmatch(spelt)):
        return Rank.STEP
    if whole and _CYCLIC.fullmatch(spelt):
        return Rank.INDEX
    if course.ties != "none":
        return None
    if whole and _INDEX.fullmatch(spelt):
        return Rank.INDEX if is_steady else Rank.TALLY
    if _UNNAMED.fullmatch(spelt):
        return Rank.UNNAMED if is_steady else Rank.TALLY
    if course.moves < FEWEST_STEPS or _SWEPT.fullmatch(spelt):
        return None
    if (whole and is_steady) or course.regular > 0.99 or (course.rises and course.is_straight):
        return Rank.UNNAMED
    return Rank.TALLY if whole and _TALLY.fullmatch(spelt) else None


def _is_shuffled(values: np.ndarray, series: np.ndarray) -> bool:
    """Whether the values would count evenly once sorted."""
    course = _Course.of(values[np.lexsort((values, series))], series)
    return course.moves >= FEWEST_STEPS and course.ties == "none" and course.regular > 0.9


def refuse_summary(table: Table, name: str) -> None:
    """A word such as "Total" under a clock's values, or a last gap, marks a row of sums."""
    column, remedy = table.frame[name], "If this line sums up the others, delete it."
    if len(column) > 1 and column.iloc[:-1].notna().all():
        table.refuse(column.isna().to_numpy(), name, remedy)
    first = column.iloc[0]
    if table.is_text(name) and (stamps.is_stamp(first) or not is_word(str(first))):
        last = column.tail(SUMMARY_ROWS)
        bad = np.zeros(len(column), bool)
        bad[-len(last) :] = [is_word(str(cell)) and not stamps.is_stamp(cell) for cell in last]
        table.refuse(bad, name, remedy)
