"""`python -m experiments.outside.clevrer_states FOLDER`: predictions through CLEVRER's collisions.

FOLDER holds a few `annotation_N.json`, from Yi et al., "CLEVRER: CoLlision Events for Video
REpresentation and Reasoning", ICLR 2020. Each scene is left out of training in turn. A prediction
starts 5 or 12 frames before each of its collisions, and is scored 25 frames on.
"""

import json
import sys
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import hcrl
from hcrl.data.trajectories.windows import first_steps
from hcrl.dcnet.intervals import run_from

LEADS, AHEAD, _PARTS = (5, 12), 25, 4


def starts(path: Path, length: int) -> Iterator[tuple[int, int, list[int]]]:
    """The lead, the last given frame, and the two objects that will collide."""
    for collision in json.loads(path.read_text())["collision"]:
        for lead in LEADS:
            if 1 <= (start := collision["frame_id"] - lead) < length - AHEAD:
                yield lead, start, collision["object_ids"]


def equal_discs(numbers: np.ndarray, place: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """Places [case, object] after `AHEAD` frames, with one radius, restitution and drag."""
    (radius, restitution, drag), place, velocity = numbers, place.copy(), velocity.copy()
    for _ in range(AHEAD * _PARTS):
        velocity *= 1 - drag / _PARTS
        place += velocity / _PARTS
        for i, j in combinations(range(place.shape[1]), 2):
            normal = np.exp(1j * np.angle(apart := place[:, i] - place[:, j]))
            closing = ((velocity[:, j] - velocity[:, i]) / normal).real
            is_hit = (np.abs(apart) < 2 * radius) & (closing > 0)
            kick = np.where(is_hit, (1 + restitution) / 2 * closing * normal, 0)
            velocity[:, i], velocity[:, j] = velocity[:, i] + kick, velocity[:, j] - kick
    return place


@np.errstate(invalid="ignore")
def main(folder: Path) -> None:
    data = hcrl.load_trajectories(folder)
    files = sorted(folder.glob("annotation_*.json"))
    place, rate = (data.states[..., k : k + 2] @ [1, 1j] for k in (0, 3))
    moves = np.abs(rate[:, 1:]) > 0.5
    velocity = rate * np.median((np.diff(place, axis=1)[moves] / rate[:, 1:][moves]).real)
    cases = [(i, *own) for i, file in enumerate(files) for own in starts(file, place.shape[1])]
    scene, lead, start, pair = map(np.array, zip(*cases, strict=True))
    given, truth = (place[scene, start], velocity[scene, start]), place[scene, start + AHEAD]
    found = {"constant velocity": given[0] + AHEAD * given[1]}
    found |= {name: np.empty_like(truth) for name in ("equal discs", "hcrl")}
    for index in np.unique(scene):
        is_own = scene == index

        def error(numbers: np.ndarray, is_used: np.ndarray = ~is_own) -> float:
            return np.nanmean(np.abs(equal_discs(numbers, *given) - truth)[is_used])

        fit = minimize(error, [0.2, 0.7, 0.005], method="Nelder-Mead", options={"maxfev": 60})
        found["equal discs"][is_own] = equal_discs(fit.x, *given)[is_own]
        run = hcrl.fit_dynamics(data.take(np.arange(len(data)) != index), progress=False)
        for case in np.flatnonzero(is_own):
            own = first_steps(data.take([index]), start[case] + AHEAD + 1)
            # This is `hcrl.predict`, without the intervals.
            mean = run_from(run, own, start[case] + 1, run.best_seed).states
            found["hcrl"][case] = mean[0, -1, :, :2] @ [1, 1j]
    rows = {}
    for name, own in found.items():
        errors = np.abs(own - truth)
        both = np.take_along_axis(errors, pair, 1)
        rows[name] = {"all objects": np.nanmean(errors), "the pair": both.mean()}
        rows[name] |= {f"pair, {k} before": both[lead == k].mean() for k in LEADS}
    table = pd.DataFrame(rows).T
    print(f"{len(cases)} predictions. Mean errors:\n{table.round(3)}")
    print(f"As shares of constant velocity's:\n{(table / table.iloc[0]).round(3)}")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
