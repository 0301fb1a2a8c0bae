"""The commands' arguments."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import NoReturn

from hcrl.cli import commands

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


def _add_reading(parser: Parser) -> None:
    add = parser.add_argument_group("reading files (a run remembers these)").add_argument
    many = {"action": "append", "default": []}
    add("--factors", **many, metavar="a,b:circular,c:categorical", help="ground-truth columns")  # type: ignore[arg-type]
    add("--ignore", **many, metavar="a,b", help="columns to leave out")  # type: ignore[arg-type]
    add(
        "--groups",
        action="extend",
        nargs="+",
        metavar="arm=shoulder,elbow",
        help="fine names of a coarse target",
    )
    add("--sep", help="the separator: a character, 'tab' or 'space'")
    add("--decimal", help="the decimal mark: '.' or ','")
    add("--header-row", type=int, metavar="LINE", help="the line of column names, from 1")
    add("--time", metavar="COLUMN", help="the column of time stamps, or 'none'")


def add_settings(parser: Parser) -> None:
    options = {"action": "extend", "nargs": "+", "default": [], "metavar": "KEY=VALUE"}
    parser.add_argument("--set", type=_setting, help="change settings", **options)  # type: ignore[arg-type]


def _add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def _add_level(parser: Parser) -> None:
    parser.add_argument("--level", type=int, help="counted from 1; the last by default")


def build_parser() -> Parser:
    parser = _Parser(prog="hcrl", description="Learn causal variables, from coarse to fine.")
    parser.add_argument("--version", action="version", version=f"hcrl {version('hcrl')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: Callable, *shared: Callable[[Parser], None]) -> Callable[..., object]:
        summary = handler.__doc__
        sub = subparsers.add_parser(
            handler.__name__, help=summary, description=summary, allow_abbrev=False
        )
        sub.set_defaults(command=handler)
        for add_shared in shared:
            add_shared(sub)
        return sub.add_argument

    data = "a table, an .npz file, or a folder of either"
    add = command(commands.inspect, _add_json, _add_reading)
    add("data", metavar="DATA", help=data)

    add = command(commands.fit, add_settings, _add_reading)
    add("levels", nargs="+", metavar="LEVEL", help=f"{data}; one a level, coarse to fine")
    add("--out", required=True, metavar="RUN", help="a new folder, or the run to resume")
    add("--seeds", type=_seeds, default=3, metavar="N", help="how many (3), or which: 3,4,5")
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

    add = command(commands.evaluate, _add_level, _add_json, _add_reading)
    add("run", metavar="RUN")
    add("test", metavar="TEST", help="data with true factors")
    add("--triplets", metavar="FILE.npz", help="also measure the triplet distance")

    add = command(commands.report, _add_reading)
    add("run", metavar="RUN")
    add("--test", metavar="TEST", help="first score every level on this data")
    add("--out", metavar="FILE.html", help="RUN/report.html by default")

    add = command(commands.generate, add_settings)
    add("world", metavar="WORLD", help="voronoi or sensors")
    add("--out", required=True, metavar="DIR")

    add = command(commands.sweep, add_settings)
    add("config", metavar="CONFIG", help="a Python file with get_config(), and perhaps sweep()")
    add("--out", metavar="DIR", help="runs/NAME by default; all hosts must see it")
    add("--distributed", action="store_true", help="join the hosts of a TPU pod or a Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="or join by hand: process 0's address")
    add("--processes", type=int, metavar="N", help="with --coordinator")
    add("--process-id", type=int, metavar="I", help="with --coordinator; from 0")

    add = command(commands.bench, _add_json)
    parts = ("level", "autoencoder", "generators", "quality")
    add("--only", action="append", choices=parts, help="measure just this part")
    add("--seeds", type=_seeds, default=[1, 5, 16], metavar="1,5,16", help="seed counts to time")
    add("--limit", type=float, default=10.0, metavar="SECONDS", help="skip slower steps (10)")
    return parser
