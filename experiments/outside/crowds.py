"""What a crowd costs: `python -m experiments.outside.crowds 50 500`.

Discs bounce off each other in a box that grows with their number, and a tenth of them leave. Each
command runs in a process of its own, with the default settings and one seed.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

_EPISODES, _STEPS, _PARTS, _STEP, _AREA, _RESTITUTION = 20, 40, 10, 0.1, 8.0, 0.9


def crowd(size: int, seed: int) -> pd.DataFrame:
    """One episode of discs of diameter 1."""
    rng, across = np.random.default_rng(seed), int(np.ceil(np.sqrt(size)))
    side = across * np.sqrt(_AREA)
    cells = np.stack(np.divmod(rng.permutation(across**2)[:size], across), 1)
    x, v = (cells + rng.uniform(0.2, 0.8, (size, 2))) * side / across, rng.normal(size=(size, 2))
    last = np.where(rng.random(size) < 0.1, rng.integers(5, _STEPS, size), _STEPS)
    rows = []
    for step in range(_STEPS):
        own = np.flatnonzero(step <= last)
        state = pd.DataFrame(np.hstack([x, v])[own], columns=["x", "y", "vx", "vy"])
        rows.append(state.assign(episode=seed, step=step, entity=[f"d{i}" for i in own]))
        for _ in range(_PARTS):
            x = x + v * _STEP / _PARTS
            for i, j in own[KDTree(x[own]).query_pairs(1.0, output_type="ndarray")]:
                normal = (x[i] - x[j]) / np.linalg.norm(x[i] - x[j])
                impulse = (1 + _RESTITUTION) / 2 * min((v[i] - v[j]) @ normal, 0) * normal
                v[i], v[j] = v[i] - impulse, v[j] + impulse
            v[((x < 0.5) & (v < 0)) | ((x > side - 0.5) & (v > 0))] *= -_RESTITUTION
    return pd.concat(rows)


def cost(*arguments: object) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of one command, with nothing compiled before."""
    with TemporaryDirectory() as cache:
        line = [sys.executable, "-m", "hcrl", *map(str, arguments)]
        child = subprocess.Popen(
            line, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}, stdout=sys.stderr
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{line} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(sizes: list[int]) -> None:
    lines = []
    for size in sizes:
        with TemporaryDirectory() as name:
            data, run, out = (Path(name, each) for each in ("crowd.csv", "run", "future.csv"))
            pd.concat(crowd(size, seed) for seed in range(_EPISODES)).to_csv(data, index=False)
            for command in (
                ("dynamics", data, "--out", run, "--seeds", 1),
                ("predict", run, data, "--after", 10, "--out", out),
                ("whatif", run, data, "--do", "remove d0", "--episode", 0),
            ):
                lines.append((size, command[0], *cost(*command)))
    table = pd.DataFrame(lines, columns=["entities", "command", "CPU seconds", "peak MB"])
    print(table.to_string(index=False, float_format="%.0f"))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [50, 500])
