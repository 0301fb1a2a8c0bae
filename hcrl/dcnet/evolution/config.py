"""The settings of `hcrl evolve`. docs/evolution.md explains each."""

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, override
from hcrl.dcnet.config import check_signs

POLICIES = "cpo", "random"
_DEFAULTS = {
    "episodes": 40,
    "policy": "cpo",
    "room": 4,
    "tolerance": 0.02,
    "risk": 0.1,
    "steps": 20,
    "discovery_steps": 160,
    "batch_size": 96,
    "learning_rate": 2e-3,
    "validation_rows": 2500,
    "cost_weight": 0.0005,
    "novelty_weight": 0.005,
    "checkpoint_seconds": 30.0,
}
_MAY_BE_ZERO = "room", "tolerance", "risk", "cost_weight", "novelty_weight", "checkpoint_seconds"
_MOST = {"room": 32, "validation_rows": 100_000, "tolerance": 1, "risk": 1}


def make_config(settings: Settings | None = None) -> ConfigDict:
    config = override(ConfigDict(_DEFAULTS), settings or {})
    check_signs(config, _MAY_BE_ZERO)
    if config.policy not in POLICIES:
        raise InputError(f"Setting policy is {config.policy!r}. Choose from: cpo, random.")
    for key, most in _MOST.items():
        if config[key] > most:
            raise InputError(f"Setting {key} is {config[key]}, but must be at most {most:,}.")
    return config
