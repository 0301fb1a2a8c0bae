"""`dynamics` and `whatif` on learned variables."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hcrl
from hcrl.cli import text
from hcrl.cli.analysis import hierarchy
from hcrl.cli.common import exit_status, reading, use_every_core, warn
from hcrl.core.errors import InputError
from hcrl.core.storage import is_within, to_json
from hcrl.data import Sequences, read
from hcrl.data.names import listed
from hcrl.data.writing import check_suffix, in_layout, to_bytes
from hcrl.runs.outputs import Output
from hcrl.runs.scores import kept

if TYPE_CHECKING:
    from hcrl import Bridge


def dynamics(args: Namespace) -> int:
    if args.graphs or args.timing:
        raise InputError("--variables learns its own graph. Leave out --graphs and --timing.")
    if is_within(args.out, args.variables):
        raise InputError(f"--out {args.out} is within {args.variables}. Choose a new folder.")
    use_every_core()
    variables, seed = hierarchy(args.variables), args.variables_seed
    if seed is not None or kept(args.variables, f"diagnosis_{len(variables.up_to(args.level))}"):
        variables = hierarchy(args.variables, "best" if seed is None else seed, args.level)
    data = read(args.data, reading(args), variables.reading)
    options = {"level": args.level, "out": args.out, "seeds": args.seeds}
    run = hcrl.fit_dynamics(data, variables=variables, settings=dict(args.set), **options)
    print(f"Entities, from seed {run.variables.seeds[0]}: {listed(run.names, 50)}")
    print(f"Nodes: {listed((f'{a} -> {b}' for a, b in run.graph.edges), 100) or 'none'}")
    print("\n".join([*text.divergence(run), f"Saved in {args.out}"]))
    return exit_status(run)


def whatif(args: Namespace, run: "Bridge", output: Output | None) -> None:
    data = read(args.data, reading(args), run.variables.reading)
    if output:
        check_suffix(data, output.path.suffix)
    # The words after one --do are several interventions, or one that was not quoted.
    do = [(";" if all(map(_is_whole, words)) else " ").join(words) for words in args.do]
    answer = hcrl.whatif(run, data, do, episode=args.episode, seed=args.seed, samples=args.samples)
    warn(answer.warnings)
    if output:
        output.write(_written(args, answer.counterfactual))
    print(to_json(answer.summary()) if args.json else text.answer(answer.summary(), _changes))


def _written(args: Namespace, outcome: Sequences) -> bytes:
    """One table that was read row by row keeps its layout."""
    source, suffix = Path(args.data).expanduser(), Path(args.out).suffix.lower()
    is_table = source.is_file() and ".npz" not in (suffix, source.suffix.lower())
    if is_table and (outcome.reading.stride or 1) == 1:
        return in_layout(outcome, source, reading(args), suffix)
    return to_bytes(outcome, suffix)


def _is_whole(word: str) -> bool:
    return ("=" in word and "@" in word) or word.lower().startswith("cut ")


def _changes(episode: dict[str, Any]) -> list[str]:
    return [
        f"  {name} differs in frames {own['first']}-{own['last']}, by up to {own['largest']:.2f} "
        "of its deviation"
        for name, own in episode["variables"].items()
    ]
