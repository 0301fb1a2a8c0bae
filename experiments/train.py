"""`make train CONFIG=...`: make or read the data, fit, score, and write the report."""

import sys
from pathlib import Path

import hcrl
from hcrl.cli import main, make_app, options, text
from hcrl.cli.common import finish


def train(
    config: str,
    /,
    *,
    out: str | None = None,
    plugins: options.Plugins = None,
    settings: options.Changes = None,
) -> int:
    """Train the experiment of a config file.

    Args:
        config: a Python file with get_config()
        out: runs/NAME by default
    """
    # JAX is imported here, once `main` has set up its compilation cache.
    from hcrl.core.storage import as_path
    from hcrl.run_kinds import kind_of
    from hcrl.runs.outputs import Output
    from hcrl.runs.scores import keep_scores
    from hcrl.sweeps.experiment import load_configs, method_of

    [own] = load_configs(config, options.changes(settings), plugins or (), sweep=False)
    name, method = Path(config).stem, method_of(own.world)
    folder = as_path(out or Path("runs") / name)
    report, data = Output.checked(folder / "report.html", "report"), method.load(own)
    status = finish(run := method.fit(own, data, folder), folder)
    for scores in (found := method.score(run, data)):
        keep_scores(folder, scores)
        print(f"\n{text.score_table(scores, kind_of(run).per_seed(scores))}")
        print(*scores["warnings"], sep="\n")
    report.write(hcrl.render_report(run, hcrl.Results(found), title=name).encode())
    print(f"Report: {report.path}")
    return status


if __name__ == "__main__":
    sys.exit(main(app=make_app("make train", train)))
