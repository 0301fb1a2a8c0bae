"""Runs of `watch`: the dynamics of entities that were seen in videos."""

from dataclasses import replace

from hcrl.perception.run import STORAGE, Perception
from hcrl.run_kinds.entities import DYNAMICS
from hcrl.runs.kind import Summary


def _summary(run: Perception) -> Summary:
    colours, shapes, _ = run.engine.values
    return {"colours": colours, "shapes": shapes, **DYNAMICS.summary(run)}


PERCEPTION = replace(
    DYNAMICS, run_type=Perception, command="watch", storage=STORAGE, summary=_summary
)
