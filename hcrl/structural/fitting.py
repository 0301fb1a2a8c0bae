"""Learning a structural model: the graph, then each column's equation, then the intervals."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data import Sequences
from hcrl.data.names import listed
from hcrl.hercules.fingerprints import frozen_digests
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data, as_sequences, for_run
from hcrl.hercules.outcome import usable
from hcrl.hercules.storage import run_digest
from hcrl.runs.format import read_tree, write_tree
from hcrl.runs.requests import CODE, Request, data_request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.structural.calibration import calibrate
from hcrl.structural.config import make_config
from hcrl.structural.graphs import Edges, learn
from hcrl.structural.identification.equations import Identification
from hcrl.structural.mechanism import Equation, pack
from hcrl.structural.model import Bridge, Columns, StructuralModel
from hcrl.structural.series import Series, of_log, step_length
from hcrl.structural.storage import BRIDGE_STORAGE, STORAGE
from hcrl.structural.variables import as_series, of_level
from hcrl.training.loop import HEALTHY
from hcrl.training.monitor import Monitor, progress_bar

# Gives the one seed of a hierarchy to go on with, and warnings about it.
Chooser = Callable[[Run, Sequences], tuple[Run, tuple[str, ...]]]
# For each column and each of its regimes, the equation of each seed.
Equations = dict[int, list[list[Equation]]]
# No value goes further than this many ranges of the data outside it.
_REACH, _EXAMPLE_ROWS, _OFTEN = 20, 2000, 0.01
# A difference below this share of a deviation has died out: a column's, and a latent's.
_NEGLIGIBLE = 1e-6, 1e-3
_CLEARLY_LESS = 0.85
_log = logging.getLogger("hcrl")


def fit_structural(
    data: Data,
    variables: Run | None,
    choose_seed: Chooser,
    *,
    level: int | None = None,
    require: Edges = (),
    forbid: Edges = (),
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    progress: bool = True,
) -> StructuralModel:
    """`fit_dynamics` documents the arguments."""
    config, seeds = make_config(settings), check_seeds(seeds)
    run = variables and usable(replace(variables, levels=variables.up_to(level)))
    own = for_run(run, data) if run else as_sequences(data)
    log = None if run else of_log(own)

    def request() -> Request:
        arrays = own.observations, own.targets, own.episodes, own.actions
        learnt = (
            {"variables": run_digest(run), CODE: frozen_digests(run.levels) or None} if run else {}
        )
        return {
            **learnt,
            "names of variables": run.levels[-1].names if run else own.observation_names,
            **data_request(own.origin, *arrays),
            "columns": [own.target_names, own.action_names],
            "required and forbidden edges": [require, forbid],
            "seeds": seeds,
            **settings_request(config),
        }

    def train(monitor: Monitor) -> StructuralModel:
        job = own, config, seeds, require, forbid, monitor
        if log:
            return StructuralModel(**_fields(log, *job))
        assert run
        chosen, warnings = choose_seed(run, own)
        for note in warnings:
            _log.warning(note)
        blocks = of_level(chosen, own)
        found = _fields(as_series(blocks, 0, own), *job)
        found |= {"graph": replace(found["graph"], level=len(run.levels)), "warnings": warnings}
        found["reading"] = run.reading
        return Bridge(**found, variables=chosen, padding=blocks.padding)

    work = Work(
        storage=BRIDGE_STORAGE if run else STORAGE,
        train=train,
        request=request,
        plugins=[level.kind for level in run.levels] if run else (),
    )
    return resumable(work, out, "equations" if progress else None)


def _fields(
    series: Series,
    data: Sequences,
    config: ConfigDict,
    seeds: tuple[int, ...],
    require: Edges,
    forbid: Edges,
    monitor: Monitor,
) -> dict[str, Any]:
    graph, structure, derived = learn(series, config, require, forbid)
    for note in (*graph.warnings, *_hints(series, graph.adjacency)):
        _log.warning(note)
    job, values = Identification(series, structure, derived, config, seeds), series.values
    if not job.columns():
        raise InputError(f"{series.source} has no sensor that changes. Record the system at work.")
    columns = Columns(series.owner, values.mean(0), series.scale, values.min(0), values.max(0))
    bounds, found = _bounds(values, columns), _equations(job, job.columns(), monitor, "column")
    model, plainer, notes = _assembled(found, series, bounds), job.plainer(), list[str]()
    changed = [column for column in found if plainer.task(column) != job.task(column)]
    if changed and not series.is_learned:
        other = _assembled(found | _equations(plainer, changed, monitor, "plain"), series, bounds)
        errors = (each["calibration"].errors[0, changed].sum() for each in (other, model))
        if next(errors) < _CLEARLY_LESS * next(errors):
            model, gone = other, set(structure.arcs) - set(plainer.structure.arcs)
            edges = sorted({f"{series.names[a.cause]}->{series.names[a.effect]}" for a in gone})
            note = f"The equations leave out {listed(edges)}: held-out runs are better without."
            notes += [note] * bool(edges)
    for note in notes:
        _log.warning(note)
    longest = np.bincount(series.episodes).argmax()
    return model | {
        "graph": graph,
        "columns": columns,
        "derived": tuple(derived),
        "example": values[series.episodes == longest][:_EXAMPLE_ROWS],
        "reading": data.reading,
        "step_length": step_length(data),
        "action_names": tuple(data.action_names),
        "config": config,
        "warnings": tuple(notes),
        "seeds": seeds,
        "diverged_at": np.full(len(seeds), HEALTHY),
    }


def _assembled(found: Equations, series: Series, bounds: np.ndarray) -> dict[str, Any]:
    """The equations as one mechanism, with the held-out errors of its best seed."""
    by_seed = list(zip(*(each for own in found.values() for each in own), strict=True))
    if not by_seed:
        raise InputError(f"{series.source} has too few rows on which a sensor is left alone.")
    wiring, params = pack(by_seed, bounds, _NEGLIGIBLE[series.is_learned])
    draws = np.array([[each.draws for each in own] for own in by_seed], np.float32)
    validation = np.array([sum(each.validation for each in own) for own in by_seed])
    best = validation.argmin()
    return {
        "wiring": wiring,
        "params": params,
        "draws": draws,
        "validation": validation,
        "calibration": calibrate(
            jax.tree.map(lambda x: x[best], params), wiring, draws[best], series
        ),
    }


def _hints(series: Series, adjacency: np.ndarray) -> Iterator[str]:
    """A column with effects and no cause, which mostly stays as it is, may be an actuator."""
    links = adjacency & ~np.eye(len(adjacency), dtype=bool)
    is_source = links.any(1) & ~links.any(0)
    is_odd = series.rests(0.5) & is_source & ~series.is_action & ~series.is_static
    if is_odd.any():
        yield (
            f"{series.source}: nothing explains {listed(np.array(series.names)[is_odd])}. If they "
            "are set from outside, name them with --actions, so that `predict` reads them."
        )


def _bounds(values: np.ndarray, columns: Columns) -> np.ndarray:
    """A switch stays between its two values, and what often rests at 0 stays above it."""
    low, high, room = columns.low, columns.high, _REACH * (columns.high - columns.low)
    is_switch = ((values == low) | (values == high)).all(0)
    rests = is_switch | ((low == 0) & ((values == 0).mean(0) > _OFTEN))
    return (
        np.array([low - room * ~rests, high + room * ~is_switch]) - columns.mean
    ) / columns.scale


def _equations(job: Identification, columns: list[int], monitor: Monitor, stage: str) -> Equations:
    """Each column's are kept as they are found, so that the same call goes on after a stop."""
    found = {}
    with progress_bar(monitor.label, 0, len(columns)) as bar, threadpool_limits(1):
        for column in columns:
            path = monitor.checkpoints and monitor.checkpoints / f"{stage}_{column}.npz"
            if path and path.exists():
                tree = read_tree(path)
            else:
                tree = {
                    str(i): {str(k): each._asdict() for k, each in enumerate(own)}
                    for i, own in enumerate(job.equations(column))
                }
                if path:
                    write_tree(path, tree)
            found[column] = [
                [Equation(**own[str(k)]) for k in range(len(own))] for own in tree.values()
            ]
            bar.update()
    return found
