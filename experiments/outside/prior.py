"""`python -m experiments.outside.prior`: makes the prior that the pretrained model starts from.

It is an empirical Bayes estimate. A vague prior is adapted to each of many generated worlds, as
tables with noise and as videos, and the packaged one describes how the results are distributed.
"""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np

import hcrl
from experiments.outside import noisy, one_video
from experiments.tracker.rinks import Rink
from hcrl.mechanics import pretrained
from hcrl.mechanics.pretrained.estimate import PRIOR, Prior, World

_TABLES, _EPISODES, _VIDEOS = range(24, 42), 6, (0, 1, 2, 3, 4, 5, 8, 11, 14, 17, 20, 23)
# These say what cameras there are, and what has no scale of its own, and so stay as they are.
_GIVEN = {"slope_x": [0, 0.03], "slope_y": [0, 0.8], "focal": [0, 0.22], "solid": [0.7, 0.4]}
_GIVEN |= {"mass_mean": [0, 0.3], "pull_mean": [0.3, 0.3]}
_VAGUE = {"friction_mean": [0, 0.01], "drag_mean": [0, 0.01], "reach_mean": [0, 0.3]}
_VAGUE |= {"bounce_mean": [0.5, 0.5], "wall_bounce": [0.5, 0.5], "density": [1, 2]}
_VAGUE |= {"grip": [0, 0.3], "wall_grip": [0, 0.3]}
_SCALES = {"bias": 0.05, "size": 0.2, "width": 0.03, "rate": 0.005, "motion": 0.003, "pull": 0.1}
_SCALES |= {wall + name: 0.1 for wall in ("", "wall_") for name in ("gap", "normal", "tangent")}
_SCALES |= {"momentum": 0.03, "mass": 0.3, "reach": 0.08, "bounce": 0.08}
_SCALES |= {"mass_scene": 0.05, "reach_scene": 0.01, "bounce_scene": 0.02}
_SCALES |= {"friction": 0.002, "drag": 0.001, "friction_scene": 0.002, "drag_scene": 0.001}
START = Prior(_GIVEN | _VAGUE, _SCALES)
# A scale that is too small misleads more than one that is too large.
_QUANTILE = 0.8


def listed(seed: int) -> hcrl.Trajectories:
    """Episodes of one rink, with noise of 2% of a radius."""
    scenes = [Rink(seed, episode).simulate()[0] for episode in range(_EPISODES)]
    states = np.array([scene.poses for scene in scenes])
    states[..., :2] += np.random.default_rng(seed).normal(0, 0.004, states[..., :2].shape)
    states[..., 2] = np.array([[body.axes[0] for body in own.bodies] for own in scenes])[:, None]
    return hcrl.Trajectories(states, ["x", "y", "radius"])


def generated() -> Iterator[hcrl.Trajectories]:
    yield from map(listed, _TABLES)
    for seed in (2, 3):
        yield noisy.tracked(hcrl.generate("collisions", seed=seed, episodes=20).train, seed)
    yield from (one_video.filmed(Rink(seed)) for seed in _VIDEOS)


def summarised(worlds: list[World]) -> Prior:
    """A number counts in the worlds that bear on it, as that of a wall does where there is one."""

    def bears(name: str, world: World) -> bool:
        needs = {"wall": len(world.values["angle"]), "pull": world.has_forces}
        needs |= dict.fromkeys(("bias", "size", "width"), len(world.schema.frame))
        return bool(needs.get(name.split("_")[0], True))

    values, scales = dict(_GIVEN), {}
    for name in _VAGUE:
        own = [float(world.values[name]) for world in worlds if bears(name, world)]
        values[name] = [float(f"{each:.2g}") for each in (np.median(own), 1.25 * np.std(own))]
    for name, start in _SCALES.items():
        own = [world.scales[name] for world in worlds if bears(name, world)] or [start]
        scales[name] = float(f"{np.quantile(own, _QUANTILE):.2g}")
    return Prior(values, scales)


def main() -> None:
    prior = summarised([pretrained.adapt(data, prior=START).world for data in generated()])
    text = json.dumps(prior._asdict(), indent=1)
    Path(str(files(pretrained) / PRIOR)).write_text(text + "\n", "utf-8")
    print(text)


if __name__ == "__main__":
    main()
