"""A recording as the regressions see it: features of its actions, and the rows held out."""

from typing import NamedTuple

import numpy as np

from hcrl.data.windows import places_in, window_ends
from hcrl.hercules.state.regression import products

# An action with at most so many values may be a label, so each value gets a feature.
_MOST_VALUES = 16
_HELD_EVERY, _LONGEST_STRETCH, _FEWEST_STRETCHES = 5, 200, 20
# A window must fit at this share of the rows.
_LEAST_SHARE = 0.15


class Recording(NamedTuple):
    """Row t's `actions` [row, feature] produced row t. `owner` is each feature's action."""

    actions: np.ndarray
    owner: np.ndarray
    episodes: np.ndarray
    held: np.ndarray

    def ends(self, lags: int) -> np.ndarray:
        """The rows with `lags` earlier ones in their episode."""
        return window_ends(self.episodes, lags)

    def has_windows(self, lags: int) -> bool:
        """Whether enough rows have so many earlier ones, among those held out and the others."""
        held = self.held[self.ends(lags)]
        return all(
            (held == side).sum() > _LEAST_SHARE * (self.held == side).sum() for side in (0, 1)
        )

    def leading_to(self, ends: np.ndarray, steps: int) -> np.ndarray:
        """The actions of the `steps` steps that end at each of `ends`, side by side."""
        return np.hstack([self.actions[ends - lag] for lag in range(steps)])

    def pushes(self, ends: np.ndarray, steps: int, state: np.ndarray) -> np.ndarray:
        """The mean of those actions, times the state from which they began."""
        mean = sum(self.actions[ends - lag] for lag in range(steps)) / steps
        return products(np.asarray(mean), state[ends - steps])


def action_knots(actions: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """[action, knot]: its values or else its extremes, with the last one repeated.

    An episode's first row was not produced by an action, so its value does not count.
    """
    knots = np.zeros((actions.shape[1], _MOST_VALUES))
    for own, column in zip(knots, actions[window_ends(episodes)].T, strict=True):
        values = np.unique(column)
        values = values if len(values) <= _MOST_VALUES else values[[0, -1]]
        own[:] = np.pad(values, (0, _MOST_VALUES - len(values)), "edge")
    return knots


def recording(
    actions: np.ndarray, knots: np.ndarray, episodes: np.ndarray, seed: int = 0
) -> Recording:
    """Each action is interpolated between its knots. Whole stretches of rows are held out."""
    columns, owner = [np.zeros((len(actions), 0))], []
    for index, own in enumerate(map(np.unique, knots)):
        for peak in np.eye(len(own))[1:]:
            columns.append(np.interp(actions[:, index, None], own, 2 * peak - 1))
            owner.append(index)
    length = np.clip(len(episodes) // _FEWEST_STRETCHES, 1, _LONGEST_STRETCH)
    places = places_in(episodes)
    # A stretch begins with the first episode, or piece of a long one, after each so many rows.
    starts = np.flatnonzero(places % length == 0)
    stretch = np.repeat(starts // length, np.diff(starts, append=len(episodes)))
    names, stretch = np.unique(stretch, return_inverse=True)
    held = np.random.default_rng(seed).permutation(len(names))[stretch] % _HELD_EVERY == 0
    return Recording(np.hstack(columns), np.array(owner, int), episodes, held)
