"""The side effects of training: progress bar, checkpoints, event files and stop signals."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from etils import epath
from tqdm.auto import tqdm

from hcrl.core.errors import Stopped
from hcrl.core.storage import is_local
from hcrl.training.mirror import copy_tree, on_disk
from hcrl.training.trainer import PyTree

Report = Callable[..., None]


@dataclass(frozen=True)
class Monitor:
    """How one call of the loop is watched. The default does nothing.

    Attributes:
        label: the name on the progress bar; without one there is no bar.
        checkpoints: the folder to save in, every `seconds` and on SIGTERM, and to resume from.
        events: the folder for TensorBoard event files.
    """

    label: str | None = None
    checkpoints: epath.Path | None = None
    seconds: float = 30.0
    events: epath.Path | None = None

    def stage(self, name: str) -> "Monitor":
        """The monitor of one of several calls of the loop, with its own bar and folders."""
        return Monitor(
            label=self.label and name.replace("_", " "),
            checkpoints=self.checkpoints and self.checkpoints / name,
            seconds=self.seconds,
            events=self.events and self.events / name,
        )

    @contextmanager
    def watch(
        self, steps: int, template: Callable[[], PyTree]
    ) -> Iterator[tuple[int, PyTree, Report]]:
        """Yield the step and snapshot to resume from, and what to call after each chunk.

        That call takes the steps done, the chunk's metrics and any function that makes a snapshot,
        and the steps in all if that number has changed.
        """
        with ExitStack() as stack:
            store, signals, start, resumed = None, list[int](), 0, None
            if self.checkpoints is not None:
                from hcrl.training.checkpoints import Checkpoints  # orbax is slow to import

                store = Checkpoints(
                    self.checkpoints, stack.enter_context(on_disk(self.checkpoints))
                )
                start, resumed = store.latest(template()) or (0, None)
                signals = stack.enter_context(_deferred(signal.SIGTERM))
            bar = stack.enter_context(progress_bar(self.label, start, steps))
            write, publish = stack.enter_context(_event_writer(self.events))
            saved_at = time.monotonic()

            def report(
                done: int,
                metrics: dict[str, np.ndarray],
                snapshot: Callable[[], PyTree] | None,
                total: int = steps,
            ) -> None:
                nonlocal saved_at
                bar.total = total
                finite = metrics["loss"][np.isfinite(metrics["loss"])]
                typical = np.median(finite) if finite.size else np.nan
                bar.set_postfix_str(f"loss {typical:.4g}", refresh=False)
                bar.update(done - bar.n)
                write(done, metrics)
                if store and snapshot and (signals or time.monotonic() - saved_at >= self.seconds):
                    store.save(done, snapshot())
                    publish()
                    saved_at = time.monotonic()
                    if signals:
                        raise Stopped

            yield start, resumed, report
        if signals:
            raise Stopped


def progress_bar(label: str | None, start: int, steps: int) -> tqdm:
    """A bar that redraws rarely when it is written to a log."""
    interval = 0.2 if sys.stderr.isatty() else 20.0
    return tqdm(
        desc=label, total=steps, initial=start, unit="step", disable=not label, mininterval=interval
    )


@contextmanager
def _deferred(number: signal.Signals) -> Iterator[list[int]]:
    """Collect a signal in a list instead of dying of it. Only the main thread can."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    previous = signal.signal(number, lambda got, _: received.append(got))
    try:
        yield received
    finally:
        signal.signal(number, previous or signal.SIG_DFL)


@contextmanager
def _event_writer(folder: epath.Path | None) -> Iterator[tuple[Callable, Callable]]:
    """Yield a function that adds a step's metrics, and one that brings a bucket up to date."""
    if folder is None:
        yield lambda *_: None, lambda: None
        return
    from tensorboardX import SummaryWriter  # an optional dependency

    with on_disk(folder) as local:
        writer = SummaryWriter(str(local))

        def write(step: int, metrics: dict[str, np.ndarray]) -> None:
            for name, values in metrics.items():
                for index, value in enumerate(values.mean(1)):
                    writer.add_scalar(f"{name}/{index}", value, step)

        def publish() -> None:
            if not is_local(folder):
                writer.flush()
                copy_tree(local, folder)

        try:
            yield write, publish
        finally:
            writer.close()
            publish()
