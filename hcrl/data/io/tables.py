"""Sequences from a table with one row per step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data.io import gaps, spelling
from hcrl.data.io.cells import Table
from hcrl.data.io.clocks import FEWEST_STEPS
from hcrl.data.io.episodes import Timeline, find_timeline
from hcrl.data.io.factors import read_factors
from hcrl.data.io.frames import names_images, read_frames, read_images, video_of
from hcrl.data.io.labels import is_interleaved, names_in
from hcrl.data.io.reshaping import open_table
from hcrl.data.io.roles import (
    EPISODE,
    Role,
    Roles,
    assign_roles,
    bare_name,
    is_text,
    role_by_name,
    single,
    unused_notes,
)
from hcrl.data.io.sampling import steps_of
from hcrl.data.names import among, listed, typed, without, words
from hcrl.data.preparing import strided
from hcrl.data.reading import Reading
from hcrl.data.records import pack
from hcrl.data.sequences import Sequences
from hcrl.data.windows import places_in

CHAMBER_TARGETS = ("red", "green", "blue", "pol_1", "pol_2")
# How many rows in a row may lack a reading at the start of a prediction, and an action later.
_STALE, _LONGEST_UNKNOWN = 2, 10
_USED = (Role.OBSERVATION, Role.TARGET, Role.ACTION, Role.FACTOR, Role.IMAGE)


def read_table(path: Path, reading: Reading, remembered: Reading) -> Sequences:
    table, reading = open_table(path, reading, remembered), reading.over(remembered)
    columns = table.all_names
    table = _with_chamber_targets(table, reading)
    roles = assign_roles(table, reading)
    if len(table.heading) > 1:
        scores = [name for name in roles.left_open(table.names) if name.endswith(" likelihood")]
        roles = roles.moved(scores, Role.IGNORED)
    timeline = find_timeline(table, roles)
    table, roles = table.take(timeline.order), timeline.roles
    sensors = among(table.names, roles[Role.OBSERVATION])
    image = single(table, roles[Role.IMAGE])
    notes = [*table.notes, *timeline.notes, *unused_notes(table, roles), *_hints(table, roles)]
    if image and reading.names_video:
        raise InputError(f"{path} names its images in {image}. Leave out --video, or --ignore it.")
    if video := None if image else video_of(path, reading):
        notes.append(f"{path}: its images are the frames of {video} (--video).")
    if not (sensors or image or video):
        raise InputError(
            f"{table.source} has no observations among {listed(table.names)}. Add sensor columns, "
            "an image_file column or a video of the same name, or pass --roles observation=COLUMN."
        )
    if len(sensors) == 1 and not (image or video or table.original):
        _refuse_long(table, roles, sensors[0])

    readings, slow, more = _readings(table, roles, sensors, timeline.recordings)
    if not (image or video or reading.stride or without(sensors, slow)):
        _check_pace(table, sensors)
    values, actions = np.hsplit(readings, [len(sensors)])
    missing = np.column_stack([np.isnan(readings), *(_blank(table, image) if image else ())])
    keep = np.asarray(~missing.any(axis=1))
    notes += more + _gap_notes(table, missing, [*sensors, *roles[Role.ACTION, Role.IMAGE]])
    notes += _sensor_notes(table, sensors, values, timeline.recordings, reading)
    kept = table.take(np.flatnonzero(keep))
    factors = read_factors(kept, roles[Role.FACTOR], reading)
    starts = (np.diff(timeline.recordings, prepend=-1) != 0) | (timeline.skips > 0) | ~keep
    unused = without(table.names, roles[_USED])
    data = Sequences(
        observations=values[keep] if sensors else np.zeros(keep.sum()),
        observation_names=sensors,
        targets=_targets(kept, roles[Role.TARGET]),
        target_names=[bare_name(name) for name in roles[Role.TARGET]],
        episodes=np.cumsum(starts)[keep],
        actions=actions[keep],
        action_names=[bare_name(name) for name in roles[Role.ACTION]],
        factors=factors.values,
        factor_names=roles[Role.FACTOR],
        factor_kinds=factors.kinds,
        source=str(path),
        warnings=notes + factors.notes,
        rows=timeline.order[keep],
        labels=timeline.labels[keep],
        frames=places_in(timeline.recordings)[keep],
        skipped=np.cumsum(timeline.skips)[keep],
        periods=timeline.periods,
        input_rows=len(keep),
        columns=columns,
        ignored=[name for name in unused if not EPISODE.fullmatch(words(name))],
        held=without(slow, roles[Role.ACTION]),
        reading=replace(reading, classes=factors.classes, observed=reading.observed or (*sensors,)),
    )
    # Images come last, so that only those that the stride keeps are held in memory.
    data = strided(data, reading.stride)
    places = np.argsort(timeline.order)[np.asarray(data.rows)]
    if video:
        _check_filmed(table, timeline)
        found = read_frames(video, places, len(keep), path, data.reading)
    elif image:
        found = read_images(table.take(places), image, data.reading)
    else:
        return data
    return replace(
        data,
        observations=pack(found.images, data.observations if sensors else None),
        observation_names=sensors,
        warnings=(*data.warnings, *found.notes),
        reading=found.reading,
    )


def _hints(table: Table, roles: Roles) -> Iterator[str]:
    for name in roles[Role.TEXT]:
        if names_images(table, name):
            yield f"{table.source}: only a column named image_file gives images, and not {name}."
    if not without(("step", "entity"), table.names):
        yield f"{table.source}: these look like trajectories, for `dynamics` or `--trajectories`."


def _refuse_long(table: Table, roles: Roles, sensor: str) -> None:
    """Refuse a single sensor beside words that may name the sensors of a long log."""
    for name in roles.left_open(roles[Role.EPISODE, Role.TEXT]):
        if role_by_name(name) is Role.EPISODE or not is_text(table, name):
            continue
        codes, names = names_in(table, name, needed=False)
        divides = name in roles[Role.EPISODE] or is_interleaved(codes)
        if divides and "" not in names and 1 < len(names) <= len(codes) / 5:
            as_long = typed([f"variable={name}", f"value={sensor}"])
            raise InputError(
                f"{table.source}: {sensor} is the only observation. If {name} names sensors, pass "
                f"--roles {as_long}. If it names recordings, pass --roles "
                f"{typed([f'episode={name}'])}. If neither, pass --ignore {typed([name])}."
            )


def _with_chamber_targets(table: Table, reading: Reading) -> Table:
    """The Causal Chambers light tunnel numbers each row's one target in a column `flag`."""
    columns = table.names
    flags = among(without(columns, reading.ignore), ["flag"])
    if not flags or without(CHAMBER_TARGETS, columns) or Role.TARGET in map(role_by_name, columns):
        return table
    codes = table.numbers(flags[0])
    if not codes.any():
        return table
    meaning = listed(f"{i} {name}" for i, name in enumerate(("none", *CHAMBER_TARGETS)))
    bad = ~np.isin(codes, range(len(CHAMBER_TARGETS) + 1))
    table.refuse(bad, flags[0], f"The light tunnel's flags are {meaning}; or pass --ignore flag.")
    targets = {f"do_{name}": codes == i for i, name in enumerate(CHAMBER_TARGETS, 1)}
    return replace(table, frame=table.frame.drop(columns=flags).assign(**targets), original=None)


