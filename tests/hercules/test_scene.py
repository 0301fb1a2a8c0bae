"""The encoder for a thing that moves and turns, on frames whose contents are known."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import hsv_to_rgb
from scipy import sparse, special, stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression

import hcrl
from experiments.outside import sprites
from hcrl.encoders.auto import AUTO
from hcrl.encoders.backdrop import fit_backdrop
from hcrl.encoders.eigenmaps import fit_eigenmaps, interpolate, leading_eigenvectors, nearest
from hcrl.encoders.figure import GRID, join_views, take_views
from hcrl.encoders.pruning import choose_directions
from hcrl.encoders.scene import SCENE, choose_reads
from hcrl.encoders.shares import evidence, responses
from hcrl.hercules.config import make_config

SHAPE = (24, 32, 3)
QUICK_LEVEL = {"steps": 1, "flow_layers": 1, "prior_units": 2}


def discs(centres, radii, hues):
    """Centres and radii are on axes from -1 to 1."""
    ticks = [(2 * np.arange(side) + 1) / side - 1 for side in SHAPE[:2]]
    gaps = np.stack(np.meshgrid(*ticks, indexing="ij"), -1) - centres[:, None, None]
    depth = radii[:, None, None] - np.linalg.norm(gaps, axis=-1)
    cover = (0.5 + 14 * depth[..., None]).clip(0, 1)
    colours = hsv_to_rgb(np.column_stack([hues % 1, np.ones((len(hues), 2))]))[:, None, None]
    return np.round(255 * (cover * colours + (1 - cover) * 0.4)).astype(np.uint8)


@pytest.mark.parametrize("channels", [[0, 1, 2], [0, 1, 2, 0, 1]])
def test_the_views_hold_a_discs_place_size_and_colour_and_paint_it_back(channels):
    rng = np.random.default_rng(0)
    centres, radii = rng.uniform(-0.6, 0.6, (256, 2)), rng.uniform(0.2, 0.3, 256)
    images = discs(centres, radii, hues := rng.random(256))[..., channels]
    views = take_views(backdrop := fit_backdrop(images, GRID), images)
    np.testing.assert_allclose(views["place"][:, :2], centres, atol=0.03)
    np.testing.assert_allclose(np.exp(views["place"][:, 2]), radii / 2, atol=0.03)
    colours = hsv_to_rgb(np.column_stack([hues, np.ones((256, 2))]))[:, channels]
    np.testing.assert_allclose(views["colour"], colours, atol=0.1)
    assert views["form"].var(0).sum() < 0.05 * np.square(views["form"]).mean(0).sum()
    error = np.square(join_views(backdrop, views, images.shape[1:]) - images).mean()
    assert error < 0.1 * images.var(0).mean()


def test_frames_in_which_nothing_stands_out_stay_finite():
    images = 5 * np.arange(40, dtype=np.uint8)[:, None, None, None] * np.ones((130, 20, 1), "u1")
    views = take_views(backdrop := fit_backdrop(images, GRID), images)
    np.testing.assert_allclose(join_views(backdrop, views, images.shape[1:]), images, atol=2)


def test_the_leading_eigenvectors_of_a_ring_are_its_slowest_waves():
    ring = sparse.csr_array(np.roll(np.eye(200), 1, 0) + np.roll(np.eye(200), -1, 0)) / 2
    found = leading_eigenvectors(ring, 25)[:, :5]
    expected = np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2]) / 200)
    np.testing.assert_allclose(np.diag(found.T @ ring @ found), expected, atol=2e-4)


def test_two_angles_on_a_folded_surface_are_linear_in_the_eigenmaps():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (3200, 2))
    x = np.hstack([f(n * angles) for f in (np.cos, np.sin) for n in (2, 3)]).astype("f4")
    eigenmaps, _ = fit_eigenmaps(x[:3000])
    maps, y = interpolate(eigenmaps["maps"], nearest(eigenmaps["points"], x)), np.cos(angles)
    for inputs, low, high in ((x, -1, 0.1), (maps, 0.9, 1)):
        fitted = LinearRegression().fit(inputs[:3000], y[:3000])
        assert low < fitted.score(inputs[3000:], y[3000:]) <= high


def test_evidence_is_a_gaussian_density_ratio():
    guess, found = np.random.default_rng(0).normal(size=(2, 5, 3))
    densities = stats.norm.logpdf(found, guess[:, None], 0.5).sum(-1)
    others = special.logsumexp(densities, 1, b=(1 - np.eye(5)) / 4)
    np.testing.assert_allclose(evidence(guess, found), np.diag(densities) - others, atol=1e-4)


def test_a_group_reads_the_views_that_its_interventions_change():
    rng, rows = np.random.default_rng(0), 2000
    flags, states = rng.random((rows, 2)) < 0.2, rng.normal(size=(rows, 3))
    for t in range(1, rows):
        states[t, :2] = np.where(flags[t], states[t, :2], states[t - 1, :2])
    views = [states[:, :1], states[:, 1:2], states[:, :2], states[:, 2:]]
    response = responses(views, flags, np.arange(1, rows))
    np.testing.assert_allclose(response, [[1, 0, 0.5, 0], [0, 1, 0.5, 0]], atol=0.15)
    assert choose_reads(response).tolist() == [[1, 0, 1, 0], [0, 1, 1, 0]]


def test_silent_and_foreign_directions_are_dropped_and_the_rest_is_kept():
    """The first share has x, a copy of the other group's angle, and an untouched drift."""
    rng, rows = np.random.default_rng(0), 3000
    flags, states = rng.integers(3, size=(rows, 1)) == [0, 1], rng.uniform(-np.pi, np.pi, (rows, 2))
    drift = 0.3 * rng.normal(size=rows)
    for t in range(1, rows):
        states[t] = np.where(flags[t], states[t], states[t - 1] + 0.1 * rng.normal(size=2))
        drift[t] += 0.9 * drift[t - 1]
    (x, angle), silent = states.T, 0.01 * rng.normal(size=(3, rows))
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    mixed = np.column_stack([x, 2 * np.cos(angle), drift, silent[0]])
    z = np.hstack([mixed @ stats.ortho_group.rvs(4, random_state=0), circle, silent[1:].T])
    given = z[1:], z[:-1], flags[1:] * 1.0, [slice(0, 4), slice(4, 6), slice(6, 8)], [1, 1]
    kept = z @ choose_directions(*given)

    def r2(part, truth):
        return LinearRegression().fit(part, truth).score(part, truth)

    assert kept.shape[1] == 4
    assert min(r2(kept[:, :2], x), r2(kept[:, :2], drift), r2(kept[:, 2:], circle)) > 0.95
    assert r2(kept[:, :2], circle[:, 0]) < 0.05
    assert choose_directions(*given, count=6).shape == (8, 6)


