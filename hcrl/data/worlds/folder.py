"""Filling an output folder without overwriting, so that an interrupted write can be completed.

The settings go first under a hidden name, which claims the folder. They become settings.json once
every other file is whole.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import flatten
from hcrl.core.storage import PARTIAL, as_path, is_url, replacing, writing
from hcrl.data.worlds.config import OPTIONAL, identifying

Writer = Callable[[IO[bytes]], object]

_SETTINGS, _CLAIM, _PARTIAL = "settings.json", ".unfinished", f".*{PARTIAL}"


def description_of(world: str, config: ConfigDict) -> dict[str, Any]:
    """What settings.json holds, and so what tells one generated folder from another."""
    return {"format_version": 1, "world": world, "settings": identifying(config)}


def check_folder(folder: Path, description: Mapping[str, Any]) -> None:
    """Require a folder that is new, empty, or begun with the same `description`."""
    if is_url(folder):
        raise InputError("Data sets are kept on a disk, not in a bucket. Choose a local folder.")
    with writing(folder):
        if not folder.exists() or all(path.match(_PARTIAL) for path in folder.iterdir()):
            return
        found = _read_description(folder)
    if not found:
        raise InputError(f"{folder} holds other files. Choose a new or empty folder.")
    defaults = {f"settings.{key}": value for key, value in OPTIONAL.items()}
    found, wanted = defaults | found, dict(flatten(json.loads(json.dumps(description))))
    for key, value in (defaults | wanted).items():
        if found.get(key) != value:
            raise InputError(
                f"{folder} was generated with {key.removeprefix('settings.')} = "
                f"{found.get(key)!r}, not {value!r}. Choose another folder, or delete this one."
            )


def write_folder(
    folder: Path, description: Mapping[str, Any], writers: Mapping[str, Writer]
) -> None:
    """Write the files that are missing, then `description` as settings.json."""
    check_folder(folder, description)
    text = json.dumps(description, indent=2) + "\n"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for leftover in folder.glob(_PARTIAL):
            leftover.unlink()
        finished = (folder / _SETTINGS).exists()
        if not finished:
            _write_if_missing(folder / _CLAIM, lambda file: file.write(text.encode()))
        for name, writer in writers.items():
            _write_if_missing(folder / name, writer)
        if not finished:
            (folder / _CLAIM).replace(folder / _SETTINGS)


def _read_description(folder: Path) -> dict[str, Any]:
    """The flattened description of a generated folder; empty for any other."""
    path = folder / (_SETTINGS if (folder / _SETTINGS).exists() else _CLAIM)
    try:
        found = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return dict(flatten(found)) if isinstance(found, dict) and "world" in found else {}


def _write_if_missing(path: Path, writer: Writer) -> None:
    if not path.exists():
        with replacing(as_path(path)) as file:
            writer(file)
