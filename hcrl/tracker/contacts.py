"""The collisions that tracks show."""

from itertools import combinations

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.io.track_files import load_trajectories
from hcrl.data.names import listed, without
from hcrl.data.trajectories import Trajectories

_FEATURES = "x", "y", "radius"
# Steps on each side of a collision, over which velocities are measured. Both must agree.
_WINDOWS = 3, 6
# The greatest distance, in sums of two radii, and the least change of velocity, in radii a step.
_REACH, _KICK = 1.2, 0.025
# A change that needs no check against the jitter, which another collision nearby inflates.
_HARD = 0.1
# The share of an object's change of velocity that a second blow at that time must account for.
_UNEXPLAINED = 0.25
Hit = tuple[int, int, int]


def collisions(tracks: Trajectories | Location) -> pd.DataFrame:
    """List the moments at which two objects are close, and are suddenly pushed apart.

    Args:
        tracks: what `track` returned or wrote, or any trajectories with `x`, `y` and `radius`.

    Returns:
        A row for each collision: `episode`, `step`, and the entities `first` and `second`.

    Example:
        >>> hcrl.collisions("tracks.csv").values.tolist()
        [['pucks', 19, 'object_1', 'object_2']]
    """
    data = tracks if isinstance(tracks, Trajectories) else load_trajectories(tracks)
    if missing := without(_FEATURES, data.features):
        raise InputError(
            f"{data.source} has no {listed(missing)}. Give tracks with {listed(_FEATURES)}."
        )
    columns, rows = [data.features.index(name) for name in _FEATURES], []
    for part in data.parts:
        for episode, states, steps, names in zip(
            part.episodes, part.states[..., columns], part.steps, part.entities, strict=True
        ):
            rows += [
                (str(episode), steps[t], str(names[i]), str(names[j])) for t, i, j in _hits(states)
            ]
    table = pd.DataFrame(rows, columns=["episode", "step", "first", "second"])
    return table.astype({"step": int}) if (table.step % 1 == 0).all() else table


def _slopes(values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """At each step, those of lines through the last values and through the next."""
    series = pd.DataFrame(values)
    times = pd.Series(np.arange(len(values), dtype=float))
    least = min(window, 3)
    spread = pd.DataFrame(np.where(np.isnan(values), np.nan, times.to_numpy()[:, None]))
    before, after = (
        series[::way].rolling(window + 1, least).cov(times[::way])
        / spread[::way].rolling(window + 1, least).var()
        for way in (1, -1)
    )
    return before.to_numpy(), after.to_numpy()[::-1]


def _is_clear(offsets: np.ndarray, step: int) -> bool:
    """Whether the bend of a broken line through the offsets stands out from their jitter."""
    known = np.flatnonzero(np.isfinite(offsets))
    design = np.c_[np.ones(len(known)), known, (known - step).clip(0)]
    line = np.linalg.lstsq(design, offsets[known])[0]
    return bool(abs(line[2]) > min(_HARD, 2 * np.std(offsets[known] - design @ line)))


def _hits(states: np.ndarray) -> list[Hit]:
    """Of an episode [step, entity, (x, y, radius)]."""
    places, radii, hits = states[..., 0] + 1j * states[..., 1], states[..., 2], []
    # [window, (before, after), step, entity]
    velocities = np.array(
        [
            np.array(_slopes(places.real, w)) + 1j * np.array(_slopes(places.imag, w))
            for w in _WINDOWS
        ]
    )
    for i, j in combinations(range(states.shape[1]), 2):
        offset, reach = places[:, j] - places[:, i], radii[:, i] + radii[:, j]
        normal = np.exp(-1j * np.angle(offset)) * (2 / reach)
        outward = np.array([-velocities[..., i] * normal, velocities[..., j] * normal]).real
        pushes, (before, after) = outward[:, :, 1] - outward[:, :, 0], outward.sum(0).swapaxes(0, 1)
        # Both are pushed, so that a third object's blow to one of them does not count.
        is_mutual = pushes.min(0) > 0.1 * pushes.max(0)
        is_bounce = (before < -_KICK / 3) & (after - before > np.maximum(_KICK, -before / 2))
        is_hit = (np.abs(offset) < _REACH * reach) & (is_mutual & is_bounce).all(0)
        strength = np.where(is_hit, (after - before).sum(0), 0)
        for t in np.flatnonzero(is_hit).tolist():
            near = slice(max(t - _WINDOWS[-1], 0), t + _WINDOWS[-1] + 1)
            is_peak = near.start + strength[near].argmax() == t
            if is_peak and _is_clear(offset[near] * (2 / reach[t]), t - near.start):
                hits.append((strength[t], t, i, j))
    kicks = (velocities[:, 1] - velocities[:, 0]).mean(0)
    return sorted(_needed([hit[1:] for hit in sorted(hits, reverse=True)], places, kicks))


def _needed(hits: list[Hit], places: np.ndarray, kicks: np.ndarray) -> list[Hit]:
    """Of hits from the strongest down, those that no stronger one at that time explains away.

    When two objects collide beside a third, they are often pushed away from that one too.
    """
    kept: list[Hit] = []

    def is_pushed(step: int, own: int, other: int) -> bool:
        left = kick = kicks[step, own]
        for t, i, j in kept:
            if abs(t - step) <= _WINDOWS[0] and own in (i, j):
                away = np.sign(places[t, own] - places[t, i + j - own])
                left -= away * max((left / away).real, 0)
        away = np.sign(places[step, own] - places[step, other])
        return bool(left == kick or (left / away).real > _UNEXPLAINED * abs(kick))

    for t, i, j in hits:
        if is_pushed(t, i, j) and is_pushed(t, j, i):
            kept.append((t, i, j))
    return kept
