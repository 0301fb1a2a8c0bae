"""What the networks see of a pair: bounded numbers, of which none places the pair in space."""

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.dcnet.primitives.pair import Pair, norm

Array = jax.Array


def readings(pair: Pair) -> Array:
    schema, spread = pair.schema, pair.constants["spread"]
    beyond = slice(schema.other.start, schema.static.stop)
    states = [_own(pair, jnp.asarray(each.state)) for each in (pair.target, pair.source)]
    difference = pair.difference[beyond] / spread[beyond]
    statics = [state[schema.static] for state in states]
    parts = [
        *(states[0][schema.rate.start :], pair.target.kind, pair.target.action),
        jnp.concatenate([states[1][schema.rate.start :], pair.source.kind]) * ~pair.alone,
        *(jnp.tanh(difference), jnp.tanh(statics[0] * statics[1]), pair.alone[None] * 2.0),
        states[0][schema.position] * pair.alone,
        _discrete(pair),
        *([_geometry(pair)] if schema.axes else []),
    ]
    return jnp.concatenate(parts)


def _own(pair: Pair, state: Array) -> Array:
    return jnp.arcsinh(state / pair.constants["spread"])


def _discrete(pair: Pair) -> Array:
    schema, count = pair.schema, pair.schema.count
    labels = pair.difference[schema.static][np.array(schema.labels, int)]
    apart = pair.difference[count]
    signs = jnp.sign(jnp.concatenate([apart, labels * (jnp.abs(labels) > 1e-4)]))
    ours, theirs = (jnp.asarray(each.state[count]) for each in (pair.target, pair.source))
    changes = jnp.concatenate([pair.target.changes.ravel(), pair.source.changes[0] * ~pair.alone])
    parts = signs, 1 - 2 * signs**2, jnp.minimum(jnp.abs(apart), 5) - 2, jnp.tanh(changes)
    levels = ours == 0, theirs == 0, ours <= 1, changes != 0
    return jnp.concatenate([*parts, *(1.0 * each for each in levels), *_against_statics(pair)])


def _against_statics(pair: Pair) -> list[Array]:
    """The target's counts, and their distance from the source's, against whole-numbered statics."""
    schema = pair.schema
    if not schema.counts:
        return []
    labels = schema.static.start + np.array(schema.labels, int)
    limits = (pair.source.state[labels] * pair.constants["scale"][labels]).reshape(-1, 1)
    limits += pair.constants["offset"][labels, None]
    counts = pair.target.state[schema.count] + pair.constants["offset"][schema.count]
    sizes = counts, jnp.abs(pair.difference[schema.count])
    return [0.5 * jnp.tanh(2 * (size - limits) + 1).ravel() * ~pair.alone for size in sizes]


def _geometry(pair: Pair) -> Array:
    now, later = pair.distance - pair.reach, norm(pair.offset + pair.relative) - pair.reach
    sideways = norm(pair.relative + pair.closing * pair.normal)
    gaps = jnp.stack([now, later, pair.gap])
    scalars = jnp.stack(
        [
            *(jnp.log(pair.distance / pair.reach + 0.1), jnp.arcsinh(pair.closing)),
            *(jnp.arcsinh(sideways), pair.moment, 2 * pair.share - 1),
        ]
    )
    between = jnp.tanh(2 * gaps), jnp.tanh(gaps / pair.reach), scalars, pair.normal
    by_itself = jnp.tanh(pair.overshoot), jnp.tanh(pair.overshoot - jnp.abs(pair.velocity))
    speed = norm(pair.velocity)[None]
    heights = [jnp.tanh(pair.height)[None]] if "floor" in pair.schema.traits else []
    return jnp.concatenate(
        [
            jnp.concatenate([*between, jnp.abs(pair.normal)]) * ~pair.alone,
            jnp.concatenate(by_itself) * pair.alone,
            *(jnp.arcsinh(speed), jnp.tanh(10 * speed), *heights),
        ]
    )


def recent_changes(pair: Pair) -> Array:
    """[lag, value], for the event layer."""
    return jnp.tanh(jnp.concatenate([pair.target.changes, pair.source.changes], -1))
