"""What held-out steps say about each block, with no ground truth.

A network predicts each block as if it were left alone. An intervention that the block responds to
makes that forecast miss, and the size of the miss is the evidence.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from scipy.sparse import csgraph

from hcrl.analysis import forecaster
from hcrl.analysis.forecaster import Steps
from hcrl.structural.discovery.regression import LATENT_FLOOR
from hcrl.structural.variables import Variables

# A response of 1 doubles the variance of the forecast's error.
CLEAR_RESPONSE = 1.0
_STANDARD_ERRORS, _FEWEST_ROWS = 2.5, 10


class Forecast(NamedTuple):
    """One seed's transitions, [row, block, ...], of which some were `held` out of training.

    Attributes:
        errors: of the forecast for a block that is left alone.
        informed: of the forecast that is told whether the block was intervened on.
        instantaneous: [cause, effect], the level's graph within a step, if its kind learns one.
    """

    after: np.ndarray
    errors: np.ndarray
    informed: np.ndarray
    flags: np.ndarray
    held: np.ndarray
    places: np.ndarray
    instantaneous: np.ndarray | None = None

    def ancestors(self, block: int) -> list[int]:
        """The other blocks that the level has acting on `block` within a step, directly or not."""
        if self.instantaneous is None:
            return []
        found = csgraph.breadth_first_order(self.instantaneous.T, block, return_predecessors=False)
        return list(found[1:].tolist())

    def of_block(self, array: np.ndarray, block: int) -> np.ndarray:
        return array[:, block, self.places[block]]


class Evidence(NamedTuple):
    """One seed's blocks.

    Attributes:
        responses: for each block, the response to its own interventions along each of its
            directions, strongest first.
        own: [block]; the response of the weakest direction that its known variables need.
        leaks: [target, block]; about the share of the target's variance that the block reveals.
        quality: [block]; about the share of its own variables' variance that it reveals, less its
            largest leak.
    """

    responses: list[np.ndarray]
    own: np.ndarray
    leaks: np.ndarray
    quality: np.ndarray


def forecasts(variables: Variables) -> list[Forecast]:
    """Every seed's network starts from the same weights, so that only their variables differ."""
    seen, held = forecaster.split(variables.transitions)
    params, steps = forecaster.fit(variables, seen), Steps.of(variables, variables.transitions)
    alone = steps._replace(flags=np.zeros_like(steps.flags))
    errors = [steps.after - forecaster.predict(params, s) for s in (alone, steps)]
    is_held = np.isin(variables.transitions, held)
    return [
        Forecast(steps.after[i], errors[0][i], errors[1][i], steps.flags[i], is_held, places)
        for i, places in enumerate(variables.padding.held)
    ]


def second_moment(errors: np.ndarray) -> np.ndarray:
    x = errors.astype(np.float64)
    return x.T @ x / max(len(x), 1) + LATENT_FLOOR * np.eye(x.shape[1])


def response(moved: np.ndarray, calm: np.ndarray) -> np.ndarray:
    """By what multiple the errors `moved` exceed the errors `calm` in square, along each direction.

    Directions are found on one half of the rows and measured on the other, both ways round. An
    excess that chance could explain is given as 0.
    """
    if min(len(moved), len(calm)) < _FEWEST_ROWS or not moved.shape[1]:
        return np.zeros(moved.shape[1])
    squares, halves = [], (slice(0, None, 2), slice(1, None, 2))
    for found, measured in (halves, halves[::-1]):
        axes = linalg.eigh(second_moment(moved[found]), second_moment(calm[found]))[1][:, ::-1]
        usual = np.diag(axes.T @ second_moment(calm) @ axes)
        squares.append([(errors[measured] @ axes) ** 2 / usual for errors in (moved, calm)])
    on, off = map(np.concatenate, zip(*squares, strict=True))
    excess, error = on.mean(0) - off.mean(0), np.sqrt(on.var(0) / len(on) + off.var(0) / len(off))
    return np.where(excess > _STANDARD_ERRORS * error, excess, 0)


def weigh(forecast: Forecast, sizes: np.ndarray) -> Evidence:
    """The evidence on the first `len(sizes)` blocks, each standing for that many variables."""
    flags, count = forecast.flags, len(sizes)
    responses, foreign = [], np.zeros((count, count))
    for block in range(count):
        errors, own = forecast.of_block(forecast.errors, block), flags[:, block]
        # No intervened row has trained the forecast for a block that is left alone.
        # Those that intervene on its ancestors within the step are expected to move it.
        ancestors = forecast.ancestors(block)
        calm = forecast.held & ~own & ~flags[:, ancestors].any(1)
        if ancestors:  # Nor is the noise that it inherits from them its own.
            inherited = np.hstack([forecast.of_block(forecast.errors, i) for i in ancestors])
            errors = errors - inherited @ np.linalg.lstsq(inherited[calm], errors[calm])[0]
        responses.append(response(errors[own], errors[calm]))
        for target in set(range(count)) - {block, *ancestors}:
            on, off = calm & flags[:, target], calm & ~flags[:, target]
            foreign[target, block] = response(errors[on], errors[off]).max(initial=0)
    needed = [np.pad(each, (0, size))[:size] for each, size in zip(responses, sizes, strict=True)]
    strongest = np.array([each.max() for each in needed])
    leaks = foreign / (1 + foreign + np.maximum(strongest[:, None], strongest))
    shares = [(each / (1 + each + foreign[:, i].sum())).mean() for i, each in enumerate(needed)]
    own = np.array([each.min() for each in needed])
    return Evidence(responses, own, leaks, np.array(shares) - leaks.max(0))


def features(values: np.ndarray) -> np.ndarray:
    """A few smooth functions of each column's ranks, which no monotone warp changes."""
    angles = np.pi * stats.rankdata(values, axis=0) / len(values)
    waves = [wave(n * angles) for n in (1, 2) for wave in (np.cos, np.sin)]
    return np.hstack([np.ones((len(values), 1)), angles, *waves])


def explained(inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of variance that `inputs` explain, along each direction of `values`, best first."""
    if not inputs.shape[1] or not values.shape[1]:
        return np.zeros(0)
    x, y = features(inputs), values - values.mean(0)
    left = y - x @ np.linalg.lstsq(x, y)[0]
    unbiased = left.T @ left * len(x) / max(len(x) - x.shape[1], 1)
    ridge = 1e-3 * len(y) * np.eye(y.shape[1])
    return np.maximum(1 - linalg.eigvalsh(unbiased + ridge, y.T @ y + ridge), 0)


def agreement(
    first: Forecast, second: Forecast, sizes: np.ndarray, *, by_name: bool = True
) -> np.ndarray:
    """[block]: how much of the second seed's variables the first seed's same block explains.

    Unless blocks go `by_name`, it is the first seed's block that explains most.
    """

    def share(source: int, block: int) -> float:
        inputs = first.of_block(first.after, source)[first.held]
        values = second.of_block(second.after, block)[second.held]
        return explained(inputs, values)[: sizes[block]].sum() / sizes[block]

    blocks = range(len(sizes))
    return np.array([max(share(i, b) for i in ([b] if by_name else blocks)) for b in blocks])
