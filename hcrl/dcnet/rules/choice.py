"""When `fit_dynamics` learns rules: if it is asked to, or if the entities have counts."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, flatten
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import config as law_config, forecasts
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.fitting import checked, data_entries
from hcrl.dcnet.rules import fitting
from hcrl.dcnet.rules.config import SETTINGS, SHARED, make_config
from hcrl.dcnet.rules.layout import find_layout
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.scenes.schema import find_schema
from hcrl.runs.format import Storage
from hcrl.runs.requests import settings_request
from hcrl.runs.resuming import Work
from hcrl.training.monitor import Monitor

# Rules fit if they leave this share of the loss of "nothing changes" on a step, or of the better
# trivial answer's error in free runs.
_FITS_STEPS, _FITS_RUNS = 0.1, 0.2
_log = logging.getLogger("hcrl")


def with_rules(
    otherwise: Callable[[], Work[Any]],
    storage: Storage[Any],
    data: Trajectories,
    seeds: tuple[int, ...],
    settings: Settings | None,
    model: str,
    extras: Sequence[str],
) -> Work[Any]:
    """Rules, the work of `otherwise`, or the better of both. Rules can use none of `extras`."""
    given = {key: each for key, each in flatten(settings or {}) if key != "model"}
    own = {key: each for key, each in given.items() if key in (*SETTINGS, *SHARED)}
    config = make_config(own)
    extras = [*extras, *(key for key in given if key not in own)]
    extras += ["primitives"] * (config.primitives not in ("", "flat"))
    is_asked = model == "rules" or any(key in SETTINGS for key in given)
    if is_asked and (extras or model not in ("auto", "rules")):
        raise InputError(
            f"For rules, leave out what is for other models: {listed(extras or ['model'])}."
        )
    if not is_asked and (extras or model != "auto"):
        return otherwise()
    usable = checked(data, supervised=False)
    size, schema = usable.extents[:, 1].max(), find_schema(usable, law_config.names(config.space))
    layout = find_layout(usable, schema, finds_space=not config.space)
    is_small = size <= law_config.SETTINGS["entities"].default
    # Among many bodies, a count that no reference goes with is left to the general primitives.
    suits = layout.counts and (is_small or layout.links or not layout.positions)
    if not (is_asked or (suits and size <= fitting.MOST_ENTITIES)):
        return otherwise()

    def learn(monitor: Monitor) -> Rules:
        return fitting.train(usable, seeds, config, monitor.stage("rules"))

    request = {"rules": settings_request(config)}
    if is_asked or not is_small:
        for note in usable.warnings:
            _log.warning(note)
        return Work(storage, learn, lambda: {**data_entries(usable), "seeds": seeds} | request)
    other = otherwise()

    def train(monitor: Monitor) -> EntityRun:
        if _fits(first := learn(monitor)):
            return first
        _log.info("Rules leave much unexplained. Trying networks.")
        second = other.train(monitor)
        if second.has_diverged.all():
            return first
        ours, theirs = (fitting.free_run_errors(e, first, e.best_seed) for e in (first, second))
        return first if np.log((ours + 1e-12) / (theirs + 1e-12)).sum() <= 0 else second

    return replace(
        other,
        storage=storage,
        train=train,
        request=lambda: other.request() | request,
        assumed=lambda: other.assumed() | request,
    )


def _fits(run: Rules) -> bool:
    """Whether little of a step is left, or else of a free run, in the counts too."""
    errors = run.errors
    if run.validation.min() <= _FITS_STEPS and not run.shortfalls:
        return True
    trivial = min(errors[forecasts.STEADY], errors[forecasts.STILL]) if errors else 0
    ours, still = (
        fitting.free_run_errors(e, run, run.best_seed) for e in (run, run.without_rules())
    )
    is_close = (
        errors.get(forecasts.MODEL, 1) <= _FITS_RUNS * trivial
        or run.validation.min() <= _FITS_STEPS
    )
    return bool(is_close and (ours <= still / 2).all())
