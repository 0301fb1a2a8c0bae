"""The state of controlled systems, against the simulators' own."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import hcrl
from hcrl.cli import main
from hcrl.data.windows import places_in

FAST = {"autoencoder.kind": "none", "level.steps": 100}


def pendulum(seed, episodes=60, length=40):
    """cos, sin and angular velocity; then the place of a bystander, which each episode draws."""
    rng = np.random.default_rng(seed)
    angle, speed, aside = rng.uniform(-1, 1, (3, episodes)) * [[np.pi], [3], [1]]
    torques, states = rng.uniform(-2, 2, (length, episodes, 2)), []
    for torque in torques:  # The second action does nothing.
        speed = speed + 0.05 * (15 * np.sin(angle) + 3 * torque[:, 0])
        angle = angle + 0.05 * speed
        states.append(np.c_[np.cos(angle), np.sin(angle), speed, aside])
    states, torques = (
        np.swapaxes(x, 0, 1).reshape(episodes * length, -1) for x in (states, torques)
    )
    return hcrl.Sequences(
        states[:, [0, 1, 3]] + 0.003 * rng.normal(size=(len(states), 3)),
        episodes=np.arange(episodes).repeat(length),
        actions=torques,
        action_names=["torque", "horn"],
        factors=states,
        factor_names=["cos", "sin", "speed", "aside"],
    )


def linear_r2(latents, truth, rows=slice(None)):
    """On `rows`, of a linear probe that is fitted on all."""
    x = np.c_[np.ones(len(latents)), latents]
    return 1 - np.square(truth - x @ np.linalg.lstsq(x, truth)[0])[rows].mean(0) / truth.var(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def run(folder):
    hcrl.fit(pendulum(0), out=folder, seeds=2, settings=FAST, progress=False)
    return hcrl.restore(folder)


def test_forces_give_the_state_with_its_velocity_and_the_part_that_they_drive(run):
    test = pendulum(1)
    latents, assignment, names = hcrl.encode(run, test)
    assert run.levels[0].kind is hcrl.STATE and names == ("driven", "undriven")
    sizes = run.levels[0].blocks.sizes
    assert sizes[:, 0].max() <= 4 and (sizes[:, 1] == 1).all()  # One velocity may be spare.
    assert "torque drive it. No effect of horn" in run.warnings[0]
    for z, blocks in zip(latents, assignment, strict=True):
        assert linear_r2(z[:, blocks == 0], test.factors[:, :3]).min() > 0.97
        assert linear_r2(z[:, blocks == 1], test.factors[:, 3:]) > 0.97
        first = places_in(test.episodes) == 0
        assert linear_r2(z[:, blocks == 0], test.factors[:, :3], first).min() > 0.95


def test_later_rows_depend_only_on_their_own_episode_so_far(run):
    test = pendulum(1)
    whole, part = hcrl.encode(run, test).latents, hcrl.encode(run, test.take(slice(40, 60))).latents
    np.testing.assert_allclose(part, whole[:, 40:60], atol=1e-4)
    assert np.isfinite(hcrl.encode(run, test.take([0, 1, 5, 9, 10, 11])).latents).all()


def test_latents_decode_and_blocks_swap_without_actions(run):
    test = pendulum(1)
    x = test.observations
    np.testing.assert_allclose(hcrl.decode(run, hcrl.encode(run, test).latents)[1], x, atol=1e-4)
    swapped = hcrl.swap(run, x[:200], x[-200:], "undriven")[0]
    assert np.abs(swapped - np.c_[x[:200, :2], x[-200:, 2]]).mean() < 0.1
    with pytest.raises(hcrl.InputError, match="no action torque"):
        hcrl.encode(run, x)


def test_diagnose_passes_the_state_and_fails_it_on_data_that_it_does_not_fit(run):
    test = pendulum(1)
    assert hcrl.diagnose(run, test).ok
    found = hcrl.diagnose(run, replace(test, actions=pendulum(2).actions))
    assert [(each.code, each.variable) for each in found.findings] == [("not_driven", "driven")]
    noise = [1, 1, 0] * np.random.default_rng(0).normal(size=(len(test), 3))
    shaken = test.observations + 0.3 * noise
    assert not hcrl.diagnose(run, replace(test, observations=shaken)).variables[0].ok


@pytest.mark.slow
def test_the_commands_work_or_refuse(run, folder, tmp_path, capsys):
    test, path = pendulum(1, episodes=20), str(tmp_path / "test.npz")
    arrays = {"actions": test.actions, "action_names": test.action_names, "latents": test.factors}
    np.savez(path, observations=test.observations, episodes=test.episodes, **arrays)
    assert main(["evaluate", str(folder), path, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["members"][0] == [[True, True, True, False], [False, False, False, True]]
    assert main(["diagnose", str(folder), path]) == main(["report", str(folder)]) == 0
    assert "action_share" in (folder / "report.html").read_text()


def test_what_a_state_cannot_do_is_refused(run):
    with pytest.raises(hcrl.InputError, match="do_NAME"):
        hcrl.advise(run, test := pendulum(1))
    with pytest.raises(hcrl.InputError, match="first level"):
        hcrl.refine(run, test, kind="state")


def test_sensors_that_show_the_whole_state_need_no_earlier_frame():
    data = pendulum(0)
    whole = hcrl.Sequences(data.factors[:, :3], episodes=data.episodes, actions=data.actions)
    run = hcrl.fit(whole, seeds=1, settings=FAST, progress=False)
    assert run.levels[0].blocks.sizes.tolist() == [[3]] and "from 1 frame(s)" in run.warnings[0]


def test_labels_of_actions_need_no_order_and_a_system_without_inertia_needs_one_frame():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=1500)
    moves = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[labels] + 0.1 * rng.normal(size=(1500, 2))
    data = hcrl.Sequences(lfilter([1], [1, -0.9], moves, axis=0), actions=labels)
    run = hcrl.fit(data, seeds=1, settings=FAST, progress=False)
    assert run.levels[0].blocks.sizes.tolist() == [[2]]
    assert "from 1 frame(s); driven holds 2" in run.warnings[0]


@pytest.mark.slow
def test_interventions_split_a_state(run):
    data = pendulum(2)
    flags = np.random.default_rng(0).random((len(data), 1)) < 0.2
    x = (
        data.observations
        + np.c_[np.zeros((len(data), 2)), flags * np.random.default_rng(1).normal(size=flags.shape)]
    )
    marked = replace(data, observations=x, targets=flags, target_names=["aside"])
    finer = hcrl.refine(run.pick(0), marked, progress=False)
    latents, assignment, names = hcrl.encode(finer, test := pendulum(1))
    assert names == ("aside",)
    assert linear_r2(latents[0][:, assignment[0] == 0], test.factors[:, 3:]) > 0.9


@pytest.mark.slow
def test_the_state_is_found_in_frames():
    def filmed(data):
        cos, sin = data.factors.T[:2, :, None, None]
        rows, columns = np.indices((16, 16)) - 7.5
        frames = 255 * np.exp(-((rows - 5 * cos) ** 2 + (columns - 5 * sin) ** 2) / 6)
        return replace(data, observations=frames.astype(np.uint8)[..., None], observation_names=())

    settings = {"autoencoder.kind": "dense", "autoencoder.steps": 300, "level.steps": 400}
    run = hcrl.fit(filmed(pendulum(0)), seeds=1, settings=settings, progress=False)
    latents, assignment, _ = hcrl.encode(run, test := filmed(pendulum(1)))
    assert linear_r2(latents[0][:, assignment[0] >= 0], test.factors[:, :3]).min() > 0.9
    assert hcrl.diagnose(run, test).ok


@pytest.mark.slow
def test_a_level_with_targets_tells_a_common_push_from_its_variables():
    """One action moves both variables, so without it their errors look like one variable's."""
    rng = np.random.default_rng(0)
    push, flags = rng.normal(size=(3000, 1)), rng.integers(4, size=(3000, 1)) == np.arange(2)
    z = np.zeros((3000, 2))
    for t in range(1, 3000):
        moved = 0.6 * z[t - 1] + 0.7 * push[t] + 0.2 * rng.normal(size=2)
        z[t] = moved + 0.6 * flags[t] * rng.normal(size=2)
    data = hcrl.Sequences(z @ [[1, 0.6], [-0.5, 1]], flags, actions=push)
    settings = FAST | {"level.steps": 300, "level.flow_layers": 1}
    run = hcrl.fit(data, seeds=1, kind="hercules", settings=settings, progress=False)
    latents, assignment, _ = hcrl.encode(run, data)
    assert not run.warnings
    for block in range(2):
        assert linear_r2(latents[0][:, assignment[0] == block], z[:, [block]]) > 0.97
