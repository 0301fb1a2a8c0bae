"""The user's choices on how to read files, which a run remembers for later ones."""

import csv
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import combinations
from numbers import Integral, Real
from typing import Any, Self

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.names import among, listed, name_key, without

KINDS = ("continuous", "circular", "categorical")
ROLES = ("episode", "step", "entity", "kind", "done", "variable", "value", "observation")
_ROLE_WORDS = {"time": "step", "feature": "observation"}
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
EVERY_ROW = math.inf

Names = str | Iterable[str]
Expansions = Mapping[str, Names] | Names
Numbers = str | float | Iterable[float]


@dataclass(frozen=True)
class Reading:
    """Roles of columns and the spelling of a table; None leaves a choice to the reader.

    Attributes:
        factors: the kind of each ground-truth column, or None for the kind the file gives it.
        ignore: columns that are not used.
        groups: the fine names that each coarse target column stands for.
        header_row: the line that holds the column names, counted from 1.
        time: the column of time stamps, or "none" if no column is one.
        classes: the labels met so far in each categorical factor, in the order of their indices.
        timing: whether trajectories list an edge or an action at the "start" of its step, as by
            default, or at the "end".
        video: the file with a frame for each row, or "none". Only "none" is remembered.
        stride: one row in this many is kept.
        stack: each row holds this many, itself and those before it.
        actions: columns that are actions, whatever their names.
        roles: the role, among `ROLES`, that each of these columns is given.
        missing: the numbers that mean "no reading", in place of the customary ones. If there are
            none, wild readings are kept too.
        pixel_range: the values of 16-bit and 32-bit pixels that become black and white.
        side: frames with a longer side, in pixels, are scaled down to it.
        observed: columns that earlier data had as observations, so that later data has them too.
        given: for a question, how many of each episode's first rows have sensors to read, or
            `EVERY_ROW`. Gaps are then interpolated, so that no row is dropped. It is not stored.
    """

    factors: Mapping[str, str | None] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sep: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    time: str | None = None
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    timing: str | None = None
    video: str | None = None
    stride: int | None = None
    stack: int | None = None
    actions: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[float, ...] | None = None
    pixel_range: tuple[float, ...] | None = None
    side: int | None = None
    observed: tuple[str, ...] = field(default=(), compare=False)
    given: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise InputError(f"--sep is {self.sep!r}. Give one character, 'tab' or 'space'.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}. Give '.' or ','.")
        if self.header_row is not None and not 1 <= self.header_row <= limits.ROWS:
            raise InputError(f"--header-row is {self.header_row}. Lines are counted from 1.")
        if self.timing not in (None, "start", "end"):
            raise InputError(f"--timing is {self.timing!r}. Give 'start' or 'end'.")
        for option, unit in (("stride", "rows"), ("stack", "rows"), ("side", "pixels")):
            if (count := getattr(self, option)) is None:
                continue
            if not isinstance(count, Integral) or not 1 <= int(count) <= limits.ROWS:
                raise InputError(f"--{option} is {count!r}. Give a number of {unit}: 1, 2, 3, ...")
            object.__setattr__(self, option, int(count))
        for name, kind in self.factors.items():
            if kind not in (None, *KINDS):
                raise InputError(
                    f"--factors gives {name} the kind {kind!r}. Use one of {', '.join(KINDS)}."
                )
        span = self.pixel_range
        if span is not None and not (len(span) == 2 and 0 < span[1] - span[0] < math.inf):
            raise InputError(f"--pixel-range is {listed(span)}. Give LOW,HIGH, such as 0,4095.")
        for (option, names), (other, more) in combinations(self.named.items(), 2):
            if (both := among(names, more)) and "--time" not in (option, other):
                raise InputError(f"{both[0]} is in both {option} and {other}. Keep it in one.")

    @property
    def named(self) -> dict[str, list[str]]:
        """The columns that each option names."""
        time = [self.time] if self.time and name_key(self.time) != "none" else []
        return {
            "--factors": list(self.factors),
            "--ignore": list(self.ignore),
            "--actions": list(self.actions),
            "--roles": list(self.roles),
            "--time": time,
        }

    def unnamed(self) -> "Reading":
        """These choices, without those that name columns."""
        return replace(self, factors={}, ignore=(), actions=(), roles={}, time=None)

    @property
    def names_video(self) -> bool:
        return self.video is not None and name_key(self.video) != "none"

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """From the options of `hcrl.load` as they are typed: "a,b:circular", "tab"."""
        parsers: dict[str, Callable[[Any], Any]] = {
            "factors": lambda names: dict(map(_factor, _items(names))),
            "ignore": _items,
            "groups": lambda groups: parse_expansions(groups or ()),
            "sep": lambda sep: SEPARATOR_WORDS.get(sep.lower(), sep),
            "video": lambda path: os.fspath(path) or None,
            "actions": _items,
            "roles": _roles,
            "missing": partial(_numbers, option="--missing"),
            "pixel_range": partial(_numbers, option="--pixel-range"),
        }
        given = {name: value for name, value in options.items() if value is not None}
        return cls(**{k: parsers[k](v) if k in parsers else v for k, v in given.items()})

    def to_json(self) -> dict[str, Any]:
        """A dict for `json.dumps`, which `from_json` turns back."""
        unstored = "observed", "given"
        given = {k: v for k, v in asdict(self).items() if v is not None and k not in unstored}
        return json.loads(json.dumps(given | {"pixel_range": self.pixel_range, "side": self.side}))

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], observed: Iterable[str] = ()) -> Self:
        """A run that was stored without a `pixel_range` or a `side` took frames as they were."""
        fields = {"pixel_range": (0, 2**16 - 1), "side": limits.IMAGE_SIDE, **saved}
        fields = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        for key in ("groups", "classes"):
            fields[key] = {name: tuple(items) for name, items in saved.get(key, {}).items()}
        return cls(**fields, observed=tuple(observed))

    def over(self, older: "Reading | None") -> "Reading":
        """These choices laid over older ones: where both speak of one thing, these win."""
        if older is None:
            return self
        named = [name for names in self.named.values() for name in names]
        old_kinds = {name_key(name): kind for name, kind in older.factors.items()}
        factors = {name: older.factors[name] for name in without(older.factors, named)}
        factors |= {n: kind or old_kinds.get(name_key(n)) for n, kind in self.factors.items()}
        groups = {name: older.groups[name] for name in without(older.groups, self.groups)}
        roles = {name: older.roles[name] for name in without(older.roles, named)}
        given = {option: value for option, value in vars(self).items() if value is not None}
        return replace(
            replace(older, **given),
            factors=factors,
            ignore=(*without(older.ignore, named), *self.ignore),
            groups={**groups, **self.groups},
            time=self.time or (None if older.time in named else older.time),
            classes={**older.classes, **self.classes},
            video=self.video or (None if older.names_video else older.video),
            actions=(*without(older.actions, named), *self.actions),
            roles={**roles, **self.roles},
            observed=older.observed or self.observed,
        )


