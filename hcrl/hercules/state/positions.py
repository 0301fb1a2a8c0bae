"""What one observation tells of the state, in coordinates that move smoothly.

A few sensors are such coordinates already. Images and many sensors pass through a second
autoencoder, which is charged for accelerations that the position and the actions do not explain.
The run's own encoder has no reason to resolve motion far below a pixel, so this one reads the
images' moments beside its latents.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from hcrl.data.records import unpack
from hcrl.encoders.projection import in_blocks, principal_axes, spread
from hcrl.hercules.kind import LevelSettings, Params, Parent, Transitions
from hcrl.hercules.state.recording import Recording
from hcrl.hercules.state.regression import leading, moment, residuals, standardising
from hcrl.nets.dense import DenseAutoencoder
from hcrl.training.optimisers import adamw

MOST_POSITIONS = 12
_DEGREE, _INPUTS, _UNITS, _FORCE_UNITS, _SAMPLE_ROWS = 14, 96, 128, 32, 4096
_CODE_WEIGHT, _NOISE, _WEIGHT_DECAY = 0.5, 0.05, 0.05
# The price of a nat in the positions, and in their accelerations, in shares of the variance.
_RATE_WEIGHT, _ACCELERATION_WEIGHT = 3e-3, 2e-2
# A direction is a position if its variance is this multiple of what the past leaves of it.
_LEAST_PREDICTED = 1.3


def readings(observations: np.ndarray) -> np.ndarray:
    """[row, value]: the Legendre moments of the images, and then the sensors.

    The moments of degree 1 are linear in where a thing is. Higher ones count for less.
    """
    images, sensors = unpack(observations)
    parts = [] if images is None else [in_blocks(_moments, images)]
    return np.hstack(parts if sensors is None else [*parts, sensors])


def _moments(images: np.ndarray) -> np.ndarray:
    rows, columns = (
        np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, side), _DEGREE))[0]
        for side in images.shape[1:3]
    )
    degree = np.add.outer(np.arange(rows.shape[1]), np.arange(columns.shape[1]))
    pixels = images.astype(np.float32).transpose(0, 3, 1, 2)
    moments = rows.T.astype("f4") @ pixels @ columns.astype("f4") / np.sqrt(degree.clip(1))
    return np.asarray(moments[..., degree <= _DEGREE].reshape(len(images), -1), np.float32)


def reading_scales(values: np.ndarray, sensors: int) -> np.ndarray:
    """Factors that give each sensor, and the moments' first principal component, variance 1."""
    deviations, count = values.std(0, dtype=float), values.shape[1] - sensors
    if count:
        moments = spread(values, _SAMPLE_ROWS)[:, :count]
        deviations[:count] = principal_axes(moments - moments.mean(0), 1)[1]
    return np.asarray(1 / np.where(deviations > 0, deviations, np.inf))


def network_inputs(
    values: np.ndarray, scales: np.ndarray, codes: np.ndarray, record: Recording
) -> np.ndarray:
    """Affine weights from readings and codes to principal components, the most predictable first.

    The network starts by copying the first ones.
    """
    sample = spread(np.hstack([values, codes]), _SAMPLE_ROWS)
    mean = sample.mean(0, dtype=float)
    scaled = spread(values, _SAMPLE_ROWS) * scales
    largest = principal_axes(scaled - scaled.mean(0), 1)[1]
    scales = np.r_[scales / largest, _CODE_WEIGHT / (codes.std(0) + 1e-6)]
    axes = scales[:, None] * principal_axes((sample - mean) * scales, _INPUTS)[0].T
    x = np.hstack([values, codes]) @ axes - mean @ axes
    axes = axes @ np.linalg.qr(leading(moment(x), _unpredicted(x, record), 0.1)[1])[0]
    return np.vstack([-mean @ axes, axes])


