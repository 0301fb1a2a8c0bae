"""The options that several commands share."""

import argparse
from collections.abc import Callable

from hcrl.data.reading import ROLES

Parser = argparse.ArgumentParser


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must be written key=value")
    return key.strip(), value.strip()


def seeds_of(text: str) -> int | list[int]:
    try:
        return [int(part) for part in text.split(",") if part] if "," in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, or a list as 3,4,5") from None


def add_spelling(parser: Parser) -> Callable[..., object]:
    add = parser.add_argument_group("reading files (a run remembers these)").add_argument
    add("--ignore", action="append", default=[], metavar="a,b", help="columns to leave out")
    add("--actions", action="append", default=[], metavar="a,b", help="columns that are actions")
    roles = f"the columns of some roles: {', '.join(ROLES)}"
    add("--roles", action="append", metavar="entity=ID,step=Frame", help=roles)
    add("--missing", metavar="CODES", help="the numbers that mean no reading, or 'none'")
    add("--sep", help="the separator: a character, 'tab' or 'space'")
    add("--decimal", help="the decimal mark: '.' or ','")
    add("--header-row", type=int, metavar="LINE", help="the line of column names, from 1")
    return add


def add_reading(parser: Parser) -> None:
    add, factors = add_spelling(parser), "a,b:circular,c:categorical"
    add("--factors", action="append", default=[], metavar=factors, help="ground-truth columns")
    add(
        "--groups",
        action="extend",
        nargs="+",
        metavar="arm=shoulder,elbow",
        help="fine names of a coarse target",
    )
    add("--time", metavar="COLUMN", help="the column of time stamps, or 'none'")
    add("--video", metavar="FILE", help="a frame for each row, or 'none'; log.mp4 for log.csv")
    add("--stride", type=int, metavar="N", help="keep every Nth row; a flag in between counts")
    add("--stack", type=int, metavar="N", help="observe N rows at once, to show velocity")
    add("--pixel-range", metavar="LOW,HIGH", help="the 16-bit values that become black and white")


def add_timing(parser: Parser) -> None:
    meaning = (
        "trajectories list an edge or an action at the start of its step (default), or the end"
    )
    parser.add_argument("--timing", choices=("start", "end"), help=meaning)


def add_graphs(parser: Parser) -> None:
    parser.add_argument(
        "--graphs", metavar="FILE", help="true edges: episode, step, source, target"
    )
    add_timing(parser)


def add_question(parser: Parser, *, required: bool = False) -> None:
    examples = "'remove ball_2', 'ball_2.mass*=2', 'ball_1.vx=0@12:20' or 'hue_b=frame(40)@12'"
    many = {"action": "append", "nargs": "+", "default": [], "required": required}
    parser.add_argument("--do", metavar="ACT", help=examples, **many)  # type: ignore[arg-type]
    parser.add_argument("--episode", metavar="E", help="the label of one episode")


def add_training(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="RUN", help="a new folder, or the run to resume")
    add("--seeds", type=seeds_of, default=3, metavar="N", help="how many (3), or which: 3,4,5")
    add_settings(parser)


def add_settings(parser: Parser) -> None:
    options = {"action": "extend", "nargs": "+", "default": [], "metavar": "KEY=VALUE"}
    parser.add_argument("--set", type=_setting, help="change settings", **options)  # type: ignore[arg-type]


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def _seed(text: str) -> int | str:
    if not (text.isdecimal() or text.lower() == "best"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a seed's number nor 'best'")
    return int(text) if text.isdecimal() else "best"


def add_seed(parser: Parser, default: str, flag: str = "--seed") -> None:
    meaning = f"one seed, or 'best' for the one that `hcrl diagnose` chose; {default}"
    parser.add_argument(flag, type=_seed, metavar="S", help=meaning)


def add_kind(parser: Parser) -> None:
    meaning = "learn from actions alone; the default for data with actions and no targets"
    parser.add_argument("--kind", choices=("biscuit",), help=meaning)


def add_level(parser: Parser) -> None:
    parser.add_argument("--level", type=int, help="counted from 1; the last by default")
