"""Runs of rules on trajectories."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from hcrl.core.storage import Location
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.rules.storage import STORAGE
from hcrl.run_kinds.entities import DYNAMICS
from hcrl.runs.kind import Summary
from hcrl.runs.scores import Results, Scores


def _summary(run: Rules) -> Summary:
    if not (record := run.evolution):
        roles = {role: names for role, names in run.roles.items() if names}
        return {**roles, "best seed": run.best_seed}
    asked = [each for each in record.log if each.action == "intervene"]
    found: Summary = {"seed": run.best_seed, "added": record.added, "removed": record.removed}
    return found | ({"interventions": len(asked)} if asked else {})


def _verdict(run: Rules) -> str:
    """The rules in words; of an evolved run, those that are new and what they are made of."""
    formulas, lines, kind = run.formulas(), list[str](), None
    if run.evolution:
        new = [each for each in formulas if each.name in run.evolution.added]
        formulas = [each for each in formulas if each in new or (new and each.kind is None)]
    width = max((len(each.name) for each in formulas), default=0) + 2
    for each in sorted(formulas, key=lambda each: (each.kind is not None, each.kind or "")):
        if not lines or each.kind != kind:
            kind = each.kind
            lines.append(
                "\nShared conditions:" if kind is None else f"\nFor each {kind or 'entity'}:"
            )
        lines.append(f"  {each.name:<{width}}{each.text}")
    return "\n".join([*lines, DYNAMICS.verdict(run)])


def _evaluate(
    run: Rules,
    test: Trajectories | Location,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> Scores:
    from hcrl.dcnet.rules.scoring import RulesSeed
    from hcrl.dcnet.scoring import evaluate_dynamics

    return evaluate_dynamics(run, run.read(test), questions, twins, RulesSeed)


def _sections(
    run: Rules,
    results: Results,
    episodes: Trajectories | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    from hcrl.report import dynamics
    from hcrl.report.page import fill

    found = {"summary": fill("dynamics/rules.html", run=run)}
    return found | dynamics.shared_sections(run, results, episodes, episode, do)


RULES = replace(
    DYNAMICS,
    run_type=Rules,
    storage=STORAGE,
    summary=_summary,
    evaluate=_evaluate,
    score_levels=lambda run, test: [_evaluate(run, test)],
    sections=_sections,
    verdict=_verdict,
)
