"""Runs of `fit`: a hierarchy of learned variables."""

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
from hcrl.runs.scores import Scores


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


def whole_table(data: Sequences, path: Location, suffix: str) -> Path | None:
    """`path`, if it is one table that was read row by row, and a table is to be written."""
    source = Path(path).expanduser()
    is_table = source.is_file() and ".npz" not in (suffix.lower(), source.suffix.lower())
    return source if is_table and (data.reading.stride or 1) == 1 else None


def _writer(
    data: Sequences, path: Location, reading: Reading, suffix: str
) -> Callable[[Sequences], bytes]:
    """One table that was read row by row keeps its layout."""
    check_suffix(data, suffix := suffix.lower())
    if source := whole_table(data, path, suffix):
        return partial(in_layout, was=data, path=source, reading=reading, suffix=suffix)
    return partial(to_bytes, suffix=suffix)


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
