"""The settings of `hcrl dynamics`."""

from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, choose, parts_of
from hcrl.core.settings import Declared, Setting, Settings, configure
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.primitives.seed import SEED_LIBRARY
from hcrl.training.optimisers import optimiser_settings

SETTINGS = {
    "primitives": Setting(
        "", "the only primitives to use, or `flat`; by default all that the data admits"
    ),
    "space": Setting("", "the features that are positions, or `none`; by default they are found"),
    "knowledge": Setting("", "a ConceptNet assertions file for the router's symbolic channel"),
    "symbolic": Setting(True, "whether the router has its symbolic channel"),
    "entities": Setting(32, "the most entities in an episode; a larger one is refused", least=1),
    "slots": Setting(4, "the most nodes on one target in a step, at first; it grows", least=2),
    "least_effect": Setting(
        0.03, "in typical steps; a fainter effect of one entity on another counts as noise"
    ),
    "rounds": Setting(0, "rounds of messages between the named laws that act on one target"),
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


def declared_settings(primitives: Iterable[Primitive] = ()) -> Declared:
    """`SETTINGS`, with a section for each of these primitives, or of their parts, that has any."""
    declared: dict[str, Any] = dict(SETTINGS)
    for law in (leaf for each in primitives for leaf in each.leaves if leaf.settings):
        if "." in law.name or declared.setdefault(law.name, law.settings) != law.settings:
            raise InputError(
                f"The settings of {law.name} cannot go by that name, which is taken or has a dot. "
                "Rename the primitive."
            )
    return declared


def make_config(
    settings: Settings | None = None, primitives: Iterable[Primitive] = ()
) -> ConfigDict:
    """The defaults with `settings` laid over them. A list of names may be a list, or "a,b"."""
    return configure(declared_settings(primitives), settings)


def choose_primitives(
    wanted: Plugin | Iterable[Plugin], plugins: Iterable[Plugin], settings: Settings | None = None
) -> tuple[Primitive, ...]:
    """The `wanted` primitives, and those of `plugins` that the setting `primitives` names."""
    offered = parts_of(Primitive, plugins)
    known = (*offered, *SEED_LIBRARY.values())
    wanted = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    chosen = [choose(Primitive, each, known, "primitive") for each in wanted]
    text = SETTINGS["primitives"].parse("primitives", (settings or {}).get("primitives", ""))
    missing = set(names(text)) - {*SEED_LIBRARY, *(law.name for law in chosen)}
    return (*chosen, *(law for law in offered if law.name in missing))


def names(text: str) -> tuple[str, ...]:
    """Those in a setting such as "a, b"."""
    return tuple(name.strip() for name in text.split(",") if name.strip())