def parse_expansions(groups: Expansions) -> dict[str, tuple[str, ...]]:
    """A mapping from coarse names to fine ones, given as such or as "arm=shoulder,elbow"."""
    if isinstance(groups, Mapping):
        pairs = list(groups.items())
    else:
        pairs = [text.partition("=")[::2] for text in _one_or_more(groups)]
    expansions: dict[str, tuple[str, ...]] = {}
    for name, members in pairs:
        coarse, fine = name.strip(), _items(members)
        if not coarse or not fine or any("=" in member for member in fine):
            raise InputError(
                f"--groups cannot read the entry for {coarse!r}. "
                "Write --groups arm=shoulder,elbow, once for each coarse name."
            )
        if among([coarse], expansions):
            raise InputError(f"--groups expands {coarse} twice. List its members in one entry.")
        expansions[coarse] = fine
    return expansions


def _items(names: Names) -> tuple[str, ...]:
    """Names between commas. As in a table, one in double quotes may hold a comma."""
    lines = (" ".join(text.splitlines()) for text in _one_or_more(names))
    rows = (next(csv.reader([line], skipinitialspace=True)) for line in lines)
    return tuple(item.strip() for row in rows for item in row if item.strip())


def _factor(item: str) -> tuple[str, str | None]:
    name, colon, kind = item.rpartition(":")
    return (name.strip(), name_key(kind)) if colon else (item, None)


def _roles(roles: Expansions) -> dict[str, str]:
    """Each column's role, from "entity=ID,step=Frame" or from the columns of each role."""
    if isinstance(roles, Mapping):
        items = [f"{role}={name}" for role, names in roles.items() for name in _one_or_more(names)]
    else:
        items = list(_items(roles))
    columns: dict[str, str] = {}
    for item in items:
        role, _, name = (part.strip() for part in item.partition("="))
        role = _ROLE_WORDS.get(name_key(role), name_key(role))
        if role not in ROLES or not name:
            raise InputError(
                f"--roles cannot read {item!r}. Write ROLE=COLUMN, as in entity=ID,step=Frame. "
                f"The roles are {listed(ROLES)}."
            )
        if among([name], columns):
            raise InputError(f"--roles names {name} twice. Give it one role.")
        columns[name] = role
    return columns


def _one_or_more(names: Names) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _numbers(given: Numbers, option: str) -> tuple[float, ...]:
    items: Any = _items(given) if isinstance(given, str) else given
    try:
        items = [items] if isinstance(items, Real) else items
        numbers = tuple(float(item) for item in items if str(item).lower() != "none")
    except (TypeError, ValueError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} is {given!r}. Give finite numbers between commas.")
    return numbers
