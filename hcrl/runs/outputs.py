"""A command's `--out FILE`, which may replace that command's own earlier output and nothing else.

A table cannot carry a mark, so a hidden file beside each output holds the digest of its content.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, as_path, digest, is_local, is_within, write_bytes, writing

_OF_ENCODINGS = {"latents", "assignment", "names", "seeds", "rows", "episodes"}


def _is_encoding(file: IO[bytes]) -> bool:
    with suppress(BadZipFile), ZipFile(file) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()} == _OF_ENCODINGS
    return False


# What is known by its content, where no digest is beside it.
_KNOWN: dict[str, Callable[[IO[bytes]], bool]] = {
    "encoding": _is_encoding,
    "report": lambda file: b"""img-src data:; style-src 'unsafe-inline'">""" in file.read(400),
    "table": lambda file: b"\nWritten by `make " in file.read(400),
}


@dataclass(frozen=True)
class Output:
    path: epath.Path
    kind: str

    @classmethod
    def checked(cls, out: Location, kind: str, inputs: Sequence[Location | None] = ()) -> "Output":
        """Refuse now, before the work starts, what `write` would refuse after it."""
        output = cls(as_path(out), kind)
        with writing(out):
            if output.path.exists() and any(each and is_within(out, each) for each in inputs):
                raise InputError(f"--out {out} is an input of this command. Choose another name.")
            output._earlier_marks()
        return output

    def write(self, content: bytes) -> None:
        """The digests go first, so that the file is known whenever this is stopped."""
        with writing(self.path):
            marks = [*self._earlier_marks(), self._mark(content)]
        write_bytes(self._record, "\n".join(marks).encode())
        write_bytes(self.path, content)

    @property
    def _record(self) -> epath.Path:
        return self.path.parent / f".{self.path.name}.hcrl"

    def _mark(self, content: bytes) -> str:
        return f"{self.kind} {digest([memoryview(content)])}"

    def _earlier_marks(self) -> list[str]:
        """That of the file to be replaced, if there is one."""
        path = self.path
        if not path.exists():
            return []
        if Path(path).is_file() if is_local(path) else not path.is_dir():
            if not path.stat().length:
                return []
            if self._record.exists():
                mark = self._mark(path.read_bytes())
                if mark.encode() in self._record.read_bytes().splitlines():
                    return [mark]
            elif self.kind in _KNOWN:
                with path.open("rb") as file:
                    if _KNOWN[self.kind](file):
                        return [self._mark(path.read_bytes())]
        raise InputError(
            f"{path} exists and is not an earlier {self.kind} as hcrl wrote it. Choose another "
            "--out, or move that file away."
        )
