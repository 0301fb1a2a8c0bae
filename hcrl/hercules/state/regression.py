"""Ridge regression and generalised eigenvectors, on the host and in double precision."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

_RIDGE, _CENTRES = 1e-4, 128
# The basis functions count for less than the points, so that ridge regression prefers a line.
_WEIGHT, _WIDTH = 0.2, 3.0
_FINE_CENTRES, _FINE_WEIGHT, _FINE_WIDTH = 512, 3.0, 2.0


def moment(x: np.ndarray) -> np.ndarray:
    """The second moment of rows."""
    return np.asarray(x.T @ x / len(x))


def regress(x: np.ndarray, y: np.ndarray, ridge: float = _RIDGE) -> np.ndarray:
    """Weights [1 + input, output] for `affine`. Inputs should have about unit scale."""
    centred, mean = x - x.mean(0), y.mean(0)
    gram = moment(centred) + ridge * np.eye(x.shape[1])
    weights = np.linalg.solve(gram, centred.T @ (y - mean) / len(x))
    return np.vstack([mean - x.mean(0) @ weights, weights])


def affine(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights[0] + x @ weights[1:])


def residuals(y: np.ndarray, *inputs: np.ndarray, held: np.ndarray | None = None) -> np.ndarray:
    """What `inputs` leave of `y`. With `held`, of those rows alone, which the fit does not see."""
    x = np.hstack([y[:, :0], *inputs])
    if held is None:
        return y - affine(x, regress(x, y))
    return y[held] - affine(x[held], regress(x[~held], y[~held]))


def centres_of(points: np.ndarray, rng: np.random.Generator, count: int = _CENTRES) -> np.ndarray:
    return points[rng.choice(len(points), min(count, len(points) // 8), replace=False)]


def basis(
    points: np.ndarray, centres: np.ndarray, weight: float = _WEIGHT, width: float = _WIDTH
) -> np.ndarray:
    """Standardised points, and their radial basis functions."""
    squares = cdist(points, centres, "sqeuclidean")
    return np.hstack([points, weight * np.exp(-squares / (width * max(points.shape[1], 1)))])


def fine_basis(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For telling how much can be predicted, on held-out rows. It is too rough to estimate with."""
    return basis(points, centres_of(points, rng, _FINE_CENTRES), _FINE_WEIGHT, _FINE_WIDTH)


def products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each column of `a` times each of `b`."""
    return (a[:, :, None] * b[:, None]).reshape(len(a), a.shape[1] * b.shape[1])


def leading(signal: np.ndarray, noise: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The ratios of `signal` to `noise` plus `floor`, largest first, and their directions."""
    ratios, directions = linalg.eigh(signal, noise + floor * np.eye(len(noise)))
    return ratios[::-1], directions[:, ::-1]


def standardising(x: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Weights for `affine` that give each of the directions of `x` mean 0 and variance 1."""
    along = x @ directions
    return np.asarray(np.vstack([-along.mean(0), directions]) / (along.std(0) + 1e-9))
