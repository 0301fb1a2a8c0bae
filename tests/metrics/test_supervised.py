import flax.linen as nn
import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.metrics import fit_supervised, triplet_distance

KINDS = ["continuous", "circular", "categorical"]


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(x.reshape(len(x), -1) / 255)
        return nn.Dropout(0.02, deterministic=not train)(nn.silu(nn.Dense(64)(x)))


@pytest.fixture(scope="module")
def world():
    """Factors, and uint8 frames of 2 x 3 pixels, one of which never changes."""
    rng = np.random.default_rng(0)
    level, angle = rng.uniform(-1, 1, 1000), rng.uniform(0, 2 * np.pi, 1000)
    label = rng.choice([1, 4, 5], 1000)
    pixels = [level, np.sin(angle), np.cos(angle), label == 1, label == 4, np.zeros(1000)]
    frames = (128 + 100 * np.column_stack(pixels)).astype(np.uint8).reshape(-1, 2, 3, 1)
    return frames, np.column_stack([1e6 + level, angle, label])


@pytest.mark.parametrize("network", [None, Normalised()], ids=["default", "batch norm"])
def test_reads_factors_from_new_frames(world, network):
    frames, factors = world
    predict = fit_supervised(network, frames[:700], factors[:700], KINDS, steps=600)
    predicted = predict(frames[700:])
    assert triplet_distance(predicted, factors[700:], KINDS).max() < 0.03
    np.testing.assert_allclose(predict(frames[-1:].astype(np.float32)), predicted[-1:], 0, 1e-4)
    assert np.isnan(predict(frames[:1] * np.nan)).all()
    with pytest.raises(InputError, match="as in training"):
        predict(frames[0])


def test_sensors_may_come_in_any_unit(world):
    frames, factors = world
    sensors = frames.reshape(-1, 6) * [1e-4, 1e3, 1, 1, 1, 1e-3] + [1e6, 0, 0, -5, 0, 0.1]
    predict = fit_supervised(None, sensors[:700], factors[:700], KINDS, steps=600)
    assert triplet_distance(predict(sensors[700:]), factors[700:], KINDS).max() < 0.03


def test_bad_input(world):
    frames, factors = world
    with pytest.raises(InputError, match="same 1000 rows"):
        fit_supervised(None, frames[1:], factors, KINDS)
    with pytest.raises(InputError, match="NaN"):
        fit_supervised(None, frames * np.nan, factors, KINDS)
    with pytest.raises(InputError, match="positive"):
        fit_supervised(None, frames, factors, KINDS, steps=0)


def test_divergence_is_reported(world):
    with pytest.raises(InputError, match="diverged"):
        fit_supervised(Normalised(), *world, KINDS, steps=20, learning_rate=1e30)
