"""The order of a log's rows in time, and the places where one row does not lead to the next."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io import labels as labelling
from hcrl.data.io.cells import Table
from hcrl.data.io.clocks import FEWEST_STEPS, STEP, Clock, Rank, find_clocks, is_part_of_time
from hcrl.data.io.roles import EPISODE, LABELS, Role, Roles, is_text
from hcrl.data.io.sampling import LONG_PAUSE, Sampling, find_sampling, steps_of
from hcrl.data.io.spelling import is_word
from hcrl.data.io.stamps import is_stamp
from hcrl.data.names import listed, typed, without, words

_SAMPLED_ROWS, _SUMMARY_ROWS = 5000, 5


class Timeline(NamedTuple):
    """A table's rows, one recording after another and oldest first. The arrays are in that order.

    Attributes:
        order: each row's position in the table.
        recordings: each row's recording, counted from 0.
        labels: the name of that recording.
        skips: how many samples are missing just before each row.
        periods: the usual step of its clock, if that tells the time.
        roles: the columns' roles, now that clocks and labels are known.
    """

    order: np.ndarray
    recordings: np.ndarray
    labels: np.ndarray
    skips: np.ndarray
    periods: tuple[float, ...]
    roles: Roles
    notes: list[str]


def find_timeline(table: Table, roles: Roles) -> Timeline:
    roles, clocks = _labels_and_clocks(table, roles)
    groups, names = labelling.groups_by(table, roles[Role.EPISODE])
    order, series = _grouped(table, groups)
    notes = list(_label_notes(table, roles[Role.EPISODE], groups, names))
    for clock in clocks[:1]:
        _refuse_summary(table, clock.name)
        order, series, how = _oldest_first(table, clock, order, series)
        if how:
            notes.append(f"{table.source}: by {clock.name}, the rows are {how}.")
    table, starts = table.take(order), np.diff(series, prepend=-1) != 0
    for name in roles[Role.END]:
        starts[1:] |= (table.parse(name)[0] > 0)[:-1]
    for name in roles[Role.START]:
        starts |= table.parse(name)[0] > 0
    if marks := roles[Role.END, Role.START]:
        notes.append(f"{table.source}: the episodes are divided by {listed(marks)}.")
    is_named = roles[Role.EPISODE] and starts.sum() == series[-1] + 1
    skips, periods = np.zeros(len(order)), list[float]()
    trusted = [each for each in clocks if each.rank <= max(Rank.STEP, clocks[0].rank)]
    for i, each in enumerate(trusted):
        clock = each._replace(times=each.times[order])
        if i == 0 or not _is_erratic(clock, np.cumsum(starts)):
            sampling, more = _follow(table, clock, starts, skips, roles.reading.given is None)
            notes += more
            if sampling and sampling.is_even and not (i or clock.counted or clock.rank > Rank.TIME):
                periods.append(sampling.period)
    recordings = np.cumsum(starts) - 1
    labels = names.astype(object)[groups[order]] if is_named else recordings
    return Timeline(order, recordings, labels, skips, tuple(periods), roles, notes)


def _labels_and_clocks(table: Table, roles: Roles) -> tuple[Roles, list[Clock]]:
    """Every label becomes an episode column, and what only has a label's name something else."""
    named = roles[LABELS]
    unsure = [name for name in roles.left_open(named) if not labelling.is_label(table, name)]
    roles = roles.moved(without(named, unsure), Role.EPISODE)
    for name in unsure:
        role = Role.IDENTIFIER if words(name).endswith("id") else Role.OBSERVATION
        roles = roles.moved([name], Role.TEXT if is_text(table, name) else role)

    def search() -> tuple[np.ndarray, list[Clock]]:
        groups, _ = labelling.groups_by(table, roles[Role.EPISODE])
        return groups, find_clocks(table, roles, *_grouped(table, groups))

    groups, clocks = search()
    if clocks and clocks[0].rank <= Rank.STEP and len(table) >= 4:
        others = [*unsure, *roles[Role.TEXT], *roles.left_open(roles[Role.OBSERVATION])]
        others = without(others, (clock.name for clock in clocks if clock.rank <= Rank.STEP))
        others = [name for name in others if not is_part_of_time(name)]
        if found := labelling.panel_label(table, others, groups, clocks[0].times):
            roles, unsure = roles.moved([found], Role.EPISODE), []
            groups, clocks = search()
    for name in unsure:
        labelling.refuse_unsure(table, name)
    roles = roles.moved([clock.name for clock in clocks], Role.CLOCK)
    suspects = [*roles[Role.TEXT], *(clock.name for clock in clocks if clock.rank is Rank.UNNAMED)]
    sample = table.take(_grouped(table, groups)[0][:_SAMPLED_ROWS])
    labelling.refuse_hidden(sample, suspects, roles[Role.OBSERVATION])
    return roles, [clock for clock in clocks if clock.rank < Rank.TALLY]


