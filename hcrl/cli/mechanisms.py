"""The commands that learn mechanisms, of entities or of learned variables, and ask them."""

from typing import Annotated, Any

from cyclopts import Parameter

import hcrl
from hcrl.cli import options as o, text
from hcrl.cli.common import check_apart, finish, hierarchy, use_every_core, warn
from hcrl.core.errors import InputError
from hcrl.core.storage import to_json
from hcrl.data import read
from hcrl.data.io.track_files import read_trajectories
from hcrl.runs.outputs import Output
from hcrl.runs.scores import kept

_Data = Annotated[str, Parameter(help="trajectories; for learned variables, sequences")]


def dynamics(
    data: _Data,
    /,
    *,
    out: o.Out,
    seeds: o.Seeds = "3",
    graphs: o.Graphs = None,
    primitives: o.Primitives = None,
    variables: Annotated[str | None, Parameter(help="a run whose blocks are to act")] = None,
    variables_seed: o.Pick = None,
    level: o.Level = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    files: o.Files = o.AS_FOUND,
) -> int:
    """Learn how entities, or a run's variables, act on each other."""
    chosen, changes = o.seed_list(seeds), o.changes(settings)
    if not variables:
        if files.factors or files.groups or level is not None or variables_seed:
            raise InputError(
                "--factors, --groups, --level and --variables-seed are for learned variables. "
                "Leave them out, or give --variables."
            )
        episodes = read_trajectories(data, graphs, files.reading)
        use_every_core()
        run = hcrl.fit_dynamics(
            episodes,
            out=out,
            seeds=chosen,
            settings=changes,
            laws=primitives or (),
            plugins=plugins or (),
            supervised=graphs is not None,
        )
        return finish(run, out)
    if graphs or files.timing or primitives:
        raise InputError(
            "--variables learns its own graph. Leave out --graphs, --timing and --primitive."
        )
    check_apart(out, variables)
    use_every_core()
    own = hierarchy(variables, plugins)
    if variables_seed or kept(variables, f"diagnosis_{len(own.up_to(level))}"):
        own = hierarchy(variables, plugins, variables_seed or "best", level)
    sequences = read(data, files.reading, own.reading)
    bridge = hcrl.fit_dynamics(
        sequences, variables=own, level=level, out=out, seeds=chosen, settings=changes
    )
    return finish(bridge, out)


def whatif(
    run: o.Run,
    data: _Data,
    /,
    *,
    do: o.Do,
    episode: o.Episode = None,
    seed: o.Seed = None,
    samples: Annotated[o.Whole, Parameter(help="worlds drawn for the uncertainty: 6")] = None,
    out: Annotated[str | None, Parameter(help="write the outcome in the layout of DATA")] = None,
    plugins: o.Plugins = None,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Say what would have happened in recorded episodes under an intervention."""
    from hcrl.run_kinds import kind_of

    output = Output.checked(out, "counterfactual", [data]) if out else None
    own: Any = hcrl.restore(run, plugins=plugins or ())
    (kind := kind_of(own)).check_whatif()
    record = kind.read(own, data, files.reading, None)
    content = output and kind.writer(record, data, files.reading, output.path.suffix)
    answer = hcrl.whatif(own, record, do or (), episode=episode, seed=seed, samples=samples)
    warn(answer.warnings)
    if output and content:
        output.write(content(answer.counterfactual))
    print(to_json(answer.summary()) if json else text.answer(answer.summary()))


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
    """Let a dynamics run improve its own library and router."""
    from hcrl.run_kinds import kind_of, restore_as

    own = restore_as(hcrl.Dynamics, run, plugins or ())
    episodes, changes = kind_of(own).read(own, data, files.reading, graphs), o.changes(settings)
    better = hcrl.evolve(
        own, episodes, out=out, seed=seed, settings=changes, supervised=bool(graphs)
    )
    return finish(better, out)


COMMANDS = dynamics, whatif, evolve
