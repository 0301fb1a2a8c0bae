"""Columns that count time or rows: they are no observations, but they show the rows' order."""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hcrl.data.io import stamps
from hcrl.data.io.cells import Table
from hcrl.data.io.roles import Role, Roles
from hcrl.data.io.sampling import steps_of
from hcrl.data.names import name_key, without, words

FEWEST_STEPS = 20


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


def find_clocks(table: Table, roles: Roles, order: np.ndarray, series: np.ndarray) -> list[Clock]:
    """The clocks and counters, the most trusted first.

    `order` lists the rows of one series after another, and `series` numbers them in that order.
    """
    chosen = roles.chosen(Role.CLOCK)
    others = roles.left_open(roles[Role.OBSERVATION, Role.IDENTIFIER])
    named = roles[Role.CLOCK]
    if name_key(roles.reading.time or "") == "none":
        others, named = [name for name in others if _UNNAMED.fullmatch(words(name))], chosen
    named = [*named, *(name for name in others if TIME.fullmatch(words(name)))]
    named.sort(key=lambda name: not TIME.fullmatch(words(name)))
    clocks = []
    for name, times in stamps.stated_times(table, named, others, order).items():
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
        values = stamps.unwrapped(values, rows, size)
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
    """How a column counts: it moves one way from row to row, but to start again.

    Attributes:
        moves: how often it changes.
        regular: the share of its moves that are the usual one.
        ties: "none", "even" if it stays at each value for as many rows, or "uneven".
        is_straight: it never turns, and keeps close to the line between its ends.
    """

    moves: int
    rises: bool
    regular: float
    ties: str
    is_straight: bool

    @classmethod
    def of(cls, values: np.ndarray, series: np.ndarray) -> "_Course | None":
        """None if the values do not count."""
        steps = steps_of(values, series)
        moved = np.flatnonzero(np.abs(steps) > 0)
        if not len(moved):
            return None
        rises = 2 * (steps[moved] > 0).sum() >= len(moved)
        forward, is_long = (1 if rises else -1) * steps[moved], len(moved) >= FEWEST_STEPS
        if np.mean(forward > 0) < (0.6 if is_long else 0.75):
            return None
        usual = np.quantile(forward[forward > 0], 0.5, method="lower")
        # A turn that does not lead back to the start is a stray, of which a long log may have some.
        lower = np.minimum(values[moved], values[moved - 1])[forward < 0]
        slack, allowed = (3 * usual, max(2, len(moved) // 50)) if is_long else (0, 0)
        if (lower > values[0 if rises else -1] + slack).sum() > allowed:
            return None
        stays = np.diff(np.flatnonzero(steps != 0), append=len(steps))
        ties = "even" if np.mean(stays == np.median(stays)) >= 0.75 else "uneven"
        line = np.linspace(values[0], values[-1], len(values))
        return cls(
            moves=len(moved),
            rises=rises,
            regular=float(np.mean(np.abs(forward / usual - 1) < 0.02)),
            ties="none" if (steps == 0).sum() <= len(moved) // 20 else ties,
            is_straight=bool((forward > 0).all() and np.ptp(values - line) < 2 * usual),
        )


def _rank(name: str, course: _Course | None, whole: bool) -> Rank | None:
    spelt = words(name)
    if not course or (course.moves < 3 and not course.rises):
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
    return bool(
        course and course.moves >= FEWEST_STEPS and course.ties == "none" and course.regular > 0.9
    )
