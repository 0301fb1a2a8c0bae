"""NOTEARS (Zheng et al., 2018): a sparse linear model whose graph has no cycle."""

import networkx as nx
import numpy as np
from scipy.linalg import expm
from scipy.optimize import minimize

_ACYCLIC, _HARDEST = 1e-6, 1e10


def notears(
    data: np.ndarray, allowed: np.ndarray, sparsity: float = 0.01, threshold: float = 0.01
) -> np.ndarray:
    """Weights [cause, effect] for `data` [row, variable], which are 0 where not `allowed`."""
    covariance, places = np.cov(data.T, bias=True), np.nonzero(allowed)

    def matrix(halves: np.ndarray) -> np.ndarray:
        """The positive parts less the negative ones, so that the L1 norm is smooth."""
        weights = np.zeros(allowed.shape)
        weights[places] = np.subtract(*halves.reshape(2, -1))
        return weights

    def objective(halves: np.ndarray, penalty: float, price: float) -> tuple[float, np.ndarray]:
        weights = matrix(halves)
        left, walks = np.eye(len(weights)) - weights, expm(weights**2)
        cycles, pull = np.trace(walks) - len(weights), covariance @ left
        value = (left * pull).sum() / 2 + (penalty / 2 * cycles + price) * cycles
        gradient = ((penalty * cycles + price) * 2 * walks.T * weights - pull)[places]
        return value + sparsity * halves.sum(), np.concatenate([gradient, -gradient]) + sparsity

    halves, penalty, price, cycles = np.zeros(2 * len(places[0])), 1.0, 0.0, np.inf
    while len(halves) and cycles > _ACYCLIC and penalty < _HARDEST:
        options = {"jac": True, "method": "L-BFGS-B", "bounds": [(0, 5)] * len(halves)}
        halves = minimize(objective, halves, (penalty, price), **options).x
        before, cycles = cycles, np.trace(expm(matrix(halves) ** 2)) - len(allowed)
        price += penalty * cycles
        penalty *= 10 if cycles > before / 4 else 1
    weights = matrix(halves)
    weights[np.abs(weights) < threshold] = 0
    return _acyclic(weights)


def _acyclic(weights: np.ndarray) -> np.ndarray:
    """Cut each cycle that the tolerance has left at its weakest edge."""
    while cycle := next(nx.simple_cycles(nx.DiGraph(weights)), None):
        edges = zip(cycle, np.roll(cycle, -1), strict=True)
        weights[min(edges, key=lambda edge: abs(weights[edge]))] = 0
    return weights
