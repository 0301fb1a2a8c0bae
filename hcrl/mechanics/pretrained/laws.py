"""The primitives of discs on a plane, as the fit and the simulation share them.

Vectors are complex numbers, lengths are in typical radii, and time is in steps.
"""

from typing import Any, NamedTuple

import numpy as np

# The distances at which the profile of the force at a distance has its values.
KNOTS = 1.5 * 1.125 ** np.arange(21)


def direction(vector: Any) -> Any:
    return vector / (np.abs(vector) + 1e-12)


def along(vector: Any, normal: Any) -> Any:
    return (vector * np.conj(normal)).real


def slowing(velocity: Any, friction: Any, drag: Any, speed: float) -> Any:
    """The share of its velocity that a body loses in a step. `friction` is a share of `speed`."""
    loss = friction * speed
    return drag + loss / np.sqrt(np.abs(velocity) ** 2 + loss**2 + (0.02 * speed) ** 2)


class Meeting(NamedTuple):
    """The normal towards the first body, its relative velocity, and the distance of its centre."""

    normal: Any
    approach: Any
    distance: Any


def meeting(when: Any, x: Any, v: Any, other_x: Any, other_v: Any) -> Meeting:
    """Of two bodies, `when` into a step."""
    apart = x - other_x + when * (v - other_v)
    return Meeting(direction(apart), v - other_v, np.abs(apart))


def wall_meeting(when: Any, x: Any, v: Any, angle: Any, offset: Any, gravity: Any) -> Meeting:
    normal, fall = np.exp(1j * angle), gravity * when
    return Meeting(normal, v + fall, along(x + when * (v + fall / 2), normal) - offset)


def rebound(approach: Any, normal: Any, restitution: Any, grip: Any) -> Any:
    """The change of a relative velocity in a blow. `grip` is the share of its slip that is lost."""
    own = approach * np.conj(normal)
    return -((1 + restitution) * own.real + 1j * grip * own.imag) * normal


def share(log_mass: Any, other: Any) -> Any:
    """How much of a rebound falls to a body."""
    return 1 / (1 + np.exp(np.clip(log_mass - other, -30, 30)))


def falloff(distance: Any, speed: float) -> Any:
    """The acceleration of a typical body by a force of strength 1, where its profile is 1."""
    return speed**2 * 3 / np.maximum(distance, KNOTS[0]) * (distance < KNOTS[-1])
