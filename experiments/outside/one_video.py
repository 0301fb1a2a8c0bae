"""`python -m experiments.outside.one_video [FIRST_SEED] [COUNT]`: what-ifs from one video each.

A run is adapted to one filmed pymunk rink, and asked about the removal of each body. Seeds below
100 are for tuning, and for the prior.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import hcrl
from experiments.tracker import scenes, scoring
from experiments.tracker.rinks import Rink
from hcrl.mechanics.pretrained import adapt
from hcrl.tracker.footage import read_videos


def filmed(rink: Rink) -> hcrl.Trajectories:
    scene = rink.simulate()[0]
    with TemporaryDirectory() as folder:
        return read_videos(scenes.write(scenes.render(scene), Path(folder) / "rink.mp4"))


def _pixels(scene: scenes.Scene) -> np.ndarray:
    """[frame, body]; NaN outside the picture."""
    truth = scene.truth()
    points = np.where(scoring.margins(truth, scene.size) >= 0, truth.x + 1j * truth.y, np.nan)
    return points.reshape(len(scene.poses), -1)


def measured(rink: Rink, tracks: hcrl.Trajectories) -> dict[str, float]:
    """Errors are in pixels, where a removal moves a body by over 3 and it is in the picture."""
    (scene, hits), run = rink.simulate(), adapt(tracks)
    owners = scoring.score(scoring.table_of(tracks), scene.truth(), scene.size).owners
    slots, bodies = [tracks.entities[0].tolist().index(n) for n in owners], list(owners.values())
    errors, counts = [np.zeros((0, 2))], np.zeros(3, int)
    for name, body in owners.items():
        twin, theirs = rink.simulate(body)
        outcome = hcrl.whatif(run, tracks, f"remove {name}", samples=0).counterfactual
        truth, was = (_pixels(each)[:, bodies] for each in (twin, scene))
        given = outcome.states[0][:, slots, :2] @ [1, 1j]
        is_moved = (np.abs(truth - was) > 3) & np.isfinite(given)
        errors.append(np.abs(np.c_[given[is_moved], was[is_moved]] - truth[is_moved, None]))
        events = run.events(tracks, f"remove {name}")[0]
        said = {frozenset((owners.get(e.first), owners.get(e.second))) for e in events if e.second}
        true, before = (
            {frozenset(hit[1:]) for hit in each if body not in hit[1:]} for each in (theirs, hits)
        )
        counts += len(said ^ true), len(before ^ true), len(true | before)
    ours, unchanged = np.concatenate(errors).sum(0)
    pairs = dict(zip(("pairs wrong", "pairs changed", "pairs"), counts.tolist(), strict=True))
    return {"error": ours / unchanged, **pairs}


def main(first_seed: int = 100, count: int = 6) -> None:
    rinks = [Rink(seed) for seed in range(first_seed, first_seed + count)]
    table = pd.DataFrame([measured(rink, filmed(rink)) for rink in rinks], [r.seed for r in rinks])
    print(table.round(3).to_string(), table.agg(["sum", "mean", "median"]).round(3), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
