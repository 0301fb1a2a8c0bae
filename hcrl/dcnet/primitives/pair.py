"""The type adapter: a source and a target, seen through the quantities that laws are made of."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp

from hcrl.dcnet.scenes.encoding import Constants, Entity
from hcrl.dcnet.scenes.free import level
from hcrl.dcnet.scenes.hidden import build, descriptors
from hcrl.dcnet.scenes.schema import Schema

Array = jax.Array


def norm(vector: Array) -> Array:
    """A length whose gradient is finite at 0."""
    return jnp.sqrt((vector**2).sum(-1) + 1e-8)


@dataclass(frozen=True, eq=False)
class Pair:
    """What a primitive sees. Lengths are in typical steps, and velocities in those per step."""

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
