"""Collisions from noisy positions alone: `python -m experiments.outside.noisy`."""

import numpy as np

import hcrl
from hcrl import Trajectories

# 4% of a disc's usual radius.
_NOISE, _KEPT = 0.018, ["x", "y", "radius", "charge"]


def tracked(data: Trajectories, seed: int) -> Trajectories:
    """Without velocities and graphs, and with noise on the positions."""
    states = data.states[..., [data.features.index(name) for name in _KEPT]]
    states[..., :2] += np.random.default_rng(seed).normal(0, _NOISE, states[..., :2].shape)
    return Trajectories(states, _KEPT, data.entities, episodes=data.episodes, steps=data.steps)


def main() -> None:
    world = hcrl.generate("collisions")
    test, questions = world.split()
    run = hcrl.fit_dynamics(tracked(world.train, 0), progress=False)
    scores = hcrl.evaluate(run, tracked(test, 1), questions=questions)
    for name in ("cf_accuracy", "rollout_error", "rollout_coverage"):
        print(name, np.round(scores[name], 3))


if __name__ == "__main__":
    main()
