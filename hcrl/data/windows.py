"""Windows of consecutive rows that stay within an episode. A transition is a window of one lag."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def window_ends(episodes: np.ndarray, lags: int = 1) -> np.ndarray:
    """The rows t such that rows t - lags to t are in one of `episodes`, which count upwards."""
    return np.flatnonzero(episodes[lags:] == episodes[: max(len(episodes) - lags, 0)]) + lags


def take_windows(values: np.ndarray, ends: np.ndarray, lags: int = 1) -> np.ndarray:
    """[window, lags + 1, ...]: the rows of `values` up to each of `ends`, oldest first.

    All the windows of one long episode are a view, so that images are not copied.
    """
    if len(ends) and np.array_equal(ends, np.arange(lags, len(values))):
        return np.moveaxis(sliding_window_view(values, lags + 1, axis=0), -1, 1)
    return values[ends[:, None] + np.arange(-lags, 1)]


def places_in(groups: np.ndarray) -> np.ndarray:
    """Each row's position in its group, such as an episode. The groups count upwards."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
