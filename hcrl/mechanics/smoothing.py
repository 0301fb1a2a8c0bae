"""Positions and velocities from noisy tracks with gaps, without blurring impacts.

This is a Kalman smoother whose acceleration is white noise. Each step has a variance of its own
above a common floor, and sparse Bayesian learning leaves that at 0 but for the steps of an impact.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

_ROUNDS, _EVIDENCE, _PRICE, _DIFFUSE = 20, 3.0, 5.0, 1e4
_LEAST_NOISE, _FLOORS = 1e-3, 10.0 ** np.arange(-7, 0)
_SAMPLED = 64, 150


class Smoothed(NamedTuple):
    """Leaves [step, track, axis], and the log-likelihood less a price for each impact."""

    position: np.ndarray
    velocity: np.ndarray
    score: float


def noise_of(tracks: np.ndarray) -> float:
    """The deviation of white noise on tracks [step, track, axis], from their fourth differences."""
    sizes = np.abs(np.diff(tracks, 4, axis=0))
    sizes = sizes[sizes > 0]
    # A low quantile passes over the impacts. For a normal variable it lies at 0.385 deviations.
    return max(
        float(np.quantile(sizes, 0.3)) / (0.385 * 70**0.5) if sizes.size else 0, _LEAST_NOISE
    )


def best_floor(tracks: np.ndarray, noise: float, drive: np.ndarray | None = None) -> float:
    """The variance of the acceleration between impacts that explains some of the tracks best."""
    steps, count = _SAMPLED
    seen = np.flatnonzero(np.isfinite(tracks[:steps]).any((0, 2)))
    some = np.s_[:steps, seen[:: -(-len(seen) // count) or 1]]
    own = None if drive is None else drive[some]
    return float(max(_FLOORS, key=lambda floor: smooth(tracks[some], noise, floor, own).score))


def smooth(
    tracks: np.ndarray, noise: float, floor: float, drive: np.ndarray | None = None
) -> Smoothed:
    """Tracks [step, track, axis] are NaN where they are not seen. Time is in steps.

    `drive` [step, track, 2, axis] is what a model adds to the free motion's position and velocity.
    """
    seen = np.isfinite(tracks).all(-1)
    origin = np.nan_to_num(tracks[seen.argmax(0), np.arange(seen.shape[1])])
    values = np.where(seen[..., None], tracks - origin, 0)
    drive = np.zeros((*seen.shape, 2, tracks.shape[-1])) if drive is None else drive
    impacts, floors = np.ones(seen.shape), floor + _lasting(tracks, noise, drive[:, :, 1])
    for _ in range(_ROUNDS):
        found, ratio = _pass(values, seen, noise**2, floors + impacts, drive)
        impacts = np.clip(impacts * (ratio / _EVIDENCE) ** 1.5, 1e-14, 1e3)
    score = found.score - _PRICE * (impacts > floors + noise**2 / 100).sum()
    return Smoothed(found.position + origin, found.velocity, float(score))


def _lasting(tracks: np.ndarray, noise: float, drive: np.ndarray) -> np.ndarray:
    """[step, track]: the square of an acceleration that lasts, and so is no impact."""
    bend = np.zeros(tracks.shape[:2])
    bend[1:-1] = ((np.diff(tracks, 2, axis=0) - (drive[:-2] + drive[1:-1]) / 2) ** 2).mean(-1)
    usual = median_filter(np.nan_to_num(bend), (7, 1), mode="mirror")
    return 3 * np.maximum(usual - 15 * noise**2, 0)


def _pass(
    values: np.ndarray, seen: np.ndarray, noise: float, variance: np.ndarray, drive: np.ndarray
) -> tuple[Smoothed, np.ndarray]:
    """The disturbance smoother, and each step's disturbance as a share of what is expected."""
    length, count, axes = values.shape
    x, v, score, kept = np.zeros((count, axes)), np.zeros((count, axes)), 0.0, []
    xx, xv, vv = np.full(count, _DIFFUSE), np.zeros(count), np.full(count, _DIFFUSE)
    for t in range(length):
        weight, error = seen[t] / (xx + noise), values[t] - x
        kept.append((x, v, xx, xv, vv, weight, error))
        score -= (weight @ (error**2).sum(1) + axes * seen[t] @ np.log(xx + noise)) / 2
        x, v = x + (xx * weight)[:, None] * error, v + (xv * weight)[:, None] * error
        xx, xv, vv = xx - xx * xx * weight, xv - xx * xv * weight, vv - xv * xv * weight
        x, v, q = x + v + drive[t, :, 0], v + drive[t, :, 1], variance[t]
        xx, xv, vv = xx + 2 * xv + vv + q / 3, xv + vv + q / 2, vv + q

    position, velocity, ratio = np.empty_like(values), np.empty_like(values), np.empty(seen.shape)
    rx, rv = np.zeros((2, count, axes))
    nxx, nxv, nvv = np.zeros((3, count))
    for t in reversed(range(length)):
        expected = axes * (nxx / 3 + nxv + nvv)
        ratio[t] = (rx * rx / 3 + rx * rv + rv * rv).sum(1) / np.maximum(expected, 1e-30)
        x, v, xx, xv, vv, weight, error = kept[t]
        rv, nxv, nvv = rx + rv, nxx + nxv, nxx + 2 * nxv + nvv
        a, b = 1 - xx * weight, -xv * weight
        rx = weight[:, None] * error + a[:, None] * rx + b[:, None] * rv
        nxx, nxv = weight + a * a * nxx + 2 * a * b * nxv + b * b * nvv, a * nxv + b * nvv
        position[t] = x + xx[:, None] * rx + xv[:, None] * rv
        velocity[t] = v + xv[:, None] * rx + vv[:, None] * rv
    return Smoothed(position, velocity, score), ratio
