"""The commands around training: data, settings, sweeps and benchmarks."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import hcrl
from hcrl.cli import options as o, text
from hcrl.core.errors import InputError

_Part = Literal["level", "autoencoder", "generators", "quality", "routing", "jobs"]
_Job = Literal["fit", "graph", "dynamics", "whatif", "predict", "track"]
_WORLDS = "voronoi, sensors, teapot, shapes, push, stack, chain, si_blocks, collisions or workshop"


def inspect(
    data: o.Data,
    /,
    *,
    trajectories: Annotated[bool, Parameter(help="read it as `hcrl dynamics` would")] = False,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Show what is read from a data set."""
    from hcrl.core.storage import to_json
    from hcrl.data import describe, read
    from hcrl.data.io.track_files import read_trajectories

    if trajectories:
        from hcrl.mechanics.describing import describe_trajectories

        found = describe_trajectories(read_trajectories(data, None, files.reading))
        print(to_json(found) if json else text.listing(found))
    else:
        found = describe(read(data, files.reading))
        print(to_json(found) if json else text.data_summary(found))


def generate(
    world: Annotated[str, Parameter(help=_WORLDS)],
    /,
    *,
    out: Annotated[str, Parameter(help="a new folder")],
    settings: o.Changes = None,
) -> None:
    """Make data whose causes are known."""
    from hcrl.core.storage import as_path

    if taken := (changes := o.changes(settings)).keys() & {"world", "out"}:
        raise InputError(f"There is no setting {taken.pop()!r}; it is an argument of the command.")
    made = hcrl.generate(world, out, **changes)
    print(f"Wrote {', '.join(sorted(path.name for path in as_path(out).iterdir()))} to {out}")
    if hasattr(made, "test") and made.test.observation_names:
        print(f"Read the tables with --factors {','.join(made.test.factor_names)}")


def settings(
    topic: Annotated[str, Parameter(help="a command, a generated world or a baseline")] = "fit",
    /,
    *,
    kind: o.Kind = None,
    encoder: o.Encoder = None,
    primitives: o.Primitives = None,
    plugins: o.Plugins = None,
) -> None:
    """List what --set takes: each key with its default, its range and its meaning."""
    from hcrl.cli.topics import settings_table

    table = settings_table(topic, kind, encoder, primitives or (), plugins or ())
    for key, default, allowed, meaning in table.itertuples(index=False):
        print(f"{key}={default}  ({allowed})\n    {meaning}")


def sweep(
    config: str,
    /,
    *,
    out: str | None = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    distributed: bool = False,
    coordinator: str | None = None,
    processes: o.Whole = None,
    process_id: o.Whole = None,
) -> None:
    """Train and score every seed of every setting in a config file.

    Args:
        config: a Python file with get_config(), and perhaps sweep()
        out: runs/NAME by default; all hosts must see it
        distributed: join the hosts of a TPU pod or a Slurm job
        coordinator: or join by hand, at this HOST:PORT of process 0
        processes: with --coordinator, how many there are
        process_id: with --coordinator, this one's number, from 0
    """
    from hcrl.core.storage import as_path
    from hcrl.sweeps import join_hosts, load_configs, run_sweep

    name, configs = Path(config).stem, load_configs(config, o.changes(settings), plugins or ())
    if distributed or coordinator or (processes, process_id) != (None, None):
        join_hosts(coordinator, processes, process_id)
    folder = as_path(out or Path("runs") / name)
    words = [f"--plugin {each}" for each in plugins or ()] + [f"--set {s}" for s in settings or ()]
    command = " ".join(["hcrl sweep", config, *words])
    print(text.sweep_table(run_sweep(configs, folder, name=name, command=command)))
    print(f"Results are in {folder / 'results.csv'}")


def bench(
    *,
    only: list[_Part] | None = None,
    seeds: str = "1,5,16",
    limit: float = 10.0,
    job: list[_Job] | None = None,
    scale: list[float] | None = None,
    run: str | None = None,
    json: o.Json = False,
) -> None:
    """Measure speed and memory on this machine.

    Args:
        only: measure just this part; jobs are measured only if they are named
        seeds: the numbers of seeds to time
        limit: skip steps that take more seconds than this
        job: of the jobs, time just this one
        scale: time jobs at this multiple of their usual size; 1 and 10 by default
        run: a run on collisions, for whatif and predict to ask; by default one is trained
    """
    from hcrl.bench import measure
    from hcrl.core.storage import to_json

    counts = o.seed_list(seeds)
    counts = [counts] if isinstance(counts, int) else counts
    figures = measure(only, counts, limit, job, scale, Path(run).expanduser() if run else None)
    print(to_json(figures) if json else text.bench_summary(figures))


COMMANDS = inspect, generate, settings, sweep, bench