def _grouped(table: Table, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with those of interleaved groups brought together, and the series of each."""
    is_mixed = labelling.is_interleaved(groups)
    order = np.argsort(groups, kind="stable") if is_mixed else np.arange(len(groups))
    sections = np.searchsorted(table.restarts, table.frame.index)[order]
    begins = (np.diff(groups[order]) != 0) | (np.diff(sections) != 0)
    return order, np.concatenate([[0], np.cumsum(begins)])


def _oldest_first(
    table: Table, clock: Clock, order: np.ndarray, series: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """`order` and `series` once the clock runs forwards, and what was done for that."""
    steps, name = steps_of(clock.times[order], series), typed([clock.name])
    back, forward = (np.bincount(series, steps * sign > 0) for sign in (-1, 1))
    remedy = f"--ignore {name} to take the rows as they stand"
    as_sensor = f"--roles {typed([f'observation={clock.name}'])} for a sensor"
    is_reversed = back.sum() > max(1, 2 * forward.sum())
    turned = back > np.maximum(2 * forward, 0 if is_reversed else 3)
    if is_reversed and clock.rank is Rank.UNNAMED:
        raise InputError(
            f"{table.source}: {clock.name} counts down. Pass --time {name} if the newest row is "
            f"first, {remedy}, or {as_sensor}."
        )
    if back[~turned].sum() > max(1, forward.sum() / 2 + back[turned].sum() / 2):
        ordered = np.lexsort((clock.times[order], series))
        sorted_steps = steps_of(clock.times[order[ordered]], series)
        sampling = find_sampling(sorted_steps, counted=clock.counted)
        if (sorted_steps == 0).any() or not sampling.is_even or np.median(sampling.periods) > 1:
            raise InputError(
                f"{table.place(order[(steps < 0).argmax()])}: {clock.name} runs backwards, here "
                f"and on {back.sum() - 1:.0f} more rows. Sort the rows oldest first, or pass "
                f"{remedy}, or {as_sensor}."
            )
        return order[ordered], series, "out of order, and are sorted"
    if (steps == 0).sum() > max(FEWEST_STEPS, forward.sum() + back.sum()) / 2 and (
        clock.counted and STEP.fullmatch(words(clock.name))
    ):
        raise InputError(
            f"{table.place(order[(steps == 0).argmax()])}: {clock.name} repeats, so the rows may "
            f"be of several recordings. Name their column with --roles episode=COLUMN, or pass "
            f"{remedy}."
        )
    if not turned.any():
        return order, series, ""
    if is_reversed:  # Then so is the order of the series, and so are those too short to show it.
        series, turned = series[-1] - series, (turned | (forward == 0))[::-1]
    places = np.arange(len(order))
    ordered = np.lexsort((np.where(turned[series], -places, places), series))
    return order[ordered], series[ordered], "newest first, and are read oldest first"


def _follow(
    table: Table, clock: Clock, starts: np.ndarray, skips: np.ndarray, splits: bool
) -> tuple[Sampling | None, list[str]]:
    """Mark in `starts` where a clock jumps back, and in `skips` how far it jumps ahead."""
    steps = steps_of(clock.times, np.cumsum(starts))
    if (steps < 0).sum() > max(1, (steps > 0).sum()):
        return None, []
    sampling = find_sampling(steps, counted=clock.counted)
    back, ahead = steps < 0, (sampling.periods > 1) & (skips == 0)
    starts |= back
    skips[ahead] = sampling.periods[ahead].clip(max=limits.ROWS) - 1
    outcome = "the episode is split" if splits else "the actions are taken to last meanwhile"
    effects = (
        (back, "jumps back, so a new episode starts"),
        (ahead, f"skips ahead of its usual step of {sampling.period:.3g}, so {outcome}"),
    )
    notes = [
        f"{table.place(int(rows.argmax()))}: {clock.name} {effect} ({rows.sum()} in all). "
        f"If it is no clock, pass --ignore {typed([clock.name])}."
        for rows, effect in effects
        if rows.any()
    ]
    if not sampling.is_even:
        notes.append(
            f"{table.source}: {clock.name} has no usual step. Each row counts as one, but after a "
            f"pause of {LONG_PAUSE} mean steps."
        )
    return sampling if (steps > 0).sum() >= FEWEST_STEPS else None, notes


def _label_notes(
    table: Table, columns: Sequence[str], groups: np.ndarray, names: np.ndarray
) -> Iterator[str]:
    if others := [name for name in columns if not EPISODE.fullmatch(words(name))]:
        yield f"{table.source}: {listed(others)}: not an observation, but the episode's label."
    if not columns or labelling.is_interleaved(groups):
        return
    starts = np.diff(groups, prepend=-1) != 0
    returns = starts.copy()
    returns[np.unique(groups, return_index=True)[1]] = False
    oddities = {
        "comes back after another, and counts as a new one": returns,
        "has one row, so no transition. Check its spelling": starts & np.roll(starts, -1),
    }
    for oddity, rows in oddities.items():
        for row in np.flatnonzero(rows)[:1]:
            yield f'{table.place(row)}: episode "{names[groups[row]]}" {oddity}.'


def _is_erratic(clock: Clock, series: np.ndarray) -> bool:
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


def _refuse_summary(table: Table, name: str) -> None:
    """A word such as "Total" under a clock's values, or a last gap, marks a row of sums."""
    column, remedy = table.frame[name], "If this line sums up the others, delete it."
    if len(column) > 1 and column.iloc[:-1].notna().all():
        table.refuse(column.isna().to_numpy(), name, remedy)
    first = column.iloc[0]
    if table.is_text(name) and (is_stamp(first) or not is_word(str(first))):
        last = column.tail(_SUMMARY_ROWS)
        bad = np.zeros(len(column), bool)
        bad[-len(last) :] = [is_word(str(cell)) and not is_stamp(cell) for cell in last]
        table.refuse(bad, name, remedy)
