"""How hcrl ends early: on input that it cannot use, and on SIGTERM."""

import signal


class InputError(ValueError):
    """Bad input. The message names the file, the place in it and the remedy."""


class Stopped(SystemExit):
    """SIGTERM arrived. Training saves a checkpoint before it raises this."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)
