"""`predict` on entities, the error of its free runs, and the verdict on a run's training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import held, pieces
from hcrl.dcnet import intervals
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.scenes.encoding import columns_of

R = TypeVar("R", bound=EntityRun)
IN_SAMPLE = (
    "There was too little data to hold any out, so the errors and the intervals are those of the "
    "training data, and too small. Give ten episodes or more."
)
MODEL, STEADY, STILL, UNTRAINED = "model", "constant velocity", "nothing changes", "untrained"
_FEWEST = 10
_GIVEN, _AHEAD, _MOST_STATES, _BETTER = 10, 20, 20_000, 0.95


@dataclass(frozen=True, eq=False)
class Forecast:
    """What `predict` returns for entities.

    Attributes:
        mean: the episodes, with their later states predicted.
        low, high: like it; the ends of a 90% interval that includes the model's own error.
        is_predicted: [episode, step, entity]; false where a state was given, or there is none.
    """

    mean: Trajectories
    low: Trajectories
    high: Trajectories
    is_predicted: np.ndarray
    seed: int
    warnings: tuple[str, ...]


def predict(
    run: EntityRun, data: Trajectories | Location, after: int, seed: int | None = None
) -> Forecast:
    """`hcrl.predict` documents the arguments."""
    if not isinstance(after, Integral) or after < 1:
        raise InputError(
            f"--after is {after!r}. Give the number of steps that are known: 1 or more."
        )
    if after < 2 and run.roles["positions"] and not run.roles["rates"]:
        raise InputError("One step does not show a velocity. Raise --after to 2 or more.")
    seed, data = run.usable(seed), run.read(data, after)
    runs = [intervals.run_from(run, part, after, seed) for part in data.parts]
    if not any(each.ahead.any() for each in runs):
        raise InputError(
            f"No entity of {data.source} is there both within the first {after} steps of an "
            "episode and later. Add rows for the steps to come, or lower --after."
        )
    widths, notes = intervals.calibrated(run, after, seed), run.notes_on(data)
    means, deviations, late = [], [], 0
    for part, own in zip(data.parts, runs, strict=True):
        means.append(replace(part, states=own.states, graphs=None))
        deviations.append(
            replace(part, states=widths.of(run, own, part) / intervals.NORMAL_QUANTILE)
        )
        listed = part.present if part.rows is None else part.rows >= 0
        late += int((listed.any(1) & ~means[-1].present.any(1)).sum())
    if late:
        notes.append(f"{late} entities first appear after step {after}, and are left out.")
    if (count := (learnt := run.held_out or run.examples).extents[:, 1].sum()) < _FEWEST:
        notes.append(f"The intervals rest on {count} track(s) alone. Train on more episodes.")
    if data.extents[:, 1].max() > 2 * (size := learnt.extents[:, 1].max()):
        notes.append(f"The intervals were checked on scenes of up to {size} entities only.")
    if (furthest := max(each.ahead.max() for each in runs)) > 2 * len(widths.usual):
        notes.append(
            f"The intervals were checked up to {len(widths.usual) - 1} steps ahead. Up to "
            f"{furthest} they are widened by rule, and may be too narrow."
        )
    mean, spread = data.with_parts(means), data.with_parts(deviations)
    low, high = (intervals.shifted(mean, spread, sign) for sign in (-1, 1))
    return Forecast(
        mean, low, high, data.merged([each.ahead > 0 for each in runs]), seed, tuple(notes)
    )


def trial(data: Trajectories) -> tuple[Trajectories, int]:
    """Short stretches to judge free runs on, and how many steps of each are given."""
    length = int(np.clip(np.median(data.extents[:, 0]), 2, _GIVEN + _AHEAD))
    return pieces(data, length, _GIVEN, _MOST_STATES), max(length // 3, min(2, length - 1))


def _distance(run: EntityRun, states: np.ndarray, data: Trajectories, counts: np.ndarray) -> float:
    """The mean over `counts`, between positions; without a space, between all that changes."""
    columns = columns_of(run.roles["positions"] or run.changing, data.features)
    gaps = np.nan_to_num(run.difference(states, data)[..., columns][counts & data.present])
    return float(np.linalg.norm(gaps, axis=-1).mean()) if len(gaps) else np.nan


def rollout_error(run: EntityRun, data: Trajectories, after: int, seed: int) -> float:
    found = intervals.run_from(run, data, after, seed)
    return _distance(run, found.states, data, found.ahead > 0)


def trivial_errors(run: EntityRun, data: Trajectories, after: int) -> dict[str, float]:
    """Constant velocity is that of the last two given steps."""
    given = held(data.states[:, :after])
    ahead = (np.arange(data.states.shape[1]) - after + 1)[:, None, None]
    counts = (ahead[..., 0] > 0) & ~np.isnan(given[:, -1:]).all(-1)
    rate = np.nan_to_num(given[:, -1:] - given[:, -2:][:, :1])
    return {
        name: _distance(run, given[:, -1:] + ahead * own, data, counts)
        for name, own in ((STEADY, rate), (STILL, 0 * rate))
    }


def with_errors(run: R, untrained: EntityRun) -> R:
    """`run` with the held-out errors of its best seed, and of its baselines."""
    if run.has_diverged.all():
        return run
    data, after = trial(run.held_out or run.examples)
    errors = {
        MODEL: rollout_error(run, data, after, run.best_seed),
        **trivial_errors(run, data, after),
    }
    errors[UNTRAINED] = rollout_error(untrained, data, after, untrained.seeds[0])
    return replace(run, errors=errors) if np.isfinite(errors[MODEL]) else run  # type: ignore[type-var]


def verdict(run: EntityRun) -> Iterator[str]:
    """How the held-out free runs compare with the baselines', in words."""
    if not run.errors:
        return
    data, after = trial(run.held_out or run.examples)
    ahead = data.states.shape[1] - after
    where = "in-sample" if IN_SAMPLE in run.warnings else "held-out"
    yield f"\nMean error of {where} free runs of {ahead} steps, given {after}:"
    yield from (f"  {name:<19}{error:.4g}" for name, error in run.errors.items())
    best = min(STEADY, STILL, key=run.errors.__getitem__)
    if (ratio := run.errors[MODEL] / (run.errors[best] + 1e-300)) > _BETTER:
        yield f'The model is no better than "{best}": do not rely on its predictions.'
    else:
        yield f'The model has {ratio:.1%} of the error of "{best}".'


def rollout_scores(run: EntityRun, test: Trajectories) -> dict[str, Any]:
    """By seed, the error of free runs and their intervals' coverage; and the trivial errors."""
    (data, after), errors, covered = trial(test), [], []
    columns = columns_of(run.changing, data.features)
    for seed in run.seeds:
        found = intervals.run_from(run, data, after, seed)
        widths = intervals.calibrated(run, after, seed).of(run, found, data)
        counts = (found.ahead > 0) & data.present
        missed = np.abs(run.difference(found.states, data))[..., columns][counts]
        is_within = (missed <= widths[..., columns][counts] + 1e-12)[np.isfinite(missed)]
        errors.append(_distance(run, found.states, data, counts))
        covered.append(float(is_within.mean()) if is_within.size else np.nan)
    trivial = {
        name: {"rollout_error": error} for name, error in trivial_errors(run, data, after).items()
    }
    return {"rollout_error": errors, "rollout_coverage": covered, "trivial": trivial}
