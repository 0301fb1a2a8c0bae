import colorsys

import jax
import numpy as np
import pytest
from scipy.optimize import root

from hcrl.data.worlds import generate
from hcrl.data.worlds.voronoi import cell_weights, entangle, render


@pytest.fixture(scope="module")
def world():
    return generate("voronoi", frames=600, test_frames=500, triplets=200)


def test_colours_match_colorsys():
    hues = np.linspace(-7, 7, 301)
    expected = [colorsys.hsv_to_rgb(hue / (2 * np.pi) % 1, 1, 1) for hue in hues]
    pixels = jax.jit(render)(np.ones((1, 1, 1)), hues[:, None])[:, 0, 0]
    np.testing.assert_allclose(pixels, 255 * np.array(expected), atol=0.51)


def test_each_pixel_shows_its_nearest_site(world):
    voronoi, checked = world.system.observer, 0
    hues = jax.jit(entangle)(voronoi.flow, world.levels[0].factors[-1:])[0].tolist()
    for row, column in np.ndindex(32, 32):
        distances = np.hypot(*(32 * voronoi.sites - (row + 0.5, column + 0.5)).T)
        nearest, second = distances.argsort()[:2]
        if distances[second] - distances[nearest] > 2.2:
            colour = 255 * np.array(colorsys.hsv_to_rgb(hues[nearest] / (2 * np.pi) % 1, 1, 1))
            assert abs(world.levels[0].observations[-1, row, column] - colour).max() < 0.6
            checked += 1
    assert checked > 600


@pytest.mark.parametrize("size", [8, 50])
def test_borders_are_dark_thin_and_antialiased(size):
    brightness = cell_weights(np.array([[0.5, 0.25], [0.5, 0.75]]), size).sum(-1)
    border = [size // 2 - 1, size // 2]
    np.testing.assert_allclose(brightness[:, border], (1 - 0.35) ** 2, atol=0.04)
    assert (np.delete(brightness, border, 1) == 1).all()


def test_entangling_mixes_and_can_be_inverted(world):
    flow, factors = world.system.observer.flow, world.test.factors
    correlation = np.corrcoef(factors.T, jax.jit(entangle)(flow, factors).T)[:6, 6:]
    assert abs(correlation).max(1).mean() < 0.85

    limit = 7 * np.pi / 8
    forward = jax.jit(lambda v: jax.numpy.arctanh(entangle(flow, limit * v[None])[0] / limit))
    for truth in factors[:10] / limit:
        found = root(
            lambda v, truth=truth: np.array(forward(np.tanh(v)) - forward(truth), float),
            np.zeros(6),
            options={"eps": 1e-6},
        )
        np.testing.assert_allclose(np.tanh(found.x), truth, atol=1e-3)


def test_third_image_of_a_triplet_shows_the_mixed_factors(world):
    triplets = world.triplets
    first, second, third = triplets.factors.swapaxes(0, 1)
    assert np.array_equal(third, np.where(triplets.from_second, second, first))
    assert (first != second).any(1).all()
    assert set(triplets.from_second.sum(1)) == {1, 2, 3, 4, 5}
    expected = world.system.observer.observe(third, np.random.default_rng(0))
    np.testing.assert_allclose(triplets.observations[:, 2], expected.astype(int), atol=1)


def test_other_sizes_and_numbers_of_variables():
    world = generate("voronoi", variables=9, size=21, levels=3, frames=(4, 3, 2), test_frames=2)
    assert [level.observations.shape for level in world.levels] == [
        (frames, 21, 21, 3) for frames in (4, 3, 2)
    ]
