"""A plan: a table whose actions replace those of a record, row for row."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, read
from hcrl.data.io.cells import Table
from hcrl.data.io.episodes import find_timeline
from hcrl.data.io.files import file_errors
from hcrl.data.io.reshaping import open_table
from hcrl.data.io.roles import Role, assign_roles, bare_name, role_by_name
from hcrl.data.names import label, listed, positions, without
from hcrl.data.reading import EVERY_ROW
from hcrl.data.windows import places_in
from hcrl.structural.edits import Edits
from hcrl.structural.series import Series

Plan: TypeAlias = Location | pd.DataFrame | Sequences


class _Levels(NamedTuple):
    """`values` [row, action] in order of time, with NaN for none.

    Each has its row in the file and, if the plan tells them, its episode's label and its frame.
    """

    source: str
    values: np.ndarray
    rows: np.ndarray
    places: tuple[np.ndarray, np.ndarray] | None
    has_one_column: bool = False


def follow_plan(
    plan: Plan, data: Sequences, series: Series, edits: Edits, actions: Sequence[str]
) -> list[str]:
    """Set the `actions` that a plan has, and return any warning."""
    found = _read(plan, data.reading, actions)
    rows, stride = _matched(found, data), data.reading.stride or 1
    missing, spare = int((rows < 0).sum()), len(found.rows) - stride * len(rows)
    # The empty lines of a file with one column are not read, and would shift the rest.
    if missing > (0 if found.has_one_column else max(len(rows) // 100, 2)):
        raise InputError(
            f"{found.source} has {len(found.rows)} rows, and lacks {missing} of those of "
            f"{data.source}. Give one for each. An empty cell keeps the record's value, if its "
            "line has another column, such as the step."
        )
    levels = pd.DataFrame(found.values).rolling(stride, 1).mean().to_numpy()
    levels = np.where(rows[:, None] < 0, np.nan, levels[rows])
    for variable, own in enumerate(levels.T, len(series.names) - len(actions)):
        [column], known = series.columns(variable), np.isfinite(own)
        is_same = np.isclose(own, series.values[:, column], 1e-12, 0)
        edits.is_set[:, variable], edits.values[known, column] = known & ~is_same, own[known]
    if missing:
        return [f"{found.source} ends {missing} row(s) early. Those keep the record's actions."]
    is_longer = spare > 0 and len(found.rows) != (data.input_rows or len(data))
    return [
        f"{found.source} has {spare} row(s) more than the record, which are not used."
    ] * is_longer


def _matched(plan: _Levels, data: Sequences) -> np.ndarray:
    """For each row of `data` the plan's, or -1. By episode and frame, or else as in the files."""
    labels, frames = data.places()
    own = np.array([label(each) for each in labels[np.diff(data.recordings(), prepend=-1) > 0]])
    if plan.places is not None:
        recordings = np.cumsum(np.diff(plan.places[1], prepend=np.inf) <= 0) - 1
        theirs = [label(each) for each in plan.places[0][np.diff(recordings, prepend=-1) > 0]]
        is_named = len(set(theirs)) == len(theirs) and set(own) <= set(theirs)
        if is_named or len(own) == len(theirs):
            wanted = pd.Index(theirs).get_indexer(own) if is_named else np.arange(len(own))
            keys = pd.MultiIndex.from_arrays([recordings, plan.places[1]])
            return keys.get_indexer(pd.MultiIndex.from_arrays([wanted[data.recordings()], frames]))
    is_of_one_episode = len(own) == 1 and len(plan.rows) < (data.input_rows or len(data))
    return pd.Index(plan.rows).get_indexer(frames if is_of_one_episode else data.rows)


def _read(plan: Plan, reading: Reading, actions: Sequence[str]) -> _Levels:
    if isinstance(plan, pd.DataFrame):
        table = Table("The plan", plan.rename(columns=str).reset_index(drop=True))
        return _of_table(table, reading, actions)
    if not isinstance(plan, Sequences):
        with file_errors(path := Path(plan).expanduser()):
            if not path.is_dir() and path.suffix.lower() != ".npz":
                return _of_table(open_table(path, Reading(), reading), reading, actions)
        plan = read(path, Reading(given=EVERY_ROW, stride=1), reading)
    places = _columns(plan.source, plan.action_names, plan.action_names, actions)
    values = np.column_stack([np.asarray(plan.actions), np.full(len(plan), np.nan)])
    own = values[:, [-1 if place is None else place for place in places]]
    return _Levels(plan.source, own, np.asarray(plan.rows), plan.places())


def _of_table(table: Table, reading: Reading, actions: Sequence[str]) -> _Levels:
    marked = [name for name in table.names if role_by_name(name) is Role.ACTION]
    names = [*without(table.names, marked), *marked]
    bare = [bare_name(name) if name in marked else name for name in names]
    places = _columns(table.source, bare, [bare_name(name) for name in marked], actions)
    values = np.column_stack(
        [np.full(len(table), np.nan) if i is None else table.numbers(names[i]) for i in places]
    )
    if others := without(table.names, (names[i] for i in places if i is not None)):
        rest = replace(table, frame=table.frame[list(others)], original=None)
        time = find_timeline(rest, assign_roles(rest, reading))
        if time.roles[Role.CLOCK, Role.EPISODE]:
            placed = time.labels, places_in(time.recordings)
            return _Levels(table.source, values[time.order], time.order, placed)
    return _Levels(table.source, values, np.arange(len(table)), None, len(table.names) == 1)


def _columns(
    source: str, names: Sequence[str], marked: Sequence[str], actions: Sequence[str]
) -> list[int | None]:
    """The place of each of the run's actions among `names`, of which some are `marked` as such."""
    if unknown := without(marked, actions):
        raise InputError(
            f"{source}: the run has no action {unknown[0]}. It has {listed(actions) or 'none'}."
        )
    if all(place is None for place in positions(actions, names)):
        raise InputError(
            f"{source} has none of the run's actions ({listed(actions) or 'it has none'}). Name "
            "its columns like those; `hcrl dynamics --actions` says which columns are actions."
        )
    return list(positions(actions, names))
