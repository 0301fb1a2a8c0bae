"""The commands that learn mechanisms, of logs, entities or learned variables, and ask them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import hcrl
from hcrl.cli import options as o, text
from hcrl.cli.common import check_apart, finish, hierarchy, warn
from hcrl.core.errors import InputError

if TYPE_CHECKING:
    from hcrl.data import Reading
    from hcrl.runs.outputs import Output

_Data = Annotated[
    list[str], Parameter(help="a log, trajectories, videos, or the sequences of learned variables")
]


def _source(paths: list[str]) -> Any:
    """The one path, or those of several videos."""
    from hcrl.data.io.video_files import names_videos

    if len(paths) > 1 and not names_videos(paths):
        raise InputError(f"DATA is {' '.join(paths)}. Give one file or folder, or several videos.")
    return paths if len(paths) > 1 else paths[0]


def dynamics(
    data: _Data,
    /,
    *,
    out: o.Out,
    seeds: o.Seeds = "3",
    require: o.Require = None,
    forbid: o.Forbid = None,
    graphs: o.Graphs = None,
    primitives: o.Primitives = None,
    variables: Annotated[str | None, Parameter(help="a run whose blocks are to act")] = None,
    variables_seed: o.Pick = None,
    level: o.Level = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    files: o.Files = o.AS_FOUND,
) -> int:
    """Learn how a log's columns, entities, or a run's variables act on each other."""
    from hcrl.data import Reading, read
    from hcrl.data.io.track_files import holds_trajectories, read_trajectories
    from hcrl.data.io.video_files import names_videos
    from hcrl.runs.scores import kept

    options: dict[str, Any] = {
        "out": out,
        "seeds": o.seed_list(seeds),
        "settings": o.changes(settings),
    }
    options |= {"require": require or (), "forbid": forbid or ()}
    if not variables and (level is not None or variables_seed):
        raise InputError("--level and --variables-seed go with --variables. Leave them out.")
    source = _source(data)
    if not variables and names_videos(source):
        if graphs or primitives or files.reading != Reading():
            raise InputError(
                "Videos take no true graphs, primitives or options for tables. Leave them out."
            )
        return finish(hcrl.fit_dynamics(source, **options), out)
    if len(data) > 1:
        raise InputError("With --variables, give one file or folder.")
    if not variables and holds_trajectories(source, files.reading):
        if files.factors or files.groups:
            raise InputError("--factors and --groups are not for trajectories. Leave them out.")
        episodes = read_trajectories(source, graphs, files.reading)
        options |= {"laws": primitives or (), "plugins": plugins or ()}
        return finish(hcrl.fit_dynamics(episodes, supervised=graphs is not None, **options), out)
    if graphs or files.timing or primitives:
        raise InputError(
            "--graphs, --timing and --primitive are for trajectories. Leave them out, or name the "
            "entities' column with --roles entity=COLUMN."
        )
    if not variables:
        return finish(hcrl.fit_dynamics(read(source, files.reading), **options), out)
    check_apart(out, variables)
    own = hierarchy(variables, plugins)
    if variables_seed or kept(variables, f"diagnosis_{len(own.up_to(level))}"):
        own = hierarchy(variables, plugins, variables_seed or "best", level)
    sequences = read(source, files.reading, own.reading)
    return finish(hcrl.fit_dynamics(sequences, variables=own, level=level, **options), out)


@dataclass(frozen=True)
class _Question:
    """A run, the record that it is asked about, and the files for the answer."""

    run: Any
    record: Any
    content: Any
    bounds: Any
    output: "Output | None"
    intervals: "Output | None"

    @classmethod
    def checked(
        cls,
        run: Any,
        paths: list[str],
        reading: "Reading",
        out: str | None,
        interval: str | None,
        *inputs: str | None,
    ) -> "_Question":
        from hcrl.core.storage import resolved
        from hcrl.run_kinds import kind_of
        from hcrl.runs.outputs import Output

        output = Output.checked(out, "counterfactual", [*paths, *inputs]) if out else None
        intervals = Output.checked(interval, "interval", [*paths, *inputs]) if interval else None
        if out and interval and resolved(out) == resolved(interval):
            raise InputError("--out and --interval name one file. Give each its own.")
        if len(paths) > 1 and not kind_of(run).graph:
            raise InputError("Such a run is asked about one file or folder. Give only that.")
        record = kind_of(run).read(run, path := _source(paths), reading, None)
        content = output and kind_of(run).writer(record, path, reading, output.path.suffix)
        writer = kind_of(run).intervals
        bounds = intervals and writer and writer(run, record, path, reading, intervals.path.suffix)
        return cls(run, record, content, bounds, output, intervals)

    def write(self, outcome: Any, answer: Any) -> None:
        warn(answer.warnings)
        if self.intervals:
            self.intervals.write(self.bounds(outcome, answer))
        if self.output:
            self.output.write(self.content(outcome))


def whatif(
    run: o.Run,
    data: _Data,
    /,
    *,
    do: o.Do = None,
    plan: Annotated[str | None, Parameter(help="a table of actions, to replace DATA's")] = None,
    episode: o.Episode = None,
    seed: o.Seed = None,
    samples: Annotated[o.Whole, Parameter(help="for entities, worlds drawn for the ±: 6")] = None,
    out: Annotated[str | None, Parameter(help="write the outcome like DATA, or as a table")] = None,
    interval: o.Interval = None,
    plugins: o.Plugins = None,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Say what would have happened in recorded episodes under an intervention."""
    from hcrl.core.storage import to_json
    from hcrl.data.reading import EVERY_ROW
    from hcrl.run_kinds import kind_of

    if do is None and plan is None:
        raise InputError("Say what to change, with --do or --plan.")
    kind_of(own := hcrl.restore(run, plugins=plugins or ())).check_whatif()
    asked = _Question.checked(
        own, data, replace(files.reading, given=EVERY_ROW), out, interval, plan
    )
    options: dict[str, Any] = {"plan": plan, "episode": episode, "seed": seed, "samples": samples}
    answer = hcrl.whatif(asked.run, asked.record, do or (), **options)
    asked.write(answer.counterfactual, answer)
    print(to_json(answer.summary()) if json else text.answer(answer.summary()))


