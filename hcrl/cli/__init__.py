"""The `hcrl` command."""

import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from hcrl.cli.parser import build_parser
from hcrl.core.errors import InputError, Stopped

BAD_INPUT = 2
_RESUME = "hcrl: stopped. The same command resumes from the last checkpoint."


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = build_parser().parse_args(argv)
    return guarded(args.command, args)


def guarded(command: Callable[[Namespace], int | None], args: Namespace) -> int:
    """Run a command with warnings on standard error; bad input and signals end it plainly."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("hcrl: %(message)s"))
    log = logging.getLogger("hcrl")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    previous = signal.signal(signal.SIGTERM, _stop)
    try:
        return command(args) or 0
    except InputError as error:
        print(f"hcrl: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except (Stopped, KeyboardInterrupt) as stop:
        print(_RESUME, file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.handlers, log.propagate = [], True


def _stop(*_: object) -> None:
    raise Stopped
