"""Sequences from a table with one row per step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcrl.data import clocks, spelling
from hcrl.data.cells import Table, read_cells
from hcrl.data.image_files import names_images, read_images
from hcrl.data.names import listed, name_key, natural_key, typed, without
from hcrl.data.pacing import strided
from hcrl.data.reading import Reading
from hcrl.data.records import pack
from hcrl.data.roles import Role, assign_roles, bare_name, role_by_name
from hcrl.data.sequences import Sequences
from hcrl.data.video_files import read_frames, video_of
from hcrl.errors import InputError

CHAMBER_TARGETS = ("red", "green", "blue", "pol_1", "pol_2")
FEWEST_RISES = 20
COMMON_CLASS = 5


def read_table(path: Path, reading: Reading, remembered: Reading) -> tuple[Sequences, int]:
    """The table's sequences, and the number of its data rows, dropped ones included."""
    table = read_cells(
        path, reading, remembered, lambda name: role_by_name(name) in (Role.EPISODE, Role.IMAGE)
    )
    reading = reading.over(remembered)
    table = _with_chamber_targets(table, reading)
    roles = assign_roles(table.frame.columns, reading)
    episode = _single(table, roles[Role.EPISODE])
    starts, notes = _episode_starts(table, episode)

    others, image = roles[Role.OBSERVATION], _single(table, roles[Role.IMAGE])
    timers = clocks.find_clocks(table, others, starts, reading.time)
    for name in timers:
        jumps, order_notes = clocks.check_order(table, name, starts)
        starts = starts | jumps
        notes += [f"{path}: {name} is a time stamp or row index, not an observation.", *order_notes]
    others = without(others, timers)
    unused = [name for name in others if names_images(table, name) or table.is_remark(name)]
    sensors = without(others, unused)
    notes += _unused_notes(table, unused)
    if image and reading.names_video:
        raise InputError(f"{path} names its images in {image}. Leave out --video, or --ignore it.")
    if video := None if image else video_of(path, reading):
        notes.append(f"{path}: its images are the frames of {video} (--video).")
    if not (sensors or image or video):
        raise InputError(
            f"{table.source} has no observations among {listed(table.frame.columns)}. "
            "Add sensor columns, an image_file column, or a video of the same name."
        )

    values, gaps = _observed(table, sensors, image)
    keep = np.asarray(~gaps.any(axis=1))
    notes += _gap_notes(table, gaps, [*sensors, *filter(None, [image])])
    notes += _sensor_notes(table, sensors, values, starts, reading)
    kept = table.take(keep)
    factors, kinds, classes = _factors(kept, roles[Role.FACTOR], reading)
    notes += _class_notes(kept, roles[Role.FACTOR], factors, kinds)
    labels, frames = _places(table, episode, starts)
    data = Sequences(
        observations=values[keep] if sensors else np.zeros(keep.sum()),
        observation_names=sensors,
        targets=_stack(kept, roles[Role.TARGET], _flags),
        target_names=[bare_name(name) for name in roles[Role.TARGET]],
        episodes=np.cumsum(starts | ~keep)[keep],
        actions=_stack(kept, roles[Role.ACTION], _complete),
        action_names=[bare_name(name) for name in roles[Role.ACTION]],
        factors=factors,
        factor_names=roles[Role.FACTOR],
        factor_kinds=kinds,
        source=str(path),
        warnings=notes,
        rows=np.flatnonzero(keep),
        labels=labels[keep],
        frames=frames[keep],
        ignored=roles[Role.IGNORED] + timers + unused,
        reading=replace(reading, classes=classes),
    )
    # Images come last, so that only those that the stride keeps are held in memory.
    data = strided(data, reading.stride)
    rows = np.asarray(data.rows)
    if video:
        images = read_frames(video, rows, len(keep), path)
    elif image:
        images = read_images(table.take(np.isin(np.arange(len(keep)), rows)), image)
    else:
        return data, len(keep)
    observations = pack(images, data.observations if sensors else None)
    return replace(data, observations=observations, observation_names=sensors), len(keep)


