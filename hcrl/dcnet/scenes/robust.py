"""Linear fits that rare events do not bend."""

import numpy as np

_ROUNDS, _MOST_ROWS = 30, 10_000


def median_fit(
    inputs: np.ndarray, outputs: np.ndarray, ridge: np.ndarray | float = 0.0
) -> np.ndarray:
    """Weights [input, output] of least absolute error, by reweighted least squares."""
    every = -(-len(inputs) // _MOST_ROWS) or 1
    inputs, outputs = inputs[::every].astype(np.float64), outputs[::every].astype(np.float64)
    weights = np.zeros((inputs.shape[1], outputs.shape[1]))
    for column, wanted in enumerate(outputs.T):
        trust = np.ones(len(wanted))
        for _ in range(_ROUNDS):
            weighed = inputs.T * trust
            normal = weighed @ inputs + (ridge + 1e-7) * (1 + trust.sum()) * np.eye(len(weights))
            weights[:, column] = np.linalg.solve(normal, weighed @ wanted)
            trust = 1 / np.maximum(np.abs(wanted - inputs @ weights[:, column]), 1e-4)
    return weights


def deviation(values: np.ndarray) -> np.ndarray:
    """The standard deviation about 0 of the bulk of each column."""
    return 1.4826 * np.median(np.abs(values), 0) if len(values) else np.zeros(values.shape[1:])
