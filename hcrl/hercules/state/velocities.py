"""What earlier frames and actions add to the state: canonical variate analysis (Larimore, 1990).

A step is first measured in coordinates that unroll angles. The predictions of the following steps
from a window of earlier ones then span the state that one frame lacks. Of those directions, the
velocities are the ones whose own change is the most nearly linear.
"""

import numpy as np

from hcrl.data.windows import places_in
from hcrl.encoders.projection import intrinsic_dimension
from hcrl.hercules.kind import Params
from hcrl.hercules.state.recording import Recording
from hcrl.hercules.state.regression import (
    affine,
    basis,
    centres_of,
    fine_basis,
    leading,
    moment,
    products,
    regress,
    residuals,
    standardising,
)

_FRAMES, _HORIZON, _DECAYS, _LONGEST_MEMORY = (1, 2, 3, 4, 6, 8, 12, 16), 6, (0.5, 0.8, 0.95), 32
_COMPONENTS, _MOST_MEASURES, _MOST_CANDIDATES, _MOST_VELOCITIES, _FEW_CENTRES = 96, 8, 16, 12, 32
_FLOOR, _LIGHT = 1e-3, 1e-7
# One frame is the state if earlier ones explain less than this share of any direction's change.
_LEAST_FROM_PAST, _LEADS, _LAGS = 0.08, (1, 4, 16), 4
# More frames must lower the held-out error by this much, in nats.
_LEAST_GAIN = 0.02
# A direction of the future counts if the window divides its error by this much.
_LEAST_RATIO = 1.3
# A further velocity needs this ratio of what it adds to what cannot be predicted of it: the first
# while there are fewer than degrees of freedom, and the second from then on.
_EXPECTED, _UNEXPECTED = 0.5, 4.0
_ALWAYS_NEW, _ALWAYS_UNPREDICTED = 0.05, 0.02


