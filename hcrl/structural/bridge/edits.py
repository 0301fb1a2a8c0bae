"""What interventions ask of an episode of learned variables, as arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.interventions import Intervention
from hcrl.data.names import listed, positions


class Edits(NamedTuple):
    """`source` [row, block] is the row whose value is imposed, or -1; `cut` [row, source, target].

    A cut node, in the step from its row, goes on sending what it sent in the record.
    """

    source: np.ndarray
    cut: np.ndarray


def blocks_of(item: Intervention, names: Sequence[str]) -> tuple[int, ...]:
    """The variable that is set, or the two ends of a cut."""
    if item.frame is None and item.verb != "cut":
        raise InputError(
            f"Cannot apply {item.text!r}. A learned variable has no unit, so it takes its value "
            "from a frame: write it like 'hue_b=frame(40)@12:20' or 'cut hue_b->alpha'."
        )
    ends = [name for name in (item.subject, item.other) if name]
    if None in (found := positions(ends, names)):
        raise InputError(
            f"There is no variable {ends[found.index(None)]!r}. Choose from: {listed(names, 50)}."
        )
    return tuple(index or 0 for index in found)


def frames_named(plan: Sequence[Intervention]) -> list[float]:
    """Those that an episode must have."""
    named = {frame for item in plan for frame in (item.frame, item.first, item.last)}
    return sorted(frame for frame in named if frame is not None and frame != math.inf)


def plan_edits(plan: Sequence[Intervention], frames: np.ndarray, names: Sequence[str]) -> Edits:
    """For the rows of one episode, which have the numbers `frames`."""
    size = len(frames), len(names)
    edits = Edits(np.full(size, -1), np.zeros((*size, len(names)), bool))
    for item in plan:
        first = frames[0] if item.first is None else item.first
        is_lasting = item.first is None and item.verb == "cut"
        last = math.inf if is_lasting else first if item.last is None else item.last
        rows, blocks = np.logical_and(frames >= first, frames <= last), blocks_of(item, names)
        if item.frame is None:
            edits.cut[rows, blocks[0], blocks[1]] = True
        else:
            edits.source[rows, blocks[0]] = np.searchsorted(frames, item.frame)
    return edits
