"""Runs on sequences: a hierarchy of learned variables, and the mechanisms between them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, Triplets, read
from hcrl.data.io.writing import check_suffix, in_layout, to_bytes
from hcrl.data.trajectories import Trajectories
from hcrl.hercules import evaluation
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data
from hcrl.hercules.outcome import check_variables
from hcrl.hercules.storage import STORAGE as HIERARCHY_STORAGE
from hcrl.report import hierarchy as report
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Results, Scores
from hcrl.structural.bridge.run import Bridge
from hcrl.structural.bridge.storage import STORAGE as BRIDGE_STORAGE
from hcrl.structural.bridge.whatif import whatif


def _read(run: Run, path: Location, reading: Reading, graphs: Location | None) -> Sequences:
    if graphs:
        raise InputError("A run of learned variables takes no --graphs. Leave that out.")
    return read(path, reading, run.reading)


def _summary(run: Run) -> Summary:
    """Each level's blocks, with the latents that they hold in each seed, and its edges."""
    facts: Summary = {"seeds": list(map(str, run.seeds)), "latents": run.latents}
    for number, level in enumerate(run.levels, 1):
        sizes = ("/".join(map(str, each)) for each in level.blocks.sizes.T)
        blocks = zip(level.names, sizes, strict=True)
        facts[f"level {number}"] = [f"{name} ({size})" for name, size in blocks]
        if level.kind.instantaneous_graph:
            facts[f"level {number}, same step"] = _instantaneous_edges(level) or ["no edge"]
    return facts


def _instantaneous_edges(level: Level) -> list[str]:
    """An edge that only some seeds have says how many."""
    graphs, edges = level.instantaneous_graph, []
    for cause, effect in np.argwhere(graphs.any(0)):
        count = graphs[:, cause, effect].sum()
        share = f" ({count} of {len(graphs)} seeds)" if count < len(graphs) else ""
        edges.append(f"{level.names[cause]} -> {level.names[effect]}{share}")
    return edges


def _evaluate(
    run: Run,
    test: Data,
    level: int | None = None,
    triplets: Triplets | Location | None = None,
    judge: evaluation.Judge | None = None,
) -> Scores:
    check_variables(run, level)
    return evaluation.evaluate(run, test, level, triplets, judge)


def _score_levels(run: Run, test: Sequences) -> list[Scores]:
    return [_evaluate(run, test, number + 1) for number in range(len(run.levels))]


def _writer(
    data: Sequences, path: Location, reading: Reading, suffix: str
) -> Callable[[Sequences], bytes]:
    """One table that was read row by row keeps its layout."""
    check_suffix(data, suffix := suffix.lower())
    source = Path(path).expanduser()
    is_table = source.is_file() and ".npz" not in (suffix, source.suffix.lower())
    if is_table and (data.reading.stride or 1) == 1:
        return partial(in_layout, path=source, reading=reading, suffix=suffix)
    return partial(to_bytes, suffix=suffix)


def _bridge_summary(run: Bridge) -> Summary:
    return {
        "from seed": run.variables.seeds[0],
        "variables": list(run.names),
        "edges": [f"{cause} -> {effect}" for cause, effect in run.graph.edges],
    }


def _bridge_sections(run: Bridge, results: Results) -> dict[str, str]:
    graph = results.graph or run.graph.summary()
    return report.sections(run.variables, results._replace(graph=graph))


HIERARCHY = RunKind(
    run_type=Run,
    command="fit",
    storage=HIERARCHY_STORAGE,
    other_data=(Trajectories,),
    read=_read,
    summary=_summary,
    has_failed=lambda run: bool(run.has_diverged.all()),
    evaluate=_evaluate,
    score_levels=_score_levels,
    per_seed=evaluation.per_seed,
    sections=report.sections,
    writer=_writer,
)

# A bridge is read, scored and shown by its variables.
BRIDGE = RunKind(
    run_type=Bridge,
    command="dynamics --variables",
    storage=BRIDGE_STORAGE,
    other_data=(Trajectories,),
    read=lambda run, *source: _read(run.variables, *source),
    summary=_bridge_summary,
    has_failed=lambda run: bool(run.has_diverged.all()),
    evaluate=lambda run, test, level=None, triplets=None, judge=None: _evaluate(
        run.variables, test, level, triplets, judge
    ),
    score_levels=lambda run, test: _score_levels(run.variables, test),
    per_seed=evaluation.per_seed,
    sections=_bridge_sections,
    writer=_writer,
    whatif=whatif,
)
