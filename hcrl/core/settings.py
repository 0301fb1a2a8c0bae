"""Settings: each key is declared once, with its type, its range and what it means."""

import difflib
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from hcrl.core.errors import InputError

Settings: TypeAlias = Mapping[str, Any] | ConfigDict
Declared: TypeAlias = Mapping[str, "Setting | Declared"]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Setting:
    """One key of a config. Its type is that of its default.

    Attributes:
        default: true or false, a whole number, a real one, text, or a tuple of one of those.
        help: what it means, in a phrase.
        least, above, most: the range of a number. By default it may not be negative.
        multiple: a whole number must be a multiple of this.
        choices: the texts that are allowed, if not all are.
        lifts: another limit on the same thing, in the same section. Giving this one alone sets
            that one to 0, for no limit. They may not both be 0.
        unless: keys of the same section that this switch holds for only at their defaults. Giving
            one of them its default, without this switch, turns the switch off.

    Example:
        >>> settings = {"sparsity": Setting(0.1, "weight of the L1 penalty", most=1)}
        >>> configure(settings, {"sparsity": "0.5"}).sparsity
        0.5
    """

    default: Any
    help: str
    least: float = 0
    above: float | None = None
    most: float = math.inf
    multiple: int = 1
    choices: Sequence[str] = ()
    lifts: str = ""
    unless: Sequence[str] = ()

    @property
    def item_type(self) -> type:
        """Its type or, for a tuple, that of the items."""
        return type((*self.default, "")[0] if isinstance(self.default, tuple) else self.default)

    @property
    def allowed(self) -> str:
        """Its type and its range, in words."""
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        limits = []
        if self.item_type in (int, float):
            limits += [f"above {self.above:g}"] if self.above is not None else []
            limits += [f"at least {self.least:g}"] if not limits and self.least > -math.inf else []
            limits += [f"at most {self.most:,}"] if self.most < math.inf else []
            limits += [f"a multiple of {self.multiple}"] if self.multiple > 1 else []
        return ", ".join([_WANTED[self.item_type], *limits])

    def parse(self, key: str, value: Any) -> Any:
        """`value`, from Python or from the command line, as this setting's type."""
        if not isinstance(self.default, tuple):
            return self._item(key, value)
        items = value.strip("()[] ").split(",") if isinstance(value, str) else value
        items = [items] if isinstance(items, numbers.Number) else items
        return tuple(self._item(key, item) for item in items if item != "")

    def _item(self, key: str, value: Any) -> Any:
        try:
            return self._checked(value)
        except (KeyError, OverflowError, TypeError, ValueError):
            raise InputError(f"Setting {key} is {value!r}, but must be {self.allowed}.") from None

    def _checked(self, value: Any) -> Any:
        if self.item_type is bool:
            return _TRUTH[str(value).strip().lower()]
        if self.item_type is str:
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            if self.choices and text not in self.choices:
                raise ValueError(value)
            return text
        number = self.item_type(float(value))
        in_range = self.least <= number <= self.most and (self.above is None or number > self.above)
        is_multiple = self.multiple == 1 or number % self.multiple == 0
        if not (math.isfinite(number) and number == float(value) and in_range and is_multiple):
            raise ValueError(value)
        return number


def as_text(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def flatten(config: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each (dotted key, value)."""
    for key, value in config.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def configure(declared: Declared, *layers: Settings | None) -> ConfigDict:
    """A locked config of the defaults, with each of `layers`, nested or dotted, laid over them."""
    known: dict[str, Setting] = dict(flatten(declared))
    values = {key: setting.default for key, setting in known.items()}
    partners = {
        key: key[: key.rfind(".") + 1] + setting.lifts
        for key, setting in known.items()
        if setting.lifts
    }
    for layer in layers:
        given = {key: _find(known, key).parse(key, value) for key, value in flatten(layer or {})}
        values |= dict.fromkeys(_switched_off(known, given), False)
        values |= {other: 0 for key, other in partners.items() if given.get(key)} | given
    for key, other in partners.items():
        if not (values[key] or values[other]):
            raise InputError(f"Settings {key} and {other} are both 0. Set one of them.")
    return ConfigDict(_nested(values)).lock()


def _switched_off(known: Mapping[str, Setting], given: Mapping[str, Any]) -> Iterator[str]:
    for key, setting in known.items():
        others = (key[: key.rfind(".") + 1] + name for name in setting.unless)
        if any(given.get(other) == known[other].default != 0 for other in others):
            yield key


def with_defaults(declared: Declared, values: Settings) -> Declared:
    """The same settings, with other defaults for some."""
    known = dict(flatten(declared))
    for key, value in flatten(values):
        known[key] = replace(_find(known, key), default=known[key].parse(key, value))
    return _nested(known)


def still_meant(values: Settings, before: Declared, now: Declared) -> dict[str, Any]:
    """Those of `values` whose keys `now` declares as `before` did. The others start afresh."""
    old, new = dict(flatten(before)), dict(flatten(now))
    return {key: value for key, value in flatten(values) if key in new and new[key] == old.get(key)}


def _find(known: Mapping[str, Setting], key: str) -> Setting:
    if key not in known:
        close = [name for name in known if name.endswith(f".{key}")]
        close = close or difflib.get_close_matches(key, known, n=3, cutoff=0.5)
        raise InputError(f"There is no setting {key!r}. Choose from: {', '.join(close or known)}.")
    return known[key]


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    return tree
