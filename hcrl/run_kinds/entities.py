"""Runs on trajectories: the dynamics of entities, also of those that were seen in videos."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences
from hcrl.data.io.track_files import read_trajectories, to_table
from hcrl.data.io.writing import table_bytes
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import scoring
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.storage import STORAGE as DYNAMICS_STORAGE
from hcrl.dcnet.whatif import whatif
from hcrl.perception.run import STORAGE as PERCEPTION_STORAGE, Perception
from hcrl.report import dynamics as report
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Scores


def _read(run: Dynamics, path: Location, reading: Reading, graphs: Location | None) -> Trajectories:
    if reading.factors or reading.groups:
        option = "--factors" if reading.factors else "--groups"
        raise InputError(f"{option} is for learned variables. Leave it out.")
    return read_trajectories(path, graphs, reading, run.examples.reading)


def _summary(run: Dynamics) -> Summary:
    """What the features were taken for, and which primitives the best seed uses."""
    if run.evolution:
        return {"seed": run.best_seed, **_evolution_summary(run.evolution)}
    usage = zip(run.primitives, run.usage[run.seeds.index(run.best_seed)], strict=True)
    used = [f"{name} ({count})" for name, count in sorted(usage, key=lambda x: -x[1]) if count]
    return {**run.model.schema.roles, "best seed": run.best_seed, "primitives": used}


def _evolution_summary(record: Evolution) -> Summary:
    outcomes = Counter(entry.outcome for entry in record.log)
    return {
        "trials": [f"{count} {outcome}" for outcome, count in sorted(outcomes.items())],
        "loss": [f"{record.log[-1].loss:.1%} of what it was"],
        "added": [f"{name} (for {gap})" if gap else name for name, gap in record.gaps.items()],
        "removed": list(record.removed),
    }


def _perception_summary(run: Perception) -> Summary:
    colours, shapes, _ = run.engine.values
    return {"colours": colours, "shapes": shapes, **_summary(run)}


def _evaluate(
    run: Dynamics,
    test: Trajectories | Location,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> Scores:
    return scoring.evaluate_dynamics(run, run.read(test), questions, twins)


def _writer(
    data: Trajectories, path: Location, reading: Reading, suffix: str
) -> Callable[[Trajectories], bytes]:
    return lambda outcome: table_bytes(to_table(outcome), suffix, outcome.table)


DYNAMICS: RunKind[Any] = RunKind(
    run_type=Dynamics,
    command="dynamics",
    storage=DYNAMICS_STORAGE,
    other_data=(Sequences, np.ndarray),
    read=_read,
    summary=_summary,
    has_failed=lambda run: bool(run.has_diverged.all()) or run.learnt_nothing,
    evaluate=_evaluate,
    score_levels=lambda run, test: [_evaluate(run, test)],
    per_seed=scoring.per_seed,
    sections=report.sections,
    writer=_writer,
    whatif=whatif,
)

PERCEPTION = replace(
    DYNAMICS,
    run_type=Perception,
    command="watch",
    storage=PERCEPTION_STORAGE,
    summary=_perception_summary,
)
