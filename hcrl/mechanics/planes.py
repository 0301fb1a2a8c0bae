"""Flat surfaces of any slope and extent, by random sample consensus over the jolts."""

from itertools import product
from typing import NamedTuple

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


class _Option(NamedTuple):
    """A plane, the samples that lie `on` it, and those whose jolts it `explains`."""

    score: float
    surface: Surfaces
    on: np.ndarray
    explains: np.ndarray


class _Consensus:
    """The samples, of which those that are `is_open` have a jolt that nothing explains yet."""

    def __init__(
        self, samples: Touches, placed: Solid, size: float, share: float, collides: bool
    ) -> None:
        self.own, self.size, self.is_hit = pick(placed, np.s_[:, 0]), size, samples.is_hit
        self.heading, self.tolerance = unit(samples.jolt), share * size + samples.slack
        self.is_open = samples.is_hit.copy()
        if collides:
            apart, away = jax.device_get(_apart(self.own, pick(placed, np.s_[:, 1:])))
            is_near = samples.is_there[:, 1:] & (apart < 2 * self.tolerance[:, None])
            self.is_open &= ~(is_near & (np.abs(dot(away, self.heading[:, None])) > 0.3)).any(1)
        # A place where bodies often lie counts for little more than one that they seldom reach.
        cell = np.unique(np.floor(self.own.centre / size * 2), axis=0, return_inverse=True)[
            1
        ].ravel()
        self.weight = np.bincount(cell, self.is_open).clip(1)[cell] ** -0.5

    def judged(self, normal: np.ndarray, seed: int, reach: float) -> _Option | None:
        """The plane that one sample touches, by those within `reach` of it."""
        x, tolerance, size = self.own.centre, self.tolerance, self.size
        depth = self.own.radius - (self.own.vertices @ normal).min(1)
        height, tangents = x @ normal - depth, null_space(normal[None]).T
        agrees = self.is_open & (self.heading @ normal > _AGREES) & (norm(x - x[seed]) < reach)
        if (on := agrees & (np.abs(height - height[seed]) < tolerance)).sum() < _FEWEST:
            return None
        anchor = np.median((x - depth[:, None] * normal)[on], 0)
        anchor += (np.median(height[on]) - anchor @ normal) * normal
        gap, along = height - anchor @ normal, (x - anchor) @ tangents.T
        on, is_near = agrees & (np.abs(gap) < tolerance), gap > -2 * depth - 1
        low, high = np.quantile(along[on | (np.arange(len(x)) == seed)], [0.01, 0.99], axis=0)
        crosses = (gap < -2 * tolerance) & is_near
        # Bodies that come this close without a jolt say that nothing is there.
        passes = ~self.is_hit & (gap < -tolerance / 2) & (gap > -depth - 1)
        against = (crosses | passes) & ((along >= low) & (along <= high)).all(1)
        for k, (ends, sign) in product(range(len(low)), ((low, -1), (high, 1))):
            past = np.sort(sign * (along[crosses, k] - ends[k]))
            past = past[past > 0]
            ends[k] += sign * (max(past[2] - size / 2, 0) if len(past) > 2 else FAR)
        support = (self.weight * np.exp(-((gap / tolerance) ** 2)))[on].sum()
        explains = ((along >= low - size) & (along <= high + size)).all(1) & is_near
        explains &= (self.heading @ normal > 0.6) & (gap < 3.5 * tolerance)
        score = support * (1 - 2 * against.sum() / max(on.sum(), 1))
        return _Option(score, Surfaces(normal, anchor, tangents, low, high), on, explains)

    def best(self, rng: np.random.Generator) -> _Option | None:
        """Normals are tried along the jolts, along the axes, and through nearby samples."""
        x, rest, best = self.own.centre, np.flatnonzero(self.is_open), None
        tree, axes = KDTree(np.hstack([x / (4 * self.size), 3 * self.heading])[rest]), x.shape[1]
        for attempt in range(_TRIES):
            seed = rng.choice(rest, p=self.weight[rest] / self.weight[rest].sum())
            count = min(rng.choice([10, 40, 160]), len(rest))
            alike = rest[tree.query(tree.data[rest.searchsorted(seed)], count)[1]]
            normal = unit(self.heading[alike].mean(0))
            if attempt % 3 and axes > 1:
                normal = _through(x[np.append(rng.choice(alike, axes - 1), seed)], normal)
            elif attempt % 2:
                normal = unit(normal * (np.abs(normal) == np.abs(normal).max()))
            option = self.judged(normal, seed, reach := rng.choice([FAR, FAR, 6 * self.size]))
            if option and option.score > (best.score if best else _FEWEST / 2):
                best, where = option, (seed, reach)
        if best is None or axes == 1:
            return best
        for _ in range(2):
            normal = best.surface.normal
            lowest = self.own.vertices[np.arange(len(x)), (self.own.vertices @ normal).argmin(1)]
            points = (x + lowest - self.own.radius[:, None] * normal)[best.on]
            if (
                option := self.judged(_through(points, normal), *where)
            ) and option.score > best.score:
                best = option
        return best


def find_planes(
    samples: Touches, placed: Solid, size: float, share: float, collides: bool
) -> Constants:
    """`MOST` of them, with padding. A body that touches one is within `share` of a size of it."""
    rng, consensus = np.random.default_rng(0), _Consensus(samples, placed, size, share, collides)
    found: list[Surfaces] = []
    while (
        len(found) < MOST and consensus.is_open.sum() >= _FEWEST and (best := consensus.best(rng))
    ):
        found.append(best.surface)
        consensus.is_open &= ~(best.on | best.explains)
    up = np.eye(samples.jolt.shape[1])
    nowhere = Surfaces(up[0], -FAR * up[0], up[1:], 0 * up[0, 1:], 0 * up[0, 1:])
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
