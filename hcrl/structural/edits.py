"""What interventions ask of a series, as arrays."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.interventions import Intervention
from hcrl.data.names import listed
from hcrl.structural.model import Bridge, StructuralModel
from hcrl.structural.series import Series

_VERBS = {"*=": operator.mul, "/=": operator.truediv, "+=": operator.add, "-=": operator.sub}
_KNOTS = 24


class Edits(NamedTuple):
    """`values` [row, column] hold where `is_set` [row, variable].

    Each of `cuts` is some rows, a cause and its effect. What the cause is on those rows reaches
    the effect as it was recorded.
    """

    is_set: np.ndarray
    values: np.ndarray
    cuts: list[tuple[np.ndarray, int, int]]

    @classmethod
    def none(cls, series: Series) -> "Edits":
        return cls(np.zeros(series.flags.shape, bool), series.values.copy(), [])

    def on(self, rows: np.ndarray) -> "Edits":
        """For a series that is made of these `rows`."""
        cuts = [(np.flatnonzero(np.isin(rows, own)), a, b) for own, a, b in self.cuts]
        return Edits(self.is_set[rows], self.values[rows], cuts)


def frames_named(plan: Sequence[Intervention]) -> list[float]:
    """Those that an episode must have."""
    return sorted({f for item in plan for f in (item.frame, item.first) if f is not None})


def rows_of(item: Intervention, frames: np.ndarray, *, lasts: bool) -> np.ndarray:
    """Which of an episode's rows an intervention is on. With no time: all if it `lasts`, or one."""
    first = frames[0] if item.first is None else item.first
    is_open = item.first is None and (lasts or item.verb == "cut")
    last = math.inf if is_open else first if item.last is None else item.last
    return np.flatnonzero((frames >= first) & (frames <= last))


def apply(
    run: StructuralModel,
    series: Series,
    edits: Edits,
    item: Intervention,
    episode: slice,
    frames: np.ndarray,
) -> None:
    """Add an intervention on one episode, whose rows have the numbers `frames`."""
    if item.verb in ("remove", "disable"):
        raise InputError(
            f"{item.text!r} is for entities. Set a variable, as in '{series.names[0]}=1@12:20', or "
            "cut a link."
        )
    variable = series.find(item.subject)
    is_block = series.is_learned and not series.is_action[variable]
    rows = episode.start + rows_of(item, frames, lasts=not is_block)
    if item.verb == "cut":
        if not run.nodes[:, variable, effect := series.find(item.other)].any():
            nodes = listed((f"{a}->{b}" for a, b in run.graph.edges), 50)
            raise InputError(f"{item.text!r} names no node. Choose from: {nodes}.")
        edits.cuts.append((rows, variable, effect))
        return
    cells = np.ix_(rows, series.columns(variable))
    if not cells[1].size:
        raise InputError(
            f"The run found no latent for {series.names[variable]}, so it cannot be set."
        )
    if item.frame is not None:
        donor = episode.start + np.searchsorted(frames, item.frame)
        edits.values[cells] = series.values[donor, series.columns(variable)]
    elif is_block and isinstance(run, Bridge):
        edits.values[cells] = _along_block(run, series, variable, edits.values[cells], item)
    else:
        edits.values[cells] = _changed(edits.values[cells], item)
    edits.is_set[rows, variable] = True


def _changed(values: np.ndarray, item: Intervention) -> np.ndarray:
    return _VERBS[item.verb](values, item.value) if item.verb in _VERBS else 0 * values + item.value


def _along_block(
    run: Bridge, series: Series, block: int, values: np.ndarray, item: Intervention
) -> np.ndarray:
    """A number is a value of the block's main latent. The others go along as in the data."""
    own = (run.example if len(run.example) else series.values)[:, series.columns(block)]
    main = int(np.square(np.atleast_2d(np.cov(own.T))).sum(0).argmax())
    mean, scale = (leaf[0, block, main] for leaf in (run.padding.mean, run.padding.scale))
    new = (_changed(values[:, main] * scale + mean, item) - mean) / scale
    parts = np.array_split(own[own[:, main].argsort()], min(_KNOTS, len(own)))
    knots = np.array([part.mean(0) for part in parts]).T
    before, after = (
        np.column_stack([np.interp(x, knots[main], y) for y in knots])
        for x in (values[:, main], new)
    )
    found = after if item.verb == "=" else values + after - before
    found[:, main] = new
    return found


def through_copies(run: StructuralModel, series: Series, edits: Edits) -> None:
    """Setting a copy of a column sets that column."""
    for each in reversed(run.derived):
        if (rows := edits.is_set[:, each.column] & ~edits.is_set[:, each.parts].any(1)).any():
            if len(each.parts) > 1:
                parts = listed(series.names[i] for i in each.parts)
                raise InputError(
                    f"{series.names[each.column]} is computed from {parts}. Set those."
                )
            edits.values[rows, each.parts[0]] = (
                edits.values[rows, each.column] - each.offset
            ) / each.weights[0]
            edits.is_set[rows, each.parts[0]] = True


def follow_parts(run: StructuralModel, series: Series, edits: Edits, change: np.ndarray) -> None:
    """Set the actions that are computed from other columns, after a `change` in those."""
    for each in (each for each in run.derived if series.is_action[each.column]):
        own, moved = each.column, change[:, each.parts] @ each.weights
        if (
            np.abs(moved - change[:, own])[edits.is_set[:, own]].max(initial=0)
            > 0.1 * run.columns.scale[own]
        ):
            raise InputError(
                f"In the training data {series.names[own]} follows from "
                f"{listed(series.names[i] for i in each.parts)}, so it cannot be set apart."
            )
        rows = (moved != 0) & ~edits.is_set[:, own]
        change[rows, own], edits.is_set[rows, own] = moved[rows], True
        edits.values[rows, own] += moved[rows]
