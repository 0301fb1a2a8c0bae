"""Intervals that include the model's error, by conformal calibration on held-out free runs.

An error grows with the path that a body has covered, so each is taken as a multiple of that. The
90% quantile of those multiples, for each feature and each number of steps ahead, gives the widths.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.data.names import among
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import held
from hcrl.dcnet.buckets import padded, widened
from hcrl.dcnet.entity_run import EntityRun, Outcomes
from hcrl.dcnet.scenes.encoding import columns_of

LEVEL, NORMAL_QUANTILE = 0.9, 1.645
# The share of the usual path that counts for one that has not moved, and the least errors pooled.
_AT_REST, _POOLED = 0.3, 300


class FreeRun(NamedTuple):
    """States like their data's, and [episode, step, entity] the steps since the last given."""

    states: np.ndarray
    ahead: np.ndarray


def run_from(
    run: EntityRun, part: Trajectories, after: int, seed: int, hindsight: bool = False
) -> FreeRun:
    """Continue the entities of the first `after` steps, for as long as the data lists them.

    With `hindsight`, hidden properties are inferred from the whole episodes.
    """
    steps, present = np.arange(part.states.shape[1])[:, None], part.present
    is_listed = present | (False if part.rows is None else part.rows >= 0)
    # Empty later steps are to be filled for all that last.
    if after < len(steps) and not is_listed[:, after:].any():
        is_listed = np.where(steps < after, is_listed, is_listed[:, after - 1 : after])
    moves = np.isfinite(
        part.states[..., columns_of(among(run.changing, part.features), part.features)]
    ).any(-1)
    seen = present & (steps < after) & (moves | ~moves[:, :after].any(1, keepdims=True))
    last = np.where(seen, steps, -1).max(1, keepdims=True)
    alive = np.maximum.accumulate(seen, 1) & np.maximum.accumulate(is_listed[:, ::-1], 1)[:, ::-1]
    is_known = seen | (alive & present & (steps >= after) & hindsight)
    known = replace(part, states=np.where(is_known[..., None], part.states, np.nan))
    is_wanted = alive & is_listed & (steps >= after)
    if not is_wanted.any():
        return FreeRun(np.where(seen[..., None], part.states, np.nan), np.zeros(seen.shape, int))
    known_in_bucket = padded(known, run.usual_entities)
    is_given, is_alive = (
        widened(each, known_in_bucket.states.shape[1:3]) for each in (steps <= last, alive)
    )
    states = run.free_run(known_in_bucket, is_given, is_alive, seed)[
        :, *map(slice, alive.shape[1:])
    ]
    # A feature that an entity never has stays empty.
    states = np.where(np.isnan(held(known.states)) | ~is_wanted[..., None], np.nan, states)
    return FreeRun(np.where(seen[..., None], part.states, states), (steps - last) * is_wanted)


def _path(run: EntityRun, found: FreeRun, data: Trajectories) -> np.ndarray:
    """[episode, step, entity]: the length of the path since the last given step."""
    names = run.roles["positions"] or run.changing
    strides = np.linalg.norm(
        np.diff(held(found.states)[..., columns_of(names, data.features)], axis=1), axis=-1
    )
    return np.cumsum(
        np.pad(np.nan_to_num(strides), [(0, 0), (1, 0), (0, 0)]) * (found.ahead > 0), 1
    )


class Widths(NamedTuple):
    """By the steps ahead, from 0: the usual path, and [ahead, feature] a width for each unit."""

    usual: np.ndarray
    multiples: np.ndarray

    def of(self, run: EntityRun, found: FreeRun, data: Trajectories) -> np.ndarray:
        """Half the interval of each state. Past the held-out runs, it grows at least linearly."""
        ahead, widths = np.minimum(found.ahead, len(self.usual) - 1), np.zeros_like(found.states)
        beyond = np.maximum(found.ahead / np.maximum(ahead, 1), 1)
        path = (_path(run, found, data) + _AT_REST * self.usual[ahead] * beyond) * np.sqrt(beyond)
        widths[..., columns_of(run.changing, data.features)] = (
            path[..., None] * self.multiples[ahead]
        )
        return widths


def calibrated(run: EntityRun, after: int, seed: int, hindsight: bool = False) -> Widths:
    """For free runs that are given `after` steps, or as many as the held-out episodes allow."""
    data = run.held_out or run.examples
    after = min(after, max(int(np.median(data.extents[:, 0])) * 2 // 3, 1))
    found = run_from(run, data, after, seed, hindsight)
    errors = np.abs(run.difference(found.states, data))[
        ..., columns_of(run.changing, data.features)
    ]
    counts = (found.ahead > 0) & data.present
    ahead, path, errors = found.ahead[counts], _path(run, found, data)[counts], errors[counts]
    numbers = np.bincount(ahead, minlength=2)
    # The longest few episodes say little about their last steps.
    furthest = max(np.flatnonzero(numbers >= numbers.max() / 4)[-1], 1)
    usual = (
        np.bincount(ahead, path, 2) / np.maximum(numbers, 1) + 1e-9 * path.max(initial=0) + 1e-30
    )
    shares = errors / (path + _AT_REST * usual[ahead])[:, None]
    multiples, level = np.zeros((furthest + 1, shares.shape[1])), LEVEL + 0.5 / max(len(data), 10)
    for steps in range(1, (furthest + 1) * bool(len(ahead))):
        reach = min(_POOLED // (2 * max(numbers[steps], 1)), steps // 4)
        if (own := np.abs(ahead - steps) <= reach).any():
            known = np.isfinite(shares[own]).any(0)
            multiples[steps, known] = np.nanquantile(shares[own][:, known], level, axis=0)
    return Widths(usual[: furthest + 1], multiples)


def of_counterfactuals(
    run: EntityRun, data: Trajectories, outcomes: Outcomes, seed: int
) -> Trajectories:
    """The deviation of each state that has changed.

    It is that of a free run from the intervention's step on, or of the sampled worlds if larger.
    """
    pairs, parts = list(zip(data.parts, outcomes.trajectories.parts, strict=True)), []
    differs = [~np.isclose(a.states, b.states, 0, 0, equal_nan=True).all(-1) for a, b in pairs]
    since = [np.cumsum(np.maximum.accumulate(each.any(2), 1), 1)[..., None] for each in differs]
    starts = np.concatenate([(each[each.any((1, 2))] == 0).sum((1, 2)) for each in since])
    widths = calibrated(run, max(int(np.median(starts)) if len(starts) else 0, 1), seed, True)
    for index, (factual, own) in enumerate(pairs):
        found = FreeRun(own.states, since[index] * np.ones_like(differs[index]))
        deviation = widths.of(run, found, factual) / NORMAL_QUANTILE
        deviation *= np.maximum.accumulate(differs[index], 1)[..., None]
        if outcomes.deviations is not None:
            deviation = np.maximum(deviation, outcomes.deviations.parts[index].states)
        parts.append(replace(factual, states=deviation + 0 * own.states))
    return data.with_parts(parts)


def shifted(mean: Trajectories, deviations: Trajectories, sign: int) -> Trajectories:
    """One end of the 90% interval."""
    both = zip(mean.parts, deviations.parts, strict=True)
    return mean.with_parts(
        [replace(a, states=a.states + sign * NORMAL_QUANTILE * b.states) for a, b in both]
    )
