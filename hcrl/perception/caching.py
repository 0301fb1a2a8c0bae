"""What frozen networks give, kept on disk under a fingerprint of all that it depends on."""

from collections.abc import Callable
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from hcrl.core.storage import Location, as_path, read_arrays, write_arrays

Arrays = dict[str, np.ndarray]


def cached(folder: Location | None, name: Callable[[], str], make: Callable[[], Arrays]) -> Arrays:
    """A file that is missing or damaged is made anew. Without a folder, nothing is kept."""
    if folder is None:
        return make()
    path = as_path(folder) / f"{name()}.npz"
    with suppress(OSError, EOFError, ValueError, BadZipFile):
        return read_arrays(path)
    write_arrays(path, arrays := make())
    return arrays
