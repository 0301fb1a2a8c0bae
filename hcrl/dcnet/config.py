"""The settings of `hcrl dynamics`. docs/dynamics.md explains each."""

from collections.abc import Container

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, override

_DEFAULTS = {
    "primitives": "",
    "space": "",
    "knowledge": "",
    "symbolic": True,
    "entities": 32,
    "slots": 4,
    "least_effect": 0.03,
    "rounds": 1,
    "units": 64,
    "code": 32,
    "steps": 0,
    "batch_size": 128,
    "learning_rate": 6e-3,
    "final_rate": 0.01,
    "clip": 5.0,
    "weight_decay": 0.03,
    "firing_weight": 3.0,
    "recognition_steps": 4000,
    "checkpoint_seconds": 30.0,
}
_MAY_BE_ZERO = (
    "steps",
    "least_effect",
    "rounds",
    "recognition_steps",
    "final_rate",
    "weight_decay",
    "checkpoint_seconds",
)


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them. A list of names may be a list, or "a,b"."""
    joined = {
        key: ",".join(value) if isinstance(value, list | tuple) else value
        for key, value in dict(settings or {}).items()
    }
    config = override(ConfigDict(_DEFAULTS), joined)
    check_signs(config, _MAY_BE_ZERO)
    if config.code % 4 or config.slots < 2:
        raise InputError("Setting code must be a multiple of 4, and slots at least 2.")
    return config


def check_signs(config: ConfigDict, may_be_zero: Container[str]) -> None:
    for key, value in config.items():
        if not isinstance(value, str | bool) and (value < 0 or not (value or key in may_be_zero)):
            least = "0 or more" if key in may_be_zero else "above 0"
            raise InputError(f"Setting {key} is {value}, but must be {least}.")


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())
