"""Which paths name videos."""

import os
from collections.abc import Sequence
from pathlib import Path

from hcrl.data.io.frames import VIDEOS
from hcrl.data.names import natural_key

# A folder with one of these is a data set of another kind, whose videos go with its tables.
_TABLES = ".csv", ".tsv", ".parquet", ".npz"


def videos_in(folder: Path) -> list[Path]:
    files = (each for each in folder.iterdir() if not each.name.startswith("."))
    found = (each for each in files if each.suffix.lower() in VIDEOS)
    return sorted(found, key=lambda file: natural_key(file.name))


def names_videos(data: object) -> bool:
    """Whether `data` is a video's path, a folder of videos alone, or a list of those."""
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, Sequence) and len(data) > 0 and all(map(names_videos, data))
    try:
        path = Path(data).expanduser()
        return _holds_videos(path) if path.is_dir() else path.suffix.lower() in VIDEOS
    except (OSError, RuntimeError):  # Whatever reads it will say what is wrong.
        return False


def _holds_videos(path: Path) -> bool:
    has_tables = any(each.suffix.lower() in _TABLES for each in path.iterdir())
    return bool(videos_in(path)) and not has_tables and not any(path.glob("annotation_*.json"))
