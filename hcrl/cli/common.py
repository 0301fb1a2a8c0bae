"""What all commands share."""

import logging
from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hcrl.data import Reading

if TYPE_CHECKING:
    from hcrl import Bridge, Dynamics, Run

ALL_DIVERGED = 1
_READING = (
    *("factors", "ignore", "groups", "sep", "decimal", "header_row", "time", "timing"),
    *("video", "stride", "stack", "actions", "roles", "missing", "pixel_range"),
)
_log = logging.getLogger("hcrl")


def reading(args: Namespace) -> Reading:
    return Reading.parse(**{name: getattr(args, name) for name in _READING if name in args})


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _log.warning(warning)


def use_every_core() -> None:
    from hcrl.training.devices import split_cpu

    split_cpu()


def exit_status(run: "Run | Dynamics | Bridge") -> int:
    return ALL_DIVERGED if run.has_diverged.all() else 0
