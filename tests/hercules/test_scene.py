"""The glimpse and the contrastive objective, on frames of a coloured disc."""

import jax
import numpy as np
import pytest
from matplotlib.colors import hsv_to_rgb
from scipy import special, stats
from sklearn.neighbors import KNeighborsRegressor

import hcrl
from hcrl.encoders.contrastive import evidence, shares
from hcrl.encoders.lookalikes import BUNDLE, bundles, by_appearance
from hcrl.encoders.views import fit_glimpse, look, paint

SHAPE = (24, 32, 3)


def discs(centres, radii, hues):
    """Centres and radii are on axes from -1 to 1."""
    ticks = [(2 * np.arange(side) + 1) / side - 1 for side in SHAPE[:2]]
    gaps = np.stack(np.meshgrid(*ticks, indexing="ij"), -1) - centres[:, None, None]
    cover = (0.5 + 14 * (radii[:, None, None] - np.linalg.norm(gaps, axis=-1))).clip(0, 1)[
        ..., None
    ]
    colours = hsv_to_rgb(np.column_stack([hues % 1, np.ones((len(hues), 2))]))[:, None, None]
    return np.round(255 * (cover * colours + (1 - cover) * 0.4)).astype(np.uint8)


def test_the_glimpse_finds_the_disc_and_paints_it_back():
    rng = np.random.default_rng(0)
    centres, radii = rng.uniform(-0.5, 0.5, (300, 2)), rng.uniform(0.2, 0.35, 300)
    images = discs(centres, radii, rng.random(300))
    glimpse = fit_glimpse(images, 128)
    components = look(glimpse, images)
    assert components.shape == (300, 128)

    start = len(glimpse["colour"]["scale"]) + len(glimpse["overview"]["scale"])
    place = components[:, start : start + 3] * glimpse["place"]["scale"] + glimpse["place"]["mean"]
    np.testing.assert_allclose(place[:, :2], centres, atol=0.03)
    np.testing.assert_allclose(place[:, 2], radii / 2, atol=0.03)
    error = np.square(paint(glimpse, components, SHAPE) - images).mean()
    assert error < 0.15 * images.var(0).mean()


def test_frames_in_which_nothing_stands_out_stay_finite():
    images = np.arange(40, dtype=np.uint8)[:, None, None, None] * np.ones(SHAPE, np.uint8)
    glimpse = fit_glimpse(images, 128)
    np.testing.assert_allclose(paint(glimpse, look(glimpse, images), SHAPE), images, atol=2)


def test_evidence_is_a_gaussian_density_ratio():
    guess, found = np.random.default_rng(0).normal(size=(2, 5, 3))
    densities = stats.norm.logpdf(found, guess[:, None], 0.5).sum(-1)
    others = special.logsumexp(densities, 1, b=(1 - np.eye(5)) / 4)
    np.testing.assert_allclose(evidence(guess, found), np.diag(densities) - others, atol=1e-4)


@pytest.mark.parametrize(
    ("latents", "expected"), [(27, [9, 6, 12]), (3, [1, 1, 1]), (9, [3, 2, 4])]
)
def test_every_group_has_a_share_of_the_latents(latents, expected):
    parts = [np.arange(latents)[share] for share in shares([3, 2, 4], latents)]
    assert list(map(len, parts)) == expected
    assert np.concatenate(parts).tolist() == list(range(latents))


def test_a_bundle_is_different_rows_that_look_alike():
    rng = np.random.default_rng(0)
    kind = rng.permutation(801) % 4
    order = by_appearance(10 * np.eye(4)[kind] + rng.normal(size=(801, 4)), np.arange(1, 801))
    assert sorted(order) == list(range(1, 801))
    drawn = bundles(order, np.array([0, 205, 790]), jax.random.key(0)).reshape(3, BUNDLE)
    assert [len(set(rows.tolist())) for rows in drawn] == [BUNDLE] * 3
    assert [len(set(kind[rows])) for rows in drawn[:2]] == [1, 1]


def test_each_groups_share_learns_its_own_variables(tmp_path):
    rng, rows = np.random.default_rng(0), 3000
    targets = (rng.integers(3, size=(rows, 1)) == [0, 0, 1]) & (np.arange(rows) > 0)[:, None]
    states = rng.uniform(-0.5, 0.5, (rows, 3))
    for t in range(1, rows):
        states[t] = np.where(targets[t], states[t], 0.95 * states[t - 1] + 0.1 * states[t])
    (where, colour), radii = np.split(states, [2], 1), np.full(rows, 0.3)
    data = hcrl.Sequences(discs(where, radii, colour[:, 0] / 3 + 0.2), targets)
    sizes = {"components": 32, "units": 32, "blocks": 1, "batch_size": 64, "steps": 500}
    level = {"steps": 400, "batch_size": 128, "learning_rate": 0.02, "prior_units": 8}
    settings = {"autoencoder": sizes, "level": level}
    run = hcrl.fit(data, seeds=1, preset="scene", settings=settings, progress=False)
    codes = run.autoencoder.encode(data.observations)

    def explained(x, y):
        return KNeighborsRegressor().fit(x[:2000], y[:2000]).score(x[2000:], y[2000:])

    place, hue = np.split(codes[0], [6], 1)
    assert min(explained(place, where), explained(hue, colour)) > 0.9
    assert explained(hue, where) < 0.3
    # The place's spare latents keep a trace of the hue, which the level leaves out of its block.
    repainted = run.autoencoder.encode(discs(where, radii, rng.permutation(colour[:, 0]) / 3 + 0.2))
    assert (repainted[0, :, :6] - place).var(0).sum() / 2 < 0.05 * place.var(0).sum()
    [latents], [blocks], _ = hcrl.encode(run, data)
    place, hue = latents[:, blocks == 0], latents[:, blocks == 1]
    assert min(explained(place, where), explained(hue, colour)) > 0.85
    assert max(explained(hue, where), explained(place, colour)) < 0.3

    hcrl.save(run, tmp_path)
    restored = hcrl.restore(tmp_path).autoencoder
    np.testing.assert_array_equal(restored.encode(data.observations), codes)
    error = np.square(restored.decode(codes[:, :99])[0] - data.observations[:99].astype(float))
    assert error.mean() < 0.5 * data.observations.var(0).mean()


@pytest.mark.parametrize("shape", [(4,), (8, 8, 1)])
def test_a_glimpse_refuses_what_is_no_colour_image(shape):
    rng = np.random.default_rng(0)
    data = hcrl.Sequences(rng.random((300, *shape)), rng.random((300, 2)) < 0.3)
    with pytest.raises(hcrl.InputError, match="takes RGB images"):
        hcrl.fit(data, preset="scene")
