"""The encoder for small things on a backdrop, on frames whose contents are known."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import hcrl
from hcrl.analysis.reconstruction import missed_shares
from hcrl.encoders.auto import AUTO
from hcrl.encoders.backdrop import behind, fit_backdrop, off_grid, on_grid, scene_colours
from hcrl.encoders.dense import DENSE
from hcrl.encoders.objects import OBJECTS
from hcrl.hercules.autoencoder import fit_autoencoder
from hcrl.hercules.config import make_config
from hcrl.training.monitor import Monitor

NAMES = "red_y", "red_x", "green_y", "green_x", "lamp", "light"
SETTINGS = {"keypoints": 4, "keypoint_steps": 400}


def render(states, side=16):
    """Two dots, a lamp of one pixel, and the light on a textured backdrop."""
    rng, grid = np.random.default_rng(0), np.arange(side)
    frames = rng.uniform(0.3, 0.5, (side, side, 3)) * (0.7 + 0.6 * states[:, 5, None, None, None])
    frames[:, 0, 0] = states[:, 4, None]
    for first, colour in ((0, (1, 0, 0)), (2, (0, 1, 0))):
        y, x = (2 + (side - 4) * states[:, first + axis, None, None] for axis in (0, 1))
        cover = (1.5 - np.hypot(grid[:, None] - y, grid - x)).clip(0, 1)[..., None]
        frames = frames * (1 - cover) + cover * colour
    return (255 * frames).round().astype(np.uint8)


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), 3000
    flags, states = rng.integers(8, size=(rows, 1)) == np.arange(6), np.full((rows, 6), 0.5)
    for t in range(1, rows):
        drift = (states[t - 1] + rng.normal(0, 0.02, 6)).clip(0, 1)
        states[t] = np.where(flags[t], rng.random(6), drift)
    return hcrl.Sequences(render(states), flags, NAMES, factors=states, factor_names=NAMES)


@pytest.fixture(scope="module")
def run(data):
    settings = {"autoencoder": SETTINGS, "level": {"steps": 1, "flow_layers": 1, "prior_units": 2}}
    return hcrl.fit(data, seeds=1, settings=settings, progress=False)


def test_the_default_follows_small_things_and_leaves_the_rest_to_components(run, image_world):
    assert run.autoencoder.encoder is OBJECTS and run.config.autoencoder.kind == "objects"
    settings = make_config().autoencoder
    for other in (image_world.test, hcrl.Sequences(np.eye(3))):
        assert AUTO.choose(other, settings) is DENSE


def test_places_a_lamp_and_the_light_are_linear_in_few_latents_and_decode(run):
    states = np.random.default_rng(1).random((500, 6))
    [codes] = run.autoencoder.encode(images := render(states))
    fitted = LinearRegression().fit(codes, states).predict(codes)
    assert (np.var(states - fitted, 0) < 0.05 * states.var(0)).all()
    assert codes.shape[1] <= 12
    [decoded] = run.autoencoder.decode(codes[None])
    assert np.square(decoded - images.astype(float)).mean() < 0.1 * images.var(0).mean()


def test_it_is_stored_whole(run, data, tmp_path):
    hcrl.save(run, tmp_path)
    both = (
        each.autoencoder.encode(data.observations[:9]) for each in (run, hcrl.restore(tmp_path))
    )
    np.testing.assert_array_equal(*both)


def test_the_diagnosis_sees_what_an_encoder_has_lost(run, data):
    assert missed_shares(run.autoencoder, data, data.targets)[:4].max() < 0.1
    config = make_config(settings={"autoencoder": {"components": 1, "latents": 1, "steps": 20}})
    light_alone = fit_autoencoder(DENSE, data, config, [0], 1, Monitor())
    missed = missed_shares(light_alone, data, data.targets)
    assert missed[:4].min() > 0.8 and missed[5] < 0.1


def test_a_large_frame_is_looked_at_on_a_coarser_grid():
    lights = np.linspace(0.2, 0.9, 50)
    images = (255 * lights[:, None, None, None] * np.ones((130, 67, 2))).round().astype(np.uint8)
    backdrop, frames = fit_backdrop(images), on_grid(images)
    colours = scene_colours(backdrop, frames)
    assert frames.shape[1:] == (44, 23, 2) and colours.shape[1] == 1
    np.testing.assert_allclose(off_grid(behind(backdrop, colours), (130, 67, 2)), images, atol=0.1)
