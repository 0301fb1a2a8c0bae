"""The language of `--do` for learned variables, and what it asks of an episode, as arrays."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import listed, positions

_WHEN = r"\s*@\s*(?P<first>[0-9]{1,12})(?:\s*:\s*(?P<last>[0-9]{1,12}))?"
_FORMS = (
    rf"(?P<name>.+?)\s*=\s*frame\s*\(\s*(?P<frame>[0-9]{{1,12}})\s*\){_WHEN}",
    rf"cut\s+(?P<name>.+?)\s*->\s*(?P<target>[^@]+?)(?:{_WHEN})?",
)
_EXAMPLES = "'hue_b=frame(40)@12', 'hue_b=frame(40)@12:20' or 'cut hue_b->alpha'"
_LONGEST = 500


class Question(NamedTuple):
    """Give `block` its value in `frame`, or else cut its node into `target`, over some frames."""

    text: str
    block: int
    frame: int | None
    target: int | None
    first: int
    last: int | None

    @property
    def frames(self) -> set[int]:
        """Those that an episode must have."""
        span = (self.first, self.last) if self.last is not None else ()
        return {*span, *([] if self.frame is None else [self.frame])}


class Edits(NamedTuple):
    """`source` [row, block] is the row whose value is imposed, or -1; `cut` [row, source, target].

    A cut node, in the step from its row, goes on sending what it sent in the record.
    """

    source: np.ndarray
    cut: np.ndarray


def parse(do: str | Sequence[str], names: Sequence[str]) -> list[Question]:
    """Questions from a list of texts, in each of which ";" may join several."""
    parts = [
        part.strip() for text in ([do] if isinstance(do, str) else do) for part in text.split(";")
    ]
    return [_question(part, names) for part in parts if part]


def _question(text: str, names: Sequence[str]) -> Question:
    forms = _FORMS if len(text) <= _LONGEST else ()
    match = next(filter(None, (re.fullmatch(form, text, re.I) for form in forms)), None)
    if not match:
        raise InputError(
            f"Cannot read the intervention {text[:80]!r}. A learned variable has no unit, so it "
            f"takes its value from a frame: write it like {_EXAMPLES}."
        )
    part = match.groupdict()
    ends = [part[key] for key in ("name", "target") if key in part]
    if None in (found := positions(ends, names)):
        raise InputError(
            f"There is no variable {ends[found.index(None)]!r}. Choose from: {listed(names, 50)}."
        )
    first = int(part["first"] or 0)
    last = int(part["last"] or first) if part["first"] else None
    if last is not None and last < first:
        raise InputError(f"{text!r} ends before it begins. Write @FIRST:LAST.")
    if "frame" in part:
        return Question(text, found[0] or 0, int(part["frame"]), None, first, last)
    return Question(text, found[0] or 0, None, found[1], first, last)


def plan_edits(questions: Sequence[Question], frames: np.ndarray, blocks: int) -> Edits:
    """For the rows of one episode, which have the numbers `frames`."""
    edits = Edits(np.full((len(frames), blocks), -1), np.zeros((len(frames), blocks, blocks), bool))
    for each in questions:
        rows = (frames >= each.first) & (each.last is None or frames <= each.last)
        if each.frame is None:
            edits.cut[rows, each.block, each.target] = True
        else:
            edits.source[rows, each.block] = np.searchsorted(frames, each.frame)
    return edits
