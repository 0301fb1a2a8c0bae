"""A folder belongs to the request that began it, and takes one writer at a time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import filelock
from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.storage import PARTIAL, Location, as_path, is_local, writing
from hcrl.runs.format import MANIFEST, Manifest, R, Storage, read_manifest, write_manifest
from hcrl.runs.requests import CODE, Request, difference

_LOCK = ".lock"


def save(storage: Storage[R], run: R, path: Location) -> None:
    """Write `run` to a folder that is new or empty."""
    folder, request = as_path(path), {"weights": storage.digest(run)}
    with claim(folder, request, storage.kind):
        storage.write(folder, run, finished=True, request=request)


@contextmanager
def claim(
    folder: epath.Path, request: Request, kind: str, assumed: Request | None = None
) -> Iterator[Manifest]:
    """Hold `folder` for `request`, and yield its manifest, which lists what is already done."""
    with writing(folder):
        check_owner(folder, request, assumed)
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            check_owner(folder, request, assumed)
            for leftover in folder.glob(f".*{PARTIAL}"):
                leftover.unlink(missing_ok=True)
            if is_unused(folder):
                write_manifest(folder, kind, finished=False, request=request)
            yield read_manifest(folder)


def _locked(folder: epath.Path) -> AbstractContextManager[object]:
    try:
        return filelock.FileLock(folder / _LOCK).acquire(0) if is_local(folder) else nullcontext()
    except filelock.Timeout:
        raise InputError(
            f"Another command is writing to {folder}. Wait for it, or choose another --out."
        ) from None


def is_unused(folder: epath.Path) -> bool:
    """Whether `folder` is absent, or holds nothing but the leavings of a first write."""
    if not folder.exists():
        return True
    return folder.is_dir() and all(
        path.name == _LOCK or path.name.endswith(PARTIAL) for path in folder.iterdir()
    )


def holds_a_run(folder: epath.Path) -> bool:
    """False if `folder` is unused. One that holds anything else is refused."""
    if is_unused(folder):
        return False
    if not folder.is_dir() or not (folder / MANIFEST).exists():
        raise InputError(
            f"{folder} exists and is not a run. Choose a new or empty folder for --out."
        )
    return True


def check_owner(folder: epath.Path, request: Request, assumed: Request | None = None) -> None:
    """Refuse a folder that holds the run of another request."""
    if holds_a_run(folder):
        check_same(folder, read_manifest(folder)["request"], request, assumed)


def check_same(folder: epath.Path, held: Request, wanted: Request, assumed: Request | None) -> None:
    """Refuse `wanted` if it differs from the request that `folder` holds."""
    if key := difference(held, wanted, assumed):
        what = f"{key} (or in the version of JAX that traced it)" if key == CODE else key
        raise InputError(
            f"{folder} holds another run, which differs in its {what}. Choose another --out, "
            "or repeat that run's own command to resume it."
        )
