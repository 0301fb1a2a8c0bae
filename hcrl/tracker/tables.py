"""An entity's rows as a part of the trajectory table."""

import numpy as np
import pandas as pd

from hcrl.tracker import plane
from hcrl.tracker.entities import best, places, radius

# The longest loss of sight, in frames, that is bridged by a straight line.
_BRIDGED = 3


def angles(rows: np.ndarray) -> np.ndarray | None:
    """The unwrapped direction of a long axis, a square's side or an off-centre mark, if any."""
    mark, length, square = np.median(np.abs(best(rows)["moments"]), 0)
    is_round = length < 0.15 and square < 0.15
    if not (order := 2 if length > 0.35 else 4 if square > 0.3 else int(is_round and mark > 0.01)):
        return None
    # Only a long silhouette is turned to fit while it touches another.
    known = rows if order == 2 else best(rows)
    phases = np.unwrap(np.angle(known["moments"][:, order // 2]))
    is_smooth = len(phases) < 3 or np.quantile(np.abs(np.diff(phases, 2)), 0.8) < 0.4
    # A highlight is an off-centre mark too, but it does not go round.
    if not is_smooth or (order == 1 and np.ptp(phases) < np.pi):
        return None
    return np.interp(rows["step"], known["step"], phases / order)


def entity_table(
    rows: np.ndarray, homography: np.ndarray | None = None, apparent: bool = False
) -> pd.DataFrame:
    """In pixels, or on the plane that `homography` maps them to."""
    points, angle, size, whole = places(rows), angles(rows), radius(rows), best(rows)
    if homography is not None:
        scales = np.abs(plane.stretch(homography, places(whole), plane.level(homography)))
        # Slant squashes a flat disc but not a ball, and leaves the width of both alone.
        is_long = np.median(np.abs(whole["moments"][:, 1])) > 0.35 and angle is not None
        sizes = np.sqrt(whole["area"] / np.pi) if is_long else whole["width"] / 2
        size = pd.Series(sizes * scales).median()
        if angle is not None:
            turned = np.angle(plane.stretch(homography, points, np.exp(1j * angle)))
            angle = np.unwrap(np.nan_to_num(turned))
        points = plane.mapped(homography, points)

    seen = rows["step"].astype(int)
    gaps = np.flatnonzero(np.isin(np.diff(seen), range(2, _BRIDGED + 2)))
    steps = np.sort(np.concatenate([seen, *(np.arange(seen[i] + 1, seen[i + 1]) for i in gaps)]))
    x, y = (np.interp(steps, seen, values) for values in points.T)
    if apparent:
        size = np.interp(steps, whole["step"], whole["width"] / 2)
    red, green, blue = np.median(whole["rgb"], 0).round()
    table = pd.DataFrame({"step": steps, "x": x, "y": y, "radius": size})
    table = table.assign(red=red, green=green, blue=blue)
    if apparent:
        table["mark"] = np.median(whole["mark"])
        table["whole"] = 1 * np.isin(steps, whole["step"])
    if angle is not None:
        table["angle"] = np.interp(steps, seen, angle)
    return table.dropna()
