"""Variables over time, as graph discovery and the structural model read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.groups import group_targets
from hcrl.data.io.roles import bare_name
from hcrl.data.names import listed, positions, without
from hcrl.data.preparing import without_faults
from hcrl.data.windows import places_in

MOST_VARIABLES, FEWEST_STEPS, FOLDS = 128, 60, 8
_BY_ROW = "values", "flags", "is_read", "episodes"
# A pause counts for so many steps at most, and all together for so many times the rows.
_LONGEST_PAUSE, _MOST_SKIPPED, _SAME_STEP = 2000, 8, 1.2


@dataclass(frozen=True, eq=False)
class Series:
    """Sensors or learned blocks, and then actions. A block has a column for each of its latents.

    Attributes:
        values: [row, column], in the data's own units.
        owner: [column]; the variable that each belongs to.
        is_action: [variable].
        flags: [row, variable]; whether an intervention on the variable produced the row.
        is_read: [row, variable]; false where a slow sensor only repeats its last reading.
        episodes: [row]; stretches of consecutive steps, counted upwards.
        recordings, frames: [row]; the episodes as the input has them, which a dropped row does not
            end, and each row's step in its own.
        is_learned: whether the variables come from an encoder, whose errors they share.
    """

    names: tuple[str, ...]
    values: np.ndarray
    owner: np.ndarray
    is_action: np.ndarray
    flags: np.ndarray
    is_read: np.ndarray
    episodes: np.ndarray
    recordings: np.ndarray
    frames: np.ndarray
    source: str = "the data"
    is_learned: bool = False
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def columns(self, variable: int) -> np.ndarray:
        return np.flatnonzero(self.owner == variable)

    def find(self, name: str) -> int:
        """The variable that a user names. An action may keep its `action_`."""
        for place in positions([name, bare_name(name.strip())], self.names):
            if place is not None:
                return place
        raise InputError(
            f"There is no variable {name.strip()!r}. Choose from: {listed(self.names, 50)}."
        )

    @cached_property
    def places(self) -> np.ndarray:
        """[row]: how many rows of its episode come before it."""
        return places_in(self.episodes)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """[row]: the first row of its recording."""
        return np.searchsorted(self.recordings, self.recordings)

    @cached_property
    def folds(self) -> np.ndarray:
        """[row]: `FOLDS` equal stretches, whose ends move to those of a recording nearby."""
        ends, starts = np.linspace(0, len(self), FOLDS + 1)[1:-1], np.unique(self.first_rows)
        nearest = starts[np.abs(starts[:, None] - ends).argmin(0)]
        ends = np.where(np.abs(nearest - ends) < 0.49 * len(self) / FOLDS, nearest, ends)
        return np.searchsorted(ends, np.arange(len(self)), "right")

    @cached_property
    def scale(self) -> np.ndarray:
        """[column]. Latents come standardised, in a way that leaves a dead one small."""
        is_latent = self.is_learned & ~self.is_action[self.owner]
        return np.where((np.ptp(self.values, axis=0) > 0) & ~is_latent, self.values.std(0), 1)

    @cached_property
    def standard(self) -> np.ndarray:
        """[column, row], with a mean of 0 and a deviation of 1."""
        return np.ascontiguousarray(((self.values - self.values.mean(0)) / self.scale).T)

    @cached_property
    def varies(self) -> np.ndarray:
        """[variable]: whether it has more than one value."""
        return np.bincount(self.owner, np.ptp(self.values, axis=0) > 0, len(self.names)) > 0

    @cached_property
    def is_static(self) -> np.ndarray:
        """[variable]: whether it keeps one value throughout each recording."""
        changes = np.diff(self.values, axis=0)[np.diff(self.recordings) == 0].any(0)
        return np.bincount(self.owner, changes, len(self.names)) == 0

    def rests(self, share: float) -> np.ndarray:
        """[variable]: whether a column of it stays as it was on more than this share of rows."""
        is_still = (np.diff(self.values, axis=0) == 0).mean(0) > share
        return np.bincount(self.owner, is_still, len(self.names)) > 0

    def earlier(self, rows: np.ndarray, lag: int | np.ndarray) -> np.ndarray:
        """The rows `lag` steps before. An episode is taken to have rested before its first."""
        return rows - np.minimum(lag, self.places[rows])


def with_actions(
    data: Sequences,
    names: Sequence[str],
    values: np.ndarray,
    owner: np.ndarray,
    flags: np.ndarray,
    actions: Mapping[str, float | None] | None = None,
) -> Series:
    """Some variables of `data`, and after them its actions.

    `actions` chooses those, each with the level that it has if the data may lack it.
    """
    actions = dict.fromkeys(data.action_names) if actions is None else actions
    if missing := [name for name in without(actions, data.action_names) if actions[name] is None]:
        raise InputError(
            f"{data.source} has no action {missing[0]}, which the run learnt from. Add the column "
            f"action_{missing[0]}."
        )
    levels = [
        np.full(len(data), actions[name]) if i is None else np.asarray(data.actions)[:, i]
        for name, i in zip(actions, positions(list(actions), data.action_names), strict=True)
    ]
    is_action = np.arange(len(names) + len(actions)) >= len(names)
    # An action may be named like the sensor that reads it back.
    own = [name if without([name], names) else f"action_{name}" for name in actions]
    return Series(
        names=(*names, *own),
        values=np.column_stack([values, *levels]).astype(np.float64),
        owner=np.r_[owner, np.flatnonzero(is_action)].astype(int),
        is_action=is_action,
        flags=np.pad(flags, ((0, 0), (0, len(actions)))),
        is_read=np.ones((len(data), len(is_action)), bool),
        episodes=np.asarray(data.episodes),
        recordings=data.recordings(),
        frames=data.places()[1] // (data.reading.stride or 1),
        source=data.source,
        warnings=tuple(data.warnings),
    )


def of_log(data: Sequences) -> Series:
    """A table to learn from."""
    if (data.reading.stack or 1) > 1:
        raise InputError("A log's lags are found from the data. Leave out --stack.")
    step_length(data)
    return of_columns(without_faults(data) if data.input_rows is None else data)


def of_columns(data: Sequences, actions: Mapping[str, float | None] | None = None) -> Series:
    """Each sensor of a table as a variable, with the target of its name."""
    names = tuple(data.observation_names)
    if data.images is not None or len(names) + len(data.action_names) > MOST_VARIABLES:
        raise InputError(
            f"{data.source} is not a table of at most {MOST_VARIABLES} variables. Leave the rest "
            "out with --ignore, or find its variables first with `hcrl fit` and give that run."
        )
    flags, unmatched = group_targets(data, [(n,) for n in names]), without(data.target_names, names)
    if tuple(data.target_names) == tuple(f"c{i}" for i in range(len(names))) and unmatched:
        flags, unmatched = np.asarray(data.targets), []  # Unnamed targets are in column order.
    series = with_actions(data, names, data.observations, np.arange(len(names)), flags, actions)
    for i in np.flatnonzero(np.isin(names, data.held)):
        series.is_read[1:, i] = (np.diff(series.values[:, i]) != 0) | (series.places[1:] == 0)
    notes = unused_targets(data, without(unmatched, data.action_names))
    return replace(series, warnings=(*series.warnings, *notes))


def unused_targets(data: Sequences, targets: Sequence[str]) -> Iterator[str]:
    if targets:
        yield (
            f"{data.source}: no variable is named like the target(s) {listed(targets)}: not used. "
            f"Say what each acts on, as in --groups {targets[0]}=VARIABLE."
        )


def with_skipped(series: Series, data: Sequences) -> tuple[Series, np.ndarray, np.ndarray]:
    """With each row repeated over the samples that `data` lacks after it.

    Also the row of `series` that each new one copies, and where each of `series` now stands.
    """
    ticks = data.places()[1] + (0 if data.skipped is None else data.skipped)
    waits = np.rint(np.diff(ticks) / (data.reading.stride or 1)) * (np.diff(series.recordings) == 0)
    longest = max(_MOST_SKIPPED * len(series) // max((waits > 1).sum(), 1), 1)
    waits = np.r_[waits.clip(1, min(longest, _LONGEST_PAUSE)), 1].astype(int)
    rows, names = np.repeat(np.arange(len(series)), waits), (*_BY_ROW, "recordings", "frames")
    own: dict[str, Any] = {name: getattr(series, name)[rows] for name in names}
    return replace(series, **own), rows, np.cumsum(waits) - waits


def step_length(data: Sequences, trained: float | None = None) -> float | None:
    """The time from row to row, if a clock tells it. All files must agree with the training."""
    own = [period * (data.reading.stride or 1) for period in data.periods]
    for other in own:
        if abs(np.log(other / (first := trained or own[0]))) > np.log(_SAME_STEP):
            raise InputError(
                f"{data.source} has steps of {other:.3g}, and "
                f"{'the training data' if trained else 'its first file'} steps of {first:.3g}. "
                "Resample it, as --stride can, or --ignore the clock if only its unit differs."
            )
    return float(np.median(own)) if own else None


def periods(series: Series) -> np.ndarray:
    """[variable]: about how many rows apart its readings are."""
    gaps = [np.diff(np.flatnonzero(column)) for column in series.is_read.T]
    return np.array([int(np.median(each)) if len(each) else 1 for each in gaps])


def check_steps(series: Series) -> None:
    """Refuse data too short to learn from."""
    if (count := int((series.places > 0).sum())) < FEWEST_STEPS:
        raise InputError(
            f"{series.source} has {count} transitions (consecutive rows of one episode), and a "
            f"graph needs at least {FEWEST_STEPS}. `hcrl inspect` shows what splits its rows. Mend "
            "that, lower any --stride, or record more."
        )
