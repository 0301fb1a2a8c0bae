"""Discs in a box, with one more law that no primitive of the seed library has.

The worlds are frozen: they were fixed before discovery was run on them. Motion is integrated in
substeps, so no formula over whole steps is exact.
"""

import numpy as np

from hcrl.data.trajectories import Trajectories

WORLDS = {
    "side force": "a charged disc is turned by 1.5 * charge / mass * sideways(velocity)",
    "delayed trigger": "6 steps after a disc was within 1.2 of the pad, it gains 0.5 along y",
    "three bodies": "two discs within 2 of each other push a third off their middle, by 2 a second",
    "none": "there is no further law",
}
FEATURES = "x", "y", "vx", "vy", "mass", "charge"
SECONDS, _SUBSTEPS, _SIDE, _RADIUS, _DISCS, _DRAG, _DELAY = 0.1, 10, 8.0, 0.35, 4, 0.3, 6


def episodes(world: str, count: int, seed: int, steps: int = 40) -> Trajectories:
    """The pad is the last entity. It is not solid, and never moves."""
    rng, cells = np.random.default_rng(seed), np.mgrid[1:7.1:1.5, 1:7.1:1.5].reshape(2, -1).T
    first = np.zeros((count, _DISCS + 1, len(FEATURES)))
    first[..., :2] = [rng.permutation(cells)[: _DISCS + 1] for _ in range(count)]
    first[..., :2] += rng.uniform(-0.3, 0.3, (count, _DISCS + 1, 2))
    first[:, :-1, 2:4] = rng.normal(0, 1.6, (count, _DISCS, 2))
    first[..., 4] = rng.uniform(0.5, 2, (count, _DISCS + 1))
    first[:, :-1, 5] = rng.uniform(-1, 1, (count, _DISCS))
    return Trajectories(
        simulate(world, first, steps).round(5),
        FEATURES,
        entities=np.array([*(f"disc_{i}" for i in range(_DISCS)), "pad"]),
        kinds=np.array(["disc"] * _DISCS + ["pad"]),
        source=f"discs ({world})",
    )


def simulate(world: str, first: np.ndarray, steps: int) -> np.ndarray:
    """[episode, step, entity, feature] from the first states."""
    states = [first]
    for step in range(steps - 1):
        state = states[-1].copy()
        discs = state[:, :-1]
        for _ in range(_SUBSTEPS):
            _advance(world, discs, SECONDS / _SUBSTEPS)
        if world == "delayed trigger" and step >= _DELAY:
            then = states[step - _DELAY][..., :2]
            discs[..., 3] += 0.5 * (np.linalg.norm(then[:, :-1] - then[:, -1:], axis=-1) < 1.2)
        states.append(state)
    return np.stack(states, 1)


def _advance(world: str, discs: np.ndarray, seconds: float) -> None:
    place, velocity, mass, charge = discs[..., :2], discs[..., 2:4], discs[..., 4], discs[..., 5]
    others = ~np.eye(discs.shape[1], dtype=bool)
    offset = place[:, :, None] - place[:, None]
    distance = np.linalg.norm(offset, axis=-1) + ~others
    force = -_DRAG * velocity
    if world == "side force":
        force += 1.5 * (charge / mass)[..., None] * velocity[..., ::-1] * [-1, 1]
    if world == "three bodies":
        away = offset[:, :, :, None] + offset[:, :, None]
        acts = ((distance < 2) & others)[:, None] & others[:, :, None] & others[:, None]
        away /= np.linalg.norm(away, axis=-1, keepdims=True) + 1e-9
        force += (acts[..., None] * away).sum((2, 3))
    velocity += seconds * force
    normal = offset / distance[..., None]
    closing = -((velocity[:, :, None] - velocity[:, None]) * normal).sum(-1)
    hits = (distance < 2 * _RADIUS) & (closing > 0) & others
    share = mass[:, None] / (mass[:, None] + mass[:, :, None])
    velocity += ((1.9 * hits * closing * share)[..., None] * normal).sum(2)
    is_out = ((place < _RADIUS) & (velocity < 0)) | ((place > _SIDE - _RADIUS) & (velocity > 0))
    velocity[is_out] *= -0.9
    place += seconds * velocity
