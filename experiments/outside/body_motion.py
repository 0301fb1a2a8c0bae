"""What the baselines for bodies share: a state, its scales, and one step of an integrator."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from experiments.outside.bodies import QUATERNION, columns
from hcrl import Trajectories

_COLUMNS = ("x", "y", "z"), ("vx", "vy", "vz"), ("angle", *QUATERNION), ("spin", "wx", "wy", "wz")


class Motion(NamedTuple):
    """Arrays [..., entity, axis], with no axes for what the bodies lack.

    An orientation is an angle or a quaternion. With a quaternion, spin is in the body's frame.
    """

    position: Any
    velocity: Any
    orientation: Any
    spin: Any

    def at(self, *index: Any) -> "Motion":
        return jax.tree.map(lambda x: x[index], self)


class Change(NamedTuple):
    """What a step adds to motion at constant velocity."""

    shift: Any
    push: Any
    turn: Any
    twist: Any


class Scales(NamedTuple):
    """Statistics of the training data.

    Attributes:
        differenced: the data has positions alone, and a velocity is the last step's difference.
        centre, spread: of each axis of the position.
        push, twist: the root mean square change of velocity and of spin in a step.
    """

    differenced: bool
    dt: float
    centre: np.ndarray
    spread: np.ndarray
    speed: float
    spin: float
    push: float
    twist: float

    @property
    def change(self) -> Change:
        return Change(self.push * self.dt, self.push, self.twist * self.dt, self.twist)


def motion_of(data: Trajectories) -> Motion:
    """Arrays [episode, step, entity, axis]. A velocity from differences starts with NaN."""
    motion = Motion(*(columns(data, names).astype("f4") for names in _COLUMNS))
    if motion.velocity.size:
        return motion
    return motion._replace(velocity=np.diff(motion.position, axis=1, prepend=np.float32("nan")))


def with_motion(data: Trajectories, start: int, motion: Motion) -> Trajectories:
    """`data`, with `motion` in place of its states from step `start` on."""
    states = data.states.copy()
    for names, values in zip(_COLUMNS, motion, strict=True):
        if own := [data.features.index(name) for name in names if name in data.features]:
            states[:, start : start + values.shape[1], :, own] = values
    return replace(data, states=states)


def scales_of(data: Trajectories) -> Scales:
    def size(values: np.ndarray) -> float:
        return float(np.sqrt(np.nanmean(np.square(values)))) if values.size else 1.0

    x, v, _, spin = motion_of(data)
    differenced, middle = "vx" not in data.features, (v[:, 1:] + v[:, :-1]) / 2
    dt = np.nansum(np.diff(x, axis=1) * middle) / np.nansum(middle**2)
    return Scales(
        differenced=differenced,
        dt=1.0 if differenced else float(dt),
        centre=np.nanmean(x, (0, 1, 2)),
        spread=np.nanstd(x, (0, 1, 2)),
        speed=size(v),
        spin=size(spin),
        push=size(np.diff(v, axis=1)),
        twist=size(np.diff(spin, axis=1)),
    )


def rotated(quaternion: jax.Array, vector: jax.Array, sign: int = 1) -> jax.Array:
    """From the body's frame to the world's, or back if `sign` is -1."""
    real, axis = quaternion[..., :1], sign * quaternion[..., 1:]
    across = 2 * jnp.cross(axis, vector)
    return vector + real * across + jnp.cross(axis, across)


def turned(orientation: jax.Array, turn: jax.Array) -> jax.Array:
    """After a small rotation in the body's frame. A quaternion is renormalised."""
    if orientation.shape[-1] < 4:
        return orientation + turn
    real, axis, half = orientation[..., :1], orientation[..., 1:], turn / 2
    parts = -(axis * half).sum(-1, keepdims=True), real * half + jnp.cross(axis, half)
    moved = orientation + jnp.concatenate(parts, -1)
    return moved / jnp.linalg.norm(moved, axis=-1, keepdims=True)


def advanced(now: Motion, change: Change, scales: Scales) -> Motion:
    """One step by the trapezoid rule. A differenced velocity stays the last difference."""
    velocity = now.velocity + change.push
    move = scales.dt * (now.velocity + change.push / 2) + change.shift
    turn = scales.dt * (now.spin + change.twist / 2) + change.turn
    return Motion(
        now.position + (velocity if scales.differenced else move),
        velocity,
        turned(now.orientation, turn),
        now.spin + change.twist,
    )


def about_vertical(motion: Motion, angle: jax.Array) -> Motion:
    """The same motion after the scene is turned in the plane of x and y."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)

    def vector(v: jax.Array) -> jax.Array:
        x, y = v[..., :1], v[..., 1:2]
        return jnp.concatenate([cos * x - sin * y, sin * x + cos * y, v[..., 2:]], -1)

    q = motion.orientation
    if q.shape[-1] == 4:
        q = jnp.cos(angle / 2) * q + jnp.sin(angle / 2) * q[..., ::-1] * np.array([-1, -1, 1, 1])
    else:
        q = q + angle
    return Motion(vector(motion.position), vector(motion.velocity), q, motion.spin)


def perturbed(past: Motion, key: jax.Array, noise: float, scales: Scales) -> Motion:
    """With a random walk over the steps [step, ...], in units of a step's usual change."""
    shapes = past.position.shape, past.position.shape, past.spin.shape, past.spin.shape
    shift, push, turn, twist = (
        noise * size * jax.random.normal(own, shape).cumsum(0) / np.sqrt(shape[0])
        for own, shape, size in zip(jax.random.split(key, 4), shapes, scales.change, strict=True)
    )
    return Motion(
        past.position + (push.cumsum(0) if scales.differenced else shift),
        past.velocity + push,
        turned(past.orientation, turn),
        past.spin + twist,
    )


def distance(found: Motion, true: Motion, scales: Scales) -> jax.Array:
    """A loss over [step, ...]: the mean length of each part's error, smooth at zero.

    Errors of position and orientation grow with the steps, and so do their units.
    """
    steps, gaps = len(true.position), jax.tree.map(jnp.subtract, found, true)
    if true.orientation.shape[-1] == 4:
        gaps = gaps._replace(orientation=2 * gaps.orientation)
    units = np.multiply(scales.change, (steps, 1, steps, 1))
    squares = [jnp.square(gap / u).sum(-1) for gap, u in zip(gaps, units, strict=True) if gap.size]
    return jnp.sqrt(jnp.stack(squares) + 1e-4).mean()
