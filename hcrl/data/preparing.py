"""What a `Reading` does to sequences: sensors become actions, faults go, and rows are thinned."""

from dataclasses import replace

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io import gaps
from hcrl.data.names import among, positions, without
from hcrl.data.records import pack, unpack
from hcrl.data.sequences import Sequences
from hcrl.data.windows import places_in


def with_actions(data: Sequences) -> Sequences:
    """`data`, with the sensors that its reading names as actions among those."""
    if not (moved := among(data.observation_names, data.reading.actions)):
        return data
    kept = without(data.observation_names, moved)
    sensors, actions = (
        np.asarray(data.sensors)[:, np.array(positions(names, data.observation_names), int)]
        for names in (kept, moved)
    )
    return replace(
        data,
        observations=pack(data.images, sensors if kept or data.images is None else None),
        observation_names=kept,
        actions=actions if data.actions is None else np.hstack([data.actions, actions]),
        action_names=(*data.action_names, *moved),
    )


def without_faults(data: Sequences) -> Sequences:
    """`data` without the rows with a fill code or a wild reading, or else `data` itself."""
    parts = [each for each in (data.sensors, data.actions) if each is not None]
    raw = np.hstack([np.empty((len(data), 0)), *parts])
    sensors, names = data.observation_names, (*data.observation_names, *data.action_names)
    faults = gaps.find_faults(raw, np.asarray(data.episodes), data.reading.missing, sensors)
    # A sensor that never gives a reading is constant, and does no harm.
    faults &= ~faults.all(axis=0)
    if not faults.any() or faults.any(axis=1).all():
        return data
    rows = np.asarray(data.rows)
    notes = gaps.fault_notes(raw, faults, names, lambda row, _: f"{data.source}, row {rows[row]}")
    kept = data.thinned(np.flatnonzero(~faults.any(axis=1)))
    return replace(kept, warnings=(*data.warnings, *notes), input_rows=data.input_rows or len(data))


def strided(data: Sequences, stride: int | None) -> Sequences:
    """Every `stride`th row of each episode.

    All the rows since the last one produced it: it has any of their flags, and their mean action.
    """
    if stride is None or stride == 1:
        return data
    places = places_in(np.asarray(data.episodes))
    kept = np.flatnonzero(places % stride == 0)
    limits.check_unpacked(data.source, len(kept) * data.observations[:1].nbytes)
    first = np.where(places[kept] > 0, kept + 1 - stride, kept)
    bounds = np.stack([first, kept + 1], 1).ravel()

    def reduced(how: np.ufunc, values: np.ndarray) -> np.ndarray:
        return how.reduceat(np.pad(values, ((0, 1), (0, 0))), bounds)[::2]

    targets, actions = data.targets, data.actions
    return replace(
        data.thinned(kept),
        episodes=np.asarray(data.episodes)[kept],
        targets=None if targets is None else reduced(np.logical_or, targets),
        actions=None if actions is None else reduced(np.add, actions) / (kept + 1 - first)[:, None],
    )


def stacked(data: Sequences, stack: int | None) -> Sequences:
    """Each row with the `stack - 1` before it, newest first, as more channels and sensors.

    The first rows of an episode, which have too few before them, are dropped.
    """
    if stack is None or stack == 1:
        return data
    kept = np.flatnonzero(places_in(np.asarray(data.episodes)) >= stack - 1)
    if not len(kept):
        raise InputError(
            f"{data.source} has no episode of {stack} rows to stack. Lower --stack or --stride."
        )
    if data.images is not None:
        remedy = "Lower --stack, or use grey images."
        limits.check_limit(data.source, stack * data.shape[2], limits.CHANNELS, "channels", remedy)
    limits.check_columns(data.source, stack * len(data.observation_names))
    limits.check_unpacked(data.source, stack * len(kept) * data.observations[:1].nbytes)
    parts = (
        None if part is None else np.concatenate([part[kept - lag] for lag in range(stack)], -1)
        for part in unpack(data.observations)
    )
    names = data.observation_names
    return replace(
        data.thinned(kept),
        observations=pack(*parts),
        observation_names=[*names, *(f"{n}[-{lag}]" for lag in range(1, stack) for n in names)],
        reading=replace(data.reading, stack=stack),
    )


def newest(data: Sequences) -> Sequences:
    """Stacked data without the earlier rows that each one holds."""
    if (stack := data.reading.stack or 1) == 1:
        return data
    parts = (
        None if part is None else part[..., : part.shape[-1] // stack]
        for part in unpack(data.observations)
    )
    return replace(
        data,
        observations=pack(*parts),
        observation_names=data.observation_names[: len(data.observation_names) // stack],
        reading=replace(data.reading, stack=None),
    )
