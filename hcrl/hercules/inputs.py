"""Bringing a caller's data into the layout that a run was trained on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Sequences, conform, read
from hcrl.data.groups import expand_targets
from hcrl.data.pixels import restretched
from hcrl.data.preparing import stacked, strided, with_actions
from hcrl.data.reading import Reading
from hcrl.data.scaling import USUAL_SIDE, scaled

if TYPE_CHECKING:
    from hcrl.hercules.hierarchy import Run

Data = Sequences | Location | np.ndarray


def as_sequences(
    data: Data, remembered: Reading | None = None, names: Sequence[str] = ()
) -> Sequences:
    """Read a path with the `remembered` choices, or bring `Sequences` in line with them.

    A bare array holds finished observations, as `decode` returns them, of the sensors `names`.
    """
    if isinstance(data, str | os.PathLike):
        return read(data, remembered=remembered)
    if not isinstance(data, Sequences):
        data = Sequences(data, reading=remembered or Reading())
        if len(names) == len(data.observation_names) > 0:
            return replace(data, observation_names=names)
        if names and data.observation_names:
            raise InputError(
                f"The array has {len(data.observation_names)} columns, but the run was trained "
                f"on {len(names)} sensors. Pass (rows, {len(names)})."
            )
    data = restretched(data, remembered.pixel_range if remembered else None)
    # Frames that were not read from a file keep their size, unless earlier ones were scaled.
    side = (remembered and remembered.side) or data.reading.side
    data = scaled(data, side or max(USUAL_SIDE, *data.shape[:2]))
    own, reading = data.reading, data.reading.over(remembered)
    data = with_actions(replace(data, reading=reading)) if reading.actions else data
    if own.stride is None and (reading.stride or 1) > 1:
        if (own.stack or 1) > 1:
            raise InputError(
                f"{data.source} is stacked already, but the earlier data was read with a stride "
                f"of {reading.stride} first. Give `load` a stride too."
            )
        data = strided(data, reading.stride)
    if own.stack is None:
        data = stacked(data, reading.stack)
    return replace(expand_targets(data, reading.groups), reading=reading)


def for_run(run: "Run", data: Data) -> Sequences:
    """`data` with the run's sensors in the run's order, or with its image shape."""
    names = run.autoencoder.observation_names
    return conform(as_sequences(data, run.reading, names), names, run.autoencoder.shape)
