"""The commands' arguments."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import NoReturn

from hcrl.cli import analysis, commands, dynamics, perception
from hcrl.cli.options import (
    Parser,
    add_graphs,
    add_json,
    add_kind,
    add_level,
    add_question,
    add_reading,
    add_seed,
    add_settings,
    add_spelling,
    add_timing,
    add_training,
    seeds_of,
)


class _Parser(Parser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"hcrl: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> Parser:
    parser = _Parser(prog="hcrl", description="Learn causal variables and mechanisms.")
    parser.add_argument("--version", action="version", version=f"hcrl {version('hcrl')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def subcommand(handler: Callable) -> Parser:
        summary = handler.__doc__
        sub = subparsers.add_parser(
            handler.__name__, help=summary, description=summary, allow_abbrev=False
        )
        sub.set_defaults(command=handler)
        return sub

    def command(handler: Callable, *shared: Callable[[Parser], object]) -> Callable[..., object]:
        sub = subcommand(handler)
        for add_shared in shared:
            add_shared(sub)
        return sub.add_argument

    data = "a table, an .npz file, or a folder of either"
    add = command(commands.inspect, add_json, add_reading)
    add("data", metavar="DATA", help=data)
    add("--trajectories", action="store_true", help="read it as `hcrl dynamics` would")

    add = command(commands.fit, add_training, add_kind, add_reading)
    add("levels", nargs="+", metavar="LEVEL", help=f"{data}; one a level, coarse to fine")
    add("--preset", choices=("quick", "scene", "paper"), default="quick", help="quick by default")

    add = command(commands.refine, add_settings, add_kind, add_reading)
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=data)
    add("--out", required=True, metavar="NEWRUN", help="a new folder, or the run to resume")
    add("--only", action="append", default=[], metavar="GROUP", help="split this group alone")

    add = command(
        commands.encode, add_level, partial(add_seed, default="all by default"), add_reading
    )
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=data)
    add("--out", required=True, metavar="FILE.npz")

    add = command(commands.evaluate, add_level, add_graphs, add_json, add_reading)
    add("run", metavar="RUN")
    add("test", metavar="TEST", help="data with true factors, or trajectories")
    add("--triplets", metavar="FILE.npz", help="also measure the triplet distance")
    add("--questions", metavar="FILE", help="counterfactual questions, for a dynamics run")

    add = command(commands.report, add_graphs, add_question, add_reading)
    add("run", metavar="RUN")
    add("--test", metavar="TEST", help="first score the run on this data")
    add("--out", metavar="FILE.html", help="RUN/report.html by default")

    analysis.add_commands(subcommand)

    trajectories = "a table of episode, step, entity and features, or CLEVRER annotations"
    either = f"{trajectories}; for learned variables, sequences"
    whose = partial(add_seed, default="the best by default", flag="--variables-seed")
    add = command(dynamics.dynamics, add_training, add_graphs, add_level, whose, add_reading)
    add("data", metavar="DATA", help=either)
    add("--variables", metavar="RUN", help="take the blocks of this run of `hcrl fit` as entities")

    question = partial(add_question, required=True)
    add = command(dynamics.whatif, question, add_timing, add_json, add_reading)
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=either)
    add("--seed", type=int, metavar="S", help="the one with the best validation loss by default")
    add("--samples", type=int, metavar="N", help="worlds drawn for the uncertainty (6)")
    add("--out", metavar="FILE", help="write the counterfactual in the layout of DATA")

    add = command(dynamics.evolve, add_settings, add_graphs, add_spelling)
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=trajectories)
    add("--out", required=True, metavar="NEWRUN", help="a new folder, or the run to resume")
    add("--seed", type=int, metavar="S", help="the one with the best validation loss by default")

    perception.add_commands(subcommand)

    add = command(commands.generate, add_settings)
    worlds = "voronoi, sensors, teapot, shapes, push, stack, chain, si_blocks or collisions"
    add("world", metavar="WORLD", help=worlds)
    add("--out", required=True, metavar="DIR")

    add = command(commands.sweep, add_settings)
    add("config", metavar="CONFIG", help="a Python file with get_config(), and perhaps sweep()")
    add("--out", metavar="DIR", help="runs/NAME by default; all hosts must see it")
    add("--distributed", action="store_true", help="join the hosts of a TPU pod or a Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="or join by hand: process 0's address")
    add("--processes", type=int, metavar="N", help="with --coordinator")
    add("--process-id", type=int, metavar="I", help="with --coordinator; from 0")

    add = command(commands.bench, add_json)
    parts = ("level", "autoencoder", "generators", "quality", "routing")
    add("--only", action="append", choices=parts, help="measure just this part")
    add("--seeds", type=seeds_of, default=[1, 5, 16], metavar="1,5,16", help="seed counts to time")
    add("--limit", type=float, default=10.0, metavar="SECONDS", help="skip slower steps (10)")
    return parser
