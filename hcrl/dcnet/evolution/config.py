"""The settings of `hcrl evolve`."""

from ml_collections import ConfigDict

from hcrl.core.settings import Setting, Settings, configure
from hcrl.training.optimisers import optimiser_settings

SETTINGS = {
    "episodes": Setting(40, "meta-episodes, of one action each", least=1),
    "formulas": Setting(True, "whether to search for formulas before any meta-episode"),
    "interventions": Setting(64, "how many to ask a `simulator` for, if one is given", least=1),
    "policy": Setting("cpo", "how actions and interventions are chosen", choices=("cpo", "random")),
    "room": Setting(4, "spare rows for new primitives, in each layer that can grow", most=32),
    "tolerance": Setting(0.02, "how far a task's score may fall below its first one", most=1),
    "risk": Setting(
        0.1, "CPO's limit on the share of trials or interventions that are unsafe", most=1
    ),
    "steps": Setting(20, "steps of training in an action", least=1),
    "discovery_steps": Setting(
        160, "steps of training for a new primitive; twice that if no fixed gains fit it", least=1
    ),
    **optimiser_settings(batch_size=96, learning_rate=2e-3),
    "validation_rows": Setting(2500, "steps on which trials are scored", least=1, most=100_000),
    "cost_weight": Setting(0.0005, "weight in the reward of a trial's training (α₂ of Eq. 14)"),
    "novelty_weight": Setting(0.005, "weight in the reward of a new meta-state (α₃ of Eq. 14)"),
    "checkpoint_seconds": Setting(30.0, "seconds between checkpoints"),
}


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them."""
    return configure(SETTINGS, settings)