def _readings(
    table: Table, roles: Roles, sensors: Sequence[str], series: np.ndarray
) -> tuple[np.ndarray, list[str], list[str]]:
    """Sensors and then actions, with NaN for gaps; the slow ones' names; and notes on both."""
    actions = roles[Role.ACTION]
    names, given = [*sensors, *actions], roles.reading.given
    if given is None:
        raw = table.matrix(names)
    else:
        known = np.flatnonzero(places_in(series) < given)
        raw = np.column_stack([np.full((len(table), len(sensors)), np.nan), table.matrix(actions)])
        raw[known, : len(sensors)] = table.take(known).matrix(sensors)
    faults = gaps.find_faults(raw, series, roles.reading.missing, sensors)
    values, is_slow = gaps.held(np.where(faults, np.nan, raw), series)
    # An action that is seldom given may last, or be 0 in between. In a long log it lasts.
    for i, name in enumerate(() if table.original else actions, len(sensors)):
        empty = np.isnan(raw[:, i])
        if is_slow[i] or 2 * empty.sum() > len(raw):
            table.refuse(empty, name, "Give the action on every row: its last level, or 0.")
    slow = list(compress(names, is_slow))
    notes = gaps.fault_notes(raw, faults, names, table.place) + gaps.hold_notes(table.source, slow)
    if given is None:
        return values, slow, notes
    notes += _check_given(table, values, names, len(sensors), series, given)
    return gaps.filled(values, series, len(sensors)), slow, notes


