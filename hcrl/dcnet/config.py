"""The settings of `hcrl dynamics`."""

from collections.abc import Container

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting, Settings, configure
from hcrl.training.optimisers import optimiser_settings

SETTINGS = {
    "primitives": Setting(
        "", "names from the seed library, `flat` or `none`; by default all that the data admits"
    ),
    "space": Setting("", "the features that are positions, or `none`; by default they are found"),
    "knowledge": Setting("", "a ConceptNet assertions file for the router's symbolic channel"),
    "symbolic": Setting(True, "whether the router has its symbolic channel"),
    "entities": Setting(32, "the most entities in an episode; a larger one is refused", least=1),
    "slots": Setting(4, "the most nodes on one target in a step, at first; it grows", least=2),
    "least_effect": Setting(
        0.03, "in typical steps; a fainter effect of one entity on another counts as noise"
    ),
    "rounds": Setting(1, "rounds of message passing"),
    "units": Setting(64, "width of the network that all primitives share", least=1),
    "code": Setting(32, "width of each layer's executor", least=4, multiple=4),
    "steps": Setting(0, "steps of training; 0 means 1,500, or 3,000 for data with counts"),
    **optimiser_settings(
        batch_size=128, learning_rate=6e-3, final_rate=0.01, clip=5.0, weight_decay=0.03
    ),
    "firing_weight": Setting(3.0, "weight of the conditions' loss against the effects'", above=0),
    "recognition_steps": Setting(
        4000, "steps of training for the recognition network, given true graphs; 0 leaves it out"
    ),
    "checkpoint_seconds": Setting(30.0, "seconds between checkpoints"),
}


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them. A list of names may be a list, or "a,b"."""
    return configure(SETTINGS, settings)


def check_signs(config: ConfigDict, may_be_zero: Container[str]) -> None:
    for key, value in config.items():
        if not isinstance(value, str | bool) and (value < 0 or not (value or key in may_be_zero)):
            least = "0 or more" if key in may_be_zero else "above 0"
            raise InputError(f"Setting {key} is {value}, but must be {least}.")


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())
