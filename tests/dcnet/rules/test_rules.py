"""Rules are learnt from simulators that share no code with them, and answer as those do."""

import json
from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl.cli import main
from hcrl.core.errors import InputError
from hcrl.data.io.track_files import to_table
from hcrl.dcnet.rules import fitting
from tests.dcnet.rules.simulators import hall, line, magnet, outbreak


def fit(data, **settings):
    return hcrl.fit_dynamics(data, seeds=1, settings={"model": "rules", **settings}, progress=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rules")


@pytest.fixture(scope="module")
def rules(folder):
    return hcrl.fit_dynamics(hall(40, 0), seeds=1, out=folder / "run", progress=False)


def column(data, name):
    return data.states[..., data.features.index(name)]


def test_the_defaults_learn_a_chain_that_runs_within_a_step_and_then_waits(rules):
    test = hall(20, 1)
    assert isinstance(rules, hcrl.Rules)
    assert np.nanmax(column(test, "on")[:, 2:, -1]) == 1
    np.testing.assert_allclose(
        hcrl.predict(rules, test, after=1).mean.states, test.states, atol=1e-9
    )


def test_a_removal_gives_the_simulators_twin_and_a_chain_through_three_layers(rules):
    factual, twin = hall(20, 1), hall(20, 1, without="robot_a")
    answer = hcrl.whatif(rules, factual, "remove robot_a")
    assert (np.nan_to_num(twin.states[:, :, -1] - factual.states[:, :, -1]) != 0).any()
    np.testing.assert_allclose(answer.counterfactual.states, twin.states, atol=1e-9)
    links = {(e.source[:-2], e.target.split("_")[0]) for chain in answer.chains for e in chain}
    assert {("robot", "plate"), ("plate", "lamp"), ("lamp", "bell")} <= links


def test_an_idle_intervention_gives_back_a_noisy_record_exactly(rules):
    noisy = hall(5, 2, noise=0.05)
    answer = hcrl.whatif(rules, noisy, "robot_a.x+=0@3")
    np.testing.assert_array_equal(answer.counterfactual.states, noisy.states)


def test_a_cut_edge_a_held_value_and_a_disabled_rule_stop_what_follows(rules):
    test = hall(20, 1)
    for do in (
        ["cut lamp_a->bell", "cut lamp_b->bell"],
        ["lamp_a.on=0@0:", "lamp_b.on=0@0:"],
        [f"disable {each.name}" for each in rules.formulas() if each.kind == "bell"],
    ):
        found = hcrl.whatif(rules, test, do).counterfactual
        assert not column(found, "on")[:, :, -1].any()
        np.testing.assert_array_equal(found.states[:, :, :4], test.states[:, :, :4])
    with pytest.raises(InputError, match="whole"):
        hcrl.whatif(rules, test, "bell.on=0.5")


def test_the_graph_has_the_wires_and_no_other_edge_into_a_lamp(rules):
    test = hall(20, 1)
    names, seen = test.entities[0].tolist(), 0
    for first, relations in zip(test.states[:, 0], hcrl.graph(rules, test).episodes, strict=True):
        for each in (each for each in relations if each.effect.startswith(("lamp", "bell"))):
            assert first[names.index(each.cause), 5] == first[names.index(each.effect), 6]
            seen += 1
    assert seen > 20


def test_a_stored_run_answers_alike_and_every_command_takes_it(rules, folder, capsys):
    assert hcrl.restore(folder / "run").equations == rules.equations
    run, table = str(folder / "run"), str(folder / "test.csv")
    to_table(hall(6, 1)).to_csv(table, index=False)
    assert main(["whatif", run, table, "--do", "remove robot_a", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["episodes"]) == 6
    assert main(["evaluate", run, table, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["observation_mse"][0] < 1e-6
    assert main(["report", run]) == 0
    assert "source.tag == wire" in (folder / "run/report.html").read_text()


def test_without_rules_an_edit_changes_nothing_else(rules):
    found = hcrl.whatif(rules.without_rules(), hall(2, 1), "plate_a.x+=1").counterfactual
    np.testing.assert_array_equal(column(found, "on"), column(hall(2, 1), "on"))


def test_a_formula_is_found_with_its_coefficients():
    [velocity] = [each for each in fit(magnet(20, 0)).formulas() if each.name == "velocity"]
    assert (
        velocity.text == "velocity += -0.03 * velocity + 0.2 * charge / mass * sideways(velocity)"
    )


def test_a_stopped_fit_goes_on_from_the_seeds_that_it_had(tmp_path, monkeypatch):
    induce, calls = fitting.induce, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return induce(*arguments)

    monkeypatch.setattr(fitting, "induce", interrupted)
    options = {"seeds": 2, "settings": {"model": "rules"}, "progress": False}
    with pytest.raises(KeyboardInterrupt):
        hcrl.fit_dynamics(magnet(20, 0), out=tmp_path, **options)
    resumed = hcrl.fit_dynamics(magnet(20, 0), out=tmp_path, **options)
    assert len(calls) == 3
    assert resumed.equations == hcrl.fit_dynamics(magnet(20, 0), **options).equations


def test_settings_of_other_models_are_refused():
    with pytest.raises(InputError, match="learning_rate"):
        fit(magnet(20, 0), learning_rate=0.1)


@pytest.mark.slow
def test_flows_that_cancel_are_told_apart_without_kinds_or_space():
    run, factual, twin = fit(line(100, 0)), line(20, 1), line(20, 1, jam=2)
    answer = hcrl.whatif(run, factual, "3.room=0")
    assert (column(twin, "parts") != column(factual, "parts")).any()
    np.testing.assert_array_equal(answer.counterfactual.states, twin.states)


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.3, 0.8])
def test_what_happens_by_chance_stops_when_its_cause_is_removed(chance):
    run, test = fit(outbreak(200, 0, chance=chance)), outbreak(20, 1, chance=chance)
    [rule] = [rule for each in run.equations[0] for rule in each.rules if rule.arity == 2]
    assert rule.chance == pytest.approx(chance, abs=0.07)
    assert column(test, "state")[:, -1, 1:].any()
    assert not column(hcrl.whatif(run, test, "remove entity_0").counterfactual, "state")[
        :, :, 1:
    ].any()
    still = hcrl.whatif(run, test, "entity_1.vx=0").counterfactual
    assert np.ptp(column(still, "x")[:, :, 1], axis=1).max() < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"noise": 0.01}, {"rates": False}])
