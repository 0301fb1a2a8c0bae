"""Survey the bodies, train every seed, and keep the simplest stage that predicts as well as any."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import forecasts
from hcrl.dcnet.entity_run import NOTHING_LEARNT
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics import smoothing, training
from hcrl.mechanics.abduction import abduct
from hcrl.mechanics.answers import drive_of
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.model import Model, named_params
from hcrl.mechanics.motion import Motion, as_tracks, encode
from hcrl.mechanics.run import Mechanics
from hcrl.mechanics.survey import survey
from hcrl.mechanics.unnamed import init_unnamed
from hcrl.training.loop import HEALTHY
from hcrl.training.monitor import Monitor

# A later stage must have less than this share of an earlier one's error, and gain this much of the
# error of constant velocity.
_BETTER, _NOTICEABLE = 0.93, 0.002
# The survey explains the data if it has under this share of the trivial error.
_EXPLAINS = 0.5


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
    trial, after = forecasts.trial(kept)
    run = _untrained(model, motion, kept, seeds)
    trivial = forecasts.trivial_errors(run, trial, after)

    def error(run: Mechanics, seed: int = seeds[0]) -> float:
        return float(np.nan_to_num(forecasts.rollout_error(run, trial, after, seed), nan=np.inf))

    # Where contacts explain little, the jolts may have had other causes.
    if (untrained := error(run)) > _EXPLAINS * min(trivial.values()):
        for simpler in _without_contacts(model):
            if (own := error(other := _untrained(simpler, motion, kept, seeds))) <= untrained:
                run, untrained = other, own
    bodies, _ = abduct(run.model, motion)
    result = training.train_seeds(
        run.model, motion, bodies, seeds, run.params, monitor.stage("mechanics")
    )
    stages = jax.tree.map(
        lambda a, b: np.concatenate([a[:, None], b], 1), run.params, result.state.stages
    )
    each = [
        replace(
            run,
            params=pick(stages, np.s_[:, k]),
            history=result.history,
            diverged_at=result.diverged,
        )
        for k in range(1, 1 + len(training.STAGES))
    ]
    if not layout.rates:
        run.model.constants["residual_floor"] = _residual_floor(each[0], data.take(slice(30)))
        untrained = error(run)
    errors = np.array([[untrained, *(error(own, seed) for own in each)] for seed in seeds])
    place = np.arange(len(seeds)), _simplest(errors, np.nan_to_num(trivial[forecasts.STEADY]))
    names = tuple((forecasts.UNTRAINED, *training.STAGES)[k] for k in place[1])
    run = replace(each[0], params=pick(stages, place), validation=errors[place], stages=names)
    best, notes = float(run.validation[seeds.index(run.best_seed)]), []
    if best > 0.95 * trivial[forecasts.STILL] > 0 and _is_static(run, trial):
        notes.append(NOTHING_LEARNT)
    if run.diverged:
        notes.append(f"Seed(s) {listed(run.diverged)} diverged. Lower mechanics.learning_rate.")
    found = {forecasts.MODEL: best, **trivial, forecasts.UNTRAINED: untrained}
    return replace(run, warnings=tuple(notes), errors=found if np.isfinite(best) else {})


def _untrained(
    model: Model, motion: Motion, kept: Trajectories, seeds: tuple[int, ...]
) -> Mechanics:
    bodies, _ = abduct(model, pick(motion, slice(1)))
    each = [
        named_params(model) | {"unnamed": init_unnamed(model, pick(bodies, 0), seed)}
        for seed in seeds
    ]
    params, count = jax.tree.map(lambda *leaves: np.stack(leaves), *each), len(seeds)
    return Mechanics(seeds, model, params, {}, np.full(count, HEALTHY), np.zeros(count), (), kept)


def _without_contacts(model: Model) -> Iterator[Model]:
    """Without those between bodies, and without any."""
    constants = model.constants | {"masses": jax.tree.map(np.zeros_like, model.constants["masses"])}
    if model.collides and model.has("surfaces"):
        yield replace(
            model,
            constants=constants | {"shapes": constants["shapes"] | {"collides": np.array(False)}},
        )
    if model.has("shapes"):
        parts = "shapes", "surfaces", "grip"
        yield replace(model, constants={k: v for k, v in constants.items() if k not in parts})


def _simplest(errors: np.ndarray, trivial: float) -> np.ndarray:
    """Of errors [seed, stage], the first that is about as low as any. The first two tie."""
    chosen = (_BETTER * errors - _NOTICEABLE * trivial <= errors.min(1, keepdims=True)).argmax(1)
    return np.where((chosen == 0) & (errors[:, 1] < errors[:, 0]), 1, chosen)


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
