"""Runs of named laws on trajectories. Scores and reports are imported when they are asked for."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences
from hcrl.data.io.track_files import interval_table, read_trajectories, to_table
from hcrl.data.io.video_files import names_videos
from hcrl.data.io.writing import check_table_suffix, table_bytes
from hcrl.data.names import among
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import forecasts
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.episode_graphs import relations
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.storage import STORAGE as DYNAMICS_STORAGE
from hcrl.dcnet.whatif import whatif
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Results, Scores


def _read(
    run: EntityRun, path: Location, reading: Reading, graphs: Location | None
) -> Trajectories:
    if reading.factors or reading.groups:
        option = "--factors" if reading.factors else "--groups"
        raise InputError(f"{option} is for learned variables. Leave it out.")
    if names_videos(path):
        raise InputError(
            "The run learnt from a table, and so takes no video. Give it what `hcrl track` writes, "
            "or adapt a run to the video with `hcrl dynamics`."
        )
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


def _evaluate(
    run: Dynamics,
    test: Trajectories | Location,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> Scores:
    from hcrl.dcnet.scoring import evaluate_dynamics

    return evaluate_dynamics(run, run.read(test), questions, twins)


def _per_seed(scores: Scores) -> dict[str, list[float]]:
    from hcrl.dcnet.scoring import per_seed

    return per_seed(scores)


def _sections(
    run: Dynamics,
    results: Results,
    episodes: Trajectories | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    from hcrl.report.dynamics import sections

    return sections(run, results, episodes, episode, do)


def _writer(
    data: Trajectories, path: Location, reading: Reading, suffix: str
) -> Callable[[Trajectories], bytes]:
    check_table_suffix(suffix)
    return lambda outcome: table_bytes(to_table(outcome), suffix, outcome.table)


def _intervals(
    run: EntityRun, data: Trajectories, path: Location, reading: Reading, suffix: str
) -> Callable[[Trajectories, Any], bytes]:
    check_table_suffix(suffix)
    names = among(data.features, run.changing)

    def content(_: Trajectories, answer: Any) -> bytes:
        if answer.low is None:
            raise InputError("With --samples 0 there are no intervals. Leave one of the two out.")
        return table_bytes(interval_table(answer.low, answer.high, names), suffix, data.table)

    return content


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
    per_seed=_per_seed,
    sections=_sections,
    writer=_writer,
    whatif=whatif,
    predict=forecasts.predict,
    graph=relations,
    intervals=_intervals,
    verdict=lambda run: "\n".join(forecasts.verdict(run)),
)
