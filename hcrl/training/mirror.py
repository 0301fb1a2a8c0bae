"""A local copy of a bucket's folder, for libraries that write to a disk."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from etils import epath

from hcrl.core.storage import is_local


@contextmanager
def on_disk(folder: epath.Path) -> Iterator[epath.Path]:
    """`folder` itself or, if it is in a bucket, an empty temporary folder."""
    if is_local(folder):
        yield folder
        return
    with TemporaryDirectory(prefix="hcrl-") as temporary:
        yield epath.Path(temporary)


def copy_tree(source: epath.Path, target: epath.Path, last: str = "") -> None:
    """Copy a folder to or from a bucket. The file named `last` arrives after all the others."""
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == last):
        if path.is_dir():
            copy_tree(path, target / path.name)
        else:
            with path.open("rb") as original, (target / path.name).open("wb") as copy:
                shutil.copyfileobj(original, copy)