def predict(
    run: o.Run,
    data: Annotated[list[str], Parameter(help="a log, trajectories or videos")],
    /,
    *,
    after: Annotated[o.Whole, Parameter(help="how many steps of each episode are given")],
    out: Annotated[str, Parameter(help="write DATA with its later rows predicted")],
    interval: o.Interval = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Continue each episode from its first steps, under its recorded actions."""
    from hcrl.run_kinds import kind_of

    kind_of(own := hcrl.restore(run, plugins=plugins or ())).check_predict()
    asked = _Question.checked(
        own, data, replace(files.reading, given=max(after or 1, 1)), out, interval
    )
    answer = hcrl.predict(asked.run, asked.record, after or 0, seed=seed)
    asked.write(answer.mean, answer)
    print(f"Wrote {answer.is_predicted.sum()} predicted rows to {out}")


def evolve(
    run: o.Run,
    data: Annotated[str, Parameter(help="trajectories")],
    /,
    *,
    out: o.Out,
    graphs: o.Graphs = None,
    seed: o.Seed = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    files: o.Files = o.AS_FOUND,
) -> int:
    """Find the primitives that a dynamics run lacks."""
    from hcrl.dcnet.entity_run import EntityRun
    from hcrl.run_kinds import kind_of, restore_as

    own = restore_as(EntityRun, run, plugins or ())
    episodes, changes = kind_of(own).read(own, data, files.reading, graphs), o.changes(settings)
    better = hcrl.evolve(
        own, episodes, out=out, seed=seed, settings=changes, supervised=bool(graphs)
    )
    return finish(better, out)


COMMANDS = dynamics, whatif, predict, evolve
