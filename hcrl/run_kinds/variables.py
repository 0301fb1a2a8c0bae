"""Runs of `fit`: a hierarchy of learned variables."""

from dataclasses import replace

import numpy as np

from hcrl.baselines.kind import KINDS as BASELINE_LEVELS
from hcrl.core.errors import InputError
from hcrl.core.plugins import load_plugins
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, Triplets, read
from hcrl.data.trajectories import Trajectories
from hcrl.hercules import evaluation
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data
from hcrl.hercules.outcome import check_variables
from hcrl.hercules.storage import STORAGE as HIERARCHY_STORAGE
from hcrl.run_kinds.sequences import writer
from hcrl.runs.format import R, Storage
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Results, Scores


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


def _sections(run: Run, results: Results) -> dict[str, str]:
    from hcrl.report.hierarchy import sections

    return sections(run, results)


def with_baselines(storage: Storage[R]) -> Storage[R]:
    """`storage`, which also opens runs whose levels are those of a variational baseline."""
    return replace(
        storage,
        read=lambda folder, manifest, plugins: storage.read(
            folder, manifest, load_plugins(plugins, BASELINE_LEVELS.values())
        ),
    )


HIERARCHY = RunKind(
    run_type=Run,
    command="fit",
    storage=with_baselines(HIERARCHY_STORAGE),
    other_data=(Trajectories,),
    read=_read,
    summary=_summary,
    has_failed=lambda run: bool(run.has_diverged.all()),
    evaluate=_evaluate,
    score_levels=_score_levels,
    per_seed=evaluation.per_seed,
    sections=_sections,
    writer=writer,
)
