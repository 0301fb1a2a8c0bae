from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from experiments import store
from experiments.outside import bodies, body_baselines, body_motion, body_tables
from experiments.outside.bodies import KICK, KICK_STEP, REMOVE, Split, World
from hcrl import Trajectories


def world_of(data, twins=None, **rules):
    split = Split(data, None, twins or {})
    return World("made", data, split, split, **rules)


def kinetic(states):
    return np.square(states[..., 2:4]).sum((-1, -2)) / 2


def distances(states):
    return np.linalg.norm(states[..., :, None, :2] - states[..., None, :, :2], axis=-1)


@pytest.mark.parametrize("name", ["springs", "hidden_springs"])
def test_springs_keep_energy_and_momentum(name):
    data, links = bodies.GENERATED[name][0](range(4), "")
    energy = kinetic(data.states) + (links[:, None] * distances(data.states) ** 2).sum((2, 3)) / 40
    assert np.ptp(energy, axis=1).max() < 1e-3
    assert np.ptp(data.states[..., 2:].sum(2), axis=1).max() < 1e-4


def test_like_charges_repel_with_an_inverse_square():
    start, charges = np.array([[[-0.5, 0, 0, 0.1], [0.5, 0, 0, 0]]]), 1 - np.eye(2)[None]
    after = bodies.advance_in_box(start, charges, 3)
    assert after[0, 1, 2] == pytest.approx(0.1, rel=0.02)
    energies = [kinetic(each)[0] + 1 / distances(each)[0, 0, 1] for each in (start, after)]
    assert energies[1] == pytest.approx(energies[0], abs=1e-3)


def test_walls_are_elastic():
    after = bodies.advance_in_box(np.array([[[4.95, -4.95, 1, -2]]]), np.zeros((1, 1, 1)), 0)
    np.testing.assert_allclose(after[0, 0], [4.95, -4.85, -1, 2])


@pytest.mark.parametrize("name", bodies.GENERATED)
def test_a_twin_is_the_record_until_the_intervention(name):
    if name in bodies.SCENES:
        pytest.importorskip("pymunk")
    simulate, subject, *_ = bodies.GENERATED[name]
    record, removed, kicked = (simulate([0, 1], each)[0] for each in ("", REMOVE, KICK))
    is_subject, expected = record.entities[0] == subject, record.states[:, : KICK_STEP + 1].copy()
    assert (removed.present == ~is_subject).all()
    np.testing.assert_array_equal(removed.states[:, 0, ~is_subject], expected[:, 0, ~is_subject])
    expected[:, -1, is_subject, 2] = 0
    np.testing.assert_array_equal(kicked.states[:, : KICK_STEP + 1], expected)
    assert bodies.changed(record, kicked).any()


def test_bodies_on_the_table_stay_inside_and_gain_no_energy():
    pytest.importorskip("pymunk")
    states = bodies.GENERATED["table"][0](range(5), "")[0].states
    masses, moments = np.array([[2, 0.5, 1, 1], [0.25, 0.015625, 0.1110417, 0.0716667]])
    energy = np.square(states[..., 2:4]).sum(-1) @ masses + states[..., 5] ** 2 @ moments
    assert (energy <= energy[:, :1] + 1e-3).all()
    assert (np.abs(states[..., :2]) < (2.6, 1.8)).all()


def test_rollout_errors_count_only_the_scored_states():
    states = np.zeros((1, 6, 2, 7))
    states[..., 3] = 1
    true = Trajectories(states, ("x", "y", "z", *bodies.QUATERNION), ["pivot", "cube"])
    found = states + 100
    found[:, 2:5, 1] = 3, 0, 4, -np.cos(np.pi / 12), np.sin(np.pi / 12), 0, 0
    world = world_of(true, given=2, horizon=3, unit=2.0, unscored=("pivot",))
    errors = bodies.rollout_errors(world, replace(true, states=found), true)
    assert errors == pytest.approx({"error": 2.5, "degrees": 30})


def test_effects_and_coverage_leave_out_the_removed_body():
    record = Trajectories(np.zeros((1, 4, 2, 2)), ("x", "y"))
    states = record.states + [[np.nan, np.nan], [1, 0]] * np.arange(4)[:, None, None]
    twin = replace(record, states=states)
    assert bodies.effect_error(replace(record, states=0.75 * states), record, twin) == 0.25
    high = replace(record, states=record.states + 2.5)
    assert bodies.coverage(record, high, twin, bodies.changed(record, twin)) == 2 / 3


