"""Intervention targets: 0/1 flags of shape [steps, groups]."""

import numpy as np

from hcrl.data.worlds.groupings import Grouping

_PLACES = 2**16


def draw_targets(
    rng: np.random.Generator, steps: int, groups: int, policy: str, probability: float
) -> np.ndarray:
    """One group or none, uniformly; or each group independently with `probability`."""
    if policy == "independent":
        return rng.random((steps, groups)) < probability
    return rng.integers(groups + 1, size=(steps, 1)) == np.arange(groups)


def add_false_positives(rng: np.random.Generator, targets: np.ndarray, share: float) -> np.ndarray:
    """Raise one lowered flag on `share` of the steps, of those that have one."""
    steps = rng.permutation(np.flatnonzero(~targets.all(1)))[: round(share * len(targets))]
    groups = np.where(targets[steps], -1, rng.random(targets[steps].shape)).argmax(1)
    reported = targets.copy()
    reported[steps, groups] = True
    return reported


def per_variable(targets: np.ndarray, grouping: Grouping) -> np.ndarray:
    """Flags of shape [steps + 1, variables]. No step produced row 0, so it has none raised."""
    group_of = {variable: index for index, group in enumerate(grouping) for variable in group}
    return np.pad(
        targets[:, [group_of[variable] for variable in sorted(group_of)]], [(1, 0), (0, 0)]
    )


def arm_positions(
    layout: np.random.Generator, rng: np.random.Generator, targets: np.ndarray
) -> np.ndarray:
    """[steps + 1, 2]: where an arm was, if touching a region of a square intervenes on a group.

    The square has a Voronoi cell for each group, and one that does nothing.
    """
    points = layout.uniform(-1, 1, (_PLACES, 2))
    sites, nearest = points[:1], np.zeros(_PLACES, int)
    for _ in range(targets.shape[1]):
        away = np.linalg.norm(points - sites[nearest], axis=1)
        sites = np.vstack([sites, points[away.argmax()]])
        nearest = np.linalg.norm(points[:, None] - sites, axis=-1).argmin(1)
    cell = np.pad(np.where(targets.any(1), targets.argmax(1) + 1, 0), (1, 0))
    counts = np.bincount(nearest)
    place = (counts.cumsum() - counts)[cell] + (rng.random(len(cell)) * counts[cell]).astype(int)
    return points[np.argsort(nearest, kind="stable")[place]]
