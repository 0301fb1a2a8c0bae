"""Structural models of learned variables."""

from dataclasses import replace

from hcrl.run_kinds.structural import STRUCTURAL
from hcrl.run_kinds.variables import HIERARCHY, with_baselines
from hcrl.runs.scores import Results
from hcrl.structural.model import Bridge
from hcrl.structural.storage import BRIDGE_STORAGE


def _sections(run: Bridge, results: Results) -> dict[str, str]:
    from hcrl.report.structural import answers

    found = HIERARCHY.sections(
        run.variables, results._replace(graph=results.graph or run.graph.summary())
    )
    return found | answers(run)


# A bridge is scored and shown by its variables.
BRIDGE = replace(
    STRUCTURAL,
    run_type=Bridge,
    command="dynamics --variables",
    storage=with_baselines(BRIDGE_STORAGE),
    summary=lambda run: {"from seed": run.variables.seeds[0], **STRUCTURAL.summary(run)},
    evaluate=lambda run, test, level=None, triplets=None, judge=None: HIERARCHY.evaluate(
        run.variables, test, level, triplets, judge
    ),
    score_levels=lambda run, test: HIERARCHY.score_levels(run.variables, test),
    per_seed=HIERARCHY.per_seed,
    sections=_sections,
)
