"""`make paper`: the papers' tables at full size, in pieces that each go on from the last."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from hcrl.cli import main, make_app

_FULL_SIZE = "--scale", "paper", "--recipe", "paper"
# HCP-DCNet's tables have one size.
TABLES = {
    **dict.fromkeys(("table8", "table6", "table7", "table1"), _FULL_SIZE),
    **dict.fromkeys(("table2", "figure2"), ()),
}
STOPPED, _POLL_SECONDS = 128 + signal.SIGTERM, 2.0


def run_piece(line: Sequence[str], folder: Path, seconds: float) -> int:
    """Stop the command `seconds` after it first saves in `folder`, so that every piece advances."""
    before, deadline = _latest(folder), float("inf")
    with subprocess.Popen(line) as process:
        try:
            while time.monotonic() < deadline:
                try:
                    return process.wait(min(_POLL_SECONDS, seconds))
                except subprocess.TimeoutExpired:
                    if deadline == float("inf") and _latest(folder) > before:
                        deadline = time.monotonic() + seconds
        finally:
            process.terminate()
    return STOPPED if process.returncode == -signal.SIGTERM else process.returncode


def _latest(folder: Path) -> float:
    try:
        return max((path.stat().st_mtime for path in folder.rglob("*")), default=0.0)
    except FileNotFoundError:  # A checkpoint was being replaced.
        return time.time()


def paper(*, pieces: int = 0, minutes: float = 8.0, cache: Path = Path("runs/paper")) -> int:
    """Train the rows that have no results yet, and write the tables.

    Args:
        pieces: how many to run before stopping; 0 for as many as it takes
        minutes: of training in a piece
        cache: the folder of the trained models
    """
    stops = count(1)
    for name, size in TABLES.items():
        line = [sys.executable, "-m", "experiments.table", name, *size, "--cache", str(cache)]
        while status := run_piece(line, cache, 60 * minutes):
            if status != STOPPED or next(stops) == pieces:
                return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], make_app("make paper", paper)))
