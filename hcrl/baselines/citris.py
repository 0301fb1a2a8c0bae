"""CITRIS (Lippe et al., 2022) is one level on the fine data. CITRIS-FT first learns the coarse.

Both are the paper's kind of level, so they have every improvement of HERCULES but the hierarchy.
"""

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import name_key
from hcrl.hercules.growing import Plan
from hcrl.hercules.hierarchy import Level


def fine_tuning(coarse: Level, fine: Plan) -> Plan:
    """The first level `fine`, begun from the first level `coarse` and with nothing frozen.

    A latent's logit for a coarse group is shared out between that group's parts.
    """
    owner = {name_key(name): i for i, group in enumerate(coarse.blocks.groups) for name in group}
    if any(name_key(group[0]) not in owner for group in fine.groups):
        raise InputError(
            f"{fine.data.source} has targets that {coarse.source} has not. Fit the run on data "
            "with a column for each of them."
        )
    parents = np.array([*(owner[name_key(group[0])] for group in fine.groups), -1])
    parts = (parents[:, None] == parents).sum(1, dtype=np.float32)
    start = {
        "flow": coarse.params["flow"],
        "logits": coarse.params["assignment"]["logits"][..., parents] - np.log(parts),
        # The embedding of a slot's target is the one part whose size depends on the groups.
        "prior": {key: value for key, value in coarse.params["prior"].items() if key != "target"},
    }
    return fine._replace(start=start)
