"""`python -m experiments.outside.control [WORLD ...]`: Gymnasium's tasks under random actions.

A world is seen in drawings of 32 pixels a side, in Gymnasium's own frames, or through
sensors of its position.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import hcrl
from experiments import store
from hcrl.metrics import correlations

_ROWS, _TEST_ROWS = 8000, 2000
Pen = ImageDraw.ImageDraw
View = Callable[[gym.Env, np.ndarray], np.ndarray]


def _pendulum(pen: Pen, s: np.ndarray) -> None:
    pen.line([64, 64, 64 - 52 * s[1], 64 - 52 * s[0]], fill=(204, 77, 77), width=12)


def _cartpole(pen: Pen, s: np.ndarray) -> None:
    x = 64 + 22 * s[0]
    pen.rectangle([x - 14, 96, x + 14, 110], fill="black")
    pen.line([x, 96, x + 80 * np.sin(s[2]), 96 - 80 * np.cos(s[2])], fill=(202, 152, 101), width=8)


def _acrobot(pen: Pen, s: np.ndarray) -> None:
    first, second = complex(s[0], s[1]), complex(s[2], s[3])
    joints = 64 + 64j + 28 * np.cumsum([0, first, first * second])
    pen.line([(each.imag, each.real) for each in joints], fill=(0, 204, 204), width=8)


def _drawn(draw: Callable[[Pen, np.ndarray], None]) -> View:
    def view(env: gym.Env, state: np.ndarray) -> np.ndarray:
        draw(ImageDraw.Draw(image := Image.new("RGB", (128, 128), "white")), state)
        return np.asarray(image.resize((32, 32), Image.Resampling.LANCZOS))

    return view


def _rendered(env: gym.Env, state: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(np.asarray(env.render())).reduce(10))


class World(NamedTuple):
    task: str
    view: View


WORLDS = {
    "pendulum": World("Pendulum-v1", _drawn(_pendulum)),
    "cartpole": World("CartPole-v1", _drawn(_cartpole)),
    "acrobot": World("Acrobot-v1", _drawn(_acrobot)),
    "pendulum_frames": World("Pendulum-v1", _rendered),
    "car_frames": World("MountainCar-v0", _rendered),
    "double_pendulum": World("InvertedDoublePendulum-v5", lambda env, state: state[:5]),
}


def record(world: World, rows: int, seed: int) -> hcrl.Sequences:
    """The factors are the task's observation vector, but for any forces at its end."""
    env = gym.make(world.task, render_mode="rgb_array")
    env.action_space.seed(seed)
    (state, _), episode, is_over, steps = env.reset(seed=seed), 0, False, []
    action = idle = np.zeros(env.action_space.shape or ())
    for _ in range(rows):
        steps.append((world.view(env, state), np.ravel(action), episode, state[:8]))
        if is_over:
            (state, _), action, episode, is_over = env.reset(), idle, episode + 1, False
        else:
            state, _, has_ended, is_cut, _ = env.step(action := env.action_space.sample())
            is_over = has_ended or is_cut
    seen, actions, episodes, states = map(np.array, zip(*steps, strict=True))
    return hcrl.Sequences(seen, actions=actions, episodes=episodes, factors=states)


def score(run: hcrl.Run, test: hcrl.Sequences) -> pd.DataFrame:
    """A line for each seed: the R² of the worst factor and the mean, and `diagnose`'s verdict."""
    latents, assignment, _ = hcrl.encode(run, test)
    truth = np.asarray(test.factors), test.factor_kinds
    r2 = correlations(latents, assignment.clip(max=0), 1, *truth).r2[:, 0]
    passes = [float(hcrl.diagnose(run.pick(seed), test).ok) for seed in run.seeds]
    scores = {"r2_least": r2.min(1), "r2_mean": r2.mean(1), "passes": passes}
    return pd.DataFrame({"seed": run.seeds, **scores, "latents": (assignment >= 0).sum(1)})


def main(names: list[str]) -> None:
    path = Path("experiments/results/control.csv")
    for name in names or WORLDS:
        run = hcrl.fit(record(WORLDS[name], _ROWS, 0), out=f"runs/{name}")
        by_seed = score(run, record(WORLDS[name], _TEST_ROWS, 1))
        if store.missing(path, name, ["state"]):
            lines = by_seed.melt("seed", var_name="metric").assign(setting=name, method="state")
            store.record(path, lines, f"python -m experiments.outside.control {name}")
        print(name, by_seed.round(3).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
