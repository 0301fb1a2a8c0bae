"""Keeping a few wild readings from setting a column's scale, and from making training diverge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hcrl.data import Sequences
from hcrl.data.records import pack

# At either end of a column this many readings, or this share of them, may be outliers.
_FEWEST, _SHARE = 3, 1e-3
# They are if they lie this many ranges of the others outside them: about 15 deviations.
_RANGES, _DEVIATIONS = 2, 15


def winsorised(data: Sequences) -> Sequences:
    """`data` with outlying sensor readings and actions clipped to the range of the others."""
    sensors, notes = _clipped(data.sensors, data.observation_names, data)
    actions, more = _clipped(data.actions, data.action_names, data)
    if not notes + more:
        return data
    observations, warnings = pack(data.images, sensors), (*data.warnings, *notes, *more)
    return replace(data, observations=observations, actions=actions, warnings=warnings)


def _clipped(
    values: np.ndarray | None, names: Sequence[str], data: Sequences
) -> tuple[np.ndarray | None, list[str]]:
    count = max(_FEWEST, int(_SHARE * len(data)))
    if values is None or len(values) <= 2 * count:
        return values, []
    low, high = np.partition(values, (count, -1 - count), axis=0)[[count, -1 - count]]
    inside = values.clip(low, high)
    wild = np.abs(values - inside) > _RANGES * (high - low)
    notes = [
        f"{data.source}: {wild[:, i].sum()} value(s) of {names[i]} lie far outside all others, "
        f"such as {values[wild[:, i], i][0]:g}, and are clipped."
        for i in np.flatnonzero(wild.any(0)).tolist()
    ]
    return (np.where(wild, inside, values) if notes else values), notes


def divergence_remedy(data: Sequences, rate: str) -> str:
    """What to do if training on `data` diverged at the learning rate that `rate` names."""
    return next(_extremes(data, rate), f"Lower {rate}.")


def _extremes(data: Sequences, rate: str) -> Iterator[str]:
    for values, names in (data.sensors, data.observation_names), (data.actions, data.action_names):
        for name, column in zip(names, () if values is None else values.T, strict=True):
            gaps = np.abs(column - np.median(column))
            if gaps.max() > _DEVIATIONS * column.std():
                yield (
                    f"{name} has values as extreme as {column[gaps.argmax()]:g}. Blank them if "
                    f"they are faults, or leave it out with --ignore; failing that, lower {rate}."
                )
