"""What several commands do."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import hcrl
from hcrl.cli import text
from hcrl.core.errors import InputError

if TYPE_CHECKING:
    from hcrl import Run

FAILED = 1


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logging.getLogger("hcrl").warning(warning)


def finish(run: Any, out: object) -> int:
    """Say what was learnt, and return the exit status."""
    from hcrl.run_kinds import kind_of

    print(text.listing(kind_of(run).summary(run)), *text.divergence(run), sep="\n")
    if verdict := kind_of(run).verdict(run):
        print(verdict)
    print(f"Saved in {out}")
    return FAILED * kind_of(run).has_failed(run)


def check_apart(out: str, run: str) -> None:
    from hcrl.core.storage import is_within

    if is_within(out, run):
        raise InputError(
            f"--out {out} is within {run}, which must stay as it is. Choose a new folder."
        )


def holds_entities(path: str) -> bool:
    """Whether the run at `path` is one on trajectories."""
    from hcrl.core.storage import as_path
    from hcrl.dcnet.storage import STORAGE
    from hcrl.runs.format import finished_manifest

    return finished_manifest(as_path(path))["kind"] == STORAGE.kind


def hierarchy(
    path: str, plugins: Sequence[Any] | None, seed: str | None = None, level: int | None = None
) -> "Run":
    """The run at `path`, or one seed of it. "best" is the one that `diagnose` last chose."""
    from hcrl.run_kinds import restore_as
    from hcrl.runs.scores import kept

    run = restore_as(hcrl.Run, path, plugins or ())
    if seed is None or seed.isdecimal():
        return run if seed is None else run.pick(int(seed))
    if seed.lower() != "best":
        raise InputError(f"The seed {seed!r} is neither a number nor 'best'. Give one of those.")
    if not (found := kept(path, f"diagnosis_{len(run.up_to(level))}")):
        raise InputError(f"{path} has no best seed yet. Run `hcrl diagnose` on that level.")
    return run.pick(found[0]["best_seed"])
