"""The commands' arguments."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import NoReturn

from hcrl.cli import commands, dynamics, perception

Parser = argparse.ArgumentParser


class _Parser(Parser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"hcrl: error: {message}. See '{self.prog} --help'.\n")


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must be written key=value")
    return key.strip(), value.strip()


def _seeds(text: str) -> int | list[int]:
    try:
        return [int(part) for part in text.split(",") if part] if "," in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, or a list as 3,4,5") from None


def _add_spelling(parser: Parser) -> Callable[..., object]:
    add = parser.add_argument_group("reading files (a run remembers these)").add_argument
    add("--ignore", action="append", default=[], metavar="a,b", help="columns to leave out")
    add("--sep", help="the separator: a character, 'tab' or 'space'")
    add("--decimal", help="the decimal mark: '.' or ','")
    add("--header-row", type=int, metavar="LINE", help="the line of column names, from 1")
    return add


def _add_reading(parser: Parser) -> None:
    add, factors = _add_spelling(parser), "a,b:circular,c:categorical"
    add("--factors", action="append", default=[], metavar=factors, help="ground-truth columns")
    add(
        "--groups",
        action="extend",
        nargs="+",
        metavar="arm=shoulder,elbow",
        help="fine names of a coarse target",
    )
    add("--time", metavar="COLUMN", help="the column of time stamps, or 'none'")


def _add_timing(parser: Parser) -> None:
    meaning = (
        "trajectories list an edge or an action at the start of its step (default), or the end"
    )
    parser.add_argument("--timing", choices=("start", "end"), help=meaning)


def _add_graphs(parser: Parser) -> None:
    parser.add_argument(
        "--graphs", metavar="FILE", help="true edges: episode, step, source, target"
    )
    _add_timing(parser)


def _add_question(parser: Parser, *, required: bool = False) -> None:
    examples = "'remove ball_2', 'ball_2.mass*=2', 'ball_1.vx=0@12' or 'ball_1.vx=0@12:20'"
    many = {"action": "append", "nargs": "+", "default": [], "required": required}
    parser.add_argument("--do", metavar="ACT", help=examples, **many)  # type: ignore[arg-type]
    parser.add_argument("--episode", metavar="E", help="the label of one episode")


def _add_training(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="RUN", help="a new folder, or the run to resume")
    add("--seeds", type=_seeds, default=3, metavar="N", help="how many (3), or which: 3,4,5")
    add_settings(parser)


def add_settings(parser: Parser) -> None:
    options = {"action": "extend", "nargs": "+", "default": [], "metavar": "KEY=VALUE"}
    parser.add_argument("--set", type=_setting, help="change settings", **options)  # type: ignore[arg-type]


def _add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def _add_level(parser: Parser) -> None:
    parser.add_argument("--level", type=int, help="counted from 1; the last by default")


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
    add = command(commands.inspect, _add_json, _add_reading)
    add("data", metavar="DATA", help=data)
    add("--trajectories", action="store_true", help="read it as `hcrl dynamics` would")

    add = command(commands.fit, _add_training, _add_reading)
    add("levels", nargs="+", metavar="LEVEL", help=f"{data}; one a level, coarse to fine")
    add("--preset", choices=("quick", "scene", "paper"), default="quick", help="quick by default")

    add = command(commands.refine, add_settings, _add_reading)
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=data)
    add("--out", required=True, metavar="NEWRUN", help="a new folder, or the run to resume")
    add("--only", action="append", default=[], metavar="GROUP", help="split this group alone")

    add = command(commands.encode, _add_level, _add_reading)
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=data)
    add("--out", required=True, metavar="FILE.npz")

    add = command(commands.evaluate, _add_level, _add_graphs, _add_json, _add_reading)
    add("run", metavar="RUN")
    add("test", metavar="TEST", help="data with true factors, or trajectories")
    add("--triplets", metavar="FILE.npz", help="also measure the triplet distance")
    add("--questions", metavar="FILE", help="counterfactual questions, for a dynamics run")

    add = command(commands.report, _add_graphs, _add_question, _add_reading)
    add("run", metavar="RUN")
    add("--test", metavar="TEST", help="first score the run on this data")
    add("--out", metavar="FILE.html", help="RUN/report.html by default")

    trajectories = "a table of episode, step, entity and features, or CLEVRER annotations"
    add = command(dynamics.dynamics, _add_training, _add_graphs, _add_spelling)
    add("data", metavar="DATA", help=trajectories)

    question = partial(_add_question, required=True)
    add = command(dynamics.whatif, question, _add_timing, _add_json, _add_spelling)
    add("run", metavar="RUN")
    add("data", metavar="DATA", help=trajectories)
    add("--seed", type=int, metavar="S", help="the one with the best validation loss by default")
    add("--samples", type=int, default=6, metavar="N", help="worlds drawn for the uncertainty (6)")
    add("--out", metavar="FILE", help="write the counterfactual in the layout of DATA")

    add = command(dynamics.evolve, add_settings, _add_graphs, _add_spelling)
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

    add = command(commands.bench, _add_json)
    parts = ("level", "autoencoder", "generators", "quality", "routing")
    add("--only", action="append", choices=parts, help="measure just this part")
    add("--seeds", type=_seeds, default=[1, 5, 16], metavar="1,5,16", help="seed counts to time")
    add("--limit", type=float, default=10.0, metavar="SECONDS", help="skip slower steps (10)")
    return parser
