"""The settings of a run of rules: its own, and those that it shares with the named laws."""

from ml_collections import ConfigDict

from hcrl.core.settings import Setting, Settings, configure
from hcrl.dcnet import config as laws

SETTINGS = {
    "compose": Setting(
        True, "whether rules evolve past the seed terms: products, delays and third entities"
    )
}
SHARED = "space", "symbolic", "primitives", "checkpoint_seconds"


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them."""
    return configure(SETTINGS | {key: laws.SETTINGS[key] for key in SHARED}, settings)
