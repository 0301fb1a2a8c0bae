"""Learning a bridge: first which nodes fire, then the mechanisms with those nodes alone."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from hcrl.analysis.diagnosis import diagnose
from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, as_path
from hcrl.data import Sequences
from hcrl.hercules.fitting import check_seeds
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.outcome import usable
from hcrl.runs.code import frozen_digests
from hcrl.runs.folder import CODE, claim, data_request, run_digest
from hcrl.runs.format import BRIDGE
from hcrl.structural import mechanisms
from hcrl.structural.bridge.run import Bridge, read_bridge, write_bridge
from hcrl.structural.discovery import gains
from hcrl.structural.mechanisms import Steps
from hcrl.structural.variables import flags_of, of_level
from hcrl.training.monitor import Monitor

_log = logging.getLogger("hcrl")


def fit_bridge(
    data: Data,
    variables: Run,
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
    if out is None:
        return _train(run, data, config, seeds, progress)
    folder = as_path(out)
    request = {
        "variables": run_digest(run),
        **(names := {"names of variables": run.levels[-1].names}),
        CODE: frozen_digests(run.levels) or None,
        **data_request(data.origin, data.observations, data.targets, data.episodes, data.actions),
        "columns": [data.target_names, data.action_names],
        "seeds": seeds,
        **config.to_dict(),
    }
    with claim(folder, request, BRIDGE, mechanisms.make_config(None).to_dict() | names) as manifest:
        if manifest["finished"]:
            return read_bridge(folder, manifest, [each.kind for each in run.levels])
        bridge = _train(run, data, config, seeds, progress)
        write_bridge(folder, bridge, request)
    return bridge


def _train(
    run: Run, data: Sequences, config: ConfigDict, seeds: tuple[int, ...], progress: bool
) -> Bridge:
    def monitor(label: str) -> Monitor:
        return Monitor(label if progress else None)

    run, warnings = _best(run, data)
    own = of_level(run, data)
    for note in (*own.warnings, *warnings):
        _log.warning(note)
    copies, (seen, held) = own.take([0] * len(seeds)), mechanisms.split(own.transitions)
    found = gains(copies, seeds, config, monitor("graph"))
    nodes = np.median(found, 0) > config.least_gain
    state, history, diverged = mechanisms.fit(
        copies, seen, nodes, seeds, config, monitor("mechanisms")
    )
    steps = Steps.of(copies, held)
    mean, scale = mechanisms.predict(state.params, steps, nodes)
    nll = 0.5 * ((steps.after - mean) / scale) ** 2 + np.log(scale * np.sqrt(2 * np.pi))
    validation = (nll * own.padding.held[:, None]).sum((2, 3)).mean(1)
    trained = state.params, history, diverged, validation
    return Bridge(run, own.padding, found, config, seeds, *trained, warnings)


def _best(run: Run, data: Sequences) -> tuple[Run, tuple[str, ...]]:
    """The best seed, and the verdict on it if that is bad. A lone one may do without targets."""
    if not flags_of(run.levels[-1], data).any():
        if len(run.seeds) == 1:
            return run, ()
        raise InputError(
            f"{data.source} has no interventions by which to choose among the run's seeds. Choose "
            "one with --variables-seed (in Python, `run.pick`)."
        )
    diagnosis = diagnose(run, data)
    warning = f"{diagnosis.verdict} See `hcrl diagnose`."
    return run.pick(diagnosis.best_seed), (warning,) * (not diagnosis.ok)
