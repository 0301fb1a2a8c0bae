"""The settings of `hcrl ask` and `hcrl watch`."""

from ml_collections import ConfigDict

from hcrl.core.settings import Setting, Settings, configure
from hcrl.dcnet import config as dynamics
from hcrl.perception.backbones import ENCODER, RESNET

_RESNET = Setting(RESNET, "the frozen image network: a name on the hub, or a folder")
ASKING = {
    "resnet": _RESNET,
    "encoder": Setting(ENCODER, "the frozen text network: a name on the hub, or a folder"),
    "ahead": Setting(2.0, "seconds after the video's end that 'next' covers", above=0, most=60),
}
SETTINGS = {
    "resnet": _RESNET,
    "step": Setting(0.1, "with depth, seconds between the states that are learnt from", above=0),
}


def make_config(settings: Settings | None = None) -> ConfigDict:
    """Of `watch`, with `settings` laid over the defaults. The dynamics' are in `dynamics`."""
    return configure({**SETTINGS, "dynamics": dynamics.SETTINGS}, settings)
