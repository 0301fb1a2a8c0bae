"""The commands that find causal variables, judge them and use them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import hcrl
from hcrl.cli import options as o, text
from hcrl.cli.common import check_apart, finish, hierarchy, holds_entities, warn
from hcrl.core.errors import InputError
from hcrl.core.plugins import load_plugins


def fit(
    levels: Annotated[list[str], Parameter(help="the data of each level, coarse to fine")],
    /,
    *,
    out: o.Out,
    seeds: o.Seeds = "3",
    preset: Literal["quick", "scene", "paper"] = "quick",
    kind: o.Kind = None,
    encoder: o.Encoder = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    files: o.Files = o.AS_FOUND,
) -> int:
    """Learn a hierarchy of causal variables."""
    from hcrl.data.io.files import read_levels

    data = read_levels(levels, files.reading)
    run = hcrl.fit(
        data,
        out=out,
        seeds=o.seed_list(seeds),
        preset=preset,
        settings=o.changes(settings),
        kind=kind,
        encoder=encoder,
        plugins=plugins or (),
    )
    return finish(run, out)


def refine(
    run: o.Run,
    data: o.Data,
    /,
    *,
    out: o.Out,
    only: Annotated[list[str] | None, Parameter(help="split this group alone")] = None,
    kind: o.Kind = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    files: o.Files = o.AS_FOUND,
) -> int:
    """Add a level to a copy of a run."""
    from hcrl.data import read
    from hcrl.hercules.parts import choose_kind

    chosen = choose_kind(kind, parts := load_plugins(plugins or ()))
    base = hierarchy(run, [*parts, *filter(None, [chosen])])
    check_apart(out, run)
    sequences, changes = read(data, files.reading, base.reading), o.changes(settings)
    finer = hcrl.refine(base, sequences, out=out, only=only or (), kind=chosen, settings=changes)
    return finish(finer, out)


def encode(
    run: o.Run,
    data: o.Data,
    /,
    *,
    out: Annotated[str, Parameter(help="an .npz file")],
    level: o.Level = None,
    seed: o.Pick = None,
    plugins: o.Plugins = None,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Write the latents of some observations."""
    import numpy as np

    from hcrl.core.storage import to_npz
    from hcrl.data import read
    from hcrl.hercules.inputs import for_run
    from hcrl.runs.outputs import Output

    output, own = Output.checked(out, "encoding", [data]), hierarchy(run, plugins, seed, level)
    sequences = for_run(own, read(data, files.reading, own.reading))
    latents, assignment, names = hcrl.encode(own, sequences, level)
    warn((*sequences.warnings, *text.divergence(own)))
    rows, episodes = np.asarray(sequences.rows), np.asarray(sequences.episodes)
    order = np.argsort(rows)
    by_row = {"latents": latents[:, order], "rows": rows[order], "episodes": episodes[order]}
    output.write(to_npz(by_row | {"assignment": assignment, "names": names, "seeds": own.seeds}))
    print(f"Wrote latents of shape {latents.shape} (seed, row, latent) to {output.path}")


def diagnose(
    run: o.Run,
    data: o.Data,
    /,
    *,
    level: o.Level = None,
    plugins: o.Plugins = None,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Say whether a run can be trusted, and which seed most. It needs no ground truth."""
    from hcrl.core.storage import to_json
    from hcrl.data import read
    from hcrl.runs.scores import keep

    own = hierarchy(run, plugins)
    found = hcrl.diagnose(own, read(data, files.reading, own.reading), level=level).summary()
    keep(run, f"diagnosis_{found['level']}", found)
    warn(found["warnings"])
    print(to_json(found) if json else text.diagnosis(found))


def advise(
    run: o.Run,
    data: o.Data,
    /,
    *,
    level: o.Level = None,
    plugins: o.Plugins = None,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Say where to intervene next, and for about how many steps."""
    from hcrl.core.storage import to_json
    from hcrl.data import read

    own = hierarchy(run, plugins)
    found = hcrl.advise(own, read(data, files.reading, own.reading), level=level).summary()
    warn(found["warnings"])
    print(to_json(found) if json else text.advice(found))


def graph(
    run: Annotated[str, Parameter(help="a run; or, with no DATA, a table of variables")],
    data: Annotated[
        str | None, Parameter(help="sequences with their targets, or trajectories")
    ] = None,
    /,
    *,
    out: Annotated[str | None, Parameter(help="also write it, as .dot or .json")] = None,
    level: o.Level = None,
    seed: o.Pick = None,
    require: o.Require = None,
    forbid: o.Forbid = None,
    plugins: o.Plugins = None,
    settings: o.Changes = None,
    json: o.Json = False,
    files: o.Files = o.AS_FOUND,
) -> None:
    """Learn which variables and actions cause which and when, or how entities are related."""
    from hcrl.core.storage import as_path, to_json
    from hcrl.data import read
    from hcrl.runs.outputs import Output
    from hcrl.runs.scores import keep

    suffix, changes = Path(out or "a.dot").suffix.lower(), o.changes(settings)
    if suffix not in (".dot", ".gv", ".json") or Path(out or "").name == "run.json":
        raise InputError(f"--out is {out}. Give a new name that ends in .dot or .json.")
    output = Output.checked(out, "graph", [data or run]) if out else None
    rules: dict[str, Any] = {"require": require or (), "forbid": forbid or ()}
    found: Any
    if data and holds_entities(run):
        from hcrl.run_kinds import kind_of

        if seed is not None and not seed.isdecimal() and seed.lower() != "best":
            raise InputError(
                f"The seed {seed!r} is neither a number nor 'best'. Give one of those."
            )
        model = hcrl.restore(run, plugins=plugins or ())
        episodes = kind_of(model).read(model, data, files.reading, None)
        chosen = int(seed) if seed and seed.isdecimal() else None
        found = hcrl.graph(model, episodes, level=level, settings=changes, seed=chosen, **rules)
    elif data:
        own = hierarchy(run, plugins, seed, level)
        sequences = read(data, files.reading, own.reading)
        found = hcrl.graph(own, sequences, level=level, settings=changes, **rules)
        keep(run, f"graph_{found.level}", found.summary())
    elif seed is not None or (as_path(run) / "run.json").exists():
        raise InputError("A run's graph is learnt from sequences. Give DATA after RUN.")
    else:
        found = hcrl.graph(read(run, files.reading), level=level, settings=changes, **rules)
    warn(found.warnings)
    if output:
        output.write((to_json(found.summary()) if suffix == ".json" else found.to_dot()).encode())
    print(to_json(found.summary()) if json else text.graph(found.summary()))


COMMANDS = fit, refine, encode, diagnose, advise, graph
