"""Structural models of a log's columns."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, read
from hcrl.data.io.writing import interval_bytes
from hcrl.data.trajectories import Trajectories
from hcrl.run_kinds.sequences import whole_table, writer
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Results
from hcrl.structural import predicting
from hcrl.structural.model import StructuralModel
from hcrl.structural.storage import STORAGE
from hcrl.structural.whatif import whatif


def _read(
    run: StructuralModel, path: Location, reading: Reading, graphs: Location | None
) -> Sequences:
    if graphs:
        raise InputError("A structural model takes no --graphs. Leave that out.")
    return read(path, reading, run.reading)


def _summary(run: StructuralModel) -> Summary:
    network = run.graph.to_networkx()
    edges = [
        f"{cause} -> {effect} ({', '.join(map(str, lags))})"
        for cause, effect, lags in network.edges(data="lags")
        if cause != effect
    ]
    return {"variables": list(run.names), "actions": list(run.action_names), "links (lag)": edges}


def _verdict(run: StructuralModel) -> str:
    if not run.calibration or not (errors := predicting.held_out_errors(run)):
        return ""
    table = pd.DataFrame(errors, index=["model", "persistence", "linear"]).T
    title = f"Root mean square error of held-out free runs of {run.calibration.steps:.0f} rows:"
    return "\n".join(["", title, table.to_string(float_format="%.3g"), *predicting.verdict(run)])


def _intervals(
    run: StructuralModel, data: Sequences, path: Location, reading: Reading, suffix: str
) -> Callable[[Sequences, Any], bytes]:
    if data.images is not None or not run.calibration or suffix.lower() == ".npz":
        raise InputError(
            "--interval writes a table, for sensors and a run that printed a verdict. "
            "Leave it out, name a .csv file, or train again."
        )
    table = whole_table(data, path, suffix)
    return lambda outcome, own: interval_bytes(outcome, own.low, own.high, table, reading, suffix)


def _sections(
    run: StructuralModel,
    results: Results,
    episodes: Sequences | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    from hcrl.report.structural import sections

    return sections(run, results, episodes, episode, do)


STRUCTURAL: RunKind[Any] = RunKind(
    run_type=StructuralModel,
    command="dynamics LOG",
    storage=STORAGE,
    other_data=(Trajectories,),
    read=_read,
    has_failed=lambda run: bool(run.has_diverged.all()),
    writer=writer,
    summary=_summary,
    verdict=_verdict,
    evaluate=predicting.evaluate,
    score_levels=lambda run, test: [predicting.evaluate(run, test)],
    per_seed=predicting.per_seed,
    sections=_sections,
    whatif=whatif,
    intervals=_intervals,
    predict=predicting.predict,
)
