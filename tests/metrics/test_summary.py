import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.metrics import match_blocks, summarise

MATRIX = np.array([[0.9, 0.3, 0.1], [-0.2, 0.8, -0.1], [0.0, 0.4, 0.7]])


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (np.eye(3), (0.8, 0.6 / 3, 0.5 / 6)),
        ([[1, 1, 0], [0, 0, 0], [0, 0, 1]], (1.9 / 3, 1.3 / 3, 1.0 / 6)),
        ([[1, 1, 1], [0, 1, 0], [0, 0, 1]], (2.8 / 5, 0.3 / 2, 0.1 / 4)),
        (np.ones((3, 3)), (2.9 / 9, 0, 0)),
        (np.zeros((3, 3)), (np.nan, 0.8, 2.9 / 9)),
    ],
    ids=["square", "row without members", "row of members", "all members", "no members"],
)
def test_summary(members, expected):
    np.testing.assert_allclose(summarise(MATRIX, members), expected)


def test_a_diverged_seed_has_no_summary_and_no_match():
    assert np.isnan(summarise([[np.nan]], [[True]])).all()
    assert not match_blocks(np.full((2, 3), np.nan)).any()


def test_blocks_may_share_a_factor():
    r2 = np.array([[0.1, 0.6], [0.2, 0.3], [-0.01, -0.02]])
    np.testing.assert_array_equal(match_blocks(r2), [[0, 1], [0, 1], [1, 0]])
    np.testing.assert_array_equal(match_blocks([r2, -r2])[1], [[1, 0], [1, 0], [0, 1]])


def test_shapes_must_agree():
    with pytest.raises(InputError, match="one seed at a time"):
        summarise(MATRIX[None], np.eye(3))
