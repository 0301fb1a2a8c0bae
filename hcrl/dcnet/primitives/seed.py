"""The seed library, 32 primitives over the four layers, and the flat library of the ablation."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from hcrl.dcnet.primitives.primitive import Direction, Primitive
from hcrl.dcnet.scenes.schema import Schema

_FREE: dict[Any, float] = {"axis_1": 0, "axis_2": 0, "axis_3": 0}


def _physical(name: str, directions: dict[Any, Any], *needs: str, **more: Any) -> Primitive:
    return Primitive(name, "physical", directions, needs, **more)


def _bounce(axis: int) -> Primitive:
    directions = {f"reflect_{axis}": (0, 1.8), f"overshoot_{axis}": (1.8, 0), f"inward_{axis}": 0}
    needs = "alone", f"wall_{axis}", f"by_wall_{axis}"
    return _physical(f"bounce_{axis}", directions, *needs, cue=f"wall_{axis}", logit=0)


def _on_counts(layer: str, group: str, name: str, move: str, *needs: str, **more: Any) -> Primitive:
    return Primitive(name, layer, {move: 1}, needs, exclusive=group, **more)


_contact = partial(_physical, cue="contact", exclusive="contact", gives=("moving",))
_functional, _event = partial(_on_counts, "functional"), partial(_on_counts, "event")
_rule = partial(_on_counts, "rule", "social")
_IMPACT = {"impact": 1.8, "late_impact": 0, "penetration": 0, "slip": 0}
_SUPPORT = {"fall": -1, "landing": 1, "match": 0, "normal": 0}

_SEEDS = (
    _physical("gravity", {"fall": 1}, "alone", "floor", "airborne", certain=True),
    _physical("friction", {"braking": (0.5, 1)}, "alone", "rubs", certain=True),
    _physical("drag", {"backward": 0.1, "heading": 0.1}, "alone", "moving", signed=True),
    _physical("thrust", {"action": 1}, "alone", "space", "actions", "acted"),
    *(_bounce(axis) for axis in (1, 2, 3)),
    _physical("topple", {"tipping": 0, "other": 0}, "alone", "others", logit=-4),
    _physical("drift", {**_FREE, "backward": 0}, "alone", logit=-4),
    _contact("collision", _IMPACT, "space", "near", "approaching", logit=0),
    _contact("push", {"normal": 0.2, "match": 0, "penetration": 0, "slip": 0}, "space", "near"),
    _contact("support", _SUPPORT, "floor", "near", "above", "airborne", logit=0),
    _physical("knock", {"jolt": 0.3}, "space", "others", "near", cue="contact"),
    _physical("attraction", {"pull": 0, "stretch": 0}, "space", cue="close", logit=-2),
    _physical("influence", {"contrast": 0.1, **_FREE}, logit=-7),
    # On counts: the exclusive group, the name, the one direction, and the needs.
    _functional("social", "switch_on", "fill", "counts"),
    _functional("own", "switch_off", "empty", "alone", "counts"),
    _functional("own", "grow", "up", "alone", "counts"),
    _functional("own", "spend", "down", "alone", "counts"),
    _functional("social", "collect", "up", "counts", "together"),
    _functional("social", "deplete", "down", "counts", "together"),
    _event("habit", "displace", "action", "alone", "counts", "actions", "acted"),
    _event("habit", "repeat", "again", "alone", "counts", "changed"),
    _event("habit", "undo", "back", "alone", "counts", "changed"),
    _event("social", "follow", "likewise", "counts", "source_changed"),
    _event("social", "alert", "fill", "counts", "source_changed", "linked"),
    _rule("pursue", "towards", "counts", "linked"),
    _rule("adopt", "copy", "counts", "linked", gives=("together",)),
    _rule("share", "towards", "counts", "peers"),
    _rule("make_way", "away", "counts", "peers"),
    _rule("concede", "fill", "counts", "peers", "together"),
    _rule("sanction", "down", "counts", "strangers"),
)
SEED_LIBRARY = {law.name: law for law in _SEEDS}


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
