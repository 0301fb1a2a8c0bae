"""The kernel test of conditional independence (Zhang et al., 2011), with a gamma null."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import gamma

_RIDGE = 1e-3


def _kernel(values: np.ndarray) -> np.ndarray:
    """A centred Gaussian kernel on [row, variable], as wide as the median distance."""
    squares = pdist(values / np.maximum(values.std(0), 1e-12), "sqeuclidean")
    width = np.median(squares[squares > 0]) if squares.any() else 1.0
    kernel = np.exp(-squareform(squares) / (2 * width))
    return kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()


def independence(first: np.ndarray, second: np.ndarray, given: np.ndarray) -> float:
    """The p-value of `first` [row] being independent of `second`, given [row, variable]."""
    beyond = np.eye(len(given))
    if given.shape[1]:
        beyond = _RIDGE * np.linalg.inv(_kernel(given) + _RIDGE * beyond)
    ours, theirs = (beyond @ _kernel(each[:, None]) @ beyond for each in (first, second))
    products = ours * theirs
    # Under the null, the rows of one residual may be shuffled against those of the other.
    mean = np.trace(ours) * np.trace(theirs) / len(given)
    variance = 2 * (ours**2).sum() * (theirs**2).sum() / len(given) ** 2
    if variance < 1e-24:
        return 1.0
    return float(gamma.sf(products.sum(), mean**2 / variance, scale=variance / mean))
