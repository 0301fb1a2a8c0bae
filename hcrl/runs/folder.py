"""Saving and restoring runs. A folder belongs to the request that began it, and to no other."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import filelock
from etils import epath

from hcrl.core.errors import InputError
from hcrl.core.settings import flatten
from hcrl.core.storage import PARTIAL, Location, as_path, digest, is_local, to_json, writing
from hcrl.data.origin import Origin, identity
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.kind import LevelKind
from hcrl.runs.format import (
    HERCULES,
    MANIFEST,
    Manifest,
    read_manifest,
    read_run,
    stage_arrays,
    write_manifest,
    write_run,
)

Request = dict[str, Any]
# Entries of a request: digests of its data's bits, of generated data's settings, and of user code.
DATA, WORLD, CODE = "data", "generated data", "custom code"
_LOCK = ".lock"


def data_request(origin: Origin | None, *arrays: Any) -> Request:
    """The entries for the `arrays` of a data set that are learnt from."""
    generated = identity(origin, arrays)
    return {DATA: digest(arrays)} | ({WORLD: generated} if generated else {})


def run_digest(run: Run) -> str:
    return digest(stage[key] for stage in stage_arrays(run) for key in sorted(stage))


def is_unused(folder: epath.Path) -> bool:
    """Whether `folder` is absent, or holds nothing but the leavings of a first write."""
    if not folder.exists():
        return True
    return folder.is_dir() and all(
        path.name == _LOCK or path.name.endswith(PARTIAL) for path in folder.iterdir()
    )


@contextmanager
def claim(
    folder: epath.Path, request: Request, kind: str = HERCULES, assumed: Request | None = None
) -> Iterator[Manifest]:
    """Hold `folder` for `request`, and yield its manifest, which lists what is already done.

    `request` is all that decides the result. A folder that is older than one of its entries is
    taken to have the `assumed` value, such as a setting's default.
    """
    with writing(folder):
        check_owner(folder, request, assumed)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = (
                filelock.FileLock(folder / _LOCK).acquire(0) if is_local(folder) else nullcontext()
            )
        except filelock.Timeout:
            raise InputError(
                f"Another command is writing to {folder}. Wait for it, or choose another --out."
            ) from None
        with lock:
            check_owner(folder, request, assumed)
            for leftover in folder.glob(f".*{PARTIAL}"):
                leftover.unlink(missing_ok=True)
            if is_unused(folder):
                write_manifest(folder, kind, finished=False, request=request)
            yield read_manifest(folder)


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
    """Refuse a folder of another request. `CODE` may be left out until it can be traced."""
    if not holds_a_run(folder):
        return
    older, held, wanted = (
        dict(flatten(json.loads(to_json(each or {}))))
        for each in (assumed, read_manifest(folder)["request"], request)
    )
    held = {key: value for key, value in older.items() if key in wanted} | held
    excused = {WORLD} if CODE in wanted else {WORLD, CODE}
    if WORLD in held and held[WORLD] == wanted.get(WORLD):
        excused.add(DATA)
    for key in wanted | held:
        if key not in excused and held.get(key) != wanted.get(key):
            what = f"{key} (or in the version of JAX that traced it)" if key == CODE else key
            raise InputError(
                f"{folder} holds another run, which differs in its {what}. Choose another --out, "
                "or repeat that run's own command to resume it."
            )


def save(run: Run, path: Location) -> None:
    """Write `run` to a folder that is new or empty."""
    folder, request = as_path(path), {"weights": run_digest(run)}
    with claim(folder, request):
        write_run(folder, run, finished=True, request=request)


def finished_manifest(folder: epath.Path) -> Manifest:
    manifest = read_manifest(folder)
    if not manifest["finished"]:
        raise InputError(f"{folder} is not finished. Repeat the command that began it to resume.")
    return manifest


def restore(path: Location, kinds: Sequence[LevelKind] = ()) -> Run:
    """Open a finished run of HERCULES, and refuse any other."""
    manifest = finished_manifest(folder := as_path(path))
    if manifest["kind"] != HERCULES:
        raise InputError(f"{folder} is a run of `hcrl dynamics`. Give one of `hcrl fit`.")
    return read_run(folder, manifest, kinds)
