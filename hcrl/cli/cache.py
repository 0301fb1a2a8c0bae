"""The compilation cache of the `hcrl` command.

JAX reads and writes the entries. Its own size limit is not used, since that reads the whole folder
for each new entry, and fails for good once a write has been cut short.
"""

import logging
import os
import re
import stat
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hcrl.core.source import TRACES

MOST_BYTES, MOST_ENTRIES = 2**29, 10_000
_FOLDER, _LIMIT = "JAX_COMPILATION_CACHE_DIR", "JAX_COMPILATION_CACHE_MAX_SIZE"
_OFF = "n", "no", "f", "false", "off", "0"  # as JAX reads them
_FAILURE = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(.*?)':")


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Have JAX keep its programs in the user's cache folder, unless the user chose otherwise.

    JAX reads the environment when it is imported, so a command that does not need it stays quick.
    """
    is_off = os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in _OFF
    if is_off or _FOLDER in os.environ or "jax" in sys.modules or not (folder := private_folder()):
        yield
        return
    limit = os.environ.pop(_LIMIT, "")
    os.environ[_FOLDER] = os.environ[TRACES] = str(folder)
    # Even the smallest program loads faster than it compiles.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")  # They have no bound.
    with _failures() as failed:
        try:
            yield
        finally:
            prune(folder, int(limit) if limit.isdecimal() else MOST_BYTES, failed)


def private_folder() -> Path | None:
    """The cache's folder, made if need be; or None if it cannot be written, or is not private.

    Its entries are machine code, so nobody else may be able to change it or a folder above it.
    """
    from platformdirs import user_cache_path

    try:
        folder = (user_cache_path("hcrl") / "compiled").resolve()
        for each in (*reversed(folder.parents), folder):
            each.mkdir(mode=0o700, exist_ok=True)
            if _is_shared(each.stat(), is_above=each != folder):
                logging.getLogger("hcrl").warning(
                    "Compiled programs are not kept, since someone else owns or can change %s. Set "
                    "XDG_CACHE_HOME to a folder of your own, or JAX_ENABLE_COMPILATION_CACHE=0.",
                    each,
                )
                return None
        folder.chmod(folder.stat().st_mode & 0o700)
    except (OSError, RuntimeError):  # The latter is for a user with no home, or a loop of links.
        return None
    return folder if os.access(folder, os.R_OK | os.W_OK | os.X_OK) else None


def _is_shared(status: os.stat_result, *, is_above: bool) -> bool:
    """A folder above may be root's, or one like /tmp, in which only an owner can rename."""
    if status.st_uid != os.geteuid() and not (is_above and status.st_uid == 0):
        return True
    if is_above and status.st_mode & stat.S_ISVTX:
        return False
    by_group = status.st_mode & stat.S_IWGRP and not _is_own_group(status.st_gid)
    return bool(by_group or status.st_mode & stat.S_IWOTH)


def _is_own_group(number: int) -> bool:
    """Many systems give each user a group of their own, and let it write to all that they make."""
    import grp
    import pwd

    try:
        group, user = grp.getgrgid(number), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return False
    return {group.gr_name, *group.gr_mem} == {user}


@contextmanager
def _failures() -> Iterator[set[str]]:
    """The names of programs whose entries JAX cannot read or write. It compiles those afresh."""
    names: set[str] = set()
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, *place: Any, **more: Any) -> None:
            if found := _FAILURE.match(str(message)):
                names.add(found[1])
            else:
                show(message, *place, **more)

        warnings.filterwarnings("always", _FAILURE.pattern)
        warnings.showwarning = note
        yield names


def prune(folder: Path, most_bytes: int = MOST_BYTES, failed: Collection[str] = ()) -> None:
    """Remove the entries that were used longest ago, until the rest are within the limits.

    Those named like a `failed` program go too: JAX never replaces an entry, even a damaged one.
    Another command may be using the folder. It compiles again what it does not find.
    """
    entries = []
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in (entry for entry in listing if entry.name.endswith("-cache")):
            with suppress(OSError):
                status = entry.stat()
                entries.append((max(status.st_atime, status.st_mtime), status.st_size, entry.name))
    count = total = 0
    for _, size, name in sorted(entries, reverse=True):
        is_suspect = name.rsplit("-", 2)[0] in failed
        if not is_suspect:
            count, total = count + 1, total + size
        if is_suspect or count > MOST_ENTRIES or total > most_bytes:
            with suppress(OSError):
                (folder / name).unlink()
