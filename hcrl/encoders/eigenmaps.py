"""Laplacian eigenmaps (Belkin and Niyogi, 2003): the smoothest functions on a neighbour graph.

The outlines of a thing that turns lie on a surface that is folded many times, so a network needs
very many frames to learn its pose. Neighbours still have like poses, and so the pose is close to a
linear function of the eigenmaps. A new point gets the mean of its neighbours' values.
"""

import numpy as np
from scipy import sparse

from hcrl.encoders.projection import spread

Eigenmaps = dict[str, np.ndarray]
_NEIGHBOURS, _FALL_OFF = 6, 6
_MOST_POINTS, _MOST_MAPS, _POINTS_A_MAP = 24_000, 256, 32
_ROUNDS, _DEGREE = 2, 20


def nearest(points: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[row, neighbour]: the weights of each row's nearest points, and their indices."""
    from sklearn.neighbors import NearestNeighbors  # slow to import

    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(points)), algorithm="brute")
    distances, indices = search.fit(points.astype(np.float32)).kneighbors(x)
    # The nearest counts no more than the next, since for a training frame it is that frame itself.
    distances = np.maximum(distances, distances[:, :2].max(1, keepdims=True)) + 1e-4
    weights = (distances[:, :1] / distances) ** _FALL_OFF
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32), indices


def _matrix(weights: np.ndarray, indices: np.ndarray, points: int) -> sparse.csr_array:
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    return sparse.csr_array((weights.ravel(), indices.ravel(), starts), (len(weights), points))


def leading_eigenvectors(matrix: sparse.csr_array, count: int) -> np.ndarray:
    """Of a symmetric matrix with eigenvalues in [-1, 1], by Chebyshev-filtered subspace iteration.

    The eigenvalues crowd at 1, where Lanczos' method takes ten times as long.
    """
    size, cut = matrix.shape[0], 0.8
    basis = np.random.default_rng(0).standard_normal((size, count + count // 4), np.float32)
    for _ in range(_ROUNDS):
        shifted = ((2 * matrix - (cut - 1) * sparse.eye_array(size)) / (cut + 1)).astype("f4")
        last, basis = basis, shifted @ basis
        for _ in range(_DEGREE):
            last, basis = basis, 2 * (shifted @ basis) - last
        basis = np.linalg.qr(basis).Q
        values, turn = np.linalg.eigh(basis.T @ (matrix @ basis))
        basis, cut = basis @ turn[:, ::-1], max(float(values[0]), 0.8)
    return basis[:, :count]


def fit_eigenmaps(x: np.ndarray) -> tuple[Eigenmaps, np.ndarray]:
    """Maps of unit mean square, and the rows of `x` that are the graph's points."""
    rows = spread(np.sort(np.unique(x.astype("f2"), axis=0, return_index=True)[1]), _MOST_POINTS)
    points = x[rows].astype(np.float16)
    weights, indices = nearest(points, points.astype(np.float32))
    links = _matrix(
        np.where(indices == np.arange(len(rows))[:, None], 1e-3, weights), indices, len(rows)
    )
    scale = sparse.diags_array((links + links.T).sum(1) ** -0.5)
    count = int(np.clip(len(rows) // _POINTS_A_MAP, 1, _MOST_MAPS))
    maps = scale @ leading_eigenvectors((scale @ (links + links.T) @ scale).tocsr(), count)
    return {"points": points, "maps": (maps / np.sqrt((maps**2).mean(0))).astype("f2")}, rows


def interpolate(values: np.ndarray, neighbours: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """[row, value], from each point's `values`, for rows with these `nearest` points."""
    return _matrix(*neighbours, len(values)) @ values.astype(np.float32)
