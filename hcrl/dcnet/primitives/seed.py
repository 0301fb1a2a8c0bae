"""The seed library: 32 laws over the four layers. docs/primitives.md describes each."""

from functools import partial
from typing import Any

from hcrl.dcnet.primitives.law import Law

_physical, _functional = partial(Law, layer="physical"), partial(Law, layer="functional")
_event, _rule = partial(Law, layer="event"), partial(Law, layer="rule")
_FREE: dict[Any, float] = {"axis_1": 0, "axis_2": 0, "axis_3": 0}
_CONTACT: dict[str, Any] = {"cue": "contact", "exclusive": "contact", "gives": ("moving",)}

PHYSICAL = (
    _physical(
        "gravity", directions={"fall": 1}, needs=("alone", "floor", "airborne"), certain=True
    ),
    _physical("friction", directions={"braking": (0.5, 1)}, needs=("alone", "rubs"), certain=True),
    _physical(
        "drag", directions={"backward": 0.1, "heading": 0.1}, needs=("alone", "moving"), signed=True
    ),
    _physical("thrust", directions={"action": 1}, needs=("alone", "space", "actions", "acted")),
    *(
        _physical(
            f"bounce_{axis}",
            directions={
                f"reflect_{axis}": (0, 1.8),
                f"overshoot_{axis}": (1.8, 0),
                f"inward_{axis}": 0,
            },
            needs=("alone", f"wall_{axis}", f"by_wall_{axis}"),
            cue=f"wall_{axis}",
            logit=0,
        )
        for axis in (1, 2, 3)
    ),
    _physical("topple", directions={"tipping": 0, "other": 0}, needs=("alone", "others"), logit=-4),
    _physical("drift", directions={**_FREE, "backward": 0}, needs=("alone",), logit=-4),
    _physical(
        "collision",
        directions={"impact": 1.8, "late_impact": 0, "penetration": 0, "slip": 0},
        needs=("space", "near", "approaching"),
        logit=0,
        **_CONTACT,
    ),
    _physical(
        "push",
        directions={"normal": 0.2, "match": 0, "penetration": 0, "slip": 0},
        needs=("space", "near"),
        **_CONTACT,
    ),
    _physical(
        "support",
        directions={"fall": -1, "landing": 1, "match": 0, "normal": 0},
        needs=("floor", "near", "above", "airborne"),
        logit=0,
        **_CONTACT,
    ),
    _physical("knock", directions={"jolt": 0.3}, needs=("space", "others", "near"), cue="contact"),
    _physical(
        "attraction", directions={"pull": 0, "stretch": 0}, needs=("space",), cue="close", logit=-2
    ),
    _physical("influence", directions={"contrast": 0.1, **_FREE}, logit=-7),
)
FUNCTIONAL = (
    _functional("switch_on", directions={"fill": 1}, needs=("counts",), exclusive="social"),
    _functional("switch_off", directions={"empty": 1}, needs=("alone", "counts"), exclusive="own"),
    _functional("grow", directions={"up": 1}, needs=("alone", "counts"), exclusive="own"),
    _functional("spend", directions={"down": 1}, needs=("alone", "counts"), exclusive="own"),
    _functional("collect", directions={"up": 1}, needs=("counts", "together"), exclusive="social"),
    _functional(
        "deplete", directions={"down": 1}, needs=("counts", "together"), exclusive="social"
    ),
)
EVENT = (
    _event(
        "displace",
        directions={"action": 1},
        needs=("alone", "counts", "actions", "acted"),
        exclusive="habit",
    ),
    _event(
        "repeat", directions={"again": 1}, needs=("alone", "counts", "changed"), exclusive="habit"
    ),
    _event("undo", directions={"back": 1}, needs=("alone", "counts", "changed"), exclusive="habit"),
    _event(
        "follow", directions={"likewise": 1}, needs=("counts", "source_changed"), exclusive="social"
    ),
    _event(
        "alert",
        directions={"fill": 1},
        needs=("counts", "source_changed", "linked"),
        exclusive="social",
    ),
)
RULE = (
    _rule("pursue", directions={"towards": 1}, needs=("counts", "linked"), exclusive="social"),
    _rule(
        "adopt",
        directions={"copy": 1},
        needs=("counts", "linked"),
        gives=("together",),
        exclusive="social",
    ),
    _rule("share", directions={"towards": 1}, needs=("counts", "peers"), exclusive="social"),
    _rule("make_way", directions={"away": 1}, needs=("counts", "peers"), exclusive="social"),
    _rule(
        "concede", directions={"fill": 1}, needs=("counts", "peers", "together"), exclusive="social"
    ),
    _rule("sanction", directions={"down": 1}, needs=("counts", "strangers"), exclusive="social"),
)
SEED_LIBRARY = {law.name: law for law in (*PHYSICAL, *FUNCTIONAL, *EVENT, *RULE)}
