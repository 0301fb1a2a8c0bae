"""The words that laws are written in: directions, facts and cues, each a function of a pair."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.primitives.pair import Pair, norm

Word = Callable[[Pair], Array]
_AXES = (1, 2, 3)
_SURE, _OFF_THE_FLOOR, _CRAWL, _SMOOTH = 6.0, 0.3, 0.01, 0.003


def _impact(pair: Pair, moment: Array | float) -> Array:
    """The target's change of velocity if the two stop closing at that moment of the step."""
    offset = pair.offset + moment * pair.relative
    normal = offset / norm(offset)
    return pair.share * jnp.maximum(-(pair.relative * normal).sum(), 0) * normal


def _timed_impact(pair: Pair) -> Array:
    kick = _impact(pair, pair.moment)
    return pair.in_space(kick, (1 - pair.moment) * kick)


def _penetration(pair: Pair) -> Array:
    offset = pair.offset + pair.relative
    depth = jnp.clip(pair.reach - norm(offset), 0, 2)
    return pair.in_space(pair.share * depth * offset / norm(offset))


def _braking(pair: Pair) -> Array:
    speed = norm(pair.sliding)
    return pair.in_space(-pair.sliding * jnp.minimum(pair.target.state[-1] / speed, 1))


def _axis(pair: Pair, axis: int) -> np.ndarray:
    return (np.arange(pair.schema.axes) == axis - 1).astype(np.float32)


def _free(pair: Pair, axis: int) -> Array:
    """Between them, these span every change."""
    beyond = pair.on(slice(pair.schema.other.start, pair.schema.changing), float(axis == 1))
    return pair.in_space(jnp.asarray(_axis(pair, axis))) + beyond


def _wall(axis: int) -> dict[str, Word]:
    def along(vector: Callable[[Pair], Array]) -> Word:
        return lambda pair: pair.in_space(-vector(pair) * _axis(pair, axis))

    return {
        f"axis_{axis}": partial(_free, axis=axis),
        f"reflect_{axis}": along(lambda pair: pair.velocity),
        f"overshoot_{axis}": along(lambda pair: pair.outward * jnp.clip(pair.overshoot, 0, 5)),
        f"inward_{axis}": along(lambda pair: 0.3 * pair.outward),
    }


def _on_counts(values: Callable[[Pair], Array | np.ndarray | float]) -> Word:
    return lambda pair: pair.on(pair.schema.count, jnp.asarray(values(pair)))


def _counts(pair: Pair) -> Array:
    return jnp.asarray(pair.target.state[pair.schema.count])


def _on_others(pair: Pair, state: Array) -> Array:
    other = pair.schema.other
    return pair.on(other, jnp.tanh(state[other] / pair.constants["spread"][other]))


DIRECTIONS: dict[str, Word] = {
    "fall": lambda pair: jnp.asarray(pair.constants["fall"]),
    "braking": _braking,
    "backward": lambda pair: pair.in_space(-0.3 * pair.sliding),
    "heading": lambda pair: pair.in_space(-0.1 * pair.sliding / (norm(pair.sliding) + 0.05)),
    "action": lambda pair: jnp.asarray(pair.target.action @ pair.constants["action_effect"]),
    "tipping": lambda pair: _on_others(pair, jnp.asarray(pair.target.state)),
    "other": lambda pair: pair.on(pair.schema.other, 1.0),
    "impact": _timed_impact,
    "late_impact": lambda pair: pair.in_space(_impact(pair, 1.0)),
    "penetration": _penetration,
    "slip": lambda pair: pair.in_space(-pair.share * (pair.relative + pair.closing * pair.normal)),
    "normal": lambda pair: pair.in_space(pair.share * pair.normal),
    "match": lambda pair: pair.in_space(-pair.share * pair.relative),
    "landing": lambda pair: pair.in_space(
        stop := -pair.relative * _axis(pair, pair.schema.axes), (1 - pair.moment) * stop
    ),
    "jolt": lambda pair: pair.on(pair.schema.other, pair.share * jnp.maximum(pair.closing, 0)),
    "pull": lambda pair: pair.in_space(-0.3 * jnp.exp(-_log_mass(pair)) * pair.normal),
    "stretch": lambda pair: pair.in_space(-0.02 * jnp.exp(-_log_mass(pair)) * pair.offset),
    "contrast": lambda pair: _on_others(pair, pair.difference),
    **{name: word for axis in _AXES for name, word in _wall(axis).items()},
    "up": _on_counts(lambda pair: 1.0),
    "down": _on_counts(lambda pair: -1.0),
    "fill": _on_counts(lambda pair: pair.constants["high"][pair.schema.count] - _counts(pair)),
    "empty": _on_counts(lambda pair: -_counts(pair)),
    "copy": _on_counts(lambda pair: pair.difference[pair.schema.count]),
    "towards": _on_counts(lambda pair: jnp.sign(pair.difference[pair.schema.count])),
    "away": _on_counts(lambda pair: -jnp.sign(pair.difference[pair.schema.count])),
    "again": _on_counts(lambda pair: pair.target.changes[0]),
    "back": _on_counts(lambda pair: -pair.target.changes[0]),
    "likewise": _on_counts(lambda pair: pair.source.changes[0]),
}


