"""The type adapter: a source and a target, as the laws and the networks see them."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.scenes.encoding import Constants, Entity
from hcrl.dcnet.scenes.free import level
from hcrl.dcnet.scenes.hidden import build, descriptors
from hcrl.dcnet.scenes.schema import Schema


def norm(vector: Array) -> Array:
    """A length whose gradient is finite at 0."""
    return jnp.sqrt((vector**2).sum(-1) + 1e-8)


@dataclass(frozen=True, eq=False)
class Pair:
    """What a primitive sees. Lengths are in typical steps, and velocities in those per step.

    Attributes:
        source, target: the two entities, each with its `state`, `kind` and `action`.
        alone: whether the source is the target itself.
        offset, distance, normal: from the source to the target; its length and its direction.
        velocity, relative: the target's velocity, and that less the source's.

    Example:
        >>> Primitive("spring", "physical", {lambda pair: -pair.offset: 0.1})
    """

    schema: Schema
    constants: Constants
    source: Entity
    target: Entity
    alone: Array
    undergone: Array | float = 0.0

    @cached_property
    def incoming(self) -> Array:
        """For `b` in `a >> b`, the output of `a`, which the target's state includes already."""
        return jnp.broadcast_to(self.undergone, (self.schema.changing,))

    @cached_property
    def difference(self) -> Array:
        """The source's state less the target's."""
        return jnp.asarray(self.source.state - self.target.state)

    @cached_property
    def offset(self) -> Array:
        """From the source to the target."""
        return -self.difference[self.schema.position]

    @cached_property
    def relative(self) -> Array:
        """The target's velocity as the source sees it."""
        return -self.difference[self.schema.rate]

    @cached_property
    def velocity(self) -> Array:
        return jnp.asarray(self.target.state[self.schema.rate])

    @cached_property
    def distance(self) -> Array:
        return norm(self.offset)

    @cached_property
    def normal(self) -> Array:
        return self.offset / self.distance

    @cached_property
    def closing(self) -> Array:
        return -(self.relative * self.normal).sum()

    @cached_property
    def radius(self) -> Array:
        return (build(self.target, self.schema) * self.constants["radius"]).sum()

    @cached_property
    def reach(self) -> Array:
        """The distance at which the two touch."""
        theirs = (build(self.source, self.schema) * self.constants["radius"]).sum()
        return jnp.maximum(self.radius + theirs, 0.1)

    @cached_property
    def gap(self) -> Array:
        """The least distance between their surfaces in this step, if both move freely."""
        moment = self.closing * self.distance / norm(self.relative) ** 2
        return norm(self.offset + jnp.clip(moment, 0, 1) * self.relative) - self.reach

    @cached_property
    def moment(self) -> Array:
        """The share of the step after which they touch, or come closest."""
        along, speed = self.closing * self.distance, norm(self.relative) ** 2
        room = along**2 - speed * (self.distance**2 - self.reach**2)
        return jnp.clip((along - jnp.sqrt(jnp.maximum(room, 0) + 1e-2 * speed)) / speed, 0, 1)

    @cached_property
    def log_masses(self) -> tuple[Array, Array]:
        """The source's and the target's."""
        weights = self.constants["mass_weights"]
        theirs, ours = (
            (descriptors(each, self.schema, self.constants) * weights).sum() + each.state[-2]
            for each in (self.source, self.target)
        )
        return theirs, ours

    @cached_property
    def share(self) -> Array:
        """The part of a change in their relative velocity that falls to the target."""
        return jax.nn.sigmoid(self.log_masses[0] - self.log_masses[1])

    @cached_property
    def sliding(self) -> Array:
        """The target's velocity along the floor, if there is one."""
        return level(self.velocity, self.schema)

    @cached_property
    def outward(self) -> Array:
        """The target's sense of motion along each axis."""
        return jnp.where(self.velocity > 0, 1.0, -1.0)

    @cached_property
    def overshoot(self) -> Array:
        """How far the target would end beyond the wall ahead of it, along each axis."""
        ahead = jnp.where(self.velocity > 0, *self.constants["walls"].T[::-1])
        place = self.target.state[self.schema.position]
        return self.outward * (place + self.velocity) + self.radius - ahead

    @cached_property
    def height(self) -> Array:
        """The target's, above where it would rest on the floor."""
        rest = (build(self.target, self.schema) * self.constants["rest"]).sum()
        return self.constants["up"] * self.target.state[self.schema.axes - 1] - rest

    def in_space(self, vector: Array, on_position: Array | None = None) -> Array:
        """A direction that moves the rate along `vector`, and by default the position too."""
        rest = jnp.zeros(self.schema.changing - 2 * self.schema.axes)
        return jnp.concatenate([vector if on_position is None else on_position, vector, rest])

    def on(self, part: slice, values: Array | float) -> Array:
        """A direction that moves one part of the state."""
        inside = jnp.broadcast_to(jnp.asarray(values, jnp.float32), (part.stop - part.start,))
        return jnp.pad(inside, (part.start, self.schema.changing - part.stop))


def readings(pair: Pair) -> Array:
    """What the networks see: bounded numbers, of which none places the pair in space."""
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
