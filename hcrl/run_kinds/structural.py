"""Structural models: of a log's columns, and of learned variables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, read
from hcrl.data.io.writing import interval_bytes
from hcrl.report import hierarchy, structural as report
from hcrl.run_kinds.variables import HIERARCHY, whole_table
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Results
from hcrl.structural import predicting
from hcrl.structural.model import Bridge, StructuralModel
from hcrl.structural.storage import BRIDGE_STORAGE, STORAGE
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


def _bridge_sections(run: Bridge, results: Results) -> dict[str, str]:
    found = hierarchy.sections(
        run.variables, results._replace(graph=results.graph or run.graph.summary())
    )
    return found | report.answers(run)


STRUCTURAL: RunKind[Any] = RunKind(
    run_type=StructuralModel,
    command="dynamics LOG",
    storage=STORAGE,
    other_data=HIERARCHY.other_data,
    read=_read,
    has_failed=lambda run: bool(run.has_diverged.all()),
    writer=HIERARCHY.writer,
    summary=_summary,
    verdict=_verdict,
    evaluate=predicting.evaluate,
    score_levels=lambda run, test: [predicting.evaluate(run, test)],
    per_seed=predicting.per_seed,
    sections=report.sections,
    whatif=whatif,
    intervals=_intervals,
    predict=predicting.predict,
)

# A bridge is scored and shown by its variables.
BRIDGE = replace(
    STRUCTURAL,
    run_type=Bridge,
    command="dynamics --variables",
    storage=BRIDGE_STORAGE,
    summary=lambda run: {"from seed": run.variables.seeds[0], **_summary(run)},
    evaluate=lambda run, test, level=None, triplets=None, judge=None: HIERARCHY.evaluate(
        run.variables, test, level, triplets, judge
    ),
    score_levels=lambda run, test: HIERARCHY.score_levels(run.variables, test),
    per_seed=HIERARCHY.per_seed,
    sections=_bridge_sections,
)