def test_noise_or_missing_rates_leave_the_chain_intact(options):
    run, factual = fit(hall(100, 0, **options)), hall(30, 1, **options)
    found = hcrl.whatif(run, factual, "remove robot_a").counterfactual
    twin = hall(30, 1, without="robot_a", **options)
    is_changed = (column(twin, "on") != column(factual, "on"))[:, :, 2:]
    assert (column(found, "on") == column(twin, "on"))[:, :, 2:][is_changed].mean() > 0.9


@pytest.mark.slow
def test_the_workshop_is_answered_on_unseen_combinations():
    world = hcrl.generate("workshop", seed=10, episodes=100, test_episodes=60)
    run = hcrl.fit_dynamics(replace(world.train, graphs=None), seeds=1, progress=False)
    data, questions = world.split("combinations")
    scores = hcrl.evaluate(run, data, questions=questions)
    assert scores["cf_accuracy"][0] >= 0.9 and scores["edge_f1"][0] >= 0.95
    assert {each.layer for each in run.formulas()} == {"physical", "functional", "event", "rule"}
    assert any(each.kind is None for each in run.formulas())


def test_a_held_value_reaches_what_reads_it_in_the_same_step(rules):
    for level in (0, 1):
        do = [f"plate_{name}.on={level}@0:" for name in "ab"]
        found = hcrl.whatif(rules, hall(5, 1), do).counterfactual
        assert (column(found, "on")[:, 1:, 4:6] == level).all()


