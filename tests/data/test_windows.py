import numpy as np
import pytest

from hcrl.data.windows import take_windows, window_ends


@pytest.mark.parametrize("lags", range(5))
@pytest.mark.parametrize("lengths", [(9,), (3,), (1, 4, 2, 6)])
def test_windows_are_those_of_each_episode_alone(lengths, lags):
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    values = np.random.default_rng(0).normal(size=(len(episodes), 2))
    parts = np.split(values, np.cumsum(lengths)[:-1])
    expected = [part[i : i + lags + 1].tolist() for part in parts for i in range(len(part) - lags)]
    assert take_windows(values, window_ends(episodes, lags), lags).tolist() == expected


def test_one_episode_is_not_copied():
    values = np.arange(9)
    assert np.shares_memory(take_windows(values, window_ends(0 * values, 2), 2), values)
