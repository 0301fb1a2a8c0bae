"""A user's own kind of level and encoder work wherever the built-in ones do."""

from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import hcrl
from hcrl import InputError
from hcrl.data.records import with_sensors
from hcrl.hercules.config import make_config, next_config
from hcrl.hercules.parts import choose_encoder, choose_kind
from hcrl.hercules.targets import block_targets
from hcrl.runs.code import python_digest

SPARSE, LINEAR = (
    Path(__file__).parents[2] / "examples" / name
    for name in ("sparse_level.py", "linear_encoder.py")
)
PLUGINS = SPARSE, LINEAR
SETTINGS = {"autoencoder.latents": 3, "autoencoder.steps": 1000, "level.steps": 400}
SETTINGS |= {"level.learning_rate": 0.05, "level.noise": 0.01}
BARE = {"autoencoder.kind": "none", "level.noise": 0, "level.steps": 300}


@pytest.fixture(scope="module")
def data():
    """Three variables that interventions move one at a time, mixed linearly into four sensors."""
    rng, rows = np.random.default_rng(0), 2000
    flags, states = rng.integers(6, size=(rows, 1)) == np.arange(3), np.zeros((rows, 3))
    for t in range(1, rows):
        drift = 0.98 * states[t - 1] + rng.normal(0, 0.05, 3)
        states[t] = np.where(flags[t], rng.normal(size=3), drift)
    sensors = states @ np.linalg.qr(rng.normal(size=(4, 3)))[0].T
    return hcrl.Sequences(sensors, flags, list("abc"), factors=states, factor_names=list("abc"))


def fit(data, settings=SETTINGS, **options):
    options = {"kind": SPARSE, "encoder": LINEAR, "seeds": 2, "progress": False} | options
    return hcrl.fit(data, settings=settings, **options)


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    fit(data, out=(folder := tmp_path_factory.mktemp("plugins")))
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return hcrl.restore(folder, plugins=PLUGINS)


def test_the_examples_find_the_variables(run, data):
    latents = hcrl.encode(run, data).latents
    assert np.abs(np.corrcoef(latents[1].T, data.factors.T)[:3, 3:]).max(0).min() > 0.98
    np.testing.assert_allclose(hcrl.decode(run, latents)[0], data.observations, atol=0.05)
    page = hcrl.render_report(run)
    assert "level.sparsity" in page and "level.flow_layers" not in page


def test_blocks_without_targets_are_diagnosed_against_those_of_the_data(run, data):
    diagnosis = hcrl.diagnose(run, data)
    assert diagnosis.ok and min(each.agreement for each in diagnosis.variables) > 0.9
    latents = hcrl.encode(run.pick(diagnosis.best_seed), data).latents[0]
    truth = np.abs(np.corrcoef(latents.T, data.factors.T)[:3, 3:]).argmax(1)
    assert all(f"z{i} against {'abc'[j]}" in diagnosis.warnings[-1] for i, j in enumerate(truth))

    [level], turn = run.levels, np.linalg.qr(np.tri(3))[0].astype("f4")
    mixed = replace(level, params={"matrix": level.params["matrix"] @ turn})
    assert not any(v.ok for v in hcrl.diagnose(replace(run, levels=(mixed,)), data).variables)
    blind = hcrl.diagnose(run, replace(data, targets=None, target_names=()))
    assert not blind.ok and "cannot be checked" in blind.verdict


def test_a_run_opens_only_with_the_parts_that_made_it(folder):
    kind, encoder = choose_kind(SPARSE), choose_encoder(LINEAR)
    for plugins, message in (
        ([kind], "no encoder 'linear'.*--plugin"),
        ([encoder], "kind 'sparse'.*--plugin"),
        ([kind._replace(version=2), encoder], "version 1 of .*'sparse'"),
        ([kind, encoder._replace(version=2)], "version 1 of .*'linear'"),
    ):
        with pytest.raises(InputError, match=message):
            hcrl.restore(folder, plugins=plugins)


def test_changed_code_or_settings_never_get_the_old_weights(folder, data, tmp_path):
    (edited := tmp_path / "edited.py").write_text(LINEAR.read_text().replace("** 2", "** 4"))
    kind = choose_kind(SPARSE)
    for changes in (
        {"encoder": edited},
        {"settings": SETTINGS | {"level.sparsity": 2}},
        {"kind": kind._replace(optimiser=lambda settings, steps: optax.sgd(0.1))},
        {"kind": kind._replace(lags=2)},
    ):
        with pytest.raises(InputError, match="holds another run"):
            fit(data, out=folder, **changes)
    assert fit(data, out=folder).levels[0].kind.name == "sparse"


def test_a_change_inside_a_flax_module_is_a_change_of_the_encoder():
    def encoder(body):
        text = f"class Net(nn.Module):\n  @nn.compact\n  def __call__(self, x): return {body}"
        exec(text, own := {"nn": nn})
        return own["Net"]

    assert python_digest(encoder("x")) == python_digest(encoder("x"))
    assert python_digest(encoder("x")) != python_digest(encoder("-x"))


