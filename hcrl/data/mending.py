"""The rules for a table's columns, applied to sequences that came as arrays."""

from dataclasses import replace

import numpy as np

from hcrl.data.io import gaps
from hcrl.data.names import positions, without
from hcrl.data.records import pack
from hcrl.data.sequences import Sequences


def with_actions(data: Sequences) -> Sequences:
    """`data`, with the sensors that its reading names as actions among those."""
    kept = without(data.observation_names, data.reading.actions)
    if not (moved := without(data.observation_names, kept)):
        return data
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
