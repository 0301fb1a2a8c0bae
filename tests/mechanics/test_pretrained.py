"""The pretrained model, against the simulators that made its data."""

from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl import Trajectories
from hcrl.mechanics.pretrained import adapt, factors
from hcrl.mechanics.pretrained.camera import Camera

NAMES = ["cue", "middle", "last", "apart"]


def billiards(masses=(1, 2, 1, 1), without=None, gravity=0.0, steps=60):
    """Places [step, ball] of balls of radius 1 beside a wall at x = 14, in small time steps.

    The cue strikes the middle one, which strikes the last, which meets the wall.
    """
    x, v = np.array([-6, 0.6j, 5 + 2.2j, -4 + 7j]), np.array([0.7, 0, 0, 0.1], complex)
    found = []
    for _ in range(steps):
        found.append(x.copy())
        for _ in range(40):
            v += (gravity - 0.004 * v) / 40
            x += v / 40
            for i, j in ((0, 1), (0, 2), (1, 2)):
                normal = (x[i] - x[j]) / abs(x[i] - x[j])
                closing = -((v[i] - v[j]) / normal).real
                if abs(x[i] - x[j]) < 2 and closing > 0 and without not in (i, j):
                    impulse = 1.8 * closing * normal / (1 / masses[i] + 1 / masses[j])
                    v[i], v[j] = v[i] + impulse / masses[i], v[j] - impulse / masses[j]
            v -= 1.8 * v.real * ((x.real > 13) & (v.real > 0))
    return np.array(found)


def table(places, noise=0.01):
    states = np.stack([places.real, places.imag, np.ones(places.shape)], -1)
    states[..., :2] += np.random.default_rng(0).normal(0, noise, states[..., :2].shape)
    return Trajectories(states[None], ["x", "y", "radius"], NAMES[: places.shape[1]])


def places(data):
    return data.states[0, ..., :2] @ [1, 1j]


@pytest.fixture(scope="module")
def fitted():
    data = table(billiards())
    return hcrl.fit_dynamics(data, progress=False), data


def test_one_episode_is_enough_for_its_blows_and_its_wall(fitted):
    run, data = fitted
    assert isinstance(run, hcrl.Adapted) and run.primitives == ("friction", "collision", "contact")
    kinds = [event[1:] for event in run.events(data)[0]]
    assert kinds == [
        ("collision", "cue", "middle"),
        ("collision", "middle", "last"),
        ("contact", "last", ""),
    ]
    edges = {(each.cause, each.effect) for each in hcrl.graph(run, data).episodes[0]}
    assert edges == {("cue", "middle"), ("middle", "cue"), ("middle", "last"), ("last", "middle")}


def test_no_change_repeats_the_record_and_a_slight_one_nearly(fitted):
    run, data = fitted
    assert np.array_equal(hcrl.whatif(run, data, samples=0).counterfactual.states, data.states)
    slight = hcrl.whatif(run, data, "middle.mass*=1.001", samples=0).counterfactual
    assert 0 < np.abs(places(slight) - places(data)).max() < 0.1


@pytest.mark.parametrize(
    ("do", "twin"),
    [
        ("remove middle", {"without": 1}),
        ("cut cue->middle; cut middle->cue", {"without": 1}),
        ("cue.mass*=3", {"masses": (3, 2, 1, 1)}),
    ],
)
def test_a_counterfactual_follows_its_twin(fitted, do, twin):
    run, data = fitted
    ours, truth = places(hcrl.whatif(run, data, do, samples=0).counterfactual), billiards(**twin)
    assert np.nanmax(np.abs(ours - truth)) < 0.08 * np.abs(places(data) - truth).max()
    assert np.array_equal(ours[:, 3], places(data)[:, 3])


def test_it_predicts_through_collisions_and_after_the_end(fitted):
    run, data = fitted
    forecast = hcrl.predict(run, data, after=12)
    truth = billiards()
    steady = truth[11] + (truth[11] - truth[10]) * (39 - 11)
    assert np.abs(places(forecast.mean) - truth)[39].max() < 0.25 * np.abs(steady - truth[39]).max()
    early = replace(data, states=data.states[:, :12], steps=None, actions=None)
    assert [event[2:] for event in run.events(early, ahead=15)[0]][-1] == ("middle", "last")