def test_constant_velocity_is_exact_without_forces():
    def free(intervention):
        data, links = bodies.hidden_springs([0, 1])
        job = bodies.advance_freely, data.states[:, 0], 0 * links, [0, 1], 30, intervention
        return bodies._record_particles(*job)

    world = world_of(free(""), {KICK: free(KICK)}, subject="p0")
    scores = body_baselines.score(body_baselines.constant_velocity(world), world, world.test)
    assert scores == pytest.approx({"error": 0, KICK: 0}, abs=1e-4)
    assert body_baselines.score(body_baselines.nothing_changes(), world, world.test)[KICK] == 1


def test_quaternions_turn_as_scipys_do():
    start, vector = Rotation.from_rotvec([0.3, -1.0, 0.5]), np.array([0.01, 0.02, -0.015])
    q = start.as_quat(scalar_first=True)
    np.testing.assert_allclose(body_motion.rotated(q, vector), start.apply(vector), atol=1e-6)
    after = (start * Rotation.from_rotvec(vector)).as_quat(scalar_first=True)
    np.testing.assert_allclose(body_motion.turned(q, vector), after, atol=1e-5)
    yaw = Rotation.from_rotvec([0, 0, 0.7])
    found = body_motion.about_vertical(body_motion.Motion(vector, vector, q, vector), 0.7)
    np.testing.assert_allclose(found.position, yaw.apply(vector), atol=1e-6)
    np.testing.assert_allclose(found.orientation, (yaw * start).as_quat(scalar_first=True), 1e-5)


@pytest.mark.parametrize(
    ("name", "expected"), [("springs", [1, 0, 1]), ("charged", [0, 0, -1]), ("pendulum", [1, 0, 0])]
)
def test_listed_relations_become_a_matrix(name, expected):
    data = Trajectories(np.zeros((1, 2, 3, 1)), ["x"], ["a", "b", "c"])
    listed = [
        SimpleNamespace(cause=cause, effect=effect, kind=kind, sign=sign, strength=1.0)
        for cause, effect, kind, sign in [("a", "b", "link", 0), ("c", "b", "spring", -1)]
    ]
    found = body_tables.relation_matrix([listed], data, name)
    assert found[0][np.triu_indices(3, 1)].tolist() == expected
    scores = body_baselines.relation_scores(found, found.swapaxes(1, 2))
    assert scores == {"relations": 1, "exact": 1}


def test_a_finished_cell_is_not_run_again(tmp_path, monkeypatch):
    world, results = world_of(bodies.hidden_springs([0])[0]), tmp_path / "bodies.csv"
    worlds = iter([world])
    monkeypatch.setattr(bodies, "load", lambda *_: next(worlds))
    choice = ["--worlds", "springs", "--methods", "nothing changes"]
    for _ in range(2):
        body_tables.main([*choice, "--results", str(results), "--out", str(tmp_path)])
    (value,) = store.read(results).value
    assert f"{value:.3f}" in (tmp_path / "bodies_small.md").read_text()


def test_true_answers_get_full_marks(tmp_path, monkeypatch):
    (data, links), twin = bodies.hidden_springs([0]), bodies.hidden_springs([0], REMOVE)[0]
    split = Split(data, links, {REMOVE: twin})
    pairs = [
        SimpleNamespace(cause=f"p{i}", effect=f"p{j}", strength=1) for _, i, j in np.argwhere(links)
    ]
    answers = {
        "fit_dynamics": "a run",
        "predict": SimpleNamespace(mean=data, low=data, high=data),
        "whatif": SimpleNamespace(counterfactual=twin, low=twin, high=twin),
        "graph": SimpleNamespace(episodes=[pairs]),
    }
    fake = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    monkeypatch.setattr(body_tables, "hcrl", SimpleNamespace(**fake))
    ((_, scores),) = body_tables._ours(World("springs", data, split, split, "p0"), [0], tmp_path)
    assert scores.pop("seconds") >= 0
    best = dict.fromkeys(["coverage", "remove_coverage", "relations", "exact"], 1)
    assert scores == best | {"error": 0, REMOVE: 0}


@pytest.mark.slow
def test_nri_trains_and_predicts_from_the_given_steps_alone():
    world = world_of(bodies.hidden_springs(range(4))[0])
    settings = body_baselines.Settings(width=8, unroll=2, window=12, isotropic=True)
    baseline, _ = body_baselines.Learner(world, settings, is_nri=True).fit(0, 0.1)
    states = world.train.states.copy()
    states[:, world.given :] *= -3
    first, second = (
        body_baselines.predict(baseline, world, data).states[:, :30]
        for data in (world.train, replace(world.train, states=states))
    )
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)
