"""Survey the bodies, train every seed, and keep the simplest stage that predicts as well as any."""

from dataclasses import replace

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import pieces
from hcrl.dcnet import forecasts
from hcrl.dcnet.entity_run import NOTHING_LEARNT
from hcrl.dcnet.fitting import split
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics import smoothing, training
from hcrl.mechanics.abduction import abduct
from hcrl.mechanics.answers import drive_of
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.motion import as_tracks, encode
from hcrl.mechanics.run import Mechanics
from hcrl.mechanics.survey import survey
from hcrl.training.monitor import Monitor

# A later stage must have less than this share of an earlier one's error, and gain this much of the
# error of constant velocity.
_BETTER, _NOTICEABLE = 0.93, 0.002
_LENGTHS, _PIECES, _MOST_STATES = (32, 128), 20, 1_000_000


def cut_and_split(data: Trajectories) -> tuple[Trajectories, Trajectories]:
    """Pieces to train on, and pieces kept aside: whole episodes or, of few, every fifth piece."""
    lengths = data.extents[:, 0]
    length = max(
        int(min(np.quantile(lengths, 0.9), np.clip(lengths.sum() / _PIECES, *_LENGTHS))), 2
    )
    if len(data) >= 10:
        learnt, kept = split(data)
        return pieces(learnt, length, length, _MOST_STATES), forecasts.held_out_of(kept)
    every = pieces(data, length, length, _MOST_STATES)
    is_kept = np.arange(len(every)) % 5 == min(len(every), 5) - 1
    return every.take(~is_kept) if len(every) > 1 else every, every.take(is_kept)


def train(
    data: Trajectories,
    kept: Trajectories,
    layout: Layout,
    config: ConfigDict,
    seeds: tuple[int, ...],
    monitor: Monitor,
) -> Mechanics:
    """`data` and `kept` are what `cut_and_split` gave."""
    model, motion = survey(data, layout, config)
    bodies, _ = abduct(model, motion)
    result = training.train_seeds(model, motion, bodies, seeds, monitor.stage("mechanics"))
    first = jax.tree.map(
        lambda *each: np.stack(each),
        *(training.first_params(model, bodies, seed) for seed in seeds),
    )
    stages = jax.tree.map(
        lambda a, b: np.concatenate([a[:, None], b], 1), first, result.state.stages
    )
    names, nothing = (forecasts.UNTRAINED, *training.STAGES), np.zeros(len(seeds))
    run = Mechanics(
        seeds, model, pick(stages, np.s_[:, 1]), result.history, result.diverged, nothing, (), kept
    )
    if not layout.rates:
        model.constants["residual_floor"] = _residual_floor(run, data.take(slice(30)))
    trial, after = forecasts.trial(kept)
    trivial = forecasts.trivial_errors(run, trial, after)

    def error(seed: int, stage: int) -> float:
        own = replace(run, params=pick(stages, np.s_[:, stage]))
        return np.nan_to_num(forecasts.rollout_error(own, trial, after, seed), nan=np.inf)

    untrained = error(seeds[0], 0)
    errors = np.array(
        [[untrained, *(error(seed, k) for k in range(1, len(names)))] for seed in seeds]
    )
    slack = _NOTICEABLE * np.nan_to_num(trivial[forecasts.STEADY])
    chosen = (_BETTER * errors - slack <= errors.min(1, keepdims=True)).argmax(1)
    chosen = np.where((chosen == 0) & (errors[:, 1] < errors[:, 0]), 1, chosen)
    place = np.arange(len(seeds)), chosen
    run = replace(
        run,
        params=pick(stages, place),
        validation=errors[place],
        stages=tuple(names[k] for k in chosen),
    )
    best = float(run.validation[seeds.index(run.best_seed)])
    notes = [NOTHING_LEARNT] * (
        best > 0.95 * trivial[forecasts.STILL] > 0 and _is_static(run, trial)
    )
    notes += [f"Seed(s) {listed(run.diverged)} diverged. Lower mechanics.learning_rate."] * bool(
        run.diverged
    )
    found = {forecasts.MODEL: best, **trivial, forecasts.UNTRAINED: float(untrained)}
    return replace(run, warnings=tuple(notes), errors=found if np.isfinite(best) else {})


def _is_static(run: Mechanics, trial: Trajectories) -> bool:
    """Whether even the very next step is predicted no better than by "nothing changes"."""
    after = trial.states.shape[1] - 1
    error = forecasts.rollout_error(run, trial, after, run.best_seed)
    return error > 0.95 * forecasts.trivial_errors(run, trial, after)[forecasts.STILL]


def _residual_floor(run: Mechanics, data: Trajectories) -> np.ndarray:
    """The variance of the accelerations that the named primitives miss."""
    layout, constants = run.model.layout, run.model.constants
    motion = encode(data, layout, constants)
    drive = drive_of(run, run.weights_of(run.best_seed), abduct(run.model, motion)[0], motion)
    tracks = as_tracks(motion.measured[..., layout.parts[0]])
    return np.array(smoothing.best_floor(tracks, constants["noise"][0], drive))
