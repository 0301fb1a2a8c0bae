"""`predict` on a structural model, its scores on other data, and the verdict on its training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.io.sampling import LONG_PAUSE
from hcrl.data.names import listed
from hcrl.hercules.inputs import Data
from hcrl.runs.scores import Scores
from hcrl.structural.explanation import extrapolation_notes
from hcrl.structural.free_run import Forecast, Stretch, forecast
from hcrl.structural.mechanism import ALONE
from hcrl.structural.model import Bridge, StructuralModel
from hcrl.structural.series import Series, with_skipped

# An error must be below this share of another to count as smaller.
_BETTER, _MOST_GIVEN, _APART = 0.95, 32, 0.1


@dataclass(frozen=True, eq=False)
class Prediction:
    """What `predict` returns.

    Attributes:
        mean: the episodes, with their later observations predicted.
        low, high: [row, sensor]; the ends of a 90% interval for each value, with the model's own
            error. None for images.
        is_predicted: [row]; false on the rows that were given.
    """

    mean: Sequences
    low: np.ndarray | None
    high: np.ndarray | None
    is_predicted: np.ndarray
    seed: int
    warnings: tuple[str, ...]


def predict(run: StructuralModel, data: Data, after: int, seed: int | None = None) -> Prediction:
    """`hcrl.predict` documents the arguments."""
    if not isinstance(after, Integral) or after < 1:
        raise InputError(
            f"--after is {after!r}. Give the number of rows that are known: 1 or more."
        )
    if run.calibration is None:
        raise InputError(
            "This bridge has no model of its noise. Repeat `hcrl dynamics` into a new folder."
        )
    seed, data = run.usable(seed), run.read(data, after)
    frames, recordings = data.places()[1], data.recordings()
    starts, later = np.flatnonzero(np.diff(recordings, prepend=-1)), frames >= after
    if not later.any():
        raise InputError(
            f"No episode of {data.source} has more than {after} rows. Add rows with the actions to "
            "come, or lower --after."
        )
    if later[starts].any():
        raise InputError(
            f"An episode of {data.source} has no whole row among its first {after}. Raise --after."
        )
    last = np.maximum.accumulate(np.where(later, 0, np.arange(len(data))))
    targets = None if data.targets is None else data.targets & ~later[:, None]
    unknown: dict[str, Any] = {"factors": None, "factor_names": (), "factor_kinds": ()}
    known = replace(data, observations=data.observations[last], targets=targets, **unknown)
    series, stops = run.series(known), np.r_[starts[1:], len(data)]
    series = replace(series, flags=series.flags & ~later[:, None])
    whole, _, real = with_skipped(series, data)
    _check_pauses(series, np.diff(real) - 1, later, frames)
    _check_copies(run, series)
    ends = real[starts], real[last[stops - 1]] + 1, real[stops - 1] + 1
    values, draws = run.standardised(whole.values), run.draws[run.seeds.index(seed)]
    found = forecast(run.weights_of(seed), run.wiring, draws, whole, values, [*map(Stretch, *ends)])
    found = Forecast(*(each[real] for each in found))
    is_free = later[:, None] & (run.wiring.equation[ALONE] >= 0)
    change = (found.mean * run.columns.scale + run.columns.mean - series.values) * is_free
    widths = run.calibration.width_at(found.ahead) * run.columns.scale * is_free
    bounds = run.bounds(known, change, found.below * widths, found.above * widths)
    notes = [*series.warnings, *run.warnings]
    notes += extrapolation_notes(run, series.values + change, later[:, None], frames)
    if run.calibration.is_slow.any() and found.ahead.max() > 2 * run.calibration.steps:
        slow = np.unique(run.columns.owner[run.calibration.is_slow])
        notes.append(
            f"The log was too short to check {listed(run.names[i] for i in slow)} more than "
            f"{run.calibration.steps:.0f} rows ahead. Beyond that the intervals are widened by "
            "rule, and may still be too narrow. Train on a longer log."
        )
    if data.targets is not None and data.targets[later].any():
        notes.append(
            f"{data.source}: the values of later overrides are not read, so they are left out."
        )
    mean = replace(known, observations=run.observed(known, change), targets=data.targets)
    return Prediction(mean, bounds and bounds[0], bounds and bounds[1], later, seed, tuple(notes))


def _check_pauses(
    series: Series, skipped: np.ndarray, later: np.ndarray, frames: np.ndarray
) -> None:
    """Refuse to run through a long pause in which an action changed, at a time that is unknown."""
    changes = np.diff(series.values[:, series.is_action[series.owner]], axis=0).any(1)
    for row in np.flatnonzero((skipped > LONG_PAUSE) & changes & later[1:])[:1]:
        raise InputError(
            f"{series.source} skips {skipped[row]} samples after row {frames[row]} of an episode, "
            "and its actions change meanwhile. Add those rows with their actions, or begin a new "
            "episode there, with a column `episode` or another file."
        )


def _check_copies(run: StructuralModel, series: Series) -> None:
    """Refuse actions that part ways, if they moved as one in training."""
    for each in run.derived:
        own = [each.column, *each.parts]
        gaps = series.values[:, own] @ np.r_[1, np.negative(each.weights)] - each.offset
        if series.is_action[own].all() and np.abs(gaps).max() > _APART * run.columns.scale[own[0]]:
            raise InputError(
                f"In the training data {series.names[own[0]]} follows from "
                f"{listed(series.names[i] for i in each.parts)}, and in {series.source} it does "
                "not. Their effects cannot be told apart. Train on a log in which they differ."
            )


def evaluate(run: StructuralModel, test: Data) -> Scores:
    """The root mean square error of a free run through each episode, and the coverage."""
    data = run.read(test)
    after = int(np.clip(np.median(np.bincount(data.recordings())) // 10, 1, _MOST_GIVEN))
    answers = [predict(run, data, after * (data.reading.stride or 1), seed) for seed in run.seeds]
    later, truth = answers[0].is_predicted, data.observations
    last = np.maximum.accumulate(np.where(later, 0, np.arange(len(data))))
    is_free = run.wiring.equation[ALONE, : len(run.names)] >= 0

    def errors(values: np.ndarray) -> dict[str, float]:
        found = np.sqrt(np.square(values - truth)[later].mean(0))
        return {
            f"rmse {name}": float(x)
            for name, x, own in zip(run.names, found, is_free, strict=True)
            if own
        }

    each = [errors(answer.mean.observations) for answer in answers]
    covered = (((a.low <= truth) & (truth <= a.high))[later][:, is_free].mean() for a in answers)
    return {
        "test": data.source,
        "seeds": list(run.seeds),
        "after": after,
        **{key: [own[key] for own in each] for key in each[0]},
        "coverage": list(map(float, covered)),
        "trivial": {"persistence": errors(truth[last])},
        "warnings": list(answers[0].warnings),
    }


def per_seed(scores: Scores) -> dict[str, list[float]]:
    return {key: own for key, own in scores.items() if key.startswith(("rmse ", "coverage"))}


def held_out_errors(run: StructuralModel) -> dict[str, list[float]]:
    """For each variable: the model's, persistence's and a linear model's, in its own unit."""
    if run.calibration is None:
        return {}
    squares, owner = np.square(run.calibration.errors * run.columns.scale), run.columns.owner
    return {
        run.names[i]: np.sqrt(squares[:, owner == i].mean(1)).tolist()
        for i in np.unique(owner[run.wiring.equation[ALONE] >= 0])
    }


def verdict(run: StructuralModel) -> Iterator[str]:
    """How the held-out free runs compare with the baselines', in words."""
    if not (errors := held_out_errors(run)):
        return
    model, persistence, linear = np.array(list(errors.values())).T + 1e-12
    ratios = np.mean(model / persistence), np.mean(model / linear)
    if ratios[0] > _BETTER:
        yield "The model is no better than persistence: do not rely on its predictions."
    elif ratios[1] > _BETTER:
        yield (
            f"The model is no better than a linear one ({ratios[1]:.0%} of its error), and has "
            f"{ratios[0]:.0%} of the error of persistence."
        )
    else:
        yield (
            f"The model has {ratios[0]:.0%} of the error of persistence, and {ratios[1]:.0%} of a "
            "linear model's."
        )
    names = np.array(list(errors))
    if ratios[0] <= _BETTER and (weak := model > _BETTER * persistence).any():
        yield f"For {listed(names[weak])} it is no better than persistence."
    if (worse := _BETTER**2 * model > linear).any():
        yield f"For {listed(names[worse])} a linear model does better."
    if isinstance(run, Bridge):
        yield "Learned variables are measured in their own deviations."
