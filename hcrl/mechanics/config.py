"""The settings of `hcrl dynamics` on entities: the named laws', and the general primitives'."""

from collections.abc import Iterable

from ml_collections import ConfigDict

from hcrl.core.settings import Declared, Setting, Settings, configure, flatten
from hcrl.dcnet import config as laws
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.rules import config as rules
from hcrl.training.optimisers import optimiser_settings

SETTINGS: Declared = {
    "model": Setting(
        "auto",
        "named `laws`, `rules`, general `mechanics` or `pretrained` discs; `auto` takes what fits",
        choices=("auto", "laws", "rules", "mechanics", "pretrained"),
    ),
    **rules.SETTINGS,
    "mechanics": {
        **optimiser_settings(steps=900, learning_rate=0.02, clip=3.0),
        "bodies": Setting(48, "bodies in a step of training, over all its windows", least=1),
        "horizon": Setting(16, "steps of rollout in a window", least=1),
        "neighbours": Setting(12, "the most others that act on an entity at once", least=1),
        "units": Setting(32, "width of the networks of unnamed forces", least=1),
    },
}
# What the general primitives use of the laws' settings.
_SHARED = "space", "steps", "checkpoint_seconds"


def declared_settings(primitives: Iterable[Primitive] = ()) -> Declared:
    return {**SETTINGS, **laws.declared_settings(primitives)}


def split_settings(
    settings: Settings | None, primitives: Iterable[Primitive] = ()
) -> tuple[ConfigDict, dict[str, object], list[str]]:
    """The general primitives' config, the settings for the laws, and those that only they have."""
    whole, given = configure(declared_settings(primitives), settings), dict(flatten(settings or {}))
    theirs = {key: value for key, value in given.items() if key.split(".")[0] not in SETTINGS}
    own = whole.mechanics.to_dict() | {key: whole[key] for key in ("model", *_SHARED)}
    own["steps"] = (
        whole.mechanics.steps if "mechanics.steps" in given or not whole.steps else whole.steps
    )
    return ConfigDict(own).lock(), theirs, [key for key in theirs if key not in _SHARED]
