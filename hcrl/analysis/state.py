"""Whether a state that was found from actions is complete, with no ground truth.

A complete state shows in the observations, and with the actions it tells how they will change.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.analysis.verdict import Diagnosis, Finding, left_out
from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.names import listed
from hcrl.hercules.growing import FEWEST_WINDOWS, has_windows
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.outcome import usable
from hcrl.hercules.state import driven, positions
from hcrl.hercules.state.estimator import unpadded
from hcrl.hercules.state.recording import Recording, recording
from hcrl.hercules.state.regression import (
    basis,
    centres_of,
    fine_basis,
    leading,
    moment,
    products,
    residuals,
)

_HORIZONS = 1, 2, 4, 8, 16, 32
# A position is followed until it has changed by this share of its variance. A change below the
# floor counts as none.
_CLEAR_CHANGE, _FLOOR = 0.25, 0.1
_LEAST_PREDICTED, _MOST_MISSED, _LEAST_AGREEMENT = 0.85, 0.25, 0.7
_MOST_FROM_SPARES = 0.02
_FAULTS = {
    "lost": (
        "may lack variables: the state leaves {missed:.0%} of what lasts in the observations "
        "unexplained. Fit again with more level.steps, or on a longer recording."
    ),
    "not_driven": (
        "does not respond to these actions. Check that row t's action produced row t, and that the "
        "actions vary for reasons of their own."
    ),
    "unpredictable": (
        "may be incomplete: the state and the actions predict only {predicted:.0%} of how it "
        "moves. Either a part such as a velocity is found badly, or its motion is noisy or too "
        "irregular to check, which cannot be told apart. Record more, faster or in finer detail."
    ),
    "seeds_disagree": "is found by no other seed: the closest explains {agreement:.0%} of it.",
}


class StateMeasures(NamedTuple):
    """One block in the best seed. The manual explains each figure."""

    name: str
    ok: bool
    latents: int
    action_share: float
    predicted: float
    agreement: float
    missed: float


class StateDiagnosis(Diagnosis):
    @property
    def verdict(self) -> str:
        if not self.ok:
            return super().verdict
        return (
            f"Trust seed {self.best_seed} on {listed([each.name for each in self.variables])}: "
            "with the actions, the state predicts what follows. The variables within a block are "
            "not told apart."
        )


def diagnose_state(run: Run, data: Sequences) -> Diagnosis:
    """For level 1, of the kind `STATE`."""
    own = usable(run, 1)
    level, latents = own.levels[0], own.codes(data).astype(float)
    if not has_windows(data, level.kind):
        raise InputError(
            f"{data.source} is too short to check a state on. Give {FEWEST_WINDOWS} steps or more, "
            "in episodes of at least three rows."
        )
    values = positions.readings(data.observations)
    values = values * positions.reading_scales(values, len(data.observation_names))
    # Velocities are estimated with the actions' help, so they would respond even to wrong ones.
    steady = np.tile(np.mean(np.asarray(data.actions), 0), (len(data), 1))
    blind = own.codes(replace(data, actions=steady)).astype(float)
    measured = [list(_measures(own, i, latents, z, values, data)) for i, z in enumerate(blind)]
    scores = [float(np.mean([m.predicted - m.missed for m in each])) for each in measured]
    best = int(np.argmax(scores))
    findings = [finding for each in measured[best] for finding in _on_a_block(each)]
    failed = [each.variable for each in findings if each.serious]
    by_seed = dict(zip(own.seeds, scores, strict=True))
    return StateDiagnosis(
        level=1,
        seeds=run.seeds,
        scores=tuple(by_seed.get(seed, np.nan) for seed in run.seeds),
        best_seed=own.seeds[best],
        variables=tuple(each._replace(ok=each.name not in failed) for each in measured[best]),
        findings=(*findings, *left_out(run, own)),
        warnings=tuple(data.warnings),
    )


def _measures(
    run: Run, seed: int, latents: np.ndarray, blind: np.ndarray, values: np.ndarray, data: Sequences
) -> Iterator[StateMeasures]:
    level, rng = run.levels[0], np.random.default_rng(0)
    params = unpadded(level.params_of(seed))
    record = recording(level.actions_in(data), params["knots"], np.asarray(data.episodes))
    moves = params["is_velocity"]
    state, block = latents[seed][:, : len(moves)], level.assignment[seed][: len(moves)]
    where = state[:, ~moves]
    known = np.hstack([fine_basis(state, rng), products(where, state[:, moves])])
    predicted = np.array([_predicted(each, state, known, record) for each in where.T])
    missed = _lasting_share(residuals(values, basis(where, centres_of(where, rng))), values, record)
    is_spare = _is_spare(where, predicted, values, record)
    for index in np.unique(block):
        own, unaided = state[:, block == index], blind[:, np.flatnonzero(block == index)]
        others = [z[:, a == index] for z, a in zip(latents, level.assignment, strict=True)]
        agreed = [_explained(own, z, rng) for other, z in enumerate(others) if other != seed]
        is_own = block[~moves] == index
        shares = predicted[is_own & ~is_spare if (is_own & ~is_spare).any() else is_own]
        yield StateMeasures(
            name=level.names[index],
            ok=True,
            latents=own.shape[1],
            action_share=_action_share(unaided, record),
            predicted=float(shares.min().clip(0, 1)) if shares.size else 0.0,
            agreement=max(agreed, default=np.nan),
            missed=missed,
        )


def _action_share(block: np.ndarray, record: Recording) -> float:
    """Of what a block leaves of its future. Earlier actions count, as they show only slowly."""
    z, shares = block / (block.std(0) + 1e-9), [0.0]
    known = fine_basis(z, np.random.default_rng(0))
    for steps in (n for n in _HORIZONS[:3] if n == 1 or record.has_windows(2 * n)):
        at = record.ends(2 * steps)
        without, given = (
            moment(residuals(z[at], known[at - steps], *more, held=record.held[at]))
            for more in ([], [record.leading_to(at, 2 * steps)])
        )
        shares.append(leading(without - given, without, driven.ACTION_FLOOR)[0][0])
    return float(max(shares))


def _predicted(
    position: np.ndarray, state: np.ndarray, known: np.ndarray, record: Recording
) -> float:
    """The share of its change, beyond the actions' own effect, that the state predicts.

    The error of the first step is mostly the noise of reading the position, which does not grow.
    It is taken out of a longer change, and counts against the position's whole variance.
    """
    for steps in (n for n in _HORIZONS if n == 1 or record.has_windows(n)):
        start = (at := record.ends(steps)) - steps
        if (position[at] - position[start]).var() > _CLEAR_CHANGE:
            break

    def errors(lead: int) -> np.ndarray:
        """Without the state, and with it."""
        change = (position[start + lead] - position[start])[:, None]
        actions = record.leading_to(start + lead, lead)
        given = [known[start], record.pushes(start + lead, lead, state)]
        left = [residuals(change, actions, *more, held=record.held[at]) for more in ([], given)]
        return np.square(left).mean((1, 2))

    first = errors(1) if steps > 1 else np.zeros(2)
    without, given = errors(steps) - first
    return float(1 - max(given / (max(without, 0) + _FLOOR), first[1]))


def _is_spare(
    where: np.ndarray, predicted: np.ndarray, values: np.ndarray, record: Recording
) -> np.ndarray:
    """The worst predicted positions, as far as the others show the observations without them.

    Such a latent may follow where an edge falls between pixels.
    """

    def missed(kept: np.ndarray) -> float:
        shown = fine_basis(where[:, kept], np.random.default_rng(0))
        return _lasting_share(residuals(values, shown), values, record)

    order, count = np.argsort(predicted), 0
    most = missed(order) + _MOST_FROM_SPARES
    while count + 1 < len(order) and missed(order[count + 1 :]) < most:
        count += 1
    return np.isin(np.arange(len(order)), order[:count])


def _lasting_share(left: np.ndarray, values: np.ndarray, record: Recording) -> float:
    """Of what persists from one row to the next, so that noise does not count."""
    at, centred = record.ends(1), values - values.mean(0)
    part, whole = ((x[at] * x[at - 1]).sum() for x in (left, centred))
    return float(np.clip(part / whole, 0, 1)) if whole > 0 else 1.0


def _explained(values: np.ndarray, by: np.ndarray, rng: np.random.Generator) -> float:
    left = residuals(values, basis(by, centres_of(by, rng)))
    return float(1 - left.var(0).sum() / (values.var(0).sum() + 1e-9))


def _on_a_block(block: StateMeasures) -> Iterator[Finding]:
    """The first thing that is wrong with it, since the later ones would follow from that."""
    faults = {
        "lost": block.missed > _MOST_MISSED,
        "not_driven": block.name == "driven" and block.action_share < driven.BY_ACTIONS,
        "unpredictable": block.predicted < _LEAST_PREDICTED,
        "seeds_disagree": block.agreement < _LEAST_AGREEMENT,
    }
    for code in [code for code, applies in faults.items() if applies][:1]:
        text = f"{block.name} {_FAULTS[code].format(**block._asdict())}"
        yield Finding(code, block.name, text, code != "seeds_disagree")
