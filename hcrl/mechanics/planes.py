"""Flat surfaces of any slope and extent, by random sample consensus over the jolts."""

import jax
import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree

from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import dot, norm, unit
from hcrl.mechanics.motion import Constants
from hcrl.mechanics.shapes import FAR, Solid, Surfaces, separation
from hcrl.mechanics.touches import Touches

MOST = 12
_TRIES, _FEWEST, _AGREES = 150, 10, 0.7


def count(flat: Constants) -> int:
    """How many are not padding."""
    return int((dot(flat["anchor"], flat["normal"]) > -FAR / 2).sum())


def find_planes(
    samples: Touches, placed: Solid, size: float, share: float, collides: bool
) -> Constants:
    """`MOST` of them, with padding. A body that touches one is within `share` of a size of it."""
    rng, own, axes = np.random.default_rng(0), pick(placed, np.s_[:, 0]), samples.jolt.shape[1]
    x, heading, tolerance = own.centre, unit(samples.jolt), share * size + samples.slack
    is_open = samples.is_hit.copy()
    if collides:
        apart, away = jax.device_get(_apart(own, pick(placed, np.s_[:, 1:])))
        is_near = samples.is_there[:, 1:] & (apart < 2 * tolerance[:, None])
        is_open &= ~(is_near & (np.abs(dot(away, heading[:, None])) > 0.3)).any(1)
    # A place where bodies often lie counts for little more than one that they seldom reach.
    cell = np.unique(np.floor(x / size * 2), axis=0, return_inverse=True)[1].ravel()
    weight = np.bincount(cell, is_open).clip(1)[cell] ** -0.5
    found: list[Surfaces] = []

    def judged(
        normal: np.ndarray, seed: int, reach: float
    ) -> tuple[float, Surfaces, np.ndarray, np.ndarray]:
        depth = own.radius - (own.vertices @ normal).min(1)
        height, tangents = x @ normal - depth, null_space(normal[None]).T
        agrees = is_open & (heading @ normal > _AGREES) & (norm(x - x[seed]) < reach)
        on = agrees & (np.abs(height - height[seed]) < tolerance)
        if on.sum() < _FEWEST:
            return 0, found[0] if found else None, on, on  # type: ignore[return-value]
        anchor = np.median((x - depth[:, None] * normal)[on], 0)
        anchor += (np.median(height[on]) - anchor @ normal) * normal
        gap, along = height - anchor @ normal, (x - anchor) @ tangents.T
        on = agrees & (np.abs(gap) < tolerance)
        low, high = np.quantile(along[on | (np.arange(len(x)) == seed)], [0.01, 0.99], axis=0)
        crosses = (gap < -2 * tolerance) & (gap > -2 * depth - 1)
        is_over = ((along >= low) & (along <= high)).all(1)
        # Bodies that come this close without a jolt say that nothing is there.
        against = (
            crosses | (~samples.is_hit & (gap < -tolerance / 2) & (gap > -depth - 1))
        ) & is_over
        for k in range(axes - 1):
            for ends, sign in ((low, -1), (high, 1)):
                past = np.sort(sign * (along[crosses, k] - ends[k]))
                past = past[past > 0]
                ends[k] += sign * (max(past[2] - size / 2, 0) if len(past) > 2 else FAR)
        score = (weight * np.exp(-((gap / tolerance) ** 2)))[on].sum() * (
            1 - 2 * against.sum() / max(on.sum(), 1)
        )
        is_over = ((along >= low - size) & (along <= high + size)).all(1)
        explained = (
            is_over & (heading @ normal > 0.6) & (gap < 3.5 * tolerance) & (gap > -2 * depth - 1)
        )
        return score, Surfaces(normal, anchor, tangents, low, high), on, explained

    while len(found) < MOST and is_open.sum() >= _FEWEST:
        rest = np.flatnonzero(is_open)
        tree, best = KDTree(np.hstack([x / (4 * size), 3 * heading])[rest]), None
        for attempt in range(_TRIES):
            seed = rng.choice(rest, p=weight[rest] / weight[rest].sum())
            alike = rest[
                tree.query(
                    tree.data[rest.searchsorted(seed)], min(rng.choice([10, 40, 160]), len(rest))
                )[1]
            ]
            normal = unit(heading[alike].mean(0))
            if attempt % 3 and axes > 1:
                normal = _through(x[np.append(rng.choice(alike, axes - 1), seed)], normal)
            elif attempt % 2:
                normal = unit(normal * (np.abs(normal) == np.abs(normal).max()))
            reach = rng.choice([FAR, FAR, 6 * size])
            if (option := judged(normal, seed, reach))[0] > (best[0] if best else _FEWEST / 2):
                best, where = option, (seed, reach)
        if best is None:
            break
        for _ in range(2 * (axes > 1)):
            normal, on = best[1].normal, best[2]
            lowest = own.vertices[np.arange(len(x)), (own.vertices @ normal).argmin(1)]
            option = judged(
                _through((x + lowest - own.radius[:, None] * normal)[on], normal), *where
            )
            best = option if option[0] > best[0] else best
        found.append(best[1])
        is_open &= ~(best[2] | best[3])
    up = np.eye(axes)
    nowhere = Surfaces(up[0], -FAR * up[0], up[1:], np.zeros(axes - 1), np.zeros(axes - 1))
    every = found + [nowhere] * (MOST - len(found))
    return {
        name: np.array([getattr(each, name) for each in every], "f4") for name in Surfaces._fields
    }


_apart = jax.jit(jax.vmap(jax.vmap(separation, (None, 0))))


def _through(points: np.ndarray, outwards: np.ndarray) -> np.ndarray:
    """The normal of the plane that fits some points."""
    centred = points - points.mean(0)
    normal = np.linalg.eigh(centred.T @ centred - 1e-6 * np.outer(outwards, outwards))[1][:, 0]
    return normal * np.copysign(1, normal @ outwards)
