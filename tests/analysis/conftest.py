import numpy as np
import pytest

import hcrl


@pytest.fixture(scope="session")
def simulate():
    """x and y persist, and z follows their product. `at_once` makes y follow x within a step."""

    def run(rows=3000, at_once=0.0, seed=0):
        rng = np.random.default_rng(seed)
        flags = rng.integers(5, size=(rows, 1)) == np.arange(3)
        means, values = np.zeros((2, rows, 3))
        for t, (noise, jump) in enumerate(rng.normal(size=(rows - 1, 2, 3)), 1):
            x, y, _ = values[t - 1]
            means[t] = 0.9 * x, 0.9 * y * (not at_once), np.tanh(x * y)
            values[t] = np.where(flags[t], jump, means[t] + 0.2 * noise)
            values[t, 1] += at_once * values[t, 0] * ~flags[t, 1]
        return hcrl.Sequences(values, flags, list("xyz"), observation_names=list("xyz")), means

    return run
