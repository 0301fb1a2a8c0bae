"""Learning a bridge: first which nodes fire, then the mechanisms with those nodes alone."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data import Sequences
from hcrl.hercules.fingerprints import frozen_digests
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.outcome import usable
from hcrl.hercules.storage import run_digest
from hcrl.runs.requests import CODE, Request, data_request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.structural import mechanisms
from hcrl.structural.bridge.run import Bridge
from hcrl.structural.bridge.storage import STORAGE
from hcrl.structural.discovery import gains
from hcrl.structural.mechanisms import Steps
from hcrl.structural.variables import of_level
from hcrl.training.monitor import Monitor

# Gives the one seed of a hierarchy to go on with, and warnings about it.
Chooser = Callable[[Run, Sequences], tuple[Run, tuple[str, ...]]]
_log = logging.getLogger("hcrl")


def fit_bridge(
    data: Data,
    variables: Run,
    choose_seed: Chooser,
    *,
    level: int | None = None,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    progress: bool = True,
) -> Bridge:
    """`fit_dynamics` documents the arguments."""
    config, seeds = mechanisms.make_config(settings), check_seeds(seeds)
    run, data = usable(replace(variables, levels=variables.up_to(level))), for_run(variables, data)
    names = {"names of variables": run.levels[-1].names}

    def request() -> Request:
        arrays = data.observations, data.targets, data.episodes, data.actions
        return {
            "variables": run_digest(run),
            **names,
            CODE: frozen_digests(run.levels) or None,
            **data_request(data.origin, *arrays),
            "columns": [data.target_names, data.action_names],
            "seeds": seeds,
            **settings_request(config),
        }

    def train(monitor: Monitor) -> Bridge:
        chosen, warnings = choose_seed(run, data)
        for note in warnings:
            _log.warning(note)
        return replace(_train(chosen, data, config, seeds, monitor), warnings=warnings)

    work = Work(
        storage=STORAGE,
        train=train,
        request=request,
        assumed=lambda: mechanisms.make_config(None).to_dict() | names,
        plugins=[level.kind for level in run.levels],
        checkpoint_seconds=config.checkpoint_seconds,
    )
    return resumable(work, out, "bridge" if progress else None)


def _train(
    run: Run, data: Sequences, config: ConfigDict, seeds: tuple[int, ...], monitor: Monitor
) -> Bridge:
    own = of_level(run, data)
    for note in own.warnings:
        _log.warning(note)
    copies, (seen, held) = own.take([0] * len(seeds)), mechanisms.split(own.transitions)
    found = gains(copies, seeds, config, monitor.stage("graph"))
    nodes = np.median(found, 0) > config.least_gain
    result = mechanisms.fit(copies, seen, nodes, seeds, config, monitor.stage("mechanisms"))
    steps = Steps.of(copies, held)
    mean, scale = mechanisms.predict(result.state.params, steps, nodes)
    nll = 0.5 * ((steps.after - mean) / scale) ** 2 + np.log(scale * np.sqrt(2 * np.pi))
    return Bridge(
        variables=run,
        padding=own.padding,
        gains=found,
        config=config,
        seeds=seeds,
        params=result.state.params,
        history=result.history,
        diverged_at=result.diverged,
        validation=(nll * own.padding.held[:, None]).sum((2, 3)).mean(1),
    )