def test_the_default_takes_it_for_one_thing_that_turns_and_has_targets():
    settings, rng = make_config().autoencoder, np.random.default_rng(0)
    turning = sprites.world(400, 2)[0]
    assert AUTO.choose(turning, settings) is SCENE
    assert AUTO.choose(hcrl.Sequences(turning.observations), settings).name == "objects"
    rigid = discs(rng.uniform(-0.8, 0.8, (400, 2)), np.full(400, 0.15), rng.random(400))
    assert AUTO.choose(hcrl.Sequences(rigid, turning.targets), settings).name == "objects"


@pytest.mark.slow
def test_a_turning_shape_is_encoded_stored_and_decoded(tmp_path):
    train, test = sprites.world(4000, 300, side=32)
    settings = {"autoencoder": {"scene_steps": 600, "units": 48}, "level": QUICK_LEVEL}
    run = hcrl.fit(train, seeds=1, settings=settings, progress=False)
    assert run.autoencoder.encoder is SCENE
    [seen], [codes] = (run.autoencoder.encode(each.observations) for each in (train, test))

    def truth(data):
        return np.column_stack([data.factors[:, [0, 1, 2, 4]], np.cos(data.factors[:, 3])])

    for known, wanted in zip(truth(train).T, truth(test).T, strict=True):
        probe = ExtraTreesRegressor(20, random_state=0).fit(seen, known)
        assert probe.score(codes, wanted) > 0.8
    assert codes.shape[1] <= 16
    hcrl.save(run, tmp_path)
    restored = hcrl.restore(tmp_path).autoencoder
    np.testing.assert_array_equal(restored.encode(test.observations)[0], codes)
    error = np.square(restored.decode(codes[None])[0] - test.observations.astype(float))
    # A sharp outline that is off by one pixel already has a third of the variance.
    assert error.mean() < 0.5 * test.observations.var(0).mean()


@pytest.mark.parametrize("shape", [(4,), (8, 8, 1)])
def test_it_refuses_what_is_no_image_of_some_size(shape):
    rng = np.random.default_rng(0)
    data = hcrl.Sequences(rng.random((300, *shape)), rng.random((300, 2)) < 0.3)
    with pytest.raises(hcrl.InputError, match="takes images of 16 pixels"):
        hcrl.fit(data, preset="scene")


@pytest.mark.slow
def test_a_variational_baseline_under_the_preset_trains_dense_networks():
    data = sprites.world(400, 2, side=16)[0]
    settings = {"vae.steps": 2, "autoencoder.components": 16}
    run = hcrl.baselines.fit_vae("slowvae", data, seeds=1, preset="scene", settings=settings)
    assert run.autoencoder.encoder.name == "dense"


def test_a_run_of_the_retired_glimpse_opens_and_no_new_one_is_trained():
    folder = Path(__file__).parents[1] / "runs"
    run, expected = hcrl.restore(folder / "format_1_glimpse"), np.load(folder / "glimpse.npz")
    codes = run.autoencoder.encode(expected["images"])
    np.testing.assert_allclose(codes, expected["codes"], atol=1e-4)
    np.testing.assert_allclose(
        run.autoencoder.decode(codes).astype(int), expected["decoded"], atol=1
    )
    data = hcrl.Sequences(np.tile(expected["images"], (80, 1, 1, 1)), np.arange(320) % 2)
    with pytest.raises(hcrl.InputError, match="retired"):
        hcrl.fit(data, settings={"autoencoder.kind": "glimpse"})