def _changes(positions: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The change of each basis function in a step, and the area that each pair of positions sweeps.

    The change of an angle is such an area, and no difference of a smooth function.
    """
    now, before = basis(positions, centres), np.roll(positions, 1, 0)
    i, j = np.triu_indices(positions.shape[1], 1)
    areas = before[:, i] * positions[:, j] - before[:, j] * positions[:, i]
    return np.hstack([now - np.roll(now, 1, 0), areas])


def _fading_actions(record: Recording) -> np.ndarray:
    """Sums of each episode's actions so far, which forget at several rates."""
    places, total = places_in(record.episodes), np.zeros(1)
    centred = record.actions - record.actions.mean(0)
    for lag in range(_LONGEST_MEMORY):
        weights = (places > lag)[:, None] * np.array(_DECAYS) ** lag
        total = total + products(weights, np.roll(centred, lag, 0))
    return total


def _measures(positions: np.ndarray, centres: np.ndarray, record: Recording) -> np.ndarray:
    """Affine weights on `_changes`: those that the step before predicts, and that actions do."""
    at = record.ends(2)
    changes = _changes(positions, centres)
    variances, axes = np.linalg.eigh(moment(changes[at]))
    axes = axes[:, ::-1][:, :_COMPONENTS] / np.sqrt(variances[-1] + 1e-12)
    y, frame = changes @ axes, basis(positions, centres)[at - 1]
    count, found = min(positions.shape[1], _MOST_MEASURES), []
    for known, added in (
        ([frame, record.actions[at]], [y[at - 1], record.actions[at - 1]]),
        ([frame], [_fading_actions(record)[at]]),
    ):
        without, given = (moment(residuals(y[at], *x)) for x in (known, known + added))
        found.append(leading(without, given, _FLOOR)[1][:, :count])
    return standardising(changes[at], axes @ np.hstack(found))


class _Rows:
    """What the regressions read at each row: its frame, and the step that led to it."""

    def __init__(self, params: Params, positions: np.ndarray, record: Recording) -> None:
        self.frame = basis(positions, params["centres"])
        self.measured = affine(_changes(positions, params["centres"]), params["measures"])
        step = [self.measured, record.actions]
        self._behind = np.hstack([*step, np.roll(positions, 1, 0)])
        self._ahead = np.hstack([*step, positions])

    def window(self, at: np.ndarray, behind: int, ahead: int = 0) -> np.ndarray:
        """The frame, the steps before it from the last one back, and the steps after it."""
        earlier = [self._behind[at - lag] for lag in range(behind)]
        later = [self._ahead[at + lead + 1] for lead in range(ahead)]
        return np.hstack([self.frame[at], *earlier, *later])


def _future(
    rows: _Rows, positions: np.ndarray, record: Recording, frames: int, horizon: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with room for a window, what follows each, and the actions that bring that about."""
    at, leads = record.ends(frames - 1 + horizon) - horizon, np.arange(1, horizon + 1)
    means = rows.measured[at[:, None] + leads].cumsum(1) / leads[:, None]
    following = np.concatenate([means, positions[at[:, None] + leads]], -1).reshape(len(at), -1)
    return at, following, record.leading_to(at + horizon, horizon)


def _needs_past(positions: np.ndarray, record: Recording) -> bool:
    """Earlier frames also stand in for a fit that is too smooth, so this one is finer."""
    frame = fine_basis(positions, np.random.default_rng(0))
    lags = _LAGS if record.has_windows(2 * _LAGS) else 1
    for steps in (n for n in _LEADS if n == 1 or record.has_windows(n + lags)):
        start = (at := record.ends(steps + lags)) - steps
        known = frame[start], record.leading_to(at, steps), record.pushes(at, steps, positions)
        past = [record.leading_to(start, lags), *(positions[start - n - 1] for n in range(lags))]
        change = positions[at] - positions[start]
        without, given = (
            moment(residuals(change, *known, *more, held=record.held[at])) for more in ([], past)
        )
        if leading(without - given, moment(change), _FLOOR)[0][0] > _LEAST_FROM_PAST:
            return True
    return False


def _predictions(rows: _Rows, positions: np.ndarray, record: Recording) -> tuple[int, np.ndarray]:
    """The frames that held-out steps call for, and weights from such a window to the candidates."""
    choices = [n for n in _FRAMES if n <= 2 or record.has_windows(2 * n)]
    horizon = max(n for n in range(1, _HORIZON + 1) if n == 1 or record.has_windows(2 * n))
    horizon = min(horizon, choices[-1] + 1) if len(choices) > 2 else 1
    at, following, actions = _future(rows, positions, record, choices[-1], horizon)
    errors = [
        residuals(following, rows.window(at, n - 1), actions, held=record.held[at]) for n in choices
    ]
    nats = np.log(np.abs(errors).mean(1) + 1e-9).mean(1)
    frames = choices[np.argmax(nats < nats.min() + _LEAST_GAIN)]

    at, following, actions = _future(rows, positions, record, frames, horizon)
    window = rows.window(at, frames - 1)
    without, given = (moment(residuals(following, x, actions)) for x in (rows.frame[at], window))
    ratios, directions = leading(without, given, _FLOOR * without.diagonal().mean() + 1e-12)
    directions = directions[:, ratios > _LEAST_RATIO][:, :_MOST_CANDIDATES]
    weights = regress(np.hstack([window, actions]), following @ directions)[1:][: window.shape[1]]
    # A prediction also holds the forces at this frame. What the motion around it does not explain
    # is taken out.
    size, around = rows.frame.shape[1], rows.measured[at + 1] + (frames > 1) * rows.measured[at]
    forces = regress(np.hstack([rows.frame[at], around]), window @ weights, _FLOOR)
    weights[:size] -= forces[1 : 1 + size]
    return frames, weights


def _choose(
    candidates: np.ndarray,
    unpredicted: np.ndarray,
    positions: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Directions of the candidates, one at a time, none a function of the state before it."""
    total, found = moment(candidates), np.zeros((candidates.shape[1], 0))
    freedoms = min(round(intrinsic_dimension(positions)), positions.shape[1])
    local = basis(positions, centres_of(positions, rng, _FEW_CENTRES))
    while found.shape[1] < min(_MOST_VELOCITIES, candidates.shape[1]):
        state = np.hstack([positions, velocities := candidates @ found])
        squares = products(products(velocities, velocities[:, :2]), local[:, : positions.shape[1]])
        known = np.hstack(
            [basis(state, centres_of(state, rng)), products(velocities, local), squares]
        )
        new = (
            moment(candidates - affine(known, regress(known, candidates, _LIGHT)))
            - _ALWAYS_NEW * total
        )
        ratios, directions = leading(new, unpredicted + _ALWAYS_UNPREDICTED * total, 0.01)
        if ratios[0] < (_EXPECTED if found.shape[1] < freedoms else _UNEXPECTED):
            break
        best = directions[:, 0]
        found = np.column_stack([found, best / np.sqrt(best @ total @ best)])
    return found


def fit(positions: np.ndarray, record: Recording, rng: np.random.Generator) -> Params:
    """What `estimate` needs. With no velocity, `frames` is 1."""
    params: Params = {"centres": centres_of(positions, rng)}
    params["measures"] = _measures(positions, params["centres"], record)
    rows = _Rows(params, positions, record)
    frames, weights = 1, np.zeros((rows.frame.shape[1], 0))
    if positions.size and _needs_past(positions, record):
        frames, weights = _predictions(rows, positions, record)
    if weights.size:
        at = record.ends(frames)
        before, after = (rows.window(each, frames - 1) @ weights for each in (at - 1, at))
        errors = residuals(after, before, rows.frame[at - 1], record.actions[at])
        weights = weights @ _choose(after - after.mean(0), moment(errors), positions[at], rng)
    frames = frames if weights.size else 1
    around = rows.window(record.ends(2 * frames - 2) - (frames - 1), frames - 1, frames - 1)
    own = rows.window(record.ends(frames - 1), frames - 1)
    return params | {
        "frames": np.array(frames),
        "weights": standardising(own, weights[: own.shape[1]]),
        "mean": around.mean(0),
        "covariance": moment(around - around.mean(0)),
    }


def estimate(params: Params, positions: np.ndarray, record: Recording) -> np.ndarray:
    """[row, velocity], from a window of frames that ends at the row.

    An episode's first rows take the frames that they lack from after them. Their velocities are
    the best linear estimates of what a full window would have given.
    """
    rows, reach = _Rows(params, positions, record), int(params["frames"]) - 1
    weights, mean, covariance = params["weights"], params["mean"], params["covariance"]
    size, width = len(weights) - 1, (len(mean) - rows.frame.shape[1]) // max(2 * reach, 1)
    behind = places_in(record.episodes).clip(max=reach)
    left = np.searchsorted(record.episodes, record.episodes, "right") - 1 - np.arange(len(behind))
    ahead = np.minimum(reach - behind, left)
    found = np.zeros((len(positions), weights.shape[1]))
    for back, on in np.unique(np.c_[behind, ahead], axis=0):
        at = np.flatnonzero((behind == back) & (ahead == on))
        window = rows.window(at, back, on)
        if back < reach:
            seen = np.r_[: size - width * (reach - back), size : size + width * on]
            gram = covariance[np.ix_(seen, seen)] + _FLOOR * np.eye(len(seen))
            gains = np.linalg.solve(gram, covariance[seen, :size] @ weights[1:])
            found[at] = affine(mean[:size], weights) + (window - mean[seen]) @ gains
        else:
            found[at] = affine(window, weights)
    return found
