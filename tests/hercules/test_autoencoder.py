import numpy as np
import pytest
from scipy.signal import lfilter

from hcrl import InputError, Sequences
from hcrl.encoders.faint import faint_latents, fit_faint, unrelated_sensors
from hcrl.encoders.projection import intrinsic_dimension, principal_axes
from hcrl.hercules.autoencoder import check_autoencoder, fit_autoencoder
from hcrl.hercules.config import make_config
from hcrl.hercules.parts import choose_encoder
from hcrl.training.monitor import Monitor


def surface(dimensions, sensors=9, rows=3000):
    rng = np.random.default_rng(0)
    return np.tanh(rng.normal(size=(rows, dimensions)) @ rng.normal(size=(dimensions, sensors)) / 2)


def fit(observations, seeds=(0,), preset="quick", **settings):
    config = make_config(preset, {"autoencoder": settings})
    encoder = choose_encoder(config.autoencoder.kind)
    return fit_autoencoder(encoder, Sequences(observations), config, seeds, 1, Monitor())


@pytest.mark.parametrize("shape", [(400, 60), (60, 400), (50, 3)])
def test_principal_axes_are_those_of_a_full_decomposition(shape):
    rng, rank = np.random.default_rng(0), min(shape)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in shape)
    table = (left * 0.7 ** np.arange(rank) @ right.T).astype("f4")
    axes, deviations = principal_axes(table, 5)
    _, values, exact = np.linalg.svd(table, full_matrices=False)
    np.testing.assert_allclose(deviations, values[:5] / np.sqrt(len(table)), rtol=1e-4)
    np.testing.assert_allclose(np.abs(axes @ exact[:5].T), np.eye(min(rank, 5)), atol=1e-3)


@pytest.mark.parametrize("dimensions", [1, 3, 5])
def test_intrinsic_dimension_ignores_repeated_rows(dimensions):
    points = np.repeat(surface(dimensions), 2, axis=0)
    assert intrinsic_dimension(points) == pytest.approx(dimensions, rel=0.15)


def test_the_latent_space_takes_the_size_of_the_data_whatever_its_units():
    x = surface(3) * np.logspace(-4, 4, 9) + 1e6
    autoencoder = fit(x, steps=800, units=32)
    assert autoencoder.latents == 3
    error = (autoencoder.decode(autoencoder.encode(x))[0] - x).var(0) / x.var(0)
    assert error.max() < 0.01


def test_without_an_autoencoder_sensors_are_standardised_and_a_constant_one_is_harmless():
    x = np.column_stack([surface(2, 2) + 1e7, np.full(3000, 0.1)])
    autoencoder = fit(x, kind="none")
    codes = autoencoder.encode(x)
    np.testing.assert_allclose(codes[0].std(0), [1, 1, 0], atol=1e-4)
    np.testing.assert_array_equal(autoencoder.encode(x + np.array([0, 0, 50])), codes)
    np.testing.assert_allclose(autoencoder.decode(codes)[0], x, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_the_papers_autoencoder_learns_for_each_seed():
    rng = np.random.default_rng(0)
    images = np.repeat(
        np.repeat(rng.integers(256, size=(400, 1, 1, 3), dtype=np.uint8), 6, 1), 7, 2
    )
    autoencoder = fit(
        images, (0, 1), "paper", channels=8, latents=4, steps=200, batch_size=32, learning_rate=0.01
    )
    codes = autoencoder.encode(images)
    assert not np.allclose(codes[0], codes[1], atol=0.1)
    error = (autoencoder.decode(codes).astype(float) - images) ** 2
    assert error.mean((1, 2, 3, 4)).max() < 0.1 * images.var()


@pytest.mark.parametrize(
    ("observations", "settings", "message"),
    [
        (np.ones((9, 4)), {}, "never change"),
        (surface(2, 2), {}, "3 groups .* 2 observation values"),
        (surface(2), {"kind": "conv"}, "Set autoencoder.latents"),
        (surface(2), {"shared": False}, "Set autoencoder.latents"),
        (surface(2), {"latents": 2}, "autoencoder.latents"),
        (np.zeros((9, 8, 8, 3), np.uint8), {"kind": "none"}, "no images"),
    ],
)
def test_data_that_cannot_hold_the_groups_is_refused(observations, settings, message):
    config = make_config(settings={"autoencoder": settings}).autoencoder
    with pytest.raises(InputError, match=message):
        check_autoencoder(choose_encoder(config.kind), config, Sequences(observations), 3)


def lasting(rng, columns, rows=4000):
    return lfilter([0.6], [1, -0.8], rng.normal(size=(rows, columns)), axis=0)


def test_what_lasts_beside_the_latents_is_a_faint_variable_and_a_function_of_them_is_not():
    rng = np.random.default_rng(0)
    strong, faint = lasting(rng, 2), lasting(rng, 1)
    x = np.tanh(strong @ rng.normal(size=(2, 12)) / 2) + 1e-3 * rng.normal(size=(4000, 12))
    steps = np.arange(1, len(x))
    assert fit_faint(x, strong, strong, x, steps) is None
    x += 0.005 * faint * rng.normal(size=12)
    [found] = faint_latents(fit_faint(x, strong, strong, x, steps), x, strong, strong).T
    assert np.corrcoef(found, faint[:, 0])[0, 1] ** 2 > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("sensors", "idle"), [(12, 0), (150, 100)])
def test_a_faint_variable_is_kept_and_noise_and_copies_are_not(sensors, idle):
    rng = np.random.default_rng(0)
    strong, faint = lasting(rng, 2), lasting(rng, 1)
    x = np.tanh(strong @ rng.normal(size=(2, sensors)) / 2) + 1e-3 * rng.normal(
        size=(4000, sensors)
    )
    x = np.hstack([x, rng.normal(size=(4000, idle))])
    assert fit(x[:3000], steps=500, units=32).latents == 2
    x[:, :sensors] += 0.005 * faint * rng.normal(size=sensors)  # a ten-thousandth of the variance
    autoencoder = fit(x[:3000], steps=500, units=32)
    codes = autoencoder.encode(x[3000:])
    assert codes.shape[2] == 3
    assert np.corrcoef(codes[0, :, 2], faint[3000:, 0])[0, 1] ** 2 > 0.9
    without = codes * np.array([1, 1, 0], "f4")
    errors = [(autoencoder.decode(z)[0] - x[3000:])[:, :sensors].var() for z in (codes, without)]
    assert errors[0] < errors[1]


def test_noise_is_what_follows_neither_the_past_nor_other_sensors_nor_the_targets():
    rng = np.random.default_rng(0)
    noise, flags = rng.normal(size=(4000, 5)), rng.random((4000, 1)) < 0.3
    shared, pushed = noise[:, 1:3] + noise[:, 3:4], noise[:, 4:] * (1 + flags)
    x = np.hstack([noise[:, :1], lasting(rng, 1), shared, pushed])
    assert unrelated_sensors(Sequences(x, flags)).tolist() == [True, False, False, False, False]
