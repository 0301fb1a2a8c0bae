"""A table's separator, header line and decimal mark, found from a sample of its lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high, median_low
from typing import NamedTuple

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.spelling import is_ambiguous, is_word, number
from hcrl.data.names import listed, name_key
from hcrl.data.reading import Reading

HEAD_LINES = 200
SAMPLE_CELLS = 20_000

_COMMENT = re.compile(r"#(?![,;|\t])|%\s|//")
# The first cells of DeepLabCut's header lines, and how the first of those begins.
POSE_HEADINGS = (
    ["scorer", "bodyparts", "coords"],
    ["scorer", "individuals", "bodyparts", "coords"],
)
_SCORER = re.compile(r'[ "]*scorer[ "]*([,;\t])', re.IGNORECASE)
# TrackMate's keys. Under them it repeats the columns' names, in full and in short.
SPOT_COLUMNS = frozenset({"TRACK_ID", "FRAME", "POSITION_X", "POSITION_Y"})


class Record(NamedTuple):
    """The cells of one row, and the lines it spans, counted from 1."""

    line: int
    last_line: int
    cells: list[str]


def records(lines: Iterable[str], sep: str, first_line: int = 1) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    line = first_line
    for cells in reader:
        following = first_line + reader.line_num
        yield Record(line, following - 1, cells)
        line = following


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def uncommented(head: Sequence[str]) -> list[str]:
    """Blank the comments that open a file. Where data follows them, the last is its header."""
    opening = next((i for i, x in enumerate(head) if x.strip() and not is_comment(x)), None)
    comments = [i for i, line in enumerate(head[: opening or 0]) if line.strip("#%/-= \t\n")]
    if not comments or opening is None:
        return list(head)
    first, second = [*filter(str.strip, head[opening:]), ""][:2]
    lines = ["\n"] * opening + list(head[opening:])
    words, below = (sum(map(is_word, re.split(r"[\s,;|]+", x.strip()))) for x in (first, second))
    if words <= below or not (words and second):
        names = head[comments[-1]].lstrip("#%/ \t")
        is_spaced = "\t" in first and "\t" not in names
        lines[comments[-1]] = "\t".join(names.split()) + "\n" if is_spaced else names
    return lines


def find_heading(
    lines: Sequence[str], source: str, reading: Reading, remembered: Reading
) -> tuple[str, list[Record]]:
    """The separator, and the rows that name the columns: one, or DeepLabCut's several."""
    if found := _pose_heading(lines):
        return found
    first = reading.header_row or 1
    head = lines[first - 1 : first - 1 + HEAD_LINES]
    if not any(line.strip() for line in head):
        where = f" from line {first} on. Check --header-row" if first > 1 else ". Check the export"
        raise InputError(f"{source} is empty{where}.")
    sep = reading.sep or _find_separator(head, source, remembered.sep)
    sample = _filled_records(head, sep, first)
    for record in () if reading.header_row else sample:
        if SPOT_COLUMNS.issubset(map(str.strip, record.cells)):
            return sep, [record]
    candidates = sample[:1] if reading.header_row else _header_candidates(sample)
    for record in candidates or sample[:1]:
        if record.line == (reading.header_row or remembered.header_row):
            return sep, [record]
    if reading.header_row or not candidates:
        raise InputError(
            f"{source}, line {first}: found no column names. "
            "Add a header line, or give its number with --header-row."
        )
    most = max(map(_words, candidates))
    best = [record for record in candidates if _words(record) == most]
    if len(best) > 1:
        raise InputError(
            f"{source}: lines {listed(record.line for record in best)} could each be the header. "
            "Choose the one with the columns' names, as in "
            f"--header-row {best[0].line}."
        )
    return sep, best


def find_decimal(
    body: Sequence[str], sep: str, header: Record, source: str, remembered: str | None
) -> str:
    """The mark that most numbers need; 1,234 and 1.234 fit both, so they have no say."""
    step = max(1, len(body) * len(header.cells) // SAMPLE_CELLS)
    votes = {".": 0, ",": 0}
    unclear = None
    for i in range(0, len(body), step):
        for cell in next(records([body[i]], sep)).cells:
            fits = [mark for mark in votes if number(cell.rstrip("% "), mark) is not None]
            if len(fits) == 1:
                votes[fits[0]] += 1
            elif unclear is None and is_ambiguous(cell) and ("," in cell or sep == ";"):
                unclear = header.last_line + 1 + i, cell
    if unclear is None or any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    if remembered:
        return remembered
    raise InputError(
        f'{source}, line {unclear[0]}: the mark in "{unclear[1]}" may be a decimal mark or '
        "may separate thousands. Name the decimal mark with --decimal . or --decimal ,"
    )


def _pose_heading(lines: Sequence[str]) -> tuple[str, list[Record]] | None:
    for start, line in enumerate(lines):
        if match := _SCORER.match(line):
            top = _filled_records(lines[start:], match[1], start + 1)
            for firsts in POSE_HEADINGS:
                heading = top[: len(firsts)]
                is_even = len({len(record.cells) for record in heading}) == 1
                if is_even and [name_key(record.cells[0]) for record in heading] == firsts:
                    return match[1], heading
    return None


def _find_separator(head: Sequence[str], source: str, remembered: str | None) -> str:
    """The first that splits both names and data; failing that, the first that splits data."""
    splitting = []
    for sep in ("\t", ";", "|", ",", remembered or " ", " "):
        try:
            sample = _filled_records(head, sep, 1)
        except csv.Error:  # Under a wrong separator, a long line is one cell past csv's limit.
            continue
        if sample and (width := median_high(len(record.cells) for record in _tail(sample))) > 1:
            limits.check_columns(source, width)
            if any(_filled(record) > 1 for record in _header_candidates(sample)):
                return sep
            splitting.append((sep, len(sample[0].cells)))
    return next((sep for sep, first_width in splitting if first_width > 1), ";")


def _header_candidates(sample: Sequence[Record]) -> list[Record]:
    """Rows as wide as the data and above it, with more words in them than the data has."""
    if not sample:
        return []
    tail = _tail(sample)
    filled, words = median_low(map(_filled, tail)), median_low(map(_words, tail))
    width = max(len(record.cells) for record in tail)
    wide = [record for record in sample if 2 * _filled(record) > filled]
    above = []
    for record in wide:
        if _words(record) > words:
            above.append(record)
        elif len(record.cells) >= filled:
            break
    fitting = [record for record in above if _filled(record) <= width]
    return fitting or above or [r for r in wide[:1] if _words(r) == _filled(r)]


def _filled_records(head: Sequence[str], sep: str, first_line: int) -> list[Record]:
    return list(filter(_filled, records(head, sep, first_line)))


def _tail(sample: Sequence[Record]) -> Sequence[Record]:
    return sample[len(sample) // 2 :][-20:]


def _filled(record: Record) -> int:
    return sum(map(bool, map(str.strip, record.cells)))


def _words(record: Record) -> int:
    return sum(map(is_word, record.cells))
