"""The library of the Flat ablation: one layer of general laws, with no needs and no cues."""

import math
from collections.abc import Sequence

from hcrl.dcnet.primitives.law import Direction, Law
from hcrl.dcnet.scenes.schema import Schema


def flattened(laws: Sequence[Law], schema: Schema) -> list[Law]:
    """As many general laws as `laws`, and as many of them between two entities.

    On continuous values each may move its target in any direction. A count can only be moved along
    a law's one direction, so those are kept.
    """
    general = []
    for number, law in enumerate(laws, 1):
        needs = ("alone",) * ("alone" in law.needs)
        name, exclusive = f"general_{number}", "by itself" if needs else "between"
        if law.layer != "physical":
            general.append(Law(name, "functional", law.directions, needs, exclusive=law.exclusive))
            continue
        directions: dict[Direction, float] = {}
        if schema.axes:
            directions = {"heading": 0.1, "backward": 0} if needs else {"normal": 0.2, "match": 0}
        directions |= {f"axis_{axis + 1}": 0 for axis in range(max(schema.axes, 1))}
        logit = -2 - math.log(len(laws))
        general.append(Law(name, "physical", directions, needs, logit=logit, exclusive=exclusive))
    return general
