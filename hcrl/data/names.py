"""How names are compared, and how they are listed in messages."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

from hcrl.core.errors import InputError

_WITH_FRACTION = re.compile(r"[0-9]{1,30}([.,][0-9]*|([.,][0-9]*)?[eE]\+[0-9]{2})")


def name_key(name: str) -> str:
    """What two spellings of one name share: case and padding do not count."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def words(name: str) -> str:
    """A name in lower case, with a space between its words: `envId` and `ENV_ID` are "env id"."""
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[-_./]", " ", name))


def label(name: object) -> str:
    """One spelling for a name that is a whole number: 3 may be saved as 3.0 or 3.0e+00."""
    text = str(name).strip()
    number = Decimal(text.replace(",", ".")) if _WITH_FRACTION.fullmatch(text) else None
    return text if number is None or number != int(number) else str(int(number))


def natural_key(name: str) -> list[str | int]:
    """Sort key that puts run_2 before run_10."""
    parts = re.split(r"(\d+)", name_key(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def listed(items: Iterable[object], most: int = 12) -> str:
    """Items separated by commas, cut short after `most`."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def typed(names: Iterable[str]) -> str:
    """Names as they are typed in a shell after --ignore or --factors."""
    items = ('"' + n.replace('"', '""') + '"' if "," in n or n[:1] == '"' else n for n in names)
    return shlex.quote(",".join(items))


def check_unique(names: Iterable[str], place: str) -> None:
    """Refuse a name that appears twice."""
    seen = set()
    for name in names:
        if name_key(name) in seen:
            raise InputError(
                f"{place}: {name} appears twice (letter case does not count). "
                "Rename or remove one of the two."
            )
        seen.add(name_key(name))


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands among `names`, or None."""
    index = {name_key(name): i for i, name in enumerate(names)}
    return [index.get(name_key(name)) for name in wanted]


def without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """The names that are not among `others`."""
    keys = {name_key(other) for other in others}
    return [name for name in names if name_key(name) not in keys]


def among(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """The names that are also in `others`."""
    keys = {name_key(other) for other in others}
    return [name for name in names if name_key(name) in keys]


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """Each name once, as it is first spelt."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name_key(name), name)
    return tuple(first.values())
