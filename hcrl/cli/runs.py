"""The commands that score and show a run of any kind."""

from typing import Annotated

from cyclopts import Parameter

import hcrl
from hcrl.cli import options as o, text
from hcrl.cli.common import warn
from hcrl.core.errors import InputError


def evaluate(
    run: o.Run,
    test: Annotated[str, Parameter(help="data with true factors, trajectories or a log")],
    /,
    *,
    level: o.Level = None,
    triplets: Annotated[str | None, Parameter(help="an .npz, for the triplet distance")] = None,
    graphs: o.Graphs = None,
    questions: Annotated[str | None, Parameter(help="what-if questions with answers")] = None,
    plugins: o.Plugins = None,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Score a run against ground truth."""
    from hcrl.core.storage import to_json
    from hcrl.run_kinds import kind_of
    from hcrl.runs.scores import keep_scores

    kind = kind_of(own := hcrl.restore(run, plugins=plugins or ()))
    data = kind.read(own, test, files.reading, graphs)
    keep_scores(run, scores := hcrl.evaluate(own, data, level, triplets, questions=questions))
    warn((*scores["warnings"], *text.divergence(own)))
    print(to_json(scores) if json else text.score_table(scores, kind.per_seed(scores)))


def report(
    run: o.Run,
    /,
    *,
    test: Annotated[str | None, Parameter(help="first score the run on this data")] = None,
    out: Annotated[str | None, Parameter(help="RUN/report.html by default")] = None,
    graphs: o.Graphs = None,
    do: o.Do = None,
    episode: o.Episode = None,
    plugins: o.Plugins = None,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Write a run's report as one HTML file."""
    from hcrl.core.storage import as_path, resolved
    from hcrl.run_kinds import kind_of
    from hcrl.runs.outputs import Output
    from hcrl.runs.scores import kept_results

    kind = kind_of(own := hcrl.restore(run, plugins=plugins or ()))
    path = as_path(out) if out else as_path(run) / "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {path}. Give a name that ends in .html.")
    output = Output.checked(path, "report")
    data = kind.read(own, test, files.reading, graphs) if test else None
    results = kept_results(run)
    page = hcrl.render_report(
        own,
        results._replace(scores=kind.score_levels(own, data)) if test else results,
        title=resolved(run).name,
        episodes=None if isinstance(own, hcrl.Run | hcrl.Bridge) else data,
        episode=episode,
        do=do or (),
    )
    output.write(page.encode())
    print(path)


COMMANDS = evaluate, report
