"""The declared settings of each command, world and baseline, as tables."""

from collections.abc import Sequence

import pandas as pd

from hcrl.baselines import settings as baselines
from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.settings import Declared, as_text, flatten
from hcrl.data import worlds
from hcrl.dcnet import config as dynamics
from hcrl.dcnet.evolution import config as evolution
from hcrl.hercules import config as hierarchy
from hcrl.hercules.parts import choose_encoder, choose_kind
from hcrl.mechanics import config as mechanics
from hcrl.perception import config as perception
from hcrl.structural import config as structural
from hcrl.sweeps import experiment


def settings_table(
    topic: str,
    kind: Plugin | None = None,
    encoder: Plugin | None = None,
    laws: Sequence[Plugin] = (),
    plugins: Sequence[Plugin] = (),
) -> pd.DataFrame:
    """A row for each key, with those of a user's parts."""
    parts = load_plugins(plugins)
    topics: dict[str, Declared] = {
        "fit": hierarchy.declared_settings(
            choose_kind(kind, parts), choose_encoder(encoder, parts)
        ),
        "dynamics": mechanics.declared_settings(dynamics.choose_primitives(laws, parts)),
        "evolve": evolution.SETTINGS,
        "graph": structural.SETTINGS,
        "ask": perception.ASKING,
        "watch": perception.SETTINGS,
        "sweep": experiment.SETTINGS,
        **worlds.SETTINGS,
        **{method: baselines.declared_settings(method) for method in baselines.VAES},
    }
    if topic not in topics:
        raise InputError(f"There are no settings of {topic!r}. Choose from: {', '.join(topics)}.")
    rows = [(key, as_text(s.default), s.allowed, s.help) for key, s in flatten(topics[topic])]
    return pd.DataFrame(rows, columns=["key", "default", "allowed", "meaning"])
