"""The options that several commands share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, Token

from hcrl.core.errors import InputError

if TYPE_CHECKING:
    from hcrl.data import Reading


def _whole(_: Any, tokens: Sequence[Token]) -> int:
    """cyclopts would round 2.5."""
    if not (text := tokens[-1].value).strip().removeprefix("-").isdecimal():
        raise ValueError("It must be a whole number.")
    return int(text)


Whole = Annotated[int | None, Parameter(converter=_whole)]


@Parameter(name="*", group="Reading files (a run remembers these)")
@dataclass(frozen=True, kw_only=True)
class Files:
    """How to read data.

    Attributes:
        factors: ground-truth columns: a,b:circular,c:categorical
        ignore: columns to leave out: a,b
        actions: columns that are actions: a,b
        roles: entity=ID,step=Frame; also episode, kind, done, variable, value and observation
        groups: the fine names of a coarse target: arm=shoulder,elbow
        missing: the numbers that mean no reading, or 'none'
        time: the column of time stamps, or 'none'
        timing: where in its step a trajectory lists an edge or an action; start by default
        stride: keep every Nth row; a flag in between counts
        stack: observe N rows at once, to show velocity
        video: a file with a frame for each row, or 'none'; log.mp4 for log.csv
        pixel_range: the 16-bit values that become black and white: LOW,HIGH
        side: scale larger frames down to N pixels a side; 256, or fewer for many frames
        sep: the separator: a character, 'tab' or 'space'
        decimal: the decimal mark: '.' or ','
        header_row: the line of column names, from 1
    """

    factors: list[str] | None = None
    ignore: list[str] | None = None
    actions: list[str] | None = None
    roles: list[str] | None = None
    groups: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None
    missing: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    time: str | None = None
    timing: Literal["start", "end"] | None = None
    stride: Whole = None
    stack: Whole = None
    video: str | None = None
    pixel_range: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    side: Whole = None
    sep: str | None = None
    decimal: str | None = None
    header_row: Whole = None

    @property
    def reading(self) -> "Reading":
        from hcrl.data import Reading

        return Reading.parse(**{k: v for k, v in asdict(self).items() if v is not None})


AS_FOUND = Files()


def changes(texts: Sequence[str] | None) -> dict[str, str]:
    """The settings of `--set`."""
    if bad := [text for text in texts or () if "=" not in text]:
        raise InputError(f"--set {bad[0]} must be written KEY=VALUE.")
    return {key.strip(): value.strip() for key, value in (t.split("=", 1) for t in texts or ())}


def seed_list(text: str) -> int | list[int]:
    """A count, or a list as 3,4,5."""
    try:
        return [int(part) for part in text.split(",") if part] if "," in text else int(text)
    except ValueError:
        raise InputError(f"--seeds is {text!r}. Give a count, or a list as 3,4,5.") from None


def _phrases(_: Any, tokens: Sequence[Token]) -> list[str]:
    """The words after one `--do` are several interventions, or one that was not quoted."""
    from hcrl.data.interventions import parse_all

    options: list[list[str]] = []
    for token in tokens:
        options += [[]] * (token.index == 0)
        options[-1].append(token.value)
    found = []
    for words in options:
        try:
            parse_all(words)
        except InputError:
            words = [" ".join(words)]
        found += words
    return found


def _option(text: str, **more: Any) -> Parameter:
    return Parameter(help=text, **more)


_DATA = "a table, an .npz file, or a folder of either"
_DO = "such as 'valve=0.7@500:', 'remove ball_2', 'ball_2.mass*=2' or 'hue_b=frame(40)@12'"
_SET = "change settings, as KEY=VALUE ...; `hcrl settings` lists them"
_PLUGIN = "a Python file or module with kinds of level, encoders or primitives of your own"

Data = Annotated[str, _option(_DATA)]
Run = Annotated[str, _option("a run's folder")]
Out = Annotated[str, _option("a new folder, or the run to resume")]
Seeds = Annotated[str, _option("how many, or which: 3,4,5")]
Changes = Annotated[list[str] | None, _option(_SET, name="--set", consume_multiple=1)]
Plugins = Annotated[list[str] | None, _option(_PLUGIN, name="--plugin")]
Kind = Annotated[
    str | None, _option("a kind of level: hercules, icitris, state, biscuit, or yours")
]
Encoder = Annotated[str | None, _option("an encoder: its name, or the file of your own")]
Primitives = Annotated[list[str] | None, _option("the file of a primitive", name="--primitive")]
Level = Annotated[Whole, _option("counted from 1; the last by default")]
Seed = Annotated[Whole, _option("the one with the best validation loss by default")]
Pick = Annotated[str | None, _option("one seed, or 'best' for the one that `hcrl diagnose` chose")]
Json = Annotated[bool, _option("print JSON and nothing else", show_default=False)]
Graphs = Annotated[str | None, _option("a table of true edges: episode, step, source, target")]
Episode = Annotated[str | None, _option("the label of one episode")]
Require = Annotated[list[str] | None, _option("an edge, in quotes: 'a->b'", consume_multiple=1)]
Forbid = Annotated[list[str] | None, _option("an edge that is ruled out", consume_multiple=1)]
Interval = Annotated[str | None, _option("write a table of 90% intervals: NAME_low, NAME_high")]
Do = Annotated[list[str] | None, _option(_DO, consume_multiple=1, converter=_phrases)]
