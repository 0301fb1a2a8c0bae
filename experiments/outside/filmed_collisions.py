"""`python -m experiments.outside.filmed_collisions FOLDER [SEED] [EPISODES]`: what-ifs from video.

It films test episodes of the world `collisions` into FOLDER, adapts a run to those videos alone,
and asks it the world's questions. The truth serves only to match tracks to the questions' names,
and to take the answers' pixels to the world's coordinates. Seed 1 is for tuning.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import hcrl
from experiments.tracker import scenes, scoring
from hcrl import metrics
from hcrl.data.interventions import parse_all
from hcrl.data.trajectories.footage import Footage
from hcrl.data.trajectories.questions import answer
from hcrl.data.worlds.entities import collisions
from hcrl.data.worlds.entities.episodes import Episodes
from hcrl.mechanics.pretrained import Adapted
from hcrl.tracker.footage import read_videos
from hcrl.tracker.plane import mapped

_SCALE, _FLOORS = 0.48, ("wood", "tiles", "stone", "felt", "checks")


def staged(world: Episodes) -> Iterator[scenes.Scene]:
    """The test episodes, as balls and cylinders seen at a slant. A spot shows a charge."""
    truth = world._chosen("test", range(world.config.test_episodes))[1]
    places = collisions.record(truth, world.config.steps)
    for episode, values in enumerate(truth.values):
        rng = np.random.default_rng([world.config.seed, episode])
        values = values[np.isfinite(values[:, 0])]
        bodies = [
            scenes.Body(rng.choice(["ball", "cylinder"]), colour, _SCALE * radius, spot=charge)
            for colour, (radius, charge) in zip(
                rng.permutation(list(scenes.COLOURS)[:8]), values[:, 4:6], strict=False
            )
        ]
        poses = np.pad(_SCALE * places[episode, :, : len(bodies)], [(0, 0), (0, 0), (0, 1)])
        shadows, softness = [rng.uniform(0.25, 0.45)], rng.choice([0.01, 0.15])
        floor = _FLOORS[episode % len(_FLOORS)]
        yield scenes.Scene(
            bodies, poses, floor, 55, shadows, softness, (320, 256), quality=23, seed=episode
        )


def _named(tracks: hcrl.Trajectories, scene: scenes.Scene) -> hcrl.Trajectories:
    """One episode, whose tracks have the names of the objects that they follow."""
    owners = scoring.score(scoring.table_of(tracks), scene.truth(), scene.size).owners
    names = [f"ball_{owners[name]}" if name in owners else name for name in tracks.entities[0]]
    return replace(tracks, entities=np.array(names))


def _in_world(outcome: hcrl.Trajectories, scene: scenes.Scene) -> hcrl.Trajectories:
    states, (eye, matrix) = outcome.states.copy(), scene.camera
    for slot, name in enumerate(outcome.entities[0]):
        if name.startswith("ball_"):
            height = scene.bodies[int(name[5:])].axes[2]
            view = matrix @ np.c_[np.eye(3, 2) * _SCALE, np.array([0, 0, height]) - eye]
            states[0, :, slot, :2] = mapped(np.linalg.inv(view), states[0, :, slot, :2])
    return replace(outcome, states=states)


def answers(run: Adapted, tracks: Footage, world: Episodes) -> np.ndarray:
    """A question that names an object without a track counts as wrong."""
    questions, every = world.split().questions, list(staged(world))
    given = ~questions.answer.to_numpy(bool)
    for (episode, do), own in questions.groupby(["episode", "do"]):
        scene = every[int(episode)]
        try:
            data = _named(tracks.take(tracks.find([episode])), scene)
            outcome = _in_world(run.counterfactuals(data, [parse_all(do)]).trajectories, scene)
            given[own.index] = answer(own, outcome, np.zeros(len(own), int))
        except hcrl.InputError:
            continue
    return given


def report(run: Adapted, tracks: Footage, world: Episodes) -> None:
    questions, given = world.split().questions, answers(run, tracks, world)
    for ask, own in [("all", questions), *questions.groupby("ask")]:
        accuracy = metrics.cf_accuracy(given[own.index], own.answer, own.factual)
        print(f"{ask}: {len(own)} questions, counterfactual accuracy {accuracy:.3f}")


def main(folder: Path, seed: int = 0, episodes: int = 100) -> None:
    world = hcrl.generate("collisions", seed=seed, test_episodes=episodes)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{episode}.mp4" for episode in range(episodes)]
    for path, scene in zip(paths, staged(world), strict=True):
        if not path.exists():
            scenes.write(scenes.render(scene), path, scene.quality)
    tracks = read_videos(paths)
    report(hcrl.fit_dynamics(tracks), tracks, world)  # type: ignore[arg-type]


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:])) if sys.argv[1:] else sys.exit(__doc__)
