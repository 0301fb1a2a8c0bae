"""Tables that pandas saved in HDF5, as DeepLabCut and trackpy do.

pandas and PyTables unpickle what they read, which runs any code that the file names. Here the
arrays come from h5py, and pickled labels are only parsed.
"""

import pickletools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.cells import Table
from hcrl.data.io.dialect import POSE_HEADINGS
from hcrl.data.io.table_files import column_names
from hcrl.data.names import check_unique, listed, natural_key

Label = tuple[str, ...]

_ONE_FRAME = re.compile(r"Frame_\d+")
_VALUES = {"UNICODE", "STRING", "INT", "LONG"}


def require(module: str, path: Path) -> None:
    if not find_spec(module):
        raise InputError(
            f"{path} needs {module} to be read: pip install 'hcrl[trackers]'. "
            "Or export the tracks as CSV."
        )


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """An HDF5 file that holds all its own data. A fault in reading it is an `InputError`."""
    require("h5py", path)
    import h5py

    def leads_out(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.HardLink):
            item = file[name]
            return name if getattr(item, "external", 0) or getattr(item, "is_virtual", 0) else None
        return name if isinstance(link, h5py.ExternalLink) else None

    path.open("rb").close()
    try:
        with h5py.File(path, "r") as file:
            if name := file.visititems_links(leads_out):
                raise InputError(f"{path} keeps {name} in another file. Export the tracks as CSV.")
            yield file
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be read as a tracker's HDF5 file ({type(error).__name__}: {error}). "
            "Copy it again, or export the tracks as CSV."
        ) from error


def check_size(path: Path, *groups: Any) -> None:
    """Refuse, by their headers, groups whose arrays are too large."""
    arrays = [item for group in groups for item in group.values() if hasattr(item, "dtype")]
    size = sum((array.size or 0) * array.dtype.itemsize for array in arrays)
    limits.check_limit(str(path), size, limits.TABLE_BYTES, "bytes unpacked", "Split it.")
    limits.check_rows(str(path), max((array.shape[0] for array in arrays if array.ndim), default=0))


def read_frames(file: Any, path: Path) -> Table:
    """The file's table. trackpy may save a table for each frame, and those are joined."""
    keys = sorted((key for key in file if "pandas_type" in file[key].attrs), key=natural_key)
    keys = [key for key in keys if _ONE_FRAME.fullmatch(key)] or keys
    if not keys:
        raise InputError(
            f"{path} is not a file of DeepLabCut, SLEAP or trackpy: it holds {listed(file)}. "
            "Save the tracks as CSV or Parquet."
        )
    if len(keys) > 1 and not _ONE_FRAME.fullmatch(keys[0]):
        raise InputError(f"{path} holds several tables: {listed(keys)}. Save one by itself.")
    check_size(path, *(file[key] for key in keys))
    parts = [_columns(file[key], path) for key in keys]
    labels = list(parts[0])
    columns = [np.concatenate([part[label] for part in parts]) for label in labels]
    limits.check_rows(str(path), count := len(columns[0]))
    if not count:
        raise InputError(f"{path} has no rows. Add data.")
    heading = [list(line) for line in zip(*labels, strict=True)]
    if len(heading) > 1:
        firsts = {len(each): each for each in POSE_HEADINGS}.get(len(heading))
        index = _index(file[keys[0]])
        if firsts is None or index is None:
            raise InputError(
                f"{path} is not DeepLabCut's analysis of a video, with a row for each frame. "
                "Give the file that `analyze_videos` wrote."
            )
        heading = [[first, *line] for first, line in zip(firsts, heading, strict=True)]
        columns.insert(0, index)
    check_unique(names := column_names(heading), str(path))
    rows = pd.RangeIndex(1, count + 1, name="row")
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)), rows)
    return Table(str(path), frame, heading=heading)


def _columns(group: Any, path: Path) -> dict[Label, np.ndarray]:
    """In pandas' formats `table` and `fixed`, the columns lie in blocks of one type."""
    if "table" in group:
        table, attributes = group["table"][()], group["table"].attrs
        [(_, labels)] = plain_pickle(group.attrs["non_index_axes"])
        order = _labels(labels, path)
        blocks = [
            (_labels(plain_pickle(attributes[f"{name}_kind"]), path), table[name])
            for name in plain_pickle(group.attrs["values_cols"])
        ]
    else:
        order = _axis(group, "axis0", path)
        blocks = [
            (_axis(group, f"block{i}_items", path), _array(group, f"block{i}_values"))
            for i in range(group.attrs["nblocks"])
        ]
    found = {
        label: np.char.decode(column, "utf-8") if column.dtype.kind == "S" else column
        for labels, values in blocks
        for label, column in zip(labels, values.reshape(-1, len(labels)).T, strict=True)
    }
    return {label: found[label] for label in order}


def _array(group: Any, name: str) -> np.ndarray:
    if group[name].dtype.kind not in "biufS":
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    return np.asarray(group[name][()])


def _axis(group: Any, name: str, path: Path) -> list[Label]:
    if name in group:
        return _labels(_array(group, name).tolist(), path)
    levels = [
        _array(group, f"{name}_level{i}")[_array(group, f"{name}_label{i}")].tolist()
        for i in range(group.attrs[f"{name}_nlevels"])
    ]
    return _labels(list(zip(*levels, strict=True)), path)


def _labels(items: list[Any], path: Path) -> list[Label]:
    def text(level: Any) -> str:
        if not isinstance(level, str | bytes | int):
            raise ValueError("a column's label is not text")
        return level.decode() if isinstance(level, bytes) else str(level)

    limits.check_columns(str(path), len(items))
    return [tuple(map(text, item if isinstance(item, tuple) else (item,))) for item in items]


def _index(group: Any) -> np.ndarray | None:
    """The rows' numbers, unless they have other labels, such as the names of images."""
    if "table" in group:
        index = (
            group["table"]["index"] if group.attrs["table_type"] == b"appendable_frame" else None
        )
    else:
        index = _array(group, "axis1") if "axis1" in group else None
    return index if index is not None and index.dtype.kind in "iuf" else None


def plain_pickle(data: bytes) -> Any:
    """The lists, tuples, strings and integers of a pickle of protocol 0, as PyTables writes it.

    Any other instruction is refused, so nothing is imported or called.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(bytes(data)):
        if (name := opcode.name) in _VALUES:
            stack.append(argument)
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("LIST", "TUPLE"):
            items = stack[(start := marks.pop()) :]
            stack[start:] = [items if name == "LIST" else tuple(items)]
        elif name == "APPEND":
            item = stack.pop()
            stack[-1].append(item)
        elif name == "PUT":
            memo[argument] = stack[-1]
        elif name == "GET":
            stack.append(memo[argument])
        elif name != "STOP":
            raise ValueError("its labels hold pickled objects, which are never loaded")
    return stack.pop()
