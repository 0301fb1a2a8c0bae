"""The latest scores, graph and diagnosis of each level, kept in the run's folder for its report."""

import json
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from hcrl.core.errors import InputError
from hcrl.core.renamed import upgraded
from hcrl.core.storage import Location, as_path, write_json

Scores = dict[str, Any]


class Results(NamedTuple):
    """What was found out about a run, for its report. None stands for NaN.

    Attributes:
        scores: results of `evaluate`, at most one a level.
        graph, diagnoses: the summaries of what `graph` and `diagnose` return.
    """

    scores: Sequence[Scores] = ()
    graph: dict[str, Any] | None = None
    diagnoses: Sequence[dict[str, Any]] = ()


def kept_results(folder: Location) -> Results:
    """All that the folder keeps. Of the graphs, that of the last level."""
    graphs = kept(folder, "graph_*")
    return Results(
        scores=[*kept(folder), *kept(folder, "dynamics")],
        graph=graphs[-1] if graphs else None,
        diagnoses=kept(folder, "diagnosis_*"),
    )


def keep(folder: Location, name: str, result: dict[str, Any]) -> None:
    """A folder that cannot be written to is only worth a warning."""
    try:
        write_json(as_path(folder) / "scores" / f"{name}.json", result)
    except InputError as error:
        logging.getLogger("hcrl").warning("The result is not kept for the report. %s", error)


def keep_scores(folder: Location, scores: Scores) -> None:
    """Keep a result of `evaluate`."""
    keep(folder, f"level_{scores['level']}" if "level" in scores else "dynamics", scores)


def kept(folder: Location, pattern: str = "level_*") -> list[dict[str, Any]]:
    """In order of level. A number that was not finite is None."""
    found = []
    for path in (as_path(folder) / "scores").glob(f"{pattern}.json"):
        try:
            found.append(upgraded(json.loads(path.read_bytes())))
        except ValueError as error:
            raise InputError(f"{path} is damaged. Delete it, and repeat its command.") from error
    return sorted(found, key=lambda scores: scores.get("level", 0))
