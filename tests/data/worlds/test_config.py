import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.data.worlds import default_config, generate
from hcrl.data.worlds.config import resolve


@pytest.mark.parametrize(
    ("levels", "variables", "expected"),
    [
        ("halves;single", 2, "0|1;0|1"),
        ("halves,single", 3, "0,1|2;0|1|2"),
        ("interleaved", 5, "0,2,4|1,3"),
        (1, 3, "0|1|2"),
        ("3", 5, "0,1,2|3,4;0,1|2|3|4;0|1|2|3|4"),
        ("c0, c2 | c1; single", 3, "0,2|1;0|1|2"),
        ([[[0, 2], [1]], "single"], 3, "0,2|1;0|1|2"),
    ],
)
def test_levels(levels, variables, expected):
    assert resolve("sensors", {"levels": levels, "variables": variables}).levels == expected


def test_text_and_python_values_agree():
    text = {"variables": "3", "frames": "5", "graph": "0>0,1>1,2>2", "noise": "0.5"}
    values = {"variables": 3, "frames": (5, 5), "graph": np.eye(3), "noise": 0.5, "sensors": 6}
    config = resolve("sensors", text)
    assert config == resolve("sensors", values) == resolve("sensors", config.to_dict())


def test_defaults_are_locked():
    assert default_config("voronoi").is_locked and default_config("collisions").is_locked


@pytest.mark.parametrize(
    ("world", "settings", "message"),
    [
        ("pong", {}, "voronoi, sensors"),
        ("voronoi", {"noise": 1}, "no setting 'noise'"),
        ("voronoi", {"size": 4, "variables": 6}, "smaller than a pixel"),
        ("sensors", {"levels": "single;halves"}, "group 0,1,2 of level 2 is not inside"),
        ("sensors", {"levels": "0,1|2,3"}, "leaves out variable 4,5"),
        ("sensors", {"levels": "0,1,2|2,3,4,5"}, "repeats variable 2"),
        ("sensors", {"levels": "0,1,2|3,4,5,6"}, "unknown variable 6"),
        ("sensors", {"levels": "thirds"}, "halves, interleaved, single"),
        ("sensors", {"levels": [0, 1]}, "halves, interleaved, single"),
        ("sensors", {"levels": 4}, "1 to 3"),
        ("sensors", {"frames": -1}, "at least 2"),
        ("sensors", {"frames": "5,5,5"}, "3 numbers for 2 levels"),
        ("sensors", {"frames": ""}, "0 numbers for 2 levels"),
        ("sensors", {"variables": 1}, "at least 2"),
        ("sensors", {"sensors": 5}, "at least 6"),
        ("sensors", {"false_positives": 20}, "at most 1"),
        ("sensors", {"interventions": "hard"}, "perfect, soft"),
        ("teapot", {"size": 513}, "at most 512"),
        ("collisions", {"steps": 3}, "at least 4"),
        ("sensors", {"graph": "0>6"}, "edge '0>6'"),
        ("sensors", {"graph": np.eye(5)}, "6 x 6"),
    ],
)
def test_bad_settings(world, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        generate(world, tmp_path / "out", **settings)
    assert not any(tmp_path.iterdir())
