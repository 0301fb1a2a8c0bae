"""A user's own levels, encoders and primitives, from the modules that the user names.

A run stores a part's name and never its module, so opening one imports nothing by itself.
"""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeAlias, TypeVar

from hcrl.core.errors import InputError


class Part(Protocol):
    """A kind of level, an encoder or a primitive."""

    @property
    def name(self) -> str: ...


# A part itself, or where parts are: "my_package.levels", "levels.py" or "levels.py:SPARSE".
Plugin: TypeAlias = Part | str | os.PathLike[str]
P = TypeVar("P", bound=Part)
# The modules that users have named so far. Their code may have changed anything in this process.
IMPORTED: set[str] = set()


def load_plugins(*groups: Plugin | Iterable[Plugin]) -> tuple[Part, ...]:
    """The parts that are given, and the public ones of the modules that are named."""
    found: list[Any] = []
    for group in groups:
        if isinstance(group, str | os.PathLike):
            found += [each for each in _contents(os.fspath(group)) if _is_part(each)]
        elif _is_part(group):
            found.append(group)
        elif isinstance(group, Iterable):
            found += load_plugins(*group)
        else:
            raise InputError(f"{group!r:.80} is not a kind of level, an encoder or a primitive.")
    return tuple({id(each): each for each in found}.values())


def _is_part(value: object) -> bool:
    has_name = isinstance(getattr(value, "name", None), str)
    return has_name and isinstance(getattr(value, "settings", None), Mapping)


def parts_of(kind: type[P], plugins: Iterable[Plugin]) -> tuple[P, ...]:
    """The parts of one kind among `plugins`."""
    return tuple(each for each in load_plugins(plugins) if isinstance(each, kind))


def choose(kind: type[P], wanted: Plugin, known: Sequence[P], what: str) -> P:
    """The part that a user asks for: itself, by its name among `known`, or by where it is."""
    if isinstance(wanted, kind):
        return wanted
    if isinstance(wanted, str) and not (wanted.endswith(".py") or ":" in wanted):
        return named(wanted, known, what)
    found = parts_of(kind, [wanted])
    # A file may import a built-in part, to make its own from that.
    found = tuple(part for part in found if not any(part is each for each in known)) or found
    if len(found) != 1:
        raise InputError(f"{wanted} holds {len(found)} {what}s. Name one, as in my_file.py:NAME.")
    return found[0]


def named(name: str, known: Sequence[P], what: str) -> P:
    """The first of `known` with this name. A stored name goes through here, which never imports."""
    for part in known:
        if part.name == name:
            return part
    raise InputError(
        f"There is no {what} {name!r} among {', '.join(part.name for part in known)}. If it is "
        "your own, name its module with --plugin my_file.py (in Python, plugins=[...])."
    )


def _contents(reference: str) -> list[object]:
    place, _, attribute = reference.rpartition(":")
    if not (place and attribute.isidentifier()):
        place, attribute = reference, ""
    try:
        names = vars(_imported(place))
    except Exception as error:  # The module is the user's code, which can raise anything.
        raise InputError(
            f"The plug-in {place} cannot be imported ({type(error).__name__}: {error}). "
            "Give a Python file, or a module that is installed or in this folder."
        ) from error
    if attribute and attribute not in names:
        raise InputError(f"The plug-in {place} defines no {attribute}. Check the name.")
    return [names[attribute]] if attribute else [v for k, v in names.items() if k[0] != "_"]


def _imported(place: str) -> ModuleType:
    """As for a script, the modules beside a file can be imported from it."""
    IMPORTED.add(place)
    file = Path(place).expanduser().resolve() if place.endswith(".py") else None
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    if file is None:
        return import_module(place)
    # Run from its source each time, so that an edit counts.
    spec = spec_from_file_location(f"hcrl_plugin_{file.stem}", file)
    assert spec is not None
    sys.modules[spec.name] = module = module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
