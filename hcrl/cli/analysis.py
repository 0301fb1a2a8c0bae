"""The commands that judge and use a hierarchy without ground truth, and their results as text."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import hcrl
from hcrl.cli.common import reading, use_every_core, warn
from hcrl.cli.options import Parser, add_json, add_level, add_reading, add_seed, add_settings
from hcrl.core.errors import InputError
from hcrl.core.storage import as_path, to_json
from hcrl.data import Sequences, read
from hcrl.data.names import listed
from hcrl.runs.outputs import Output
from hcrl.runs.scores import keep, kept

if TYPE_CHECKING:
    from hcrl import Run


def add_commands(subcommand: Callable[[Callable], Parser]) -> None:
    for handler in (graph, diagnose, advise):
        parser = subcommand(handler)
        for add_shared in (add_level, add_json, add_reading):
            add_shared(parser)
        add, data = parser.add_argument, "sequences with their targets, such as the last level's"
        if handler is graph:
            add("run", metavar="RUN", help="or, with no DATA, a table whose columns are variables")
            add("data", metavar="DATA", nargs="?", help=data)
            add("--out", metavar="FILE", help="also write it, as .dot or .json")
            add_seed(parser, "all seeds vote by default")
            add_settings(parser)
        else:
            add("run", metavar="RUN")
            add("data", metavar="DATA", help=data)


def hierarchy(path: str, seed: int | str | None = None, level: int | None = None) -> "Run":
    """The run at `path`, or one seed of it. "best" is the one that `diagnose` last chose."""
    from hcrl.run_kinds import restore_as

    run = restore_as(hcrl.Run, path)
    if seed == "best":
        if not (found := kept(path, f"diagnosis_{len(run.up_to(level))}")):
            raise InputError(f"{path} has no best seed yet. Run `hcrl diagnose` on that level.")
        return run.pick(found[0]["best_seed"])
    return run if seed is None else run.pick(int(seed))


def _inputs(args: Namespace) -> tuple["Run", Sequences]:
    use_every_core()
    run = hierarchy(args.run, getattr(args, "seed", None), args.level)
    return run, read(args.data, reading(args), run.reading)


def graph(args: Namespace) -> None:
    """Learn which variables cause which, one step later."""
    suffix = Path(args.out or "a.dot").suffix.lower()
    if suffix not in (".dot", ".gv", ".json") or Path(args.out or "").name == "run.json":
        raise InputError(f"--out is {args.out}. Give a new name that ends in .dot or .json.")
    output = args.out and Output.checked(args.out, "graph", [args.data or args.run])
    if args.data:
        found = hcrl.graph(*_inputs(args), level=args.level, settings=dict(args.set))
        keep(args.run, f"graph_{found.level}", found.summary())
    elif args.seed is not None or (as_path(args.run) / "run.json").exists():
        raise InputError("A run's graph is learnt from sequences. Give DATA after RUN.")
    else:
        found = hcrl.graph(read(args.run, reading(args)), level=args.level, settings=dict(args.set))
    warn(found.warnings)
    if output:
        content = to_json(found.summary()) if suffix == ".json" else found.to_dot()
        output.write(content.encode())
    print(to_json(found.summary()) if args.json else graph_text(found.summary()))


def diagnose(args: Namespace) -> None:
    """Say whether a run can be trusted, and which seed most. It needs no ground truth."""
    found = hcrl.diagnose(*_inputs(args), level=args.level).summary()
    keep(args.run, f"diagnosis_{found['level']}", found)
    warn(found["warnings"])
    print(to_json(found) if args.json else diagnosis_text(found))


def advise(args: Namespace) -> None:
    """Say where to intervene next, and for about how many steps."""
    found = hcrl.advise(*_inputs(args), level=args.level).summary()
    warn(found["warnings"])
    print(to_json(found) if args.json else advice_text(found))


def graph_text(found: dict[str, Any]) -> str:
    at = found["names"].index
    rows = [
        (f"{a} -> {b}", found["confidence"][at(a)][at(b)], found["strength"][at(a)][at(b)])
        for a, b in found["edges"]
    ]
    lines = [graph_text(found["coarser"]) + "\n"] if found["coarser"] else []
    lines += [f"Level {found['level']}"] * bool(found["level"])
    lines += [f"  {edge}  ({share:.0%} of seeds, {gain:.2f} nats)" for edge, share, gain in rows]
    lines += ["  No edges."] * (not rows)
    agrees = ["It agrees with the level before."] * bool(found["coarser"])
    return "\n".join([*lines, *(found["disagreements"] or agrees)])


def diagnosis_text(found: dict[str, Any]) -> str:
    table = pd.DataFrame(found["variables"]).replace({"ok": {True: "yes", False: "NO"}})
    scores = (f"{s}: {x:.2f}" for s, x in zip(found["seeds"], found["scores"], strict=True))
    return "\n".join(
        [
            found["verdict"],
            *(f"- {finding['message']}" for finding in found["findings"]),
            f"\nLevel {found['level']}, seed {found['best_seed']}",
            table.to_string(index=False, float_format="%.2f", na_rep=""),
            f"Score by seed, out of 1: {listed(scores, 50)}",
        ]
    )


def advice_text(found: dict[str, Any]) -> str:
    lines = [f"Mend this first: {obstacle}" for obstacle in found["obstacles"]]
    for number, step in enumerate(found["plan"], 1):
        what = (
            f"Split {step['group']}: intervene on {listed(step['targets'], 50)} one at a time"
            if step["action"] == "split"
            else f"Intervene more on {step['group']}"
        )
        lines.append(f"{number}. {what}, about {step['steps']} steps.\n   {step['reason']}")
    if found["plan"]:
        lines.append(
            f"In random order, with {found['idle']} steps that intervene on nothing, that is "
            f"{found['steps']} steps. Give a split's recording to `hcrl refine`; add any other to "
            "this level's data, and fit again."
        )
    return (
        "\n".join(lines) or "Every variable is told apart and well tested. Nothing more is needed."
    )
