"""Files that appear whole or not at all, on a disk or in a bucket."""

import hashlib
import io
import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any
from uuid import uuid4

import fsspec
import numpy as np
from etils import epath

from hcrl.core.errors import InputError

Location = str | os.PathLike[str]
PARTIAL = ".hcrl-partial"
_SCHEMES = "gs", "s3", "az", "hf"  # those of epath
# Nobody reads longer JSON, and indenting takes four times as long as writing one line.
_LONGEST_INDENTED = 2**19


def as_path(location: Location) -> epath.Path:
    """A path on a disk, or in a bucket whose client is installed."""
    if not is_url(location):
        return epath.Path(location).expanduser()
    scheme = os.fspath(location).partition("://")[0]
    if scheme not in _SCHEMES:
        raise InputError(f"Cannot use {location}. Give a local path, or gs://BUCKET/PATH.")
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        remedy = "pip install 'hcrl[gcs]'" if scheme == "gs" else error
        raise InputError(f"The client for {location} is missing: {remedy}.") from error
    # Other hosts write to the same bucket, and by default a listing is remembered for ever.
    fsspec.config.conf.setdefault(scheme, {})["use_listings_cache"] = False
    return epath.Path(location)


def is_url(location: Location) -> bool:
    """Also if `pathlib` has taken one of its two slashes."""
    return bool(re.match(r"[a-z][a-z0-9]+:/", os.fspath(location)))


def is_local(path: epath.Path) -> bool:
    return "://" not in os.fspath(path)


def resolved(location: Location) -> epath.Path:
    """Without links and `..`. A bucket has neither."""
    path = as_path(location)
    return epath.Path(os.path.realpath(path)) if is_local(path) else path


def is_within(inner: Location, outer: Location) -> bool:
    """Whether `inner` is `outer`, or lies under it."""
    return f"{resolved(inner)}/".startswith(f"{resolved(outer)}/")


def digest(arrays: Iterable[Any]) -> str:
    """A fingerprint of arrays' shapes and values. Text and bytes count as arrays."""
    total = hashlib.sha256()
    for array in arrays:
        values = np.ascontiguousarray([] if array is None else array)
        total.update(repr(values.shape).encode())
        total.update(values.reshape(-1).data)
    return total.hexdigest()[:16]


@contextmanager
def writing(path: Location) -> Iterator[None]:
    """Turn a failure to write under `path` into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Choose a writable place with room."
        ) from error


@contextmanager
def replacing(path: epath.Path) -> Iterator[IO[bytes]]:
    """A hidden file to write to, which takes the name `path` once it is whole."""
    partial = path.parent / f".{path.name}.{uuid4().hex}{PARTIAL}"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if is_local(path):
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: epath.Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def to_json(value: Any) -> str:
    """Strict JSON: arrays become lists, and numbers that are not finite become null."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            return plain(item.tolist())
        if isinstance(item, dict):
            return {key: plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    line = json.dumps(value := plain(value))
    return json.dumps(value, indent=2) if len(line) < _LONGEST_INDENTED else line


def write_json(path: epath.Path, value: Any) -> None:
    write_bytes(path, (to_json(value) + "\n").encode())


def to_npz(arrays: dict[str, Any]) -> bytes:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def write_arrays(path: epath.Path, arrays: dict[str, Any]) -> None:
    write_bytes(path, to_npz(arrays))


def read_arrays(path: epath.Path) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
        return dict(archive)
