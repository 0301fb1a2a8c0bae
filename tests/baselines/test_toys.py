"""Each variational baseline on three mixed sources that meet its own assumptions."""

import numpy as np
import pytest
from scipy import integrate, stats

import hcrl
from hcrl.baselines import fit_vae
from hcrl.baselines.slowvae import laplace_cross_entropy

ROWS, SOURCES = 8000, 3
# No sensor, and no principal component, follows a single source closely.
ROTATION = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3
MIXING = ROTATION @ [[1, 0.5, 0.2], [0, 1, 0.3], [0, 0, 1]]
MIXING = MIXING @ [[1, 0, 0, 1, 0, 1], [0, 1, 0, -1, 1, 0], [0, 0, 1, 0, 1, 1]]
# SlowVAE assumes a factorised posterior, and under skewed mixing that outweighs its sparse steps.
NEARLY_ORTHOGONAL = np.repeat(ROTATION, [5, 4, 3], axis=1)
SPARSE = {"vae.temporal_price": 0.4, "vae.action_price": 0.4, "vae.free_rate": 5}


def one_or_none(rng):
    return rng.integers(SOURCES + 1, size=(ROWS, 1)) == np.arange(SOURCES)


def roll(step, noise):
    states = np.zeros((ROWS, SOURCES))
    for t in range(1, ROWS):
        states[t] = step(t, states[t - 1]) + noise[t]
    return states


def modulated(rng):
    """iVAE: independent Gaussians, which the auxiliary variable moves and scales."""
    targets = one_or_none(rng)
    return np.where(targets, 1.5, 0.4) * rng.normal(size=targets.shape) + targets, targets, None


def sparse_steps(rng):
    """SlowVAE: Gaussian sources, each followed by one Laplace step."""
    first = rng.normal(size=(ROWS // 2, 1, SOURCES))
    pairs = np.concatenate([first, first + rng.laplace(0, 1 / 3, first.shape)], 1)
    return pairs.reshape(ROWS, -1), one_or_none(rng), np.arange(ROWS) // 2


def sparse_mechanisms(rng):
    """DMSVAE: each source depends on its own past and one action, with noise that never changes."""
    targets, noise = rng.random((ROWS, SOURCES)) < 0.3, 0.2 * rng.normal(size=(ROWS, SOURCES))
    kept = np.array([0.8, -0.6, 0.2])
    return roll(lambda t, z: kept * z + 0.2 * np.sin(2 * z) + targets[t], noise), targets, None


def regimes(rng):
    """LEAP: coupled sources whose noise changes with the regime."""
    targets = one_or_none(rng)
    noise = np.where(targets, 1.0, 0.25) * rng.normal(size=targets.shape)
    return roll(lambda t, z: 0.5 * z + 0.4 * np.tanh(np.roll(z, 1)), noise), targets, None


@pytest.mark.parametrize(
    ("method", "problem", "mixing", "settings"),
    [
        ("ivae", modulated, MIXING, {"vae.units": 16, "vae.flow_layers": 1, "vae.steps": 1000}),
        ("slowvae", sparse_steps, NEARLY_ORTHOGONAL, {"vae.rate": 3}),
        ("dmsvae", sparse_mechanisms, MIXING, SPARSE | {"vae.units": 16, "vae.steps": 8000}),
        ("leap", regimes, MIXING, {"vae.units": 16, "vae.temporal_price": 0.005}),
    ],
)
@pytest.mark.slow
def test_a_baseline_unmixes_sources_that_meet_its_assumptions(method, problem, mixing, settings):
    sources, targets, episodes = problem(np.random.default_rng(0))
    mixed = (sources - sources.mean(0)) @ mixing
    sensors = mixed + 0.15 * np.random.default_rng(1).normal(size=mixed.shape)
    data = hcrl.Sequences(sensors, targets, episodes=episodes)
    sizes = {"autoencoder.latents": SOURCES, "autoencoder.units": 16, "vae.learning_rate": 0.02}
    sizes |= {"vae.deviation": 0.1}
    run = fit_vae(method, data, seeds=1, settings=sizes | settings, progress=False)

    def score(latents):
        return hcrl.metrics.mcc(latents, sources, ["continuous"] * SOURCES)

    components = np.linalg.svd(stats.zscore(sensors), full_matrices=False)[0][:, :SOURCES]
    assert max(score(sensors), score(components)) < 0.9
    assert score(hcrl.encode(run, data).latents[0]) > 0.95


@pytest.mark.parametrize(("gap", "scale", "rate"), [(0, 1, 1), (0.7, 0.2, 6), (-2, 1.5, 0.5)])
def test_the_laplace_cross_entropy_is_its_integral(gap, scale, rate):
    def integrand(x):
        return -stats.norm.pdf(x, gap, scale) * stats.laplace.logpdf(x, 0, 1 / rate)

    expected = integrate.quad(integrand, -20, 20, points=[0, gap])[0]
    assert laplace_cross_entropy(gap, scale, rate) == pytest.approx(expected, rel=1e-5)
