"""An autoencoder that also learns from time, with a share of the latents for each group.

Reconstruction alone spends the latents on whatever covers most pixels, and learns a pose last.
Here, on steps that leave a group alone, the frame before must pick the group's share out from
those of other frames; on steps that intervene on it, the frame before must not. A last share only
serves reconstruction, and takes what no target touches. Levels are not told the shares.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from hcrl.encoders.architecture import Weights
from hcrl.encoders.encoder import optimiser
from hcrl.nets.dense import Residual
from hcrl.training.loop import Metrics, PyTree, State, Trainer, minimise

Inputs = Mapping[str, Array]
_PRECISION, _RESOLUTION = 4.0, 16.0
_INTERVENED_WEIGHT, _ERROR_WEIGHT, _RATE_WEIGHT, _SIZE_WEIGHT = 2.0, 2.0, 0.12, 0.01
# No step counts for more nats than this, or the easiest variables would take all the effort; nor
# for fewer, since a variable may jump by itself.
_MOST_NATS, _FEWEST_NATS = 9.0, -6.0


class Shares(nn.Module):
    """A small network for each share, which `reads` some of the inputs, and one decoder."""

    reads: tuple[tuple[str, ...], ...]
    widths: tuple[int, ...]
    outputs: int
    units: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        units = [self.units] * (len(self.widths) - 1) + [self.units // 2 + 1]
        sizes = zip(self.widths, units, strict=True)
        self.encoders = [Residual(width, each, 1, self.dtype) for width, each in sizes]
        self.predictor = Residual(sum(self.widths), self.units, 1, self.dtype)
        self.decoder = Residual(self.outputs, self.units, 1, self.dtype)

    def __call__(self, inputs: Inputs) -> tuple[Array, Array]:
        return self.predict(z := self.encode(inputs)), self.decode(z)

    def encode(self, inputs: Inputs) -> Array:
        pairs = zip(self.encoders, self.reads, strict=True)
        return jnp.hstack([net(jnp.hstack([inputs[n] for n in names])) for net, names in pairs])

    def predict(self, z: Array) -> Array:
        return self.predictor(z)

    def decode(self, z: Array) -> Array:
        return self.decoder(z)

    @property
    def slices(self) -> list[slice]:
        ends = np.cumsum(self.widths).tolist()
        return [slice(end - width, end) for end, width in zip(ends, self.widths, strict=True)]


class Frames(NamedTuple):
    """All that is learnt from.

    Attributes:
        own, borrowed: the inputs. A frame takes the latter from one of its `neighbours`, drawn
            anew at each step, so that a network cannot tell frames apart by their noise.
        outputs: what the decoder is to give.
        targets: the flags of each share but the last.
    """

    own: Inputs
    borrowed: Inputs
    neighbours: Int[Array, "row neighbour"]
    outputs: Float[Array, "row output"]
    targets: Float[Array, "row share"]


def evidence(
    guess: Float[Array, "row latent"], found: Float[Array, "row latent"]
) -> Float[Array, " row"]:
    """The log of how much likelier a row's own latents are about its guess than other rows' are."""
    rows = len(found)
    scores = _PRECISION * (guess @ found.T - 0.5 * jnp.square(found).sum(1))
    own = _PRECISION * (found * (guess - 0.5 * found)).sum(1)
    others = jax.nn.logsumexp(scores - 1e6 * jnp.eye(rows), axis=1) - jnp.log(max(rows - 1, 1))
    return own - others


def _mean(values: Array, weights: Array) -> Array:
    return values @ weights / jnp.maximum(weights.sum(), 1)


def shares_trainer(network: Shares, config: ConfigDict, steps: int, frames: Frames) -> Trainer:
    """A batch is the rows at which some transitions end."""

    def inputs(rows: Array, key: Array) -> Inputs:
        drawn = jax.random.randint(key, rows.shape, 0, frames.neighbours.shape[1])
        others = frames.neighbours[rows, drawn]
        own = {name: x[rows] for name, x in frames.own.items()}
        return own | {name: x[others] for name, x in frames.borrowed.items()}

    def init(key: Array, ends: Array) -> Weights:
        variance = frames.outputs.var(0).sum() + 1e-6
        return {"network": network.init(key, inputs(ends[:2], key)), "variance": variance}

    def loss(params: Weights, batch: tuple[Array, Array], key: Array) -> tuple[Array, Metrics]:
        def apply(method: str, x: PyTree) -> Array:
            return jnp.asarray(network.apply(params["network"], x, method=method))

        (ends, count), (rows_key, key) = batch, jax.random.split(key)
        z = apply("encode", inputs(rows := jnp.concatenate([ends - 1, ends]), rows_key))
        before, after = jnp.split(z, 2)
        guess, nats, leaked = apply("predict", before), jnp.zeros(()), jnp.zeros(())
        for share, on in zip(network.slices, frames.targets[ends].T, strict=False):
            found = evidence(guess[:, share], after[:, share])
            nats += _mean(jnp.logaddexp(found.clip(max=_MOST_NATS), _FEWEST_NATS), 1 - on)
            leaked += _mean(jax.nn.softplus(found), on)

        # The decoder learns well enough from every fourth frame.
        noisy = z[::4] + config.noise * jax.random.normal(key, z[::4].shape)
        gaps = apply("decode", noisy) - frames.outputs[rows[::4]]
        error = jnp.square(gaps).sum(1).mean() / jax.lax.stop_gradient(params["variance"])
        # Latents are free for the first third of training, in which faint variables find room.
        price = _RATE_WEIGHT * jnp.clip(3 * count / steps - 1, 0, 1)
        size = price * 0.5 * jnp.log1p(_RESOLUTION * z.var(0)) + _SIZE_WEIGHT * (z**2).mean(0)
        total = _ERROR_WEIGHT * error + _INTERVENED_WEIGHT * leaked + size.sum() - nats
        return total, {"error": error, "nats": nats}

    descent = minimise(init, loss, optimiser(config, steps))

    def step(counted: tuple[State, Array], ends: Array, key: Array) -> tuple[PyTree, Metrics]:
        state, metrics = descent.step(counted[0], (ends, counted[1]), key)
        return (state, counted[1] + 1), metrics

    return Trainer(lambda key, ends: (descent.init(key, ends), jnp.int32(0)), step)


def responses(views: Sequence[np.ndarray], targets: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[group, view]: how much an intervention adds to a view's change, in shares of its variance.

    `targets` is [row, group], and `ends` are the rows at which transitions end.
    """
    changes = [np.square(x[ends] - x[ends - 1]).sum(1) / (2 * x.var(0).sum() + 1e-6) for x in views]
    flags = np.column_stack([targets[ends], np.ones(len(ends))])
    return np.linalg.lstsq(flags, np.column_stack(changes), rcond=None)[0][:-1].clip(0)
