"""A staged scene: the red cube slides into the blue ball, and the green ball lies beyond it."""

import numpy as np
import pytest

from hcrl.data.worlds.entities import collisions
from hcrl.data.worlds.entities.casting import render
from hcrl.data.worlds.entities.episodes import _padded
from hcrl.data.worlds.entities.simulator import Thing
from hcrl.data.worlds.entities.staging import STAGES, Look
from hcrl.perception import Video, see

CAST = {
    "red": (Look("red", "cube", heading=0.8), {"x": -3.5, "y": -2, "vx": 1.2}),
    "blue": (Look("blue", "ball"), {"x": -1.5, "y": -2}),
    "green_ball": (Look("green", "ball"), {"x": 3.6, "y": -2}),
    "yellow": (Look("yellow", "cylinder", "positive"), {"x": -0.8, "y": 3, "charge": 1}),
    "green_cylinder": (Look("green", "cylinder", "negative"), {"x": 0.8, "y": 3, "charge": -1}),
}


def staged():
    things = [Thing(name, "", {"radius": 0.45, "mass": 1} | own) for name, (_, own) in CAST.items()]
    scenes = _padded(collisions.COLLISIONS, [things], len(things), 40)[1]
    poses = collisions.record(scenes, 40)[0]
    solids, camera = STAGES["collisions"].build(things, [look for look, _ in CAST.values()], poses)
    video = Video(*render(solids, camera, len(poses)), *camera, 20, np.array(list(CAST)))
    return video, poses


@pytest.fixture(scope="session")
def scene():
    """The video, and the true places [frame, object, 2]."""
    return staged()


@pytest.fixture(scope="session")
def sight(scene):
    return see(scene[0])
