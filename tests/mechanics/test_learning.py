import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.cli import main
from hcrl.data.io.track_files import to_table
from hcrl.mechanics.abduction import abduct
from hcrl.mechanics.config import split_settings
from hcrl.mechanics.force_survey import free_fall
from hcrl.mechanics.layout import find_layout
from hcrl.mechanics.survey import survey
from tests.mechanics import worlds

BRIEF = {"mechanics.steps": 20, "mechanics.horizon": 4}


def call(*arguments):
    return main(list(map(str, arguments)))


def surveyed(data):
    return survey(data, find_layout(data), split_settings({})[0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("springs")
    for name, seed, count in (("train", 0, 120), ("test", 1, 20)):
        to_table(worlds.springs(count, seed)[0]).to_csv(folder / f"{name}.csv", index=False)
    brief = [f"{key}={value}" for key, value in BRIEF.items()]
    assert (
        call(
            "dynamics", folder / "train.csv", "--out", folder / "run", "--seeds", 1, "--set", *brief
        )
        == 0
    )
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return hcrl.restore(folder / "run")


@pytest.fixture(scope="module")
def test():
    return worlds.springs(20, 1)


def test_training_prints_its_verdict_and_a_finished_run_is_found_again(folder, run, capsys):
    brief = [f"{key}={value}" for key, value in BRIEF.items()]
    command = "dynamics", folder / "train.csv", "--out", folder / "run", "--seeds", 1
    assert call(*command, "--set", *brief) == 0
    text = capsys.readouterr().out
    assert all(
        word in text for word in ("spring", "constant velocity", "untrained", "The model has")
    )
    assert (type(run), run.in_use) == (hcrl.Mechanics, ("spring",))
    assert run.errors["model"] < 0.01 * run.errors["constant velocity"]
    assert call(*command) == 2


def test_each_episodes_springs_are_found(folder, test, capsys):
    assert call("graph", folder / "run", folder / "test.csv", "--json") == 0
    for own, couplings in zip(
        json.loads(capsys.readouterr().out)["episodes"], test[1], strict=True
    ):
        assert own["edges"] == [[f"p{i}", f"p{j}"] for i, j in np.argwhere(couplings)]
        assert all((link["kind"], link["sign"]) == ("spring", -1) for link in own["links"])


def cut(couplings):
    couplings[1, 0] = 0


def heavier(couplings):
    couplings[0] /= 2


def removed(couplings):
    couplings[0] = couplings[:, 0] = 0


@pytest.mark.parametrize(
    ("do", "edit"), [("remove p0", removed), ("cut p0->p1", cut), ("p0.mass*=2", heavier)]
)
def test_a_what_if_is_what_the_integrator_gives(run, test, do, edit):
    data, couplings = test[0], test[1].copy()
    for own in couplings:
        edit(own)
    truth = np.array(
        [worlds.particles(x[0], own, 1, 24) for x, own in zip(data.states, couplings, strict=True)]
    )
    answer = hcrl.whatif(run, data, do)
    ours, truth, was = (
        each[:, :, 1:] for each in (answer.counterfactual.states, truth, data.states)
    )
    assert np.abs(ours - truth).mean() < 0.01 * np.abs(was - truth).mean()
    is_apart = ~test[1][:, 0].any(1)
    assert is_apart.any()
    np.testing.assert_array_equal(ours[is_apart], was[is_apart])
    assert {link.primitive for chain in answer.chains for link in chain} == {"spring"}


def test_predict_reads_no_later_state_and_its_intervals_cover(folder, test):
    table = pd.read_csv(folder / "test.csv")
    blank = table.copy()
    blank.loc[blank.step >= 8, worlds.FEATURES] = np.nan
    blank.to_csv(folder / "blank.csv", index=False)
    for name in ("test", "blank"):
        files = "--out", folder / f"{name}_mean.csv", "--interval", folder / f"{name}_ends.csv"
        assert call("predict", folder / "run", folder / f"{name}.csv", "--after", 8, *files) == 0
    mean, ends = (pd.read_csv(folder / f"blank_{name}.csv") for name in ("mean", "ends"))
    pd.testing.assert_frame_equal(mean, pd.read_csv(folder / "test_mean.csv"))
    np.testing.assert_allclose(mean[worlds.FEATURES], table[worlds.FEATURES], atol=5e-3)
    assert 0.8 < table.x.between(ends.x_low, ends.x_high)[table.step >= 8].mean() < 0.98


def test_scores_and_the_report_show_the_rollouts_and_the_force(folder, capsys):
    assert call("evaluate", folder / "run", folder / "test.csv", "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert (
        scores["rollout_error"][0] < 0.01 * scores["trivial"]["constant velocity"]["rollout_error"]
    )
    assert call("report", folder / "run") == 0
    assert "The spring, for a low" in (folder / "run/report.html").read_text()


def test_bad_questions_name_their_remedy(run, test):
    for ask, message in (
        (lambda: hcrl.predict(run, test[0], 24), "lower --after"),
        (lambda: hcrl.whatif(run, test[0], "p0.mass=2"), "multiply or divide"),
        (lambda: hcrl.whatif(run, test[0], "disable friction"), "Choose from: spring"),
        (lambda: hcrl.dcnet.execution_graph(run, test[0], 0), "model=laws"),
        (
            lambda: hcrl.fit_dynamics(test[0], settings={"model": "mechanics", "slots": 3}),
            "leave out",
        ),
    ):
        with pytest.raises(hcrl.InputError, match=message):
            ask()


def test_charges_and_one_way_pulls_are_told_from_their_absence():
    rng = np.random.default_rng(0)
    couplings = rng.choice([-0.4, 0, 0.4], (60, 3, 3)) * ~np.eye(3, dtype=bool)
    places = np.array([[0, 0, 0, 0], [3, 0, 0, 0], [0, 3, 0, 0]])
    states = [
        worlds.particles(places + rng.normal(size=(3, 4)) / 3, own, -2, 20) for own in couplings
    ]
    model, motion = surveyed(hcrl.Trajectories(np.array(states), worlds.FEATURES))
    bodies, _ = abduct(model, motion)
    assert model.relation == "inverse-square force"
    np.testing.assert_array_equal(
        np.sign(bodies.relations[..., 0]),
        np.sign(np.take_along_axis(couplings, bodies.partners, 2)),
    )


def test_a_slope_is_found_from_the_bounces_on_it():
    rng, normal = np.random.default_rng(0), np.array([0.28, 0.96])
    starts = rng.uniform([-1, 1, -2, -1], [1, 2, 2, 1], (60, 4))
    states = np.array([worlds.bounces(start, 30, normal) for start in starts])
    constants = surveyed(hcrl.Trajectories(states[:, :, None], worlds.FEATURES))[0].constants
    np.testing.assert_allclose(constants["surfaces"]["normal"], [normal], atol=0.01)
    gravity = constants["ambient"]["gravity"] * constants["scale"][0] / 0.05**2
    np.testing.assert_allclose(gravity, [0, -9.8], atol=0.01)


def driven(count, seed):
    """Drones with drag, whose actions accelerate them."""
    rng = np.random.default_rng(seed)
    actions = np.repeat(rng.normal(size=(count, 4, 2, 2)), 5, 1)
    return fly(rng.normal(size=(count, 2, 4)), actions)


def fly(first, actions):
    states, kept = [first], np.exp(-0.5 * 0.1)
    for action in actions.swapaxes(0, 1)[:-1]:
        (x, v), limit = np.split(states[-1], 2, -1), action / 0.5
        states.append(
            np.concatenate(
                [x + 0.1 * limit + (v - limit) * (1 - kept) / 0.5, limit + (v - limit) * kept], -1
            )
        )
    return hcrl.Trajectories(
        np.stack(states, 1), worlds.FEATURES, ["a", "b"], None, actions, ["east", "north"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [BRIEF | {"model": "mechanics"}, {"model": "laws", "steps": 100}]
)
def test_an_action_can_be_set_or_planned(settings, tmp_path):
    run = hcrl.fit_dynamics(driven(60, 0), seeds=1, settings=settings, progress=False)
    to_table(data := driven(5, 1)).to_csv(tmp_path / "flights.csv", index=False)
    actions = data.actions.copy()
    actions[:, 6:, 0, 0] = 0.5
    truth, plan = fly(data.states[:, 0], actions), to_table(replace(data, actions=actions))
    for question in ({"do": "a.east=0.5@6:"}, {"plan": plan[["action_east"]]}):
        answer = hcrl.whatif(run, tmp_path / "flights.csv", **question).counterfactual
        np.testing.assert_allclose(answer.actions, actions)
        np.testing.assert_allclose(answer.states, truth.states, atol=0.03)


@pytest.mark.slow
def test_a_double_pendulum_is_learnt_from_noisy_positions():
    run = hcrl.fit_dynamics(worlds.pendulum(100, 0), seeds=1, progress=False)
    test = worlds.pendulum(20, 1)
    links = {frozenset(each[:2]) for each in hcrl.graph(run, test).links if each.kind == "link"}
    assert links == {frozenset(("pivot", "elbow")), frozenset(("elbow", "tip"))}
    missed = hcrl.predict(run, test, 10).mean.states - worlds.pendulum(20, 1, noise=0).states
    assert np.linalg.norm(missed[:, 10:30, 1:], axis=-1).mean() < 0.02


@pytest.mark.slow
def test_an_unnamed_force_is_learnt_where_no_named_one_fits():
    """Bodies turn at a steady rate, as charges do in a magnetic field."""
    rng = np.random.default_rng(0)
    speed = rng.uniform(0.5, 1.5, (80, 1, 2)) * np.exp(
        1j * (rng.uniform(0, 7, (80, 1, 2)) + 0.1 * np.arange(30)[:, None])
    )
    place = speed / 0.1j + 50 * (rng.normal(size=(80, 1, 2)) + 1j * rng.normal(size=(80, 1, 2)))
    data = hcrl.Trajectories(
        np.stack([place.real, place.imag, speed.real, speed.imag], -1), worlds.FEATURES
    )
    run = hcrl.fit_dynamics(data, seeds=1, settings={"model": "mechanics"}, progress=False)
    assert run.in_use == ("unnamed force",)
    assert run.errors["model"] < 0.05 * run.errors["constant velocity"]


def test_a_few_like_impacts_in_a_row_are_not_gravity():
    change = np.zeros((200, 30, 1, 2))
    change[:15, 10:12] = 0.1, 0.9
    assert not free_fall(change, np.ones(change.shape[:3], bool)).any()
    change[:, :4] = 0, -0.3
    np.testing.assert_allclose(free_fall(change, np.ones(change.shape[:3], bool)), [0, -0.3])


def test_a_larger_scene_has_its_far_springs_found_and_a_huge_one_is_refused(run):
    rng = np.random.default_rng(0)

    def scene(size):
        links = np.triu(rng.random((size, size)) < 2 / size, 1)
        couplings = -0.3 * (links | links.T)
        states = worlds.particles(rng.normal(size=(size, 4)) / 2, couplings, 1, 60)
        return hcrl.Trajectories(
            states[None], worlds.FEATURES, list(map(str, range(size)))
        ), couplings

    data, couplings = scene(16)
    found = {(int(each.cause), int(each.effect)) for each in hcrl.graph(run, data).episodes[0]}
    assert found == set(map(tuple, np.argwhere(couplings).tolist()))
    with pytest.raises(hcrl.InputError, match="neighbours"):
        hcrl.graph(run, scene(60)[0])


def test_short_episodes_beside_long_ones_are_left_as_they_are(run, folder, tmp_path):
    table = pd.read_csv(folder / "test.csv")
    table[(table.episode == 0) | (table.step < 3)].to_csv(tmp_path / "uneven.csv", index=False)
    assert hcrl.predict(run, tmp_path / "uneven.csv", 8).is_predicted.sum() == 16 * 4


@pytest.mark.slow
def test_a_mass_that_is_given_slows_a_body_on_hidden_springs():
    data, couplings = worlds.springs(120, 0)
    masses = np.random.default_rng(0).uniform(0.7, 1.4, (120, 4, 1))

    def episodes(masses):
        states = [
            worlds.particles(x[0], own, 1, 24)
            for x, own in zip(data.states, couplings / masses, strict=True)
        ]
        both = np.concatenate([states, masses[:, None] * np.ones((24, 1, 1))], -1)
        return hcrl.Trajectories(both, [*worlds.FEATURES, "mass"], data.entities)

    run = hcrl.fit_dynamics(was := episodes(masses), seeds=1, settings=BRIEF, progress=False)
    truth = episodes(masses * [[2], [1], [1], [1]]).states[..., :2]
    ours = hcrl.whatif(run, was, "p0.mass*=2").counterfactual.states[..., :2]
    assert np.abs(ours - truth).mean() < 0.02 * np.abs(was.states[..., :2] - truth).mean()
    gappy = was.states.copy()
    gappy[:, 9, :, :4] = np.nan
    mean = hcrl.predict(run, replace(was, states=gappy), 10).mean
    assert np.abs(mean.states - was.states)[:, 10:].mean() < 1e-3
