"""Tables in other shapes: a line for each reading, or a group of columns for each entity."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.cells import Original, Table
from hcrl.data.io.clocks import Rank, find_clocks
from hcrl.data.io.labels import combined, groups_by, names_in
from hcrl.data.io.roles import (
    LABELS,
    Role,
    Roles,
    assign_roles,
    chosen_roles,
    is_text,
    keeps_spelling,
)
from hcrl.data.io.sampling import find_sampling, steps_of
from hcrl.data.io.table_files import read_cells
from hcrl.data.names import among, check_unique, listed, name_key, without, words
from hcrl.data.reading import Reading

_VARIABLE = re.compile(
    r"(sensor|variable|var|tag|channel|signal|metric|parameter|param|field|topic|key|quantity|"
    r"measurement|series)( ?(name|id))?|name"
)
_VALUE = re.compile(r"(sensor )?(value|val|reading|measurement|result|payload)")
# A sensor may report this share of a period before the one that sets the pace.
_EARLY = 0.15


def open_table(path: Path, reading: Reading, remembered: Reading) -> Table:
    """A table with a column for each variable, even if the file has a line for each reading."""
    choices = reading.over(remembered)
    table = read_cells(path, reading, remembered, keeps_spelling(choices))
    columns = _long_columns(table, choices)
    return _widened(table, *columns, choices) if columns else table


def _long_columns(table: Table, reading: Reading) -> tuple[str, str] | None:
    """The columns that name a variable and give its value, if each line is one reading."""
    given = chosen_roles(reading)

    def find(role: Role, pattern: re.Pattern[str]) -> list[str]:
        chosen = [name for name in table.names if given.get(name_key(name)) is role]
        return chosen or [n for n in without(table.names, given) if pattern.fullmatch(words(n))]

    variables, values = find(Role.VARIABLE, _VARIABLE), find(Role.VALUE, _VALUE)
    is_chosen = bool(among([*variables, *values], given))
    if is_chosen and not (variables and values):
        raise InputError(f"{table.source}: give both, as in --roles variable=tag,value=reading.")
    values = sorted(values, key=lambda name: is_text(table, name))[:1]
    for variable in without(variables, values) if values else ():
        codes, names = names_in(table, variable, needed=False)
        is_named = table.parse(variable)[1].any() or len(table.names) <= 4
        if is_chosen or (is_named and 1 < len(names) <= len(codes) / 2):
            return variable, values[0]
    return None


def _widened(table: Table, variable: str, value: str, reading: Reading) -> Table:
    """A row for each moment, and a column for each variable."""
    codes, names = names_in(table, variable)
    limits.check_columns(table.source, len(names))
    rest = replace(table, frame=table.frame.drop(columns=[variable, value]))
    roles = assign_roles(rest, reading)
    moments, others = _moments(rest, roles, codes)
    count = moments.max() + 1
    remedy = f"Check that {variable} names sensors, or pass --roles variable=COLUMN."
    limits.check_limit(table.source, count * len(names), limits.STATES, "cells", remedy)
    check_unique([*others, *names], f"{table.source}, with a column for each {variable}")
    rows = np.full((count, len(names)), -1)
    rows[moments, codes] = np.arange(len(table))
    # A moment takes its line and its shared cells from the fastest sensor, or else from its first.
    fastest, earliest = rows[:, _fastest(codes)], np.unique(moments, return_index=True)[1]
    first = np.where(fastest < 0, earliest, fastest)
    cells = table.frame[value].to_numpy(object if table.is_text(value) else float)
    wide = pd.DataFrame(np.where(rows < 0, np.nan, cells[rows]), table.frame.index[first], names)
    shared = rest.frame[others].iloc[first]
    for name in roles[Role.TARGET]:
        shared[name] = pd.Series(table.numbers(name)).groupby(moments).max().to_numpy()
    lines = np.hstack([np.tile(first[:, None], len(others)), rows])
    columns = [table.names.index(name) for name in (*others, *[value] * len(names))]
    original = Original(table, lines, np.broadcast_to(columns, lines.shape))
    notes = [f"{table.source}: each {variable} is a column, with its readings from {value}."]
    if unused := without(rest.names, others):
        notes.append(f"{table.source}: {listed(unused)}: of single readings, so not used.")
    frame = pd.concat([shared, wide], axis=1)
    return replace(table, frame=frame, original=original, notes=[*table.notes, *notes])


def _fastest(codes: np.ndarray) -> int:
    """The first of the variables that report most often."""
    counts = np.bincount(codes)
    return int((counts >= 0.9 * counts.max()).argmax())


def _moments(table: Table, roles: Roles, codes: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The row of the wide table that each reading goes to, and the columns that rows share."""
    labels = [name for name in roles[LABELS] if _is_shared(table, name, codes)]
    groups, _ = groups_by(table, labels)
    own = combined(groups, codes)
    order = np.argsort(own, kind="stable")
    clocks = find_clocks(table, roles, order, own[order])
    times = np.arange(len(table), dtype=float)
    if clocks and clocks[0].rank <= Rank.STEP:
        times = clocks[0].times
        table.refuse(np.isnan(times), clocks[0].name, "Give every reading its time.")
    moments = combined(groups, times)
    if 4 * (moments.max() + 1) > 5 * np.bincount(codes).max():
        moments = _nearest(times, groups, codes)
    else:  # A coarse stamp may stand for several rounds.
        rounds = pd.Series(codes).groupby([moments, codes]).cumcount()
        moments = combined(moments, rounds.to_numpy())
    kept = [*labels, *(clock.name for clock in clocks if clock.rank <= Rank.STEP)]
    kept += roles[Role.TARGET, Role.IGNORED]
    for name in without(table.names, kept):
        cells, distinct = table.texts(name)
        is_idle = len(distinct) == 1 and name in roles.left_open(roles[Role.OBSERVATION])
        if not is_idle and combined(moments, cells).max() == moments.max():
            kept.append(name)
    return moments, among(table.names, kept)


def _is_shared(table: Table, name: str, codes: np.ndarray) -> bool:
    """Whether some label in a column has readings of several variables."""
    labels, _ = names_in(table, name, needed=False)
    return bool(combined(labels, codes).max() > labels.max())


def _nearest(times: np.ndarray, groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For sensors with stamps of their own: each reading joins a reading of the fastest."""
    lines = pd.DataFrame({"time": times, "group": groups, "code": codes}).sort_values("time")
    pace = lines[lines.code == _fastest(codes)].drop(columns="code")
    pace = pace.assign(moment=pace.index, anchor=pace.time)
    by_group = pace.sort_values("group", kind="stable")
    period = find_sampling(steps_of(by_group.time.to_numpy(), by_group.group.to_numpy())).period

    def joined(shift: object, direction: str) -> pd.DataFrame:
        shifted = lines.assign(time=lines.time - shift).sort_values("time")
        found = pd.merge_asof(shifted, pace, on="time", by="group", direction=direction)
        return found.set_axis(shifted.index)

    # Each sensor's usual delay behind the fastest, as a mean on the circle of one period.
    before = joined(0.0, "backward")
    turns = np.exp(2j * np.pi * ((before.time - before.anchor) / period).fillna(0))
    phases = np.angle(turns.groupby(before.code).transform("sum")) / (2 * np.pi)
    delays = pd.Series(period * ((phases + _EARLY) % 1 - _EARLY), before.index)
    moments = joined(delays, "nearest").moment.sort_index()
    return combined(moments.fillna(-1 - moments.index.to_series()).to_numpy())
