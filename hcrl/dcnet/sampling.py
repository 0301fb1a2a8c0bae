"""Training rows: one target at one step. Contacts are rare, so rows are drawn around them."""

from typing import NamedTuple

import jax
import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.model import Model
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import residuals, usual_noise
from hcrl.dcnet.scenes.hidden import build, near_another

MOST_ROWS, _MOST_VALUES = 80_000, 2**25
# The shares of rows with a hard event, a faint one, a near miss, and nothing.
_SHARES = np.array([0.35, 0.2, 0.3, 0.15])
_SIGNIFICANT, _HARD, _MOST_WEIGHT = 6.0, 0.25, 4.0


class Rows(NamedTuple):
    """`causes` [row, source] are the true ones, or None. `weight` partly undoes the drawing."""

    scene: Entity
    target: np.ndarray
    later: np.ndarray
    causes: np.ndarray | None
    weight: np.ndarray


def joined(*parts: Rows) -> Rows:
    """Scenes are padded with absent entities to the size of the largest."""
    size = max(rows.scene.alive.shape[1] for rows in parts)

    def pad(leaf: np.ndarray) -> np.ndarray:
        return np.pad(leaf, [(0, 0), (0, size - leaf.shape[1]), *[(0, 0)] * (leaf.ndim - 2)])

    padded = [
        rows._replace(scene=jax.tree.map(pad, rows.scene), causes=jax.tree.map(pad, rows.causes))
        for rows in parts
    ]
    return jax.tree.map(lambda *each: np.concatenate(each), *padded)


def rows_of(model: Model, data: Trajectories, count: int = MOST_ROWS) -> Rows:
    """About `count` rows, of which each part of `data` gives its share."""
    parts = [part for part in data.parts if part.transitions.any()]
    scenes = [model.scenes(part)[0] for part in parts]
    sizes = np.array([part.transitions.sum() for part in parts])
    counts = np.ceil(min(count, *map(_most_rows, scenes)) * sizes / sizes.sum()).astype(int)
    found = []
    for part, own, share in zip(parts, scenes, counts.tolist(), strict=True):
        episode, step, target, weight = draw(model, part, own, share)
        causes = None if part.graphs is None else part.graphs[episode, step, :, target]
        later = own.state[episode, step + 1, target]
        found.append(Rows(pick(own, (episode, step)), target, later, causes, weight))
    return joined(*found)


def _most_rows(scenes: Entity) -> int:
    return _MOST_VALUES // sum(leaf[0, 0].size for leaf in scenes)


def draw(model: Model, data: Trajectories, scenes: Entity, count: int) -> tuple[np.ndarray, ...]:
    """The episode, step, target and weight of each row. A step that was bridged is never drawn."""
    recorded = data.present[:, :-1] & data.present[:, 1:]
    strata = np.where(recorded, _strata(model, scenes, data.graphs), -1)
    sizes = np.bincount(strata[strata >= 0], minlength=len(_SHARES))
    # A stratum of a few rows is not blown up beyond twenty times its size.
    shares = np.minimum(_SHARES, 20 * sizes / sizes.sum())
    chances = np.append(shares / np.maximum(sizes, 1), 0)[strata].ravel()
    flat = evenly_drawn(chances, min(count, _most_rows(scenes)))
    episode, step, target = np.unravel_index(flat, strata.shape)
    weight = np.minimum(chances.max() / chances[flat], _MOST_WEIGHT)
    return episode, step, target.astype(np.int32), weight.astype(np.float32)


def evenly_drawn(chances: np.ndarray, count: int) -> np.ndarray:
    """Systematic sampling, so that no row of a rare stratum is left out by chance."""
    return np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count * chances.sum())


def _strata(model: Model, scenes: Entity, graphs: np.ndarray | None) -> np.ndarray:
    schema, before = model.schema, pick(scenes, np.s_[:, :-1])
    size = np.sqrt(residuals(scenes, schema, model.constants) ** 2 @ schema.groups.T)
    stands_out = size > _SIGNIFICANT * usual_noise(before, schema, model.constants)
    is_event, is_hard = stands_out.any(-1), (stands_out & (size > _HARD)).any(-1)
    if graphs is not None:
        is_event |= graphs.any(2)
    is_near = np.logical_or(*nearness(model, before)) if schema.axes else before.alive
    return np.select([is_hard, is_event, is_near], [0, 1, 2], 3)


def nearness(model: Model, scenes: Entity) -> tuple[np.ndarray, np.ndarray]:
    """Whether an entity is about to pass close by a wall, and whether by another."""
    schema, constants = model.schema, model.constants
    velocity = scenes.state[..., schema.rate]
    place = scenes.state[..., schema.position] + velocity
    radius = build(scenes, schema) @ constants["radius"]
    wall = np.where(velocity > 0, *constants["walls"].T[::-1])
    by_wall = (np.sign(velocity) * place + radius[..., None] - wall > -1).any(-1)
    return by_wall, near_another(scenes, schema, constants, 1.0)
