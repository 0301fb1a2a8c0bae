from dataclasses import replace

import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.data import Sequences, Triplets, conform

SENSORS = np.arange(8.0).reshape(4, 2)
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 7, 3), dtype=np.uint8)


def test_plain_arrays_are_normalised():
    data = Sequences(
        SENSORS.tolist(), [[1], [0], [1]], episodes=["b", "b", "a", "b"], factors=[1, 2, 3, 4]
    )
    for each in (data, replace(data)):
        assert len(each) == 4
        assert each.targets.tolist() == [[False], [True], [False], [True]]
        assert each.episodes.tolist() == [0, 0, 1, 2]
        assert each.transitions.tolist() == [1]
        assert each.rows.tolist() == [0, 1, 2, 3]
        assert each.observation_names == ("x0", "x1")
        assert each.target_names == each.factor_names == ("c0",)
        assert each.factor_kinds == ("continuous",)


def test_a_signal_survives_a_huge_offset():
    data = Sequences(1e9 + np.array([0.0, 0.25, 0.5]))
    assert (data.observations[:, 0] - 1e9).tolist() == [0.0, 0.25, 0.5]


@pytest.mark.parametrize(
    "images",
    [
        PIXELS / 255,
        PIXELS / 127.5 - 1,
        PIXELS.astype(np.float32),
        PIXELS.astype(int),
        PIXELS.transpose(0, 3, 1, 2),
    ],
)
def test_images_become_bytes_with_channels_last(images):
    observations = Sequences(images).observations
    assert observations.dtype == np.uint8
    np.testing.assert_array_equal(observations, PIXELS)


def test_grey_images_gain_a_channel():
    np.testing.assert_array_equal(Sequences(PIXELS[..., 0]).observations, PIXELS[..., :1])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"observations": [[1, 2], [3, np.inf]]}, "row 1: x1 is inf"),
        ({"observations": [[1, 2], [3]]}, "not an array of numbers"),
        ({"observations": np.empty((0, 2))}, "at least one row"),
        ({"observations": PIXELS * 7.5}, "pixels from"),
        ({"observations": PIXELS * np.nan}, "pixels from"),
        ({"observations": np.zeros((1, 5000, 8, 3), np.uint8)}, "limit of 4,096"),
        ({"targets": [0, 0, 2, 0]}, "row 2: c0 is 2"),
        ({"targets": [0, 1]}, r"shape \(2,\)"),
        ({"target_names": ["a"]}, "0 columns"),
        ({"observation_names": ["a", " A"]}, "A appears twice"),
        ({"episodes": [0, 0, 1]}, r"\(4,\) is needed"),
        ({"episodes": [0, np.nan, 1, 1]}, "row 1 is NaN"),
        ({"factors": [0, 1, 2, 3], "factor_kinds": ["angle"]}, "one of continuous"),
        ({"factors": [0, 0.5, 2, 3], "factor_kinds": ["categorical"]}, "row 1: c0 is 0.5"),
    ],
)
def test_bad_arrays_are_named(fields, message):
    with pytest.raises(InputError, match=f"rig.*{message}"):
        Sequences(**{"observations": SENSORS, "source": "rig", **fields})


def test_triplets_are_normalised_and_checked():
    images = np.stack([PIXELS, PIXELS[::-1], PIXELS], axis=1)
    triplets = Triplets(images / 255, np.zeros((4, 3, 2)), np.eye(4, 2))
    np.testing.assert_array_equal(triplets.observations, images)
    assert triplets.from_second[1].tolist() == [False, True]
    with pytest.raises(InputError, match=r"\(4, 3, 2\) and \(4, 3\)"):
        Triplets(images, np.zeros((4, 3, 2)), np.eye(4, 3))


def test_conform_matches_sensors_by_name():
    data = Sequences([[1, 2, 3]], observation_names=["B", "extra", "A"])
    ordered = conform(data, ["a", "b"], (2,))
    assert ordered.observations.tolist() == [[3, 1]]
    assert ordered.ignored == ("extra",)
    assert "ignored extra" in ordered.warnings[0]
    with pytest.raises(InputError, match="no observation named c"):
        conform(data, ["a", "c"], (2,))


def test_conform_checks_image_shapes():
    images = Sequences(PIXELS)
    assert conform(images, (), [5, 7, 3]) is images
    with pytest.raises(InputError, match=r"\(5, 7, 3\).*2 sensors"):
        conform(images, ["a", "b"], (2,))
