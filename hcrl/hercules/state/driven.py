"""Which part of a state the actions drive, directly or through other parts.

As in a controllability staircase, directions are set aside until those that are left predict
themselves as well as the actions and the whole state do.
"""

import numpy as np
from scipy import linalg

from hcrl.hercules.state.recording import Recording
from hcrl.hercules.state.regression import basis, centres_of, leading, moment, products, residuals

_HORIZONS = 2, 8, 32
# Over fewer held-out windows that do not overlap, chance looks like an effect.
_FEWEST_WINDOWS = 30
# The share of a direction's prediction error that the actions must explain, and that the rest of
# the state must. Errors below the floors, as shares of its variance, count as the encoder's.
BY_ACTIONS, ACTION_FLOOR = 0.1, 0.002
_BY_STATE, _STATE_FLOOR = 0.12, 0.15


def _whitening(x: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(moment(x - x.mean(0)))
    return np.asarray(axes / np.sqrt(variances + 1e-9))


def _horizons(record: Recording) -> list[int]:
    def is_measurable(steps: int) -> bool:
        windows = record.held[record.ends(steps)].sum() / steps
        return record.has_windows(steps) and windows >= _FEWEST_WINDOWS

    return [_HORIZONS[0], *filter(is_measurable, _HORIZONS[1:])]


def action_share(state: np.ndarray, record: Recording, rng: np.random.Generator) -> float:
    """The most that the actions, added linearly, explain of what the state leaves of its future."""
    if not (state.size and record.actions.size):
        return 0.0
    white, own, shares = state @ _whitening(state), basis(state, centres_of(state, rng)), []
    for steps in _horizons(record):
        at = record.ends(steps)
        without, given = (
            moment(residuals(white[at], own[at - steps], *more, held=record.held[at]))
            for more in ([], [record.leading_to(at, steps)])
        )
        shares.append(leading(without - given, without, ACTION_FLOOR)[0][0])
    return float(max(shares))


def undriven(
    parts: list[np.ndarray], record: Recording, rng: np.random.Generator
) -> list[np.ndarray]:
    """For the positions and for the velocities, the directions that no action reaches."""
    state, found = np.hstack(parts), [_whitening(part) for part in parts]
    everything = np.hstack([basis(state, centres_of(state, rng)), products(*parts)])
    while (rest := state @ linalg.block_diag(*found)).size:
        own, kept = basis(rest, centres_of(rest, rng)), found
        for steps in _horizons(record):
            at = record.ends(steps)
            actions, pushes = record.leading_to(at, steps), record.pushes(at, steps, state)
            for added, least, floor in (
                ([actions, pushes], BY_ACTIONS, ACTION_FLOOR),
                ([actions, pushes, everything[at - steps]], _BY_STATE, _STATE_FLOOR),
            ):
                without, given = (
                    residuals(state[at], own[at - steps], *more, held=record.held[at])
                    for more in ([], added)
                )
                errors = (
                    np.hsplit(e, np.cumsum([len(f) for f in found])[:-1]) for e in (without, given)
                )
                kept = [
                    _unmoved(each, before, after, least, floor)
                    for each, before, after in zip(kept, *errors, strict=True)
                ]
        if sum(each.size for each in kept) == sum(each.size for each in found):
            break
        found = kept
    return found


def _unmoved(
    directions: np.ndarray, without: np.ndarray, given: np.ndarray, least: float, floor: float
) -> np.ndarray:
    """The part of `directions` in which the errors `given` more are hardly less than `without`."""
    if not directions.size:
        return directions
    before, after = moment(without @ directions), moment(given @ directions)
    shares, turns = leading(before - after, before, floor)
    return np.asarray(directions @ np.linalg.qr(turns[:, shares < least])[0])


def split(part: np.ndarray, undriven: np.ndarray) -> np.ndarray:
    """Directions of a part: those that are uncorrelated with its `undriven` ones, then those."""
    if not undriven.size:
        return np.eye(part.shape[1])
    driven = linalg.null_space(undriven.T @ moment(part - part.mean(0)))
    return np.hstack([driven, undriven])