def test_a_saved_run_gives_the_same_answers(fitted, tmp_path):
    run, data = fitted
    hcrl.save(run, tmp_path)
    both = (
        hcrl.whatif(own, data, "cue.y+=0.3", samples=0) for own in (run, hcrl.restore(tmp_path))
    )
    assert np.array_equal(*(answer.counterfactual.states for answer in both))


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ("cue.mass=2", "only relative"),
        ("cue.mass*=0", "positive"),
        ("disable gravity", "no primitive"),
    ],
)
def test_what_it_cannot_know_is_refused(fitted, do, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.whatif(*fitted, do)


def test_data_that_is_not_of_bodies_on_a_plane_is_refused():
    walk = np.random.default_rng(0).normal(size=(1, 40, 2, 3)).cumsum(1)
    with pytest.raises(hcrl.InputError, match="in a plane"):
        adapt(Trajectories(walk, ["x", "y", "z"]))
    with pytest.raises(hcrl.InputError, match="Nothing moves"):
        adapt(table(np.ones((30, 1)) * [0, 5j], noise=0))


def test_it_finds_gravity_and_lets_a_ball_bounce_on_the_floor():
    run = adapt(data := table(billiards(gravity=0.03, steps=90)[:, 3:]))
    assert run.world.values["gravity"] == pytest.approx(0.03, abs=0.001)
    assert np.abs(places(hcrl.predict(run, data, after=20).mean) - places(data)).max() < 1


def test_without_the_cue_ball_a_rack_stays_where_it_is():
    """Three balls touch, so that the blow passes through them within one step."""
    steps = np.arange(-20, 30)[:, None]
    at_contact, after = (
        np.array([-2, 0, 1.75 + 1.01j, 1.75 - 1.01j]),
        [-0.05, 0, 0.3 + 0.17j, 0.3 - 0.17j],
    )
    data = table(at_contact + steps * np.where(steps < 0, [0.55, 0, 0, 0], after))
    answer = hcrl.whatif(adapt(data), data, "remove cue", samples=0)
    assert np.abs(places(answer.counterfactual) - at_contact)[:, 1:].max() < 0.5


def test_the_camera_agrees_with_a_pinhole():
    """It looks at the origin from 30 away and 0.7 radians up, with a focal length of 30."""
    sin, cos, point = np.sin(0.7), np.cos(0.7), np.array([3 - 4j, -6 + 2j])
    camera = Camera(20.0, 0.0, cos / sin / 1.5, np.log(1.5), 1.0)
    expected = 30 * (point.real + 1j * sin * point.imag) / (30 - cos * point.imag)
    assert camera.pixels(point, 0.0) == pytest.approx(expected)
    askew = camera._replace(slope_x=0.2)
    assert askew.places(askew.pixels(point, 0.3), 0.3) == pytest.approx(point)


def test_a_step_of_least_squares_is_numpys():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    line = factors.Term(lambda a, b: a * x + b - y, ["a", "b"])
    free = {"a": factors.Free(1, 1e6), "b": factors.Free(0, 1e6)}
    start = {"a": np.array(0.0), "b": np.array(0.0)}
    found = factors.Linearised([factors.Factor("", [line], 1.0, 0)], start, free).stepped()
    assert [found["a"], found["b"]] == pytest.approx(np.polyfit(x, y, 1), abs=1e-6)


@pytest.mark.slow
def test_it_finds_the_charges_and_answers_questions_from_noisy_positions():
    from experiments.outside.noisy import tracked

    world = hcrl.generate("collisions", episodes=30, test_episodes=30, interventions=4)
    run = hcrl.fit_dynamics(tracked(world.train, 0), settings={"model": "pretrained"})
    assert run.world.has_charges and len(run.world.values["angle"]) == 4
    test, questions = world.split()
    assert hcrl.evaluate(run, tracked(test, 1), questions=questions)["cf_accuracy"][0] > 0.85
