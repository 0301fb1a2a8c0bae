"""The fixed linear step before a dense autoencoder: standardise, then keep principal components.

It runs on the host, so that a sensor's offset is removed in double precision.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

Projection = dict[str, np.ndarray]
_BLOCK_VALUES, _CACHED_VALUES = 2**25, 2**20
_SAMPLE_ROWS = 8192
_NEIGHBOURS = 10


def in_blocks(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, values: int = _BLOCK_VALUES
) -> np.ndarray:
    """Apply a row-wise function to a few rows at a time, so that memory stays bounded."""
    size = max(1, values // max(1, rows[:1].size))
    return np.concatenate([function(rows[i : i + size]) for i in range(0, len(rows), size)])


def spread(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` evenly spaced rows."""
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


def _flat(observations: np.ndarray) -> np.ndarray:
    dtype = np.float32 if observations.ndim > 2 else np.float64
    return observations.reshape(len(observations), -1).astype(dtype)


def _standardised(projection: Projection, flat: np.ndarray) -> np.ndarray:
    """A sensor that was constant in training has scale 0, and counts as 0 whatever it reads."""
    scale = projection["scale"]
    centred = flat - projection["mean"]
    centred /= np.where(scale > 0, scale, np.inf)
    return centred


def fit_projection(observations: np.ndarray, components: int | None) -> Projection:
    """Scale each sensor, or all pixels alike; with `components`, the largest has variance 1."""
    is_image = observations.ndim > 2
    count = np.clip(2 * _BLOCK_VALUES // observations[0].size, 512, _SAMPLE_ROWS)
    sample = _flat(spread(observations, count) if is_image else observations)
    varies = np.ptp(sample, axis=0) > 0
    scale = np.full_like(sample[0], 127.5) if is_image else sample.std(0) * varies
    projection = {"mean": sample.mean(0, dtype=np.float64).astype(sample.dtype), "scale": scale}
    if components is None:
        return projection
    axes, deviations = principal_axes(_standardised(projection, sample), components)
    return projection | {"axes": axes, "largest": np.array(deviations[0])}


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` axes [axis, column], and the deviation along each (Halko et al., 2011).

    It takes half the time of scikit-learn's, which alternates between two BLAS libraries.
    """
    count, is_wide = min(count, *centred.shape), len(centred) < centred.shape[1]
    tall = centred.T if is_wide else centred
    basis = np.random.RandomState(0).normal(size=(tall.shape[1], count + 10)).astype(tall.dtype)
    for _ in range(7 if count < min(tall.shape) / 10 else 4):
        basis = np.linalg.qr(((tall @ basis).T @ tall).T)[0]
    basis = np.linalg.qr(tall @ basis)[0]
    turn, values, across = np.linalg.svd(basis.T @ tall, full_matrices=False)
    along, across = (basis @ turn).T[:count], across[:count]
    scores, axes = (across, along) if is_wide else (along, across)
    signs = np.where(scores.max(1) < -scores.min(1), -1, 1).astype(axes.dtype)
    return axes * signs[:, None], values[:count] / np.sqrt(len(centred))


def project(projection: Projection, observations: np.ndarray) -> np.ndarray:
    """[rows, ...] observations to [rows, components] float32."""

    def block(rows: np.ndarray) -> np.ndarray:
        x = _standardised(projection, _flat(rows))
        if "axes" in projection:
            x = x @ projection["axes"].T / projection["largest"]
        return x.astype(np.float32)

    return in_blocks(block, observations, _CACHED_VALUES)


def unproject(projection: Projection, x: np.ndarray) -> np.ndarray:
    """[..., components] back to flat observations in their own units."""
    if "axes" in projection:
        x = x @ (projection["axes"] * projection["largest"].astype(projection["axes"].dtype))
    return x * projection["scale"] + projection["mean"]


def intrinsic_dimension(points: np.ndarray) -> float:
    """Estimate the dimension of the surface that points lie on (Levina and Bickel, 2004).

    It runs low above about seven dimensions, so it only tells where to start looking.
    """
    points = np.unique(spread(points, _SAMPLE_ROWS), axis=0)
    if len(points) <= _NEIGHBOURS:
        return 1.0
    nearest = KDTree(points).query(spread(points, 1000), _NEIGHBOURS + 1)[0][:, 1:]
    return float(1 / max(np.log(nearest[:, -1:] / nearest[:, :-1]).mean(), 1 / points.shape[1]))
