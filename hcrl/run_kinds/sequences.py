"""Writing outcomes, for the kinds of run that learn from sequences."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences
from hcrl.data.io.writing import check_suffix, in_layout, to_bytes


def whole_table(data: Sequences, path: Location, suffix: str) -> Path | None:
    """`path`, if it is one table that was read row by row, and a table is to be written."""
    source = Path(path).expanduser()
    is_table = source.is_file() and ".npz" not in (suffix.lower(), source.suffix.lower())
    return source if is_table and (data.reading.stride or 1) == 1 else None


def writer(
    data: Sequences, path: Location, reading: Reading, suffix: str
) -> Callable[[Sequences], bytes]:
    """One table that was read row by row keeps its layout."""
    check_suffix(data, suffix := suffix.lower())
    if source := whole_table(data, path, suffix):
        return partial(in_layout, was=data, path=source, reading=reading, suffix=suffix)
    return partial(to_bytes, suffix=suffix)
