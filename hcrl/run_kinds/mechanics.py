"""Runs of general primitives on trajectories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from hcrl.core.storage import Location
from hcrl.data.trajectories import Trajectories
from hcrl.mechanics.run import Mechanics
from hcrl.mechanics.storage import STORAGE
from hcrl.run_kinds.entities import DYNAMICS
from hcrl.runs.kind import RunKind, Summary
from hcrl.runs.scores import Results, Scores


def _summary(run: Mechanics) -> Summary:
    roles = {role: names for role, names in run.roles.items() if names}
    return {**roles, "best seed": run.best_seed, "primitives": run.in_use}


def _evaluate(
    run: Mechanics,
    test: Trajectories | Location,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> Scores:
    from hcrl.mechanics.scoring import evaluate

    return evaluate(run, test, questions, twins)


def _sections(
    run: Mechanics,
    results: Results,
    episodes: Trajectories | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    from hcrl.report.mechanics import sections

    return sections(run, results, episodes, episode, do)


MECHANICS: RunKind[Any] = replace(
    DYNAMICS,
    run_type=Mechanics,
    storage=STORAGE,
    summary=_summary,
    evaluate=_evaluate,
    score_levels=lambda run, test: [_evaluate(run, test)],
    sections=_sections,
)
