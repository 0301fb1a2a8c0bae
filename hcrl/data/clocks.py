"""Columns that count time or rows: they are no observations, but they show the rows' order."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hcrl.data import stamps
from hcrl.data.cells import Table
from hcrl.data.names import name_key, without
from hcrl.data.reading import Reading
from hcrl.data.roles import Role, Roles, left_open, words
from hcrl.data.spelling import is_word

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
    rf"(t|ts|elapsed|epoch|seconds|millis|micros|uptime){_UNIT}|"
    rf"(.*[^a-z])?(time|stamp|timestamp|clock){_UNIT}"
)
STEP = re.compile(rf"(.+ )?((time ?)?steps?|frame|tick|iteration|iter){_NUMBERED}")
PERIOD = re.compile(rf"(year|week|day|cycle|period|wave|visit|sample){_NUMBERED}")
_PACKET = re.compile(rf"(.+ )?(packet|pkt|seq|sequence|msg|message){_NUMBERED}")
_INDEX = re.compile(rf"#|n|i|id|idx|no|nr|(index|row|line|record|entry|counter){_NUMBERED}")
_UNNAMED = re.compile(r"unnamed: \d+( \d+)?")
_CYCLIC = re.compile(r"quarter|month|weekday|day of (week|year)|doy|hour|minute|second")
_TALLY = re.compile(r"(.+ )?(count|counter|packets|bytes|uptime)( .+)?")
_COUNTDOWN = re.compile(r"(.+ )?(left|remaining|until|countdown)( .+)?")
_SUBSECOND = re.compile(r"(.+ )?(stamp|time) (n|nano|u|micro)secs?")
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")


def find_clocks(
    table: Table, roles: Roles, reading: Reading, order: np.ndarray, series: np.ndarray
) -> list[Clock]:
    """The clocks and counters, the most trusted first.

    `order` lists the rows of one series after another, and `series` numbers them in that order.
    """
    chosen = without(roles[Role.CLOCK], left_open(roles[Role.CLOCK], reading))
    others = left_open([*roles[Role.OBSERVATION], *roles[Role.IDENTIFIER]], reading)
    named = roles[Role.CLOCK]
    if name_key(reading.time or "") == "none":
        others, named = [name for name in others if _UNNAMED.fullmatch(words(name))], chosen
    named = [*named, *(name for name in others if TIME.fullmatch(words(name)))]
    clocks = list(_stated(table, named, chosen, order))
    parts = {words(name): name for name in others if words(name) in _CALENDAR}
    if {"year", "month"} <= parts.keys():
        times = stamps.calendar({part: table.parse(name)[0] for part, name in parts.items()})
        clocks += [Clock(name, times, Rank.TIME) for name in parts.values()]
    for name in without(others, (clock.name for clock in clocks)):
        if clock := _by_values(name, table.parse(name)[0], order, series):
            clocks.append(clock)
    return sorted(clocks, key=lambda clock: clock.rank)


def steps_of(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each row's value less that of the row before; NaN where a series starts."""
    return np.where(np.diff(series, prepend=-1) == 0, np.diff(values, prepend=np.nan), np.nan)


def _stated(
    table: Table, names: Sequence[str], chosen: Sequence[str], order: np.ndarray
) -> Iterator[Clock]:
    """A date and a time of day make one clock. A time of day alone runs on through midnight."""
    times = {name: stamps.seconds(table, name) for name in names}
    daily = [name for name in names if stamps.is_time_of_day(table, name)]
    dates = [
        n for n in without(names, daily) if stamps.holds_stamps(table, n) or "date" in words(n)
    ]
    dates = [name for name in dates if not (times[name] % stamps.DAY > 0).any()]
    if daily and dates:
        times[daily[0]] = times[dates[0]] = times[daily[0]] + times[dates[0]]
    elif daily:
        times[daily[0]] = _unwrapped(times[daily[0]], order, stamps.DAY)
    for name, values in times.items():
        counted = bool(STEP.fullmatch(words(name))) and not (values % 1 > 0).any()
        rank = Rank.CHOSEN if name in chosen else Rank.TIME
        yield Clock(name, values, rank if np.isfinite(values).any() else Rank.TALLY, counted)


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
    is_cyclic = bool(_CYCLIC.fullmatch(spelt))
    if whole and (is_cyclic or (size >= 4 and np.log2(size) % 1 == 0 and not _restarts(spelt))):
        values = _unwrapped(values, rows, size)
    rank = _rank(name, _Course.of(values[rows], series), whole)
    if rank is None and _restarts(spelt) and _is_shuffled(values[rows], series):
        rank = Rank.STEP
    if rank is None:
        return unnamed
    return Clock(name, values, rank, whole and not ELAPSED.fullmatch(spelt))


def _restarts(spelt: str) -> bool:
    """Whether a clock of this name begins a new episode when it begins again."""
    return any(each.fullmatch(spelt) for each in (ELAPSED, STEP, PERIOD))


class _Course(NamedTuple):
    """How a column moves from row to row.

    Attributes:
        counts: it moves one way, but to start again.
        regular: the share of its moves that are the usual one.
        ties: "none", "even" if it stays at each value for as many rows, or "uneven".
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
        lower = np.minimum(values[moved], values[moved - 1])[forward < 0]
        strays = (lower > values[0 if rises else -1] + 3 * usual * is_long).sum()
        stays = np.diff(np.flatnonzero(steps != 0), append=len(steps))
        ties = "even" if np.mean(stays == np.median(stays)) >= 0.75 else "uneven"
        line = np.linspace(values[0], values[-1], len(values))
        return cls(
            moves=len(moved),
            rises=rises,
            counts=strays <= max(2 * is_long, len(moved) // 50),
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
    if len(spelt) == 1 or STEP.fullmatch(spelt) or spelt in ("cycle", "line", "wave", "period"):
        # Also the names of sensors, such as a temperature T or the step of a recipe.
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
    if course.moves < FEWEST_STEPS:
        return None
    if (whole and is_steady) or (course.rises and (course.regular > 0.99 or course.is_straight)):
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
