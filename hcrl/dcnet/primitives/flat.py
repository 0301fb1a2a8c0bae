"""The library of the Flat ablation: one layer of general laws, with no needs and no cues."""

import math
from collections.abc import Sequence

from hcrl.dcnet.primitives.primitive import Direction, Primitive
from hcrl.dcnet.scenes.schema import Schema


def flattened(laws: Sequence[Primitive], schema: Schema) -> list[Primitive]:
    """As many general laws as `laws`, and as many of them between two entities.

    On continuous values each may move its target in any direction. A count can only be moved along
    a law's one direction, so those are kept.
    """
    general = []
    for number, law in enumerate(laws, 1):
        name, needs, last = f"general_{number}", ("alone",) if law.is_alone else (), law.leaves[-1]
        if last.layer != "physical" and last.directions:
            kept = Primitive(name, "functional", last.directions, needs, exclusive=law.exclusive)
            general.append(kept)
            continue
        directions: dict[Direction, float] = {}
        if schema.axes:
            directions = {"heading": 0.1, "backward": 0} if needs else {"normal": 0.2, "match": 0}
        directions |= {f"axis_{axis + 1}": 0 for axis in range(max(schema.axes, 1))}
        logit, group = -2 - math.log(len(laws)), "by itself" if needs else "between"
        general.append(Primitive(name, "physical", directions, needs, logit=logit, exclusive=group))
    return general
