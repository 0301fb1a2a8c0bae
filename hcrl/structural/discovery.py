"""Which blocks a block's next value depends on: the held-out gain of knowing each of them."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.structural import mechanisms
from hcrl.structural.mechanisms import Steps
from hcrl.structural.variables import LATENT_FLOOR, Variables
from hcrl.training.loop import HEALTHY
from hcrl.training.monitor import Monitor

_STANDARD_ERRORS, _FEWEST_ROWS = 3.0, 10


def gains(
    variables: Variables, seeds: Sequence[int], config: ConfigDict, monitor: Monitor | None = None
) -> np.ndarray:
    """[seed, regime, cause, effect]: the nats a step that are lost without the cause.

    One network learns to predict from any subset of the blocks. A loss that chance could explain
    is given as 0. A network that diverged is left out.
    """
    blocks = len(variables.names)
    seen, held = mechanisms.split(variables.transitions)
    chance = max(0.75, 1 - 1.5 / blocks)
    state, _, diverged = mechanisms.fit(variables, seen, chance, seeds, config, monitor)
    if (diverged != HEALTHY).all():
        raise InputError("The networks that find the graph diverged. Lower learning_rate.")
    steps, found = Steps.of(variables, held), np.zeros((len(seeds), 2, blocks, blocks))

    def errors(left_out: int) -> np.ndarray:
        mean, _ = mechanisms.predict(state.params, steps, np.arange(blocks)[:, None] != left_out)
        return np.nan_to_num(steps.after - mean) * variables.padding.held[:, None]

    with_all = errors(-1)
    for cause in range(blocks):
        without = errors(cause)
        for seed, regime, effect in np.ndindex(len(seeds), 2, blocks):
            rows = seed, steps.flags[seed, :, effect] == regime, effect
            found[seed, regime, cause, effect] = gain(
                with_all[rows], without[rows], variables.floor
            )
    return found[diverged == HEALTHY]


def gain(with_it: np.ndarray, without: np.ndarray, floor: float) -> float:
    """The fall in Gaussian entropy between two sets of errors [row, width] of the same rows."""
    if len(with_it) < _FEWEST_ROWS:
        return 0.0
    small, large = (second_moment(each, floor) for each in (with_it, without))
    weights = np.linalg.inv(large)
    rise = (without @ weights * without).sum(1) - (with_it @ weights * with_it).sum(1)
    if rise.mean() <= _STANDARD_ERRORS * rise.std() / np.sqrt(len(rise)):
        return 0.0
    return float(np.linalg.slogdet(large)[1] - np.linalg.slogdet(small)[1]) / 2


def second_moment(errors: np.ndarray, floor: float = LATENT_FLOOR) -> np.ndarray:
    x = errors.astype(np.float64)
    return x.T @ x / max(len(x), 1) + floor * np.eye(x.shape[1])
