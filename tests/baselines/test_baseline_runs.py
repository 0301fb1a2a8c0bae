import chex
import numpy as np
import pytest

import hcrl
from hcrl.baselines import fine_tune, fit_vae, fitting


@pytest.mark.slow
def test_a_baseline_on_a_runs_latents_is_saved_swapped_and_scored(
    sensor_run, sensor_world, tmp_path, monkeypatch
):
    fine, test = sensor_world.levels[1], sensor_world.test
    options = {"on": sensor_run, "seeds": 1, "out": tmp_path, "progress": False}
    run = fit_vae("slowvae", fine, settings={"vae.steps": 300}, **options)
    restored = hcrl.restore(tmp_path)
    chex.assert_trees_all_equal(hcrl.encode(restored, test)[:2], hcrl.encode(run, test)[:2])
    swapped = hcrl.swap(restored, fine.observations[:600], test, run.levels[0].names)[0]
    assert ((swapped - test.observations).var(0) / test.observations.var(0)).mean() < 0.2
    assert hcrl.evaluate(restored, test)["names"] == list(test.factor_names)

    monkeypatch.delattr(fitting, "train")
    fit_vae("slowvae", fine, settings={"vae.steps": 300}, **options)
    with pytest.raises(hcrl.InputError, match=r"differs in its vae\.steps"):
        fit_vae("slowvae", fine, settings={"vae.steps": 400}, **options)


@pytest.mark.slow
def test_the_papers_recipe_trains_the_convolutional_networks_end_to_end():
    rng = np.random.default_rng(0)
    images = np.tile(rng.integers(256, size=(300, 1, 1, 3), dtype=np.uint8), (1, 6, 6, 1))
    settings = {
        "autoencoder": {"channels": 8, "latents": 4},
        "vae": {"steps": 200, "batch_size": 16, "learning_rate": 0.01, "deviation": 0.1},
    }
    data = hcrl.Sequences(images, rng.random((300, 2)) < 0.3)
    run = fit_vae("slowvae", data, seeds=1, preset="paper", settings=settings, progress=False)
    decoded = hcrl.decode(run, hcrl.encode(run, data).latents)[0]
    assert np.square(decoded - images.astype(float)).mean() < 0.2 * images.var()


def test_fine_tuning_starts_where_the_coarse_level_ended(sensor_run, sensor_world, monkeypatch):
    coarse, fine = sensor_run.levels[0], sensor_world.levels[1]
    still = {"warm_start": False, "learning_rate": 1e-9, "steps": 1, "epochs": 0}
    monkeypatch.setitem(vars(coarse), "config", coarse.config.to_dict() | still)
    run = fine_tune(sensor_run, fine, progress=False)
    [level], after = run.levels, hcrl.encode(run, fine)
    assert level.names == sensor_run.levels[1].names
    assert level.parent.mask.all()
    np.testing.assert_allclose(after.latents, hcrl.encode(sensor_run, fine, 1).latents, atol=1e-3)
    held = coarse.assignment >= 0
    parents = np.array(sensor_run.levels[1].blocks.parents)
    assert np.array_equal(parents[after.assignment[held]], coarse.assignment[held])


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("betavae", {}, "Choose from: ivae, slowvae, dmsvae, leap"),
        ("ivae", {"vae.gamma": 1}, "no setting 'vae.gamma'"),
        ("leap", {"vae.deviation": 0}, "must be a number, above 0"),
        ("leap", {"autoencoder.units": 7}, "frozen"),
    ],
)
def test_bad_requests(method, settings, message, sensor_run, sensor_world):
    with pytest.raises(hcrl.InputError, match=message):
        fit_vae(method, sensor_world.levels[1], on=sensor_run, settings=settings)
