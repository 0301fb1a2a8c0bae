"""The settings of `hcrl watch`."""

from ml_collections import ConfigDict

from hcrl.core.settings import Setting, Settings, configure
from hcrl.dcnet import config as dynamics
from hcrl.perception.backbones import DISTILBERT, RESNET
from hcrl.training.optimisers import optimiser_settings

SETTINGS = {
    "resnet": Setting(RESNET, "the frozen image network: a name on the hub, or a folder"),
    "distilbert": Setting(DISTILBERT, "the frozen text network: a name on the hub, or a folder"),
    "step": Setting(0.1, "seconds between the states that the dynamics learn from", above=0),
    "width": Setting(64, "width of the slots and of the reader", least=4, multiple=4),
    "sentences": Setting(6000, "sentences that the reader learns from", least=1),
    "slot_steps": Setting(600, "steps of training for the slots", least=1),
    "reader_steps": Setting(1500, "steps of training for the reader", least=1),
    **optimiser_settings(batch_size=32, learning_rate=3e-3, final_rate=0.01, clip=1.0),
}


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them. Those of the dynamics are in `dynamics`."""
    return configure({**SETTINGS, "dynamics": dynamics.SETTINGS}, settings)
