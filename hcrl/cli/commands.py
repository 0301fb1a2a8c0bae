"""What each command does. Each imports what it needs, so that `inspect` starts without JAX."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import hcrl
from hcrl.cli import analysis, dynamics, text
from hcrl.cli.common import exit_status, reading, use_every_core, warn
from hcrl.core.errors import InputError
from hcrl.core.storage import as_path, is_within, resolved, to_json, to_npz
from hcrl.data import describe, read
from hcrl.data.files import read_levels
from hcrl.data.trajectories import Trajectories
from hcrl.runs.outputs import Output
from hcrl.runs.scores import keep_scores, kept_results

if TYPE_CHECKING:
    from hcrl import Dynamics, Run


def _finish(run: "Run", out: str) -> int:
    print(text.hierarchy(run))
    print(f"Saved in {out}")
    return exit_status(run)


def inspect(args: Namespace) -> None:
    """Show what is read from a data set."""
    if args.trajectories:
        found = dynamics.data_summary(dynamics.read(args, args.data))
        print(to_json(found) if args.json else dynamics.listing(found))
        return
    summary = describe(read(args.data, reading(args)))
    print(to_json(summary) if args.json else text.data_summary(summary))


def fit(args: Namespace) -> int:
    """Learn a hierarchy of causal variables."""
    levels = read_levels(args.levels, reading(args))
    use_every_core()
    run = hcrl.fit(levels, seeds=args.seeds, preset=args.preset, **_training(args))
    return _finish(run, args.out)


def _training(args: Namespace) -> dict[str, Any]:
    kind = hcrl.BISCUIT if args.kind else None
    return {"out": args.out, "settings": dict(args.set), "kind": kind}


def refine(args: Namespace) -> int:
    """Add a level to a copy of a run."""
    use_every_core()
    run = analysis.hierarchy(args.run)
    if is_within(args.out, args.run):
        raise InputError(
            f"--out {args.out} is within {args.run}, which must stay as it is. Choose a new folder."
        )
    data = read(args.data, reading(args), run.reading)
    return _finish(hcrl.refine(run, data, only=args.only, **_training(args)), args.out)


def encode(args: Namespace) -> None:
    """Write the latents of some observations."""
    from hcrl.hercules.inputs import for_run

    output = Output.checked(args.out, "encoding", [args.data])
    run = analysis.hierarchy(args.run, args.seed, args.level)
    data = for_run(run, read(args.data, reading(args), run.reading))
    latents, assignment, names = hcrl.encode(run, data, args.level)
    warn((*data.warnings, *text.divergence(run)))
    rows, episodes = np.asarray(data.rows), np.asarray(data.episodes)
    order = np.argsort(rows)
    by_row = {"latents": latents[:, order], "rows": rows[order], "episodes": episodes[order]}
    output.write(to_npz(by_row | {"assignment": assignment, "names": names, "seeds": run.seeds}))
    print(f"Wrote latents of shape {latents.shape} (seed, row, latent) to {output.path}")


def _score(args: Namespace, run: "Run | Dynamics", test: Any, **options: Any) -> dict[str, Any]:
    keep_scores(args.run, scores := hcrl.evaluate(run, test, **options))
    return scores


def _read_test(args: Namespace, run: "Run | Dynamics") -> Any:
    if isinstance(run, hcrl.Dynamics):
        return dynamics.read(args, args.test, run)
    if args.graphs:
        raise InputError(f"{args.run} is a run of `hcrl fit`, which takes no --graphs.")
    return read(args.test, reading(args), run.reading)


def evaluate(args: Namespace) -> None:
    """Score a run against ground truth."""
    run = hcrl.restore(args.run)
    run = run.variables if isinstance(run, hcrl.Bridge) else run
    options = {"level": args.level, "triplets": args.triplets, "questions": args.questions}
    scores = _score(args, run, _read_test(args, run), **options)
    warn((*scores["warnings"], *text.divergence(run)))
    table = dynamics.score_table if isinstance(run, hcrl.Dynamics) else text.score_table
    print(to_json(scores) if args.json else table(scores))


def report(args: Namespace) -> None:
    """Write a run's report as one HTML file."""
    from hcrl.run_kinds import kind_of

    kind = kind_of(run := hcrl.restore(args.run))
    out = as_path(args.out) if args.out else as_path(args.run) / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {out}. Give a name that ends in .html.")
    output = Output.checked(out, "report")
    test = kind.read(run, args.test, reading(args), args.graphs) if args.test else None
    for scores in kind.score_levels(run, test) if test is not None else ():
        keep_scores(args.run, scores)
    page = hcrl.render_report(
        run,
        kept_results(args.run),
        title=resolved(args.run).name,
        episodes=test if isinstance(test, Trajectories) else None,
        episode=args.episode,
        do=dynamics.interventions(args.do),
    )
    output.write(page.encode())
    print(out)


def generate(args: Namespace) -> None:
    """Make data whose causes are known."""
    settings = dict(args.set)
    if taken := settings.keys() & {"world", "out"}:
        raise InputError(f"There is no setting {taken.pop()!r}; it is an argument of the command.")
    world = hcrl.generate(args.world, args.out, **settings)
    print(f"Wrote {', '.join(sorted(p.name for p in as_path(args.out).iterdir()))} to {args.out}")
    if hasattr(world, "test") and world.test.observation_names:
        print(f"Read the tables with --factors {','.join(world.test.factor_names)}")


def sweep(args: Namespace) -> None:
    """Train and score every seed of every setting in a config file."""
    from hcrl.sweeps import join_hosts, load_configs, run_sweep

    use_every_core()
    name, configs = Path(args.config).stem, load_configs(args.config, dict(args.set))
    if args.distributed or args.coordinator or (args.processes, args.process_id) != (None, None):
        join_hosts(args.coordinator, args.processes, args.process_id)
    out = as_path(args.out or Path("runs") / name)
    command = " ".join(
        ["hcrl sweep", os.fspath(args.config), *(f"--set {k}={v}" for k, v in args.set)]
    )
    print(text.sweep_table(run_sweep(configs, out, name=name, command=command)))
    print(f"Results are in {out / 'results.csv'}")


def bench(args: Namespace) -> None:
    """Measure speed and memory on this machine."""
    from hcrl.bench import measure

    use_every_core()
    figures = measure(
        args.only, [args.seeds] if isinstance(args.seeds, int) else args.seeds, args.limit
    )
    print(to_json(figures) if args.json else text.bench_summary(figures))