def _places(table: Table, name: str | None, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode, by its label or else counted from 0, and its place in that episode."""
    numbers = np.cumsum(starts) - starts[0]
    frames = np.arange(len(starts)) - np.searchsorted(numbers, numbers)
    if name is None:
        return numbers, frames
    codes, texts = table.texts(name)
    return np.array(texts, object)[codes], frames


def _unused_notes(table: Table, names: Sequence[str]) -> list[str]:
    files = [name for name in names if names_images(table, name)]
    notes = [f"{name} is not used. Only a column named image_file gives images." for name in files]
    if words := without(names, files):
        reason = "there is no number in them"
        notes.append(f"these columns are not used, since {reason}: {listed(words)}.")
    if not without(("step", "entity"), table.frame.columns):
        notes.append("it looks like trajectories, which `dynamics` and `--trajectories` read.")
    return [f"{table.source}: {note}" for note in notes]


def _single(table: Table, names: Sequence[str]) -> str | None:
    if len(names) > 1:
        raise InputError(f"{table.source}: {listed(names)} have one role. --ignore all but one.")
    return names[0] if names else None


def _with_chamber_targets(table: Table, reading: Reading) -> Table:
    """The Causal Chambers light tunnel numbers each row's one target in a column `flag`."""
    columns = list(table.frame.columns)
    flags = [name for name in without(columns, reading.ignore) if name_key(name) == "flag"]
    if not flags or without(CHAMBER_TARGETS, columns) or Role.TARGET in map(role_by_name, columns):
        return table
    codes = table.numbers(flags[0])
    if not codes.any():
        return table
    meaning = listed(f"{i} {name}" for i, name in enumerate(("none", *CHAMBER_TARGETS)))
    bad = ~np.isin(codes, range(len(CHAMBER_TARGETS) + 1))
    table.refuse(bad, flags[0], f"The light tunnel's flags are {meaning}; or pass --ignore flag.")
    targets = {f"do_{name}": codes == i for i, name in enumerate(CHAMBER_TARGETS, 1)}
    return replace(table, frame=table.frame.drop(columns=flags).assign(**targets))


def _episode_starts(table: Table, name: str | None) -> tuple[np.ndarray, list[str]]:
    if name is None:
        return np.arange(len(table.frame)) == 0, []
    codes, texts = table.texts(name)
    distinct, merged = np.unique([name_key(text) for text in texts], return_inverse=True)
    labels = merged[codes]
    table.refuse((distinct == "")[labels], name, "Give every row its episode.")
    starts = np.diff(labels, prepend=-1) != 0
    returns = starts.copy()
    returns[np.unique(labels, return_index=True)[1]] = False
    oddities = {
        "comes back after another, and counts as a new one. Sort the rows by episode": returns,
        "has one row, so no transition. Check its spelling": starts & np.roll(starts, -1),
    }
    return starts, [
        f'{table.place(row)}: episode "{texts[codes[row]]}" {oddity}.'
        for oddity, rows in oddities.items()
        for row in np.flatnonzero(rows)[:1]
    ]


def _observed(
    table: Table, sensors: Sequence[str], image: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The sensor values, and where a sensor or, last, the image is missing; [rows, columns]."""
    values = _stack(table, sensors, Table.numbers)
    if not image:
        return values, np.isnan(values)
    codes, texts = table.texts(image)
    blank = np.array([text.lower() in spelling.MISSING_WORDS for text in texts])
    return values, np.column_stack([np.isnan(values), blank[codes]])


def _gap_notes(table: Table, gaps: np.ndarray, names: Sequence[str]) -> list[str]:
    rows = np.flatnonzero(gaps.any(axis=1))
    if not len(rows):
        return []
    worst = names[int(gaps.sum(axis=0).argmax())]
    if len(rows) == len(gaps):
        raise InputError(
            f"{table.source}: every row lacks an observation, most often {worst}. "
            f"Fill the column in, or leave it out with --ignore {typed([worst])}."
        )
    notes = [
        f"{table.place(row)}: no value for {listed(np.array(names)[gaps[row]])}, so the row is "
        "dropped and its episode split."
        for row in rows[:3]
    ]
    if len(rows) > 3:
        notes.append(
            f"{table.source}: {len(rows)} of {len(gaps)} rows are dropped in all; "
            f"{worst} is missing most often."
        )
    return notes


def _sensor_notes(
    table: Table, names: Sequence[str], values: np.ndarray, starts: np.ndarray, reading: Reading
) -> list[str]:
    """Sensors that may be a clock, and those whose spelling allows another reading."""
    notes = []
    steps = np.diff(values, axis=0)[~starts[1:]]
    rises = (steps > 0).sum(axis=0) * ~(steps < 0).any(axis=0)
    for name, count in zip(names, rises, strict=True):
        if count >= FEWEST_RISES and reading.time is None:
            notes.append(f'{name} only ever rises. If it is a clock, pass --time "{name}".')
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


def _stack(
    table: Table, names: Sequence[str], read: Callable[[Table, str], np.ndarray]
) -> np.ndarray:
    columns = [read(table, name) for name in names]
    return np.stack(columns, axis=1) if columns else np.empty((len(table.frame), 0))


def _flags(table: Table, name: str) -> np.ndarray:
    values, _ = table.parse(name)
    remedy = "A target is 0 or 1 on every row; name a column of levels action_NAME."
    table.refuse((values != 0) & (values != 1), name, remedy)
    return values == 1


def _complete(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    table.refuse(np.isnan(values), name, "Fill it in: only observations may be missing.")
    return values


def _factors(
    table: Table, names: Sequence[str], reading: Reading
) -> tuple[np.ndarray, list[str], dict[str, tuple[str, ...]]]:
    """Values, kinds, and the labels behind class indices. A column of words is categorical."""
    given = {name_key(name): kind for name, kind in reading.factors.items()}
    values, kinds, classes = np.empty((len(table.frame), len(names))), [], dict(reading.classes)
    for i, name in enumerate(names):
        key = name_key(name)
        numbers, unread = table.parse(name)
        words = key in classes or (unread.any() and np.isnan(numbers).all())
        kind = given[key] or ("categorical" if words else "continuous")
        if kind == "categorical":
            values[:, i], classes[key] = _class_indices(table, name, classes.get(key, ()))
        else:
            values[:, i] = _complete(table, name)
        kinds.append(kind)
    return values, kinds, classes


def _class_notes(
    table: Table, names: Sequence[str], values: np.ndarray, kinds: Sequence[str]
) -> list[str]:
    """A word that only one row has, among classes that are common, may be misspelt."""
    notes = []
    for name, column, kind in zip(names, values.T, kinds, strict=True):
        if kind == "categorical" and table.is_text(name):
            _, first, counts = np.unique(column, return_index=True, return_counts=True)
            if counts.min() == 1 and counts.max() >= COMMON_CLASS:
                row = first[counts.argmin()]
                notes.append(
                    f'{table.place(row)}: no other {name} is "{table.frame[name].iloc[row]}". '
                    "Check its spelling."
                )
    return notes


def _class_indices(
    table: Table, name: str, known: tuple[str, ...]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Known labels keep their index; new ones follow in natural order."""
    codes, texts = table.texts(name)
    decimal = table.decimal if table.is_text(name) else "."
    labels = [_label(text, decimal) for text in texts]
    table.refuse(np.array([not label for label in labels])[codes], name, "Give every row a class.")
    classes = (*known, *sorted(set(labels) - set(known), key=natural_key))
    index = {label: i for i, label in enumerate(classes)}
    return np.array([index[label] for label in labels])[codes], classes


def _label(text: str, decimal: str) -> str:
    """One spelling for each class: 1 and 1.0 are the same, and so are Cube and cube."""
    value = None if spelling.is_word(text) else spelling.number(text, decimal)
    return name_key(text) if value is None or np.isnan(value) else f"{value:.15g}"