def test_two_different_parts_cannot_share_a_name(run, data):
    kind = choose_kind(SPARSE)
    for other in (
        kind._replace(blocks=lambda *_: jnp.zeros(3, int)),
        kind._replace(name="biscuit"),
    ):
        with pytest.raises(InputError, match="belongs to another"):
            hcrl.refine(run, data, kind=other)
    with pytest.raises(InputError, match="belongs to another"):
        fit(data, encoder=choose_encoder(LINEAR)._replace(name="dense"))


def test_a_part_keeps_its_own_defaults_and_checks_its_own_settings(run):
    own = choose_kind(SPARSE)._replace(settings={"prior": hcrl.Setting(0.5, "a taken key")})
    config = make_config("paper", kind=own, encoder=choose_encoder(LINEAR))
    assert (config.level.prior, config.autoencoder.latents, config.level.draws) == (0.5, 8, 8)
    level = next_config(run, {}, own)[0].level
    assert (level.prior, level.steps, "sparsity" in level) == (0.5, 400, False)
    with pytest.raises(InputError, match=r"level\.sparsity is 0.*above 0"):
        make_config(settings={"level.sparsity": 0}, kind=choose_kind(SPARSE))


def test_each_seed_keeps_its_value_of_a_varied_setting(run, data, tmp_path):
    gain = hcrl.LevelKind(
        "gain",
        lambda key, steps, parent: {"w": jnp.ones(())},
        lambda params, steps, key, parent: ((params["w"] - parent.settings.sparsity) ** 2, {}),
        lambda params, z, parent: z * parent.settings.sparsity,
        lambda params, z, parent: z / parent.settings.sparsity,
        lambda params, parent: jnp.arange(3),
        settings=run.levels[0].kind.settings,
    )
    hcrl.refine(replace(run, varied={"sparsity": [2.0, 3.0]}), data, kind=gain, out=tmp_path)
    longer = hcrl.restore(tmp_path, plugins=[*PLUGINS, gain])
    np.testing.assert_allclose(longer.levels[1].params["w"], [2, 3], atol=0.01)
    second = hcrl.encode(longer.pick(1), data).latents
    np.testing.assert_allclose(second[0], 3 * hcrl.encode(run, data).latents[1], atol=1e-4)


def test_a_kind_with_two_lags_gets_windows_within_episodes():
    """Each episode starts anew, so a window that crossed into it would spoil the exact fit."""
    rng, true = np.random.default_rng(0), np.array([-0.5, 0.8, 0.3, 1.0])
    x, a = rng.normal(size=(2, 150, 5))
    for t in range(2, 5):
        x[:, t] = true @ [x[:, t - 2], x[:, t - 1], a[:, t - 1], a[:, t]]
    x = np.concatenate([x, -x]).reshape(-1, 1)
    a = np.concatenate([a, -a]).reshape(-1, 1)
    data = hcrl.Sequences(x, actions=a / x.std(), episodes=np.arange(len(x)) // 5)

    def loss(params, steps, key, parent):
        states = steps.earlier[:, 0, 0], steps.before[:, 0]
        inputs = jnp.hstack([*states, steps.earlier_actions[:, 0], steps.actions])
        return jnp.square(inputs @ params["w"] - steps.after[:, 0, 0]).mean(), {}

    kind = hcrl.LevelKind(
        "second order",
        lambda key, steps, parent: {"w": jnp.zeros(4)},
        loss,
        lambda params, z, parent: z,
        lambda params, z, parent: z,
        lambda params, parent: jnp.zeros(1, int),
        uses_actions=True,
        lags=2,
        optimiser=lambda settings, steps: optax.sgd(0.1),
        infer_targets=lambda params, steps, parent: steps.earlier[:, 0, 0] > 0,
    )
    run = hcrl.fit(data, kind=kind, seeds=1, settings=BARE, progress=False)
    np.testing.assert_allclose(run.levels[0].params["w"][0], true, atol=1e-3)
    assert not run.warnings
    expected = (np.roll(x, 2) > 0) & (np.arange(len(x)) % 5 >= 2)[:, None]
    np.testing.assert_array_equal(block_targets(run, data)[0], expected)
    with pytest.raises(InputError, match="0 runs of 6 consecutive rows"):
        hcrl.fit(data, kind=kind._replace(lags=5))


def test_sensors_pass_by_an_encoder_of_images_alone(data):
    grey = hcrl.Encoder(
        "grey",
        lambda data, training: hcrl.Fitted({"white": np.float32(255)}),
        lambda weights, images, settings: images.mean((1, 2)) / weights["white"],
        lambda weights, z, settings, shape: z[:, None, None] * np.full(shape, weights["white"]),
    )
    images = np.full((len(data), 2, 2, 1), np.arange(len(data))[:, None, None, None] % 256, "u1")
    both = hcrl.Sequences(with_sensors(images, 1e6 + data.observations[:, :2]))
    run = fit(both, {"level.steps": 2}, encoder=grey, seeds=1)
    [decoded] = hcrl.decode(run, hcrl.encode(run, both).latents)
    np.testing.assert_array_equal(decoded["image"], images)
    np.testing.assert_allclose(decoded["sensors"], both.sensors, rtol=0, atol=1e-4)
