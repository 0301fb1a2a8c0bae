"""The arrays of an .npz file, read on demand and never unpickled."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.names import listed

# The fixed part of a zip member's header, which ends with the lengths of its name and extras.
_LOCAL_HEADER = struct.Struct("<26xHH")


class Archive:
    """Uncompressed stacks of images come back as read-only memory maps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as archive:
            members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        self._members = {info.filename.removesuffix(".npy"): info for info in members}
        self._used: set[str] = set()
        packed = (info for info in members if info.compress_type != zipfile.ZIP_STORED)
        limits.check_unpacked(str(path), sum(info.file_size for info in packed))

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __getitem__(self, key: str) -> np.ndarray:
        info = self._members[self.first_of(key)]
        self._used.add(key)
        with self._open() as archive, archive.open(info) as member:
            old = npy.read_magic(member) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(member)
            if dtype.hasobject:
                raise InputError(
                    f"{self.path}: {key} holds pickled Python objects, which are never loaded. "
                    "Save it as an array of numbers or of strings."
                )
            if member.tell() + math.prod(shape) * dtype.itemsize > info.file_size:
                raise EOFError(f"{key} is shorter than its shape says")
            _check_shape(f"{self.path}: {key}", shape)
            if info.compress_type == zipfile.ZIP_STORED and len(shape) > 2 and all(shape):
                offset = self._start(info) + member.tell()
                return np.memmap(self.path, dtype, "r", offset, shape, "F" if fortran else "C")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def unused(self) -> list[str]:
        """The arrays that have not been read so far."""
        return [key for key in self if key not in self._used]

    def optional(self, key: str) -> np.ndarray | None:
        return self[key] if key in self._members else None

    def names(self, key: str) -> tuple[str, ...]:
        """An array of strings; empty if the archive lacks it."""
        values = self[key].ravel().tolist() if key in self else []
        return tuple(v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values)

    def first_of(self, *keys: str) -> str:
        """The first of these keys that the archive has."""
        for key in keys:
            if key in self:
                return key
        raise InputError(
            f"{self.path} has no array named {' or '.join(keys)}; it holds "
            f"{listed(self) or 'none'}. Save it again with that name."
        )

    def _start(self, info: zipfile.ZipInfo) -> int:
        with self.path.open("rb") as file:
            file.seek(info.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            return file.tell() + sum(lengths)

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{self.path} is not a whole .npz archive ({error}). "
                "Copy it again, or write it with np.savez."
            ) from error


def _check_shape(place: str, shape: tuple[int, ...]) -> None:
    """Refuse before unpacking. Three axes may also be triplets of sensors."""
    limits.check_rows(place, shape[0] if shape else 1)
    if len(shape) == 2 or (len(shape) == 3 and shape[1] == 3):
        limits.check_columns(place, shape[-1])
    elif len(shape) > 2:
        limits.check_image_side(place, max(shape[1:][-3:]))
