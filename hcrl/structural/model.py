"""A trained structural model: of a log's columns, or of the blocks of one seed of a hierarchy."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hcrl.data import Reading, Sequences, conform, read
from hcrl.data.records import unpack
from hcrl.hercules.inputs import Data, as_sequences
from hcrl.runs.seeds import Seeded
from hcrl.structural.calibration import Calibration
from hcrl.structural.discovery.redundancy import Derived
from hcrl.structural.graph import Graph
from hcrl.structural.mechanism import Params, Wiring
from hcrl.structural.series import Series, of_columns, step_length, with_actions
from hcrl.structural.variables import Padding, target_notes

if TYPE_CHECKING:
    from hcrl.hercules.hierarchy import Run

# A pixel keeps its recorded detail unless the decoder changes it by about this much of 255.
_REPAINTED, _ROWS_AT_ONCE = 48, 1024
_UNLIKELY = 0.05


class Columns(NamedTuple):
    """[column]: the variable of each, what standardises it, and its range in the training data."""

    owner: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class StructuralModel(Seeded):
    """What `fit_dynamics` returns for a log: an equation for each sensor, over its causes' lags.

    Attributes:
        graph: the links that the equations follow.
        calibration: the held-out errors, from which come the verdict and the intervals.
        example: [row, column]; a stretch of the training data, for the report.
        step_length: the time from row to row in that data, if it had a clock.
        warnings: what was found wrong with the data or the variables.
        seeds: they differ in their networks alone, and are the leading axis of what follows.
        validation: the mean negative log-likelihood of a held-out row.
    """

    graph: Graph
    columns: Columns
    derived: tuple[Derived, ...]
    wiring: Wiring
    calibration: Calibration | None
    example: np.ndarray
    reading: Reading
    step_length: float | None
    action_names: tuple[str, ...]
    config: ConfigDict
    warnings: tuple[str, ...]
    seeds: tuple[int, ...]
    params: Params
    draws: np.ndarray
    diverged_at: np.ndarray
    validation: np.ndarray

    def __repr__(self) -> str:
        return f"{type(self).__name__}(seeds={self.seeds}, names={self.names})"

    @property
    def names(self) -> tuple[str, ...]:
        """Its variables, without the actions."""
        return self.graph.names[: len(self.graph.names) - len(self.action_names)]

    @property
    def nodes(self) -> np.ndarray:
        """[regime, source, target]: which variable hears which, when left alone and when not."""
        found, owner = np.zeros((2, *self.graph.adjacency.shape), bool), self.columns.owner
        for (regime, column), equation in np.ndenumerate(self.wiring.equation):
            sources = self.wiring.source[equation][self.wiring.is_used[equation] & (equation >= 0)]
            found[regime, owner[sources], owner[column]] = True
        return found

    @property
    def _layout(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        return self.names, (len(self.names),)

    def read(self, data: Data, given: float | None = None) -> Sequences:
        """`data` with the run's sensors in the run's order. `given` is as in `Reading`."""
        names, shape = self._layout
        if given is not None and not isinstance(data, Sequences | np.ndarray):
            data = read(data, Reading(given=given), self.reading)
        step_length(found := as_sequences(data, self.reading, names), self.step_length)
        return conform(found, names, shape)

    def series(self, data: Sequences) -> Series:
        """Its variables in data that `read` gave. A gap does not end an episode."""
        first, is_heard = len(self.columns.owner) - len(self.action_names), self.nodes.sum((0, 2))
        spare = zip(
            self.action_names, self.columns.mean[first:], is_heard[len(self.names) :], strict=True
        )
        found = self._series(data, {name: None if heard else level for name, level, heard in spare})
        return replace(found, episodes=found.recordings)

    def _series(self, data: Sequences, actions: dict[str, float | None]) -> Series:
        return of_columns(data, actions)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.columns.mean) / self.columns.scale).astype(np.float32)

    def observed(self, data: Sequences, change: np.ndarray) -> np.ndarray:
        """The observations of `data`, after a `change` [row, column] in its series."""
        return np.asarray(data.observations + change[:, : len(self.names)])

    def bounds(
        self, data: Sequences, change: np.ndarray, below: np.ndarray, above: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The sensors' intervals, from those of the columns; None if there are no sensors."""
        limits = self.wiring.bounds * self.columns.scale + self.columns.mean
        centre, own = self.observed(data, change), slice(len(self.names))
        low, high = (
            (centre - below[:, own]).clip(limits[0, own]),
            (centre + above[:, own]).clip(max=limits[1, own]),
        )
        # A switch is at one end or the other, and its value is the chance of the upper one.
        chance = (centre - limits[0, own]) / np.ptp(limits[:, own], axis=0).clip(1e-30)
        is_switch = np.isclose(limits[1], self.columns.high, 0, 1e-5 * self.columns.scale)[own]
        ends = np.where(
            [chance < 1 - _UNLIKELY, chance <= _UNLIKELY],
            self.columns.low[own],
            self.columns.high[own],
        )
        low, high = np.where(is_switch, ends, [low, high])
        return np.minimum(low, centre), np.maximum(high, centre)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Bridge(StructuralModel):
    """What `fit_dynamics(data, variables=run)` returns: a structural model of learned variables.

    Attributes:
        variables: one seed of the hierarchy, up to the level whose blocks are the variables.
    """

    variables: "Run"
    padding: Padding

    @property
    def _layout(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        return self.variables.autoencoder.observation_names, self.variables.autoencoder.shape

    def _series(self, data: Sequences, actions: dict[str, float | None]) -> Series:
        from hcrl.hercules.latents import encode
        from hcrl.hercules.targets import block_targets

        held, latents = self.padding.held[0], encode(self.variables, data).latents
        values, flags = (
            self.padding.pad(latents)[0][:, held],
            block_targets(self.variables, data)[0],
        )
        found = with_actions(data, self.names, values, np.nonzero(held)[0], flags, actions)
        notes = *found.warnings, *target_notes(self.variables.levels[-1], data)
        return replace(found, is_learned=True, warnings=notes)

    def in_latents(self, change: np.ndarray) -> np.ndarray:
        """A change [row, column] as one of all the latents."""
        index, held, _, scale = (leaf[0] for leaf in self.padding)
        found = np.zeros((len(change), self.variables.latents), np.float32)
        found[:, index[held]] = change[:, : held.sum()] * scale[held]
        return found

    def observed(self, data: Sequences, change: np.ndarray) -> np.ndarray:
        """What the autoencoder does not hold is noise too, and is kept: all of it in a sensor, and
        in an image wherever the picture stays about the same.
        """
        from hcrl.hercules.latents import encode

        return self._decoded(data, encode(self.variables, data).latents[0], change)

    def _decoded(self, data: Sequences, was: np.ndarray, change: np.ndarray) -> np.ndarray:
        """`observed`, given the latents of `data`."""
        from hcrl.hercules.latents import decode

        moved = self.in_latents(change)
        found, changed = np.array(data.observations), np.flatnonzero(moved.any(1))
        images, sensors = unpack(found)
        for start in range(0, len(changed), _ROWS_AT_ONCE):
            at = changed[start : start + _ROWS_AT_ONCE]
            ends = was[None, at], was[None, at] + moved[at]
            before, after = (unpack(decode(self.variables, z)[0]) for z in ends)
            if images is not None:
                old, new = np.asarray(before[0], np.float64), np.asarray(after[0], np.float64)
                kept = (1 - np.abs(new - old).max(-1, keepdims=True) / _REPAINTED).clip(0)
                images[at] = (new + kept * (images[at] - old)).round().clip(0, 255)
            if sensors is not None:
                sensors[at] += np.asarray(after[1], np.float64) - np.asarray(before[1], np.float64)
        return found

    def bounds(
        self, data: Sequences, change: np.ndarray, below: np.ndarray, above: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each latent's interval is decoded alone, and their effects add up in square."""
        from hcrl.hercules.latents import encode

        if data.images is not None:
            return None
        was = encode(self.variables, data).latents[0]
        centre, width = self._decoded(data, was, change), (below + above) / 2
        squares = np.zeros_like(centre)
        for one in np.eye(change.shape[1])[width.any(0)]:
            ends = (self._decoded(data, was, change + side * one * width) for side in (-1, 1))
            squares += np.square(np.subtract(*ends) / 2)
        return centre - np.sqrt(squares), centre + np.sqrt(squares)