def _unpredicted(x: np.ndarray, record: Recording) -> np.ndarray:
    at = record.ends(2)
    return moment(residuals(x[at], x[at - 1], x[at - 2], record.leading_to(at, 2)))


def predictable(x: np.ndarray, record: Recording) -> np.ndarray:
    """Affine weights to the uncorrelated directions of `x` that are not just noise."""
    total = moment(x - x.mean(0))
    variances, axes = np.linalg.eigh(total)
    white = (axes / np.sqrt(variances.clip(1e-12)))[:, variances > 1e-9]
    if not white.size:
        return standardising(x, white)
    ratios, directions = leading(np.eye(white.shape[1]), _unpredicted(x @ white, record), 1e-4)
    return standardising(x, white @ directions[:, ratios > _LEAST_PREDICTED])


def _autoencoder(inputs: int) -> DenseAutoencoder:
    return DenseAutoencoder(inputs, min(MOST_POSITIONS, inputs), _UNITS)


class _Acceleration(nn.Module):
    """Linear in the last step and the actions, and any function of the position."""

    @nn.compact
    def __call__(self, position: Array, step: Array, actions: Array) -> Array:
        size, zeros = position.shape[-1], nn.initializers.zeros
        force = nn.Dense(size, kernel_init=zeros)(nn.silu(nn.Dense(_FORCE_UNITS)(position)))
        return force + nn.Dense(size, kernel_init=zeros)(jnp.hstack([step, 0.1 * actions]))


def _windows(batch: Transitions) -> tuple[Array, Array]:
    assert batch.earlier is not None and batch.earlier_actions is not None
    steps = jnp.stack([batch.earlier[:, 0, 0], batch.before[:, 0], batch.after[:, 0]])
    return steps, jnp.hstack([batch.earlier_actions[:, 0], batch.actions])


def init(key: Array, batch: Transitions, parent: Parent) -> Params:
    (x, actions), keys = _windows(batch), jax.random.split(key)
    network = _autoencoder(x.shape[-1])
    z = x[0, :, : network.latents]
    return {
        "autoencoder": network.init(keys[0], x[0], method=lambda m, x: m.decode(m.encode(x))),
        "acceleration": _Acceleration().init(keys[1], z, z, actions),
        "variance": x[0].var(0).sum(),
    }


def loss(
    params: Params, batch: Transitions, key: Array, parent: Parent
) -> tuple[Array, dict[str, Array]]:
    x, actions = _windows(batch)
    earlier, z, later = encode(params, x)
    noisy = z + _NOISE * jax.random.normal(key, z.shape)
    decoded = _autoencoder(x.shape[-1]).apply(params["autoencoder"], noisy, method="decode")
    error = jnp.square(x[1] - jnp.asarray(decoded)).sum(1).mean() / jax.lax.stop_gradient(
        params["variance"]
    )
    expected = _Acceleration().apply(params["acceleration"], z, z - earlier, actions)
    unexplained = jnp.square(later - 2 * z + earlier - expected).mean(0)
    acceleration = 0.5 * jnp.log1p(unexplained / (_NOISE / 2) ** 2).sum()
    rate = (0.5 * jnp.log1p(z.var(0) / _NOISE**2) + 0.05 * (z**2).mean(0)).sum()
    total = error + _RATE_WEIGHT * rate + _ACCELERATION_WEIGHT * acceleration
    return total, {"error": error, "acceleration": acceleration}


def encode(params: Params, x: Array) -> Array:
    return jnp.asarray(_autoencoder(x.shape[-1]).apply(params["autoencoder"], x, method="encode"))


def live(z: np.ndarray) -> np.ndarray:
    """Which of the network's latents rise above its noise."""
    return np.asarray(z.std(0) > 1.5 * _NOISE)


def optimiser(settings: LevelSettings, steps: int) -> optax.GradientTransformation:
    return adamw(settings, steps, decay=lambda path: _WEIGHT_DECAY * (path[-1] == "kernel"))
