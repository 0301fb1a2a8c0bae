"""`python -m experiments.tracker.scoring`: scores `hcrl track` on rendered videos."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import hcrl
from experiments.tracker import scenes
from hcrl.data.io.track_files import to_table

MARGIN, TOLERANCE, FRAMES_OFF = 25, 6, 3
Hit = tuple[int, int, int]


class Score(NamedTuple):
    """`errors` has one for each true position well inside the frame: infinite if it was missed."""

    errors: np.ndarray
    objects: int
    tracks: int
    owners: dict[str, int]

    def row(self) -> dict[str, float]:
        return {
            "objects": self.objects,
            "tracks": self.tracks,
            "positions": len(self.errors),
            "within": int((self.errors <= TOLERANCE).sum()),
            "median_error": round(float(np.median(self.errors)), 2),
        }


def table_of(tracks: hcrl.Trajectories) -> pd.DataFrame:
    return to_table(tracks.changed(table=None))


def margins(truth: pd.DataFrame, size: Sequence[int]) -> np.ndarray:
    places = truth[["x", "y"]].to_numpy()
    return np.minimum(places, size - places).min(1)


def score(table: pd.DataFrame, truth: pd.DataFrame, size: Sequence[int]) -> Score:
    """Each object is held to one track for the whole video. It counts if its centre ever shows."""
    inside = truth[margins(truth, size) >= MARGIN]
    shown = truth[margins(truth, size) >= 0]
    pairs = shown.merge(table, on="step", suffixes=("", "_found"))
    pairs["error"] = np.hypot(pairs.x - pairs.x_found, pairs.y - pairs.y_found)
    votes = (pairs.error <= TOLERANCE).groupby([pairs.entity_found, pairs.entity]).sum().unstack()
    rows, columns = linear_sum_assignment(votes.fillna(0), maximize=True)
    owners = dict(zip(votes.index[rows], votes.columns[columns], strict=True))
    own = pairs[pairs.entity_found.map(owners) == pairs.entity]
    errors = inside.merge(own, "left", ["step", "entity"]).error.fillna(np.inf).to_numpy()
    return Score(errors, shown.entity.nunique(), table.entity.nunique(), owners)


def score_collisions(
    found: pd.DataFrame,
    hits: Sequence[Hit],
    truth: pd.DataFrame,
    size: Sequence[int],
    owners: Mapping[str, int],
) -> dict[str, int]:
    """A collision is in view if both centres are."""
    shown = set(truth[margins(truth, size) >= 0][["step", "entity"]].itertuples(index=False))
    seen = [(t, {owners.get(a), owners.get(b)}) for _, t, a, b in found.itertuples(index=False)]
    counts = {"collisions": 0, "found": 0}
    for step, i, j in hits:
        same = [each for each in seen if abs(each[0] - step) <= FRAMES_OFF and each[1] == {i, j}]
        seen = [each for each in seen if each not in same[:1]]
        if {(step, i), (step, j)} <= shown:
            counts["collisions"] += 1
            counts["found"] += bool(same)
    return counts | {"false": len(seen)}


def report(rows: Mapping[str, Mapping[str, float]]) -> None:
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string())
    print(f"{table.within.sum() / table.positions.sum():.1%} within {TOLERANCE} pixels")


def main(first_seed: int = 200, frames: int = 56) -> None:
    """Seeds below 200 are those that the tracker was tuned on."""
    rows = {}
    with TemporaryDirectory() as folder:
        for kind, count in {"solids": 5, "pucks": 5, "animals": 3}.items():
            for seed in range(first_seed, first_seed + count):
                scene, hits = scenes.random_scene(kind, seed, frames)
                path = scenes.write(scenes.render(scene), Path(folder) / "a.mp4", scene.quality)
                tracks, truth = hcrl.track(path), scene.truth()
                own = score(table_of(tracks), truth, scene.size)
                met = score_collisions(hcrl.collisions(tracks), hits, truth, scene.size, own.owners)
                rows[f"{kind} {seed} {scene.floor}"] = own.row() | met
    report(rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
