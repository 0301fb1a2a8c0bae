import numpy as np
import pytest

from hcrl import Trajectories
from hcrl.dcnet.buckets import bucket, padded, trimmed


def episodes(count, length, size):
    states = np.random.default_rng(0).normal(size=(count, length, size, 1))
    return Trajectories(states, ["x"], actions=2 * states, action_names=["push"])


def test_short_episodes_share_one_shape():
    shapes = {bucket(episodes(1, length, size), 6) for length in (2, 40, 128) for size in (1, 6)}
    assert shapes == {(128, 6)}


@pytest.mark.parametrize("shape", [(1000, 41, 4), (3, 5000, 5), (1, 3, 500)])
def test_large_parts_grow_by_a_quarter_at_most(shape):
    length, size = bucket(episodes(*shape), 6)
    assert shape[1] <= length <= 1.25 * shape[1] and size == shape[2]


def test_padding_is_absent_and_trimming_undoes_it():
    data = episodes(2, 9, 3)
    wide = padded(data, 5)
    assert wide.present.sum() == data.present.sum() and (np.diff(wide.steps) > 0).all()
    back = trimmed(wide, data)
    assert (back.states == data.states).all() and (back.actions == data.actions).all()
