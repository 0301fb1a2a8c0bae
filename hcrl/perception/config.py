"""The settings of `hcrl watch`. docs/perception.md explains each."""

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, override
from hcrl.dcnet import config as dynamics
from hcrl.perception.backbones import DISTILBERT, RESNET

_DEFAULTS = {
    "resnet": RESNET,
    "distilbert": DISTILBERT,
    "step": 0.1,
    "width": 64,
    "sentences": 6000,
    "slot_steps": 600,
    "reader_steps": 1500,
    "batch_size": 32,
    "learning_rate": 3e-3,
    "final_rate": 0.01,
    "clip": 1.0,
}


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them. Those of the dynamics are in `dynamics`."""
    defaults = ConfigDict(_DEFAULTS | {"dynamics": dynamics.make_config().to_dict()})
    config = override(defaults, settings or {})
    dynamics.make_config(config.dynamics.to_dict())
    dynamics.check_signs(ConfigDict({key: config[key] for key in _DEFAULTS}), ("final_rate",))
    if config.width % 4:
        raise InputError(f"Setting width is {config.width}, but must be a multiple of 4.")
    return config
