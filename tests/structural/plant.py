"""A small plant whose equations are the oracle."""

import numpy as np
import pandas as pd

import hcrl

SENSORS, ACTIONS = ["flow", "pressure", "level", "warmth"], ["valve", "heater"]
# Cause, effect, lag and sign.
LINKS = {
    ("valve", "flow", 1, 1),
    ("flow", "pressure", 0, 1),
    ("flow", "level", 3, -1),
    ("heater", "warmth", 2, 1),
}


def log(rows=1500, seed=0, **changes):
    """Each of `changes` maps a column's usual values, and their row, to what is imposed."""
    rng = np.random.default_rng(seed)
    steps = np.repeat(rng.uniform(0.1, 0.9, (rows, 2)), rng.integers(10, 40, rows), 0)[:rows]
    steps[:, 1] = np.roll(steps[:, 1], 7)
    x = np.column_stack([np.tile([5.0, 2, 50, 30], (rows, 1)), steps])
    for t, noise in enumerate(rng.normal(size=(rows, 4)) * [0.15, 0.03, 0.05, 0.1]):

        def put(name, value, t=t):
            x[t, (SENSORS + ACTIONS).index(name)] = changes.get(name, lambda v, _: v)(value, t)

        put("valve", x[t, 4])
        if t >= 3:
            put("flow", 0.6 * x[t - 1, 0] + 4 * x[t - 1, 4] + noise[0])
            put("level", 0.97 * x[t - 1, 2] + 2.5 - 0.2 * x[t - 3, 0] + noise[2])
            put("warmth", 0.8 * x[t - 1, 3] + 5 + 2 * x[t - 2, 5] + noise[3])
        put("pressure", 1 + 0.04 * x[t, 0] ** 2 + noise[1])
    return pd.DataFrame(x, columns=SENSORS + ACTIONS)


def sequences(*arguments, **changes):
    table = log(*arguments, **changes)
    return hcrl.Sequences(
        table[SENSORS].to_numpy(),
        observation_names=SENSORS,
        actions=table[ACTIONS].to_numpy(),
        action_names=ACTIONS,
    )
