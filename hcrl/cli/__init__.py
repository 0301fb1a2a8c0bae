"""The `hcrl` command.

Each subcommand imports what it needs when it runs, so that `--help` needs not even NumPy.
"""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from inspect import BoundArguments

from cyclopts import App, CycloptsError, Parameter

from hcrl.cli import mechanisms, questions, runs, tools, variables, videos
from hcrl.cli.cache import compilation_cache
from hcrl.core.errors import InputError, Stopped

BAD_INPUT = 2
_ALLOCATIONS_PER_COLLECTION = 20_000
_LISTS = "--set=", "--do=", "--groups="
_RESUME = "hcrl: stopped. The same command resumes from the last checkpoint."


def make_app(name: str, default: Callable[..., int | None] | None = None) -> App:
    """A command line whose options come from the signatures and docstrings of functions."""
    return App(
        name=name,
        help=None if default else "Learn causal variables, and the mechanisms between them.",
        version=_version,
        default_command=default,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), allow_repeating=True),
    )


def _version() -> str:
    from importlib.metadata import version

    return f"hcrl {version('hcrl')}"


APP = make_app("hcrl")
for _place, _command in enumerate(
    command
    for part in (variables, mechanisms, runs, videos, questions, tools)
    for command in part.COMMANDS
):
    APP.command(_command, sort_key=_place)


def main(argv: Sequence[str] | None = None, app: App = APP) -> int:
    """Run one command, and return its exit status.

    Without `argv` the command is the whole process, and so it also sets up the compilation cache
    and the garbage collector. With `argv`, those are the caller's.
    """
    if argv is None:
        _collect_less()

    def run() -> int | None:
        words = sys.argv[1:] if argv is None else argv
        command, bound = parse(words, app)
        is_help = isinstance(getattr(command, "__self__", None), App)
        with compilation_cache() if argv is None and not is_help else nullcontext():
            status = command(*bound.args, **bound.kwargs)
        return status if words else BAD_INPUT

    return guarded(run)


def _collect_less() -> None:
    """Imports and traces make many lasting objects, which each collection goes through."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)


def parse(argv: Sequence[str], app: App = APP) -> tuple[Callable[..., int | None], BoundArguments]:
    """The command that `argv` names, and its arguments."""
    # `--set=a=1` takes no further words, though `--set a=1` does. So they go in front of it.
    words = list(argv)
    for i in range(words.index("--") if "--" in words else len(words)):
        while i and words[i - 1].startswith(_LISTS) and not words[i].startswith("-"):
            words[i - 1], words[i], i = words[i], words[i - 1], i - 1
    return app.parse_args(words, print_error=False, exit_on_error=False)[:2]


def guarded(run: Callable[[], int | None]) -> int:
    """Warnings go to standard error; bad input and signals end the command plainly."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("hcrl: %(message)s"))
    log = logging.getLogger("hcrl")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    previous = signal.signal(signal.SIGTERM, _stop)
    try:
        return run() or 0
    except (CycloptsError, InputError) as error:
        hint = " See --help." * isinstance(error, CycloptsError)
        print(f"hcrl: error: {error}{hint}", file=sys.stderr)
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
