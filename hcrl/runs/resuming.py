"""`resumable`: every long command trains through it, so the same call goes on after a stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from etils import epath

from hcrl.core.plugins import Plugin
from hcrl.core.storage import Location, as_path
from hcrl.runs.folder import check_owner, claim
from hcrl.runs.format import R, Storage, damage_check
from hcrl.runs.requests import Request
from hcrl.training.monitor import Monitor


@dataclass(frozen=True)
class Work(Generic[R]):
    """A long computation whose result is a run.

    Attributes:
        storage: how the result is kept.
        train: makes the run, or its first stage, under a monitor.
        request: gives all that decides the result. It is called only if there is a folder.
        assumed: gives the values of the entries that an older folder's request may lack.
        plugins: the user's parts that are in the run.
        is_finished, grow: for a run that is kept stage by stage: whether it is whole, and the run
            with its next stage.
        code: further entries of the request, which may depend on the stages so far.
        checkpoints: the folder or file, within the run's folder, for a stage in progress.
        has_events: whether to write TensorBoard's event files.
    """

    storage: Storage[R]
    train: Callable[[Monitor], R]
    request: Callable[[], Request]
    assumed: Callable[[], Request] = dict
    plugins: Sequence[Plugin] = ()
    is_finished: Callable[[R], bool] = lambda run: True
    grow: Callable[[R, Monitor], R] = lambda run, monitor: run
    code: Callable[[R | None], Request] = lambda run: {}
    checkpoints: str = "checkpoints"
    checkpoint_seconds: float = Monitor.seconds
    has_events: bool = False


def resumable(work: Work[R], out: Location | None, label: str | None = None) -> R:
    """Do whatever of `work` the folder `out` does not hold yet. Without one, nothing is kept.

    `label` names the progress bar, if there is to be one.
    """
    monitor = Monitor(label, seconds=work.checkpoint_seconds)
    if out is None:
        return _complete(work, None, monitor, keep=lambda run: None)
    folder, request, assumed = as_path(out), work.request(), work.assumed()
    events = folder / "tensorboard" if work.has_events else None
    monitor = replace(monitor, checkpoints=folder / work.checkpoints, events=events)

    def keep(run: R) -> None:
        whole = request | work.code(run)
        work.storage.write(folder, run, finished=work.is_finished(run), request=whole)
        _delete(folder / work.checkpoints)

    with claim(folder, request | work.code(None), work.storage.kind, assumed) as manifest:
        saved = None
        if "seeds" in manifest:  # Until a stage is kept, a manifest has only its request.
            with damage_check(folder):
                saved = work.storage.read(folder, manifest, work.plugins)
            check_owner(folder, request | work.code(saved), assumed)
        return _complete(work, saved, monitor, keep)


def _complete(work: Work[R], run: R | None, monitor: Monitor, keep: Callable[[R], None]) -> R:
    while run is None or not work.is_finished(run):
        run = work.train(monitor) if run is None else work.grow(run, monitor)
        keep(run)
    return run


def _delete(path: epath.Path) -> None:
    if path.is_dir():
        path.rmtree()
    else:
        path.unlink(missing_ok=True)