def _log_mass(pair: Pair) -> Array:
    return jnp.clip(pair.log_masses[1] - pair.constants["usual_log_mass"], -4, 4)


def _same(pair: Pair, part: slice) -> Array:
    return jnp.abs(pair.difference[part]) < 1e-4


def _is_peer(pair: Pair) -> Array:
    return jnp.asarray((pair.source.kind * pair.target.kind).sum() > 0)


def _rubs(pair: Pair) -> Array:
    is_grounded = pair.height <= _OFF_THE_FLOOR if "floor" in pair.schema.traits else True
    return (norm(pair.sliding) > _CRAWL) & (pair.target.state[-1] > _SMOOTH) & is_grounded


def _by_wall(pair: Pair, axis: int) -> Array:
    return pair.overshoot[axis - 1] > -1.5


FACTS: dict[str, Word] = {
    "alone": lambda pair: pair.alone,
    "apart": lambda pair: ~pair.alone,
    "near": lambda pair: pair.gap < 1 + pair.reach / 2,
    "approaching": lambda pair: pair.closing > 0,
    "above": lambda pair: pair.normal[-1] * pair.constants["up"] > 0.5,
    "airborne": lambda pair: pair.height > _OFF_THE_FLOOR,
    "moving": lambda pair: norm(pair.velocity) > _CRAWL,
    "rubs": _rubs,
    "acted": lambda pair: jnp.any(pair.target.action != 0),
    **{f"by_wall_{axis}": partial(_by_wall, axis=axis) for axis in _AXES},
    "linked": lambda pair: (
        _same(pair, pair.schema.static)[np.array(pair.schema.labels, int)].any()
        | (not pair.schema.labels)
    ),
    "together": lambda pair: _same(pair, pair.schema.count).sum() >= len(pair.schema.counts) // 2,
    "peers": _is_peer,
    "strangers": lambda pair: ~_is_peer(pair),
    "changed": lambda pair: jnp.any(pair.target.changes[0] != 0),
    "source_changed": lambda pair: jnp.any(pair.source.changes[0] != 0),
}
TRAITS = ("space", "floor", "others", "counts", "actions", *(f"wall_{axis}" for axis in _AXES))


def _wall_cue(pair: Pair, axis: int) -> Array:
    return jnp.clip(pair.overshoot[axis - 1], -_SURE, 1)


CUES: dict[str, Word] = {
    "none": lambda pair: jnp.zeros(()),
    "contact": lambda pair: jnp.clip(-pair.gap, -_SURE, 1),
    "close": lambda pair: -0.25 * jnp.log1p(pair.distance / pair.reach),
    **{f"wall_{axis}": partial(_wall_cue, axis=axis) for axis in _AXES},
}

# What each word presupposes, and what else follows from it. A law needs all that its words do.
_IN_SPACE = (
    *("braking", "heading", "impact", "late_impact", "penetration", "slip", "normal", "match"),
    *("jolt", "pull", "stretch", "near", "approaching", "moving", "contact", "close", "floor"),
    "rubs",
)
IMPLIES: tuple[tuple[str, str], ...] = (
    *((word, "space") for word in _IN_SPACE),
    *((word, "floor") for word in ("fall", "landing", "above", "airborne")),
    *(
        (f"{word}_{axis}", f"wall_{axis}")
        for word in ("reflect", "overshoot", "inward", "by_wall")
        for axis in _AXES
    ),
    *((f"wall_{axis}", "space") for axis in _AXES),
    ("rubs", "moving"),
    *((word, "actions") for word in ("action", "acted")),
    *((word, "counts") for word in ("together", "changed", "source_changed")),
)
EXCLUDES = (("alone", "apart"), ("peers", "strangers"), ("alone", "strangers"))
