"""A graph network simulator (Sanchez-Gonzalez et al., 2020) and NRI's encoder (Kipf et al., 2018).

Both are written for one episode. Pairs are [other, entity]: each entity beside each of the others.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from experiments.outside.body_motion import Change, Motion, Scales, rotated


class Settings(NamedTuple):
    """Of a learned baseline.

    Attributes:
        history, unroll: the steps that the simulator reads, and those that the loss covers.
        rounds: of message passing.
        noise: on the inputs in training, in units of a step's usual change.
        named: entities are told apart by their names, and not only by their kinds.
        isotropic: x and y are not read, and training turns the scene about the vertical.
        window: the steps that NRI's encoder reads.
        null_type: NRI's first type of edge sends no message.
    """

    width: int = 64
    rounds: int = 1
    history: int = 1
    unroll: int = 4
    noise: float = 0.03
    batch_size: int = 16
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    named: bool = False
    isotropic: bool = False
    window: int = 10
    null_type: bool = False


def _others(x: jax.Array) -> jax.Array:
    """From [..., entity, axis] to [..., other, entity, axis]."""
    return jnp.stack([jnp.roll(x, -shift, -2) for shift in range(1, x.shape[-2])], -3)


def _pair_index(size: int) -> tuple[np.ndarray, np.ndarray]:
    own = np.arange(size)
    return own[None], (own + own[1:, None]) % size


def _side_by_side(x: jax.Array) -> jax.Array:
    """From [step, ..., axis] to [..., step * axis]."""
    return jnp.concatenate(list(x), -1)


def node_features(past: Motion, labels: jax.Array, scales: Scales, isotropic: bool) -> jax.Array:
    now = past.at(-1)
    parts = [
        labels,
        ((now.position - scales.centre) / scales.spread)[..., 2 * isotropic :],
        now.velocity / scales.speed,
        now.spin / scales.spin,
    ]
    if len(past.position) > 1:
        parts.append(_side_by_side(jnp.diff(past.velocity, axis=0)) / scales.push)
        parts.append(_side_by_side(jnp.diff(past.spin, axis=0)) / scales.twist)
    if now.orientation.shape[-1] == 4:
        parts += [rotated(now.orientation, axis) for axis in jnp.eye(3)]
        parts.append(rotated(now.orientation, now.spin) / scales.spin)
        parts.append(rotated(now.orientation, now.velocity, -1) / scales.speed)
    elif now.orientation.size:
        harmonics = now.orientation * np.arange(1, 5)
        parts += [jnp.cos(harmonics), jnp.sin(harmonics)]
    return jnp.concatenate(parts, -1)


def pair_features(motion: Motion, scales: Scales) -> jax.Array:
    """Relative position and velocity, and for a turning body the direction in its own frame."""
    other, own = jax.tree.map(_others, motion), motion.at(..., None, slice(None), slice(None))
    apart = (other.position - own.position) / scales.spread.mean()
    relative = (other.velocity - own.velocity) / scales.speed
    length = jnp.sqrt(jnp.square(apart).sum(-1, keepdims=True) + 1e-3)
    direction, nearness = apart / length, 1 / (1 + jnp.square(3 * length))
    closing = (relative * direction).sum(-1, keepdims=True)
    parts = [apart, relative, length, closing, direction, 3 * nearness, 3 * nearness * direction]
    if motion.orientation.shape[-1] == 1:
        x, y = jnp.split(direction, 2, -1)
        for angle in own.orientation, other.orientation:
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            parts += [cos * x + sin * y, cos * y - sin * x]
    return jnp.concatenate(parts, -1)


def _course(window: Motion, scales: Scales) -> jax.Array:
    """A pair's distance at each step, and each end's change of velocity along and across it."""
    x, push = window.position[:-1], jnp.diff(window.velocity, axis=0) / scales.push
    apart = (_others(x) - x[:, None]) / scales.spread.mean()
    length = jnp.sqrt(jnp.square(apart).sum(-1, keepdims=True) + 1e-3)
    along = apart[..., :2] / length
    across = along[..., ::-1] * np.array([-1, 1])
    ends = push[:, None, :, :2], -_others(push)[..., :2]
    pulls = [(end * axis).sum(-1, keepdims=True) for end in ends for axis in (along, across)]
    return jnp.concatenate([length, *(jnp.arcsinh(3 * pull) for pull in pulls)], -1)


class _Block(nn.Module):
    """A perceptron of two layers. On pairs, it also reads the nodes at both ends."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array, nodes: jax.Array | None = None) -> jax.Array:
        hidden = nn.Dense(self.width)(x)
        if nodes is not None:
            own, other = jnp.split(nn.Dense(2 * self.width, use_bias=False)(nodes), 2, -1)
            hidden = hidden + (own + _others(other)) / 2
        return nn.Dense(self.width)(nn.silu(hidden))


class Simulator(nn.Module):
    """Encode, pass messages, decode. With several types of edge, it is NRI's decoder."""

    settings: Settings
    scales: Scales

    @nn.compact
    def __call__(
        self, past: Motion, labels: Float[Array, "entity label"], edges: Float[Array, "i j type"]
    ) -> Change:
        width, size = self.settings.width, len(labels)
        nodes = _Block(width)(node_features(past, labels, self.scales, self.settings.isotropic))
        if size > 1:
            pairs = [pair_features(past.at(-1), self.scales)] * edges.shape[-1]
            weights = jnp.split(edges[_pair_index(size)], edges.shape[-1], -1)
        for _ in range(self.settings.rounds):
            inputs = [nodes]
            if size > 1:
                pairs = [nn.silu(_Block(width)(each, nodes)) for each in pairs]
                weighed = [w * each for w, each in zip(weights, pairs, strict=True)]
                inputs.append(sum(weighed[1:], weighed[0]).sum(0))
            nodes = nodes + _Block(width)(jnp.concatenate(inputs, -1))
        axes, turns = past.position.shape[-1], past.spin.shape[-1]
        head = nn.Dense(2 * (axes + turns), kernel_init=nn.initializers.normal(0.01))
        parts = jnp.split(head(nn.silu(nodes)), np.cumsum([axes, axes, turns]), -1)
        return Change(*(x * unit for x, unit in zip(parts, self.scales.change, strict=True)))


class Encoder(nn.Module):
    """Node to edge, edge to node, and node to edge with a skip, to the logits of two types.

    Unlike the paper's, it also reads distances and changes of velocity, has layer normalisation,
    and gives both directions of a pair the same logits. Steps that it may not read are NaN.
    """

    settings: Settings
    scales: Scales

    @nn.compact
    def __call__(self, window: Motion, labels: jax.Array) -> Float[Array, "i j type"]:
        def block(x: jax.Array, nodes: jax.Array | None = None) -> jax.Array:
            return nn.LayerNorm()(nn.silu(_Block(self.settings.width)(x, nodes)))

        nodes = node_features(window, labels, self.scales, self.settings.isotropic)
        nodes = block(jnp.nan_to_num(nodes))
        first = block(jnp.nan_to_num(_side_by_side(_course(window, self.scales))), nodes)
        logits = nn.Dense(2)(block(first, block(jnp.concatenate([nodes, first.mean(0)], -1))))
        square = jnp.zeros((len(labels), len(labels), 2)).at[_pair_index(len(labels))].set(logits)
        return (square + square.swapaxes(0, 1)) / 2