def simulated(step, first, features, episodes=20, steps=12, **options):
    """Episodes from `first(rng)` [entity, feature] and `step(state, number, rng)`."""
    found = []
    for episode in range(episodes):
        rng = np.random.default_rng(episode)
        states = [np.array(first(rng), float)]
        for number in range(steps - 1):
            states.append(np.array(step(states[-1], number, rng), float))
        found.append(states)
    return hcrl.Trajectories(np.array(found), features, **options)


def test_a_random_demand_stays_what_it_was_when_the_orders_change():
    rng = np.random.default_rng(0)
    orders, demand = rng.integers(0, 6, (2, 30, 12, 1, 1)) // [[[[[1]]]], [[[[3]]]]]

    def shop(orders):
        stock = 10 + np.cumsum(orders - demand, 1) - (orders - demand)
        return hcrl.Trajectories(stock, ["stock"], ["shop"], actions=orders, action_names=["order"])

    run = fit(shop(orders), compose=False)
    found = hcrl.whatif(run, shop(orders), "shop.order=0").counterfactual
    np.testing.assert_array_equal(found.states, shop(0 * orders).states)
    with pytest.raises(InputError, match="fraction"):
        hcrl.whatif(run, shop(orders), "shop.order=0.5")


def test_a_count_may_follow_a_product_and_fall_below_what_was_seen():
    data = simulated(
        lambda state, *_: np.add(state, [state[0, 1] * state[0, 2], 0, 0]),
        lambda rng: [[0, rng.integers(2, 20), rng.integers(1, 9)]],
        ["cash", "price", "sold"],
    )
    found = hcrl.whatif(fit(data), data, "entity_0.price=-3").counterfactual
    np.testing.assert_array_equal(column(found, "cash")[:, -1], -33 * column(data, "sold")[:, 0])


def test_what_no_rule_explains_is_named_with_every_answer():
    data = simulated(
        lambda state, _, rng: [[state[0, 0] + 1, state[0, 1] + rng.choice([-1, 0, 1])]],
        lambda rng: [[rng.integers(5), 20]],
        ["clock", "luck"],
    )
    [warning] = hcrl.whatif(fit(data, compose=False), data, "entity_0.clock=0").warnings
    assert "changes of luck." in warning


def test_a_switch_is_the_cause_of_the_power_that_it_sets_in_the_same_step():
    def step(state, _, rng):
        is_on = rng.random() < 0.4
        return [[is_on, 2.5 * is_on]]

    data = simulated(step, lambda rng: [[0, 0]], ["on", "power"])
    found = hcrl.whatif(fit(data, compose=False), data, "entity_0.on=0@0:").counterfactual
    np.testing.assert_allclose(column(found, "power"), 0, atol=1e-6)


def test_an_entity_does_not_act_while_it_is_away_and_comes_back_as_it_was_made():
    def shift(skill):
        states = np.full((len(skill), 12, 2, 2), np.nan)
        is_in = (np.arange(12) < 3) | (np.arange(12) > 7)
        states[:, is_in, 0, 1] = skill[:, None]
        states[:, :, 1, 0] = skill[:, None] * (np.cumsum(is_in) - is_in)
        return hcrl.Trajectories(states, ["made", "skill"], ["worker", "mill"], ["worker", "mill"])

    skill = np.random.default_rng(0).integers(1, 5, 20)
    found = hcrl.whatif(fit(shift(skill)), shift(skill), "worker.skill+=2").counterfactual
    np.testing.assert_array_equal(found.states, shift(skill + 2).states)


def test_evolving_on_some_kinds_keeps_the_rules_of_the_others(rules):
    states = hall(12, 3).states.copy()
    states[:, :, -1] = np.nan
    evolved = hcrl.evolve(rules, replace(hall(12, 3), states=states), progress=False)
    test = hall(10, 1)
    np.testing.assert_allclose(hcrl.predict(evolved, test, 1).mean.states, test.states, atol=1e-9)