def _check_given(
    table: Table,
    values: np.ndarray,
    names: Sequence[str],
    sensors: int,
    series: np.ndarray,
    given: float,
) -> list[str]:
    """Refuse a prediction that would start from stale readings, or lack actions for long."""
    places, is_empty, notes = places_in(series), np.isnan(values), []
    is_last = (places == given - 1) & (np.diff(series, append=-1) == 0)
    for i in np.flatnonzero(is_empty.any(0)).tolist():
        silence = places - pd.Series(np.where(is_empty[:, i], -1, places)).groupby(series).cummax()
        is_stale = np.asarray((silence > _STALE) | (silence > places))
        if i < sensors and (bad := is_stale & is_last).any():
            count = (places - silence)[bad].min() + 1
            remedy = f"Pass --after {count}" if count else "Raise --after to take in a reading"
            raise InputError(
                f"{table.place(int(bad.argmax()), names[i])}: the last of the given rows have no "
                f"reading of {names[i]}. {remedy}, or fill them in."
            )
        if i >= sensors:
            too_long = np.asarray(silence > _LONGEST_UNKNOWN) & (given < np.inf)
            table.refuse(too_long, names[i], "A prediction needs the action. Fill its cells in.")
            notes.append(
                f"{table.source}: {names[i]} lacks {is_empty[:, i].sum()} value(s), and is taken "
                "to keep its level there."
            )
    return notes


def _check_pace(table: Table, sensors: Sequence[str]) -> None:
    """Refuse a log of slow sensors in which most rows would only repeat the row before."""
    heard = np.flatnonzero(~np.isnan(table.matrix(sensors)).all(axis=1))
    if (wait := int(np.median(np.diff(heard)))) > 1:
        raise InputError(
            f"{table.source}: only about one row in {wait} has a reading of {listed(sensors)}. "
            f"Pass --stride {wait} to keep as many, or --stride 1 to repeat each reading."
        )


def _check_filmed(table: Table, timeline: Timeline) -> None:
    if timeline.recordings[-1] and (np.diff(timeline.order) < 0).any():
        raise InputError(
            f"{table.source} holds several episodes whose rows are not in the order of time, so "
            "they cannot be matched to the video's frames. Sort them, or pass --video none."
        )


def _blank(table: Table, image: str) -> list[np.ndarray]:
    codes, texts = table.texts(image)
    return [np.array([text.lower() in spelling.MISSING_WORDS for text in texts])[codes]]


def _gap_notes(table: Table, missing: np.ndarray, names: Sequence[str]) -> list[str]:
    rows = np.flatnonzero(missing.any(axis=1))
    if not len(rows):
        return []
    worst = names[int(missing.sum(axis=0).argmax())]
    if len(rows) == len(missing):
        raise InputError(
            f"{table.source}: every row lacks an observation, most often {worst}. "
            f"Fill the column in, or leave it out with --ignore {typed([worst])}."
        )
    notes = [
        f"{table.place(row)}: no value for {listed(np.array(names)[missing[row]])}, so the row is "
        "dropped and its episode split."
        for row in rows[:3]
    ]
    if len(rows) > 3:
        notes.append(
            f"{table.source}: {len(rows)} of {len(missing)} rows are dropped in all. {worst} is "
            f"missing most often; --ignore {typed([worst])} does without it."
        )
    return notes


def _sensor_notes(
    table: Table, names: Sequence[str], values: np.ndarray, series: np.ndarray, reading: Reading
) -> list[str]:
    """Sensors that may be a clock, and those whose spelling allows another reading."""
    notes = []
    for name, column in zip(names, values.T, strict=True):
        steps = steps_of(column, series)
        if (steps > 0).sum() >= FEWEST_STEPS and not (steps < 0).any() and reading.time is None:
            notes.append(f"{name} only ever rises. If it is a clock, pass --time {typed([name])}.")
        if table.is_text(name) and reading.decimal is None:
            cells = map(str, table.frame[name].head(1000))
            grouped = (c for c in cells if spelling.is_ambiguous(c) and table.decimal not in c)
            if cell := next(grouped, None):
                value = spelling.number(cell, table.decimal)
                notes.append(
                    f'"{cell}" in {name} is read as {value:g}, since other numbers have '
                    f"'{table.decimal}' as their decimal mark (--decimal)."
                )
    return [f"{table.source}: {note}" for note in notes]


def _targets(table: Table, names: Sequence[str]) -> np.ndarray:
    targets = np.empty((len(table), len(names)), bool)
    for i, name in enumerate(names):
        values, _ = table.parse(name)
        remedy = (
            f"A target is 0 or 1 on every row. For an actuator's level pass --actions "
            f"{typed([name])}, and for a sensor --roles {typed([f'observation={name}'])}."
        )
        table.refuse((values != 0) & (values != 1), name, remedy)
        targets[:, i] = values == 1
    return targets
