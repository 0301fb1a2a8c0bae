import json
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy import signal

import hcrl
from hcrl import Results, render_report
from hcrl.structural.graph import Graph, Link
from hcrl.structural.graphs import _disagreements
from hcrl.structural.series import of_columns
from hcrl.structural.variables import Padding
from tests.structural.plant import LINKS, sequences

ROWS = 1500


def noise(seed, columns=4, rows=ROWS):
    return np.random.default_rng(seed).normal(size=(columns, rows))


def later(x, steps):
    return np.r_[np.zeros(steps), x[:-steps]]


def lagging(x, pole):
    return signal.lfilter([1], [1, -pole], x)


def table(actions=(), **columns):
    sensors = {name: x for name, x in columns.items() if name not in actions}
    return hcrl.Sequences(
        np.column_stack(list(sensors.values())),
        observation_names=list(sensors),
        actions=np.column_stack([columns[name] for name in actions]) if actions else None,
        action_names=list(actions),
    )


def links(found):
    return {link[:3] for link in found.links if link.cause != link.effect}


def graph_of(names, edges, **fields):
    own = tuple(Link(cause, effect, 1, 1, 0.5, sure) for cause, effect, sure in edges)
    return Graph(tuple(names), own, np.zeros((1, len(names), len(names))), **fields)


def test_a_plant_gives_its_links_with_their_lags_and_signs():
    found = hcrl.graph(sequences())
    assert {link[:4] for link in found.links if link.cause != link.effect} == LINKS
    assert found.actions == ("valve", "heater") and not found.unsettled


def test_parents_may_act_only_together(simulate):
    found = hcrl.graph(simulate()[0])
    assert found.edges == [("x", "x"), ("x", "z"), ("y", "y"), ("y", "z")]


def test_the_strength_is_the_gaussian_mutual_information():
    a, e = noise(0, 2, 8000)
    [link] = hcrl.graph(table(a=a, b=later(a, 1) + e / 2)).links
    assert link.strength == pytest.approx(np.log(1.25 / 0.25) / 2, abs=0.03)


def test_a_long_delay_is_found_to_the_step():
    a, e, *_ = noise(1)
    u = np.repeat(a, 20)[:ROWS]
    found = hcrl.graph(table(["u"], u=u, y=lagging(later(u, 45) + e / 2, 0.8)))
    assert links(found) == {("u", "y", 45)}


def test_rare_events_act_like_any_cause():
    draws = np.random.default_rng(0).random((2, 4000))
    fault = 1.0 * (draws[0] < 0.02)
    alarm = 1.0 * (draws[1] < 0.01 + 0.8 * later(fault, 2))
    assert links(hcrl.graph(table(fault=fault, alarm=alarm))) == {("fault", "alarm", 2)}


def test_a_filtered_response_to_a_sweep_is_a_link():
    time = np.arange(1000)
    u = np.sin(time**2 / 5000) * np.hanning(1000)
    y = signal.lfilter(*signal.butter(6, 0.1), u)
    assert ("u", "y") in hcrl.graph(table(["u"], u=u, y=y)).edges


def test_copies_and_sums_hide_no_edge():
    a, e, f, _ = noise(2)
    b = later(a, 1) + e
    found = hcrl.graph(table(a=a, b=b, c=later(b, 1) + f, a_f=1.8 * a + 32))
    assert links(found) == {("a", "b", 1), ("a_f", "b", 1), ("b", "c", 1)}
    assert found.ambiguous == (("a", "a_f"),)
    found = hcrl.graph(table(a=a, b=b, c=later(b, 1) + f, total=a + b))
    assert links(found) == {("a", "b", 1), ("b", "c", 1)}
    assert found.derived["total"] == pytest.approx({"a": 1, "b": 1})


NO_LINKS = {
    "memory": lambda e, t: lagging(e, 0.8),
    "walks": lambda e, t: e.cumsum(1),
    "trends": lambda e, t: lagging(e, 0.5) + t * e[:, :1] / 50,
    "cycles": lambda e, t: lagging(e, 0.6) + 4 * np.sin(t / 7 + 3 * e[:, :1]),
    "events": lambda e, t: 1.0 * (e > 2),
    "warming up": lambda e, t: 0.3 * e + 10 * e[:, :1] * np.exp(-t / 75),
    "a shift": lambda e, t: lagging(e, 0.5) + 4 * e[:, :1] * (t > 350),
    "slow cycles": lambda e, t: lagging(e, 0.3) + 3 * np.sin(t / 56 + 3 * e[:, :1]),
    "sawteeth": lambda e, t: e + 4 * e[:, :1] * (t % 50) / 50,
    "integrated walks": lambda e, t: e.cumsum(1).cumsum(1),
}


@pytest.mark.parametrize(
    "count", [1, pytest.param(20, marks=pytest.mark.slow)], ids=["a few", "many"]
)
def test_at_most_one_in_twenty_unlinked_tables_gets_an_edge(count):
    tables = (
        make(noise(seed, rows=600), np.arange(600)).T
        for make in NO_LINKS.values()
        for seed in range(count)
    )
    assert sum(bool(links(hcrl.graph(each))) for each in tables) <= count * len(NO_LINKS) // 20


def test_a_direction_within_a_step_is_settled_only_if_the_data_can():
    a, e, f, g = noise(3)
    data = table(a=a, b=a + e)
    assert hcrl.graph(data).unsettled == [("a", "b")]
    assert links(hcrl.graph(data, require="b->a")) == {("b", "a", 0)}
    assert links(hcrl.graph(data, forbid=[("b", "a")])) == {("a", "b", 0)}
    found = hcrl.graph(table(b=a**2 + e / 2, a=a))
    assert links(found) == {("a", "b", 0)} and not found.unsettled
    found = hcrl.graph(table(a=lagging(g + e, 0.8), b=lagging(g + f, 0.6)))
    assert not links(found) and [set(pair) for pair in found.confounded] == [{"a", "b"}]


def test_a_real_heater_acts_on_its_sensor_and_a_constant_on_nothing():
    path = Path(__file__).parents[2] / "examples/two_heaters/step_test.txt"
    edges = hcrl.graph(hcrl.load(path, actions="Heater 1 (%),Heater 2 (%)")).edges
    assert all((f"Heater {i} (%)", f"Temperature {i} (degC)") in edges for i in (1, 2))
    assert not any("Set Point" in name for edge in edges for name in edge)


def test_padding_puts_each_latent_in_its_block():
    latents = np.random.default_rng(0).normal(size=(1, 50, 4)) * [1, 2, 3, 4]
    padded = Padding.of(latents, np.array([[1, -1, 0, 1]]), 3).pad(latents)[0]
    standard = (latents[0] - latents[0].mean(0)) / latents[0].std(0)
    assert np.allclose(padded[:, [0, 1, 1], [0, 0, 1]], standard[:, [2, 0, 3]], atol=1e-6)
    assert not padded[:, 2].any() and not padded[:, 0, 1].any()


def test_targets_go_to_columns_by_name_or_else_in_order(simulate):
    data = simulate(300)[0]
    series = of_columns(replace(data, target_names=["Z", "valve", "x"]))
    assert (series.flags == data.targets[:, ::-1] * [1, 0, 1]).all()
    assert "valve" in series.warnings[0]
    series = of_columns(hcrl.Sequences(data.observations, data.targets))
    assert (series.flags == data.targets).all() and not series.warnings


def test_a_small_step_of_a_smooth_system_is_an_edge():
    rows = [(0.0, 0.0)]
    for noise in np.random.default_rng(0).normal(size=6000):
        place, speed = rows[-1]
        rows.append((place + 0.03 * speed, 0.97 * speed - 0.03 * place + noise))
    assert ("x1", "x0") in hcrl.graph(np.array(rows)).edges


def test_a_slow_sensor_does_not_make_what_it_drives_seem_to_act_on_each_other():
    rng, values = np.random.default_rng(0), np.zeros((8000, 3))
    for t, noise in enumerate(rng.normal(size=(len(values) - 1, 3)), 1):
        values[t] = values[t - 1, 0] * np.array([0.9, 1, 1]) + noise / 2
    values[:, 0] = np.repeat(values[::5, 0], 5)
    data = hcrl.Sequences(values, observation_names=["slow", "a", "b"], held=["slow"])
    found = hcrl.graph(data)
    assert {link[:2] for link in links(found)} == {("slow", "a"), ("slow", "b")}
    [warning] = found.warnings
    assert "--stride 5" in warning


def test_a_coarse_edge_must_stand_where_a_fine_one_does():
    fine = graph_of("abc", [("a", "b", 1), ("b", "c", 1)])
    agreeing = graph_of(["a+b", "c"], [("a+b", "a+b", 1), ("a+b", "c", 1)])
    assert not list(_disagreements(fine, agreeing, (0, 0, 1)))
    other = graph_of(["a+b", "c"], [("a+b", "a+b", 1), ("c", "c", 1)])
    extra, missing = _disagreements(fine, other, (0, 0, 1))
    assert "within a+b -> c," in extra and "before has c -> c," in missing


def test_exports_hold_the_same_edges_and_keep_names_as_text(sensor_run):
    name = '<b>"];\\N'
    found = graph_of([name, "b"], [(name, "b", 2 / 3), ("b", "b", 1)], level=2)
    network = found.to_networkx()
    assert list(network.edges(data="confidence")) == [(name, "b", 2 / 3), ("b", "b", 1)]
    assert nx.number_of_selfloops(network) == 1
    assert json.loads(json.dumps(found.summary()))["edges"] == [[name, "b"], ["b", "b"]]
    assert '0 [label="<b>\\"];\\\\N"];' in found.to_dot()
    assert '0 -> 1 [label="1", style=dashed];' in found.to_dot()
    page = render_report(sensor_run, Results(graph=found.summary()))
    assert page.count('class="edge') == 2 and '<b>"' not in page and "&lt;b&gt;" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((300, 8, 8, 3), "u1"),), "not a table"),
        ((np.ones((50, 2)),), "at least 60"),
        ((np.ones((300, 2)), np.ones((300, 2))), "go with a run"),
    ],
)
def test_what_has_no_graph_is_refused(arguments, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.graph(*arguments)


@pytest.mark.parametrize("actions", [["aim", "u"], ["aim"]])
def test_a_controller_is_not_taken_for_the_plant(actions):
    (aims, e), (y, u), total = noise(4, 2, 800), np.zeros((2, 800)), 0
    aim = np.repeat(aims, 60)[:800]
    for t in range(1, 800):
        y[t] = 0.9 * y[t - 1] + 0.3 * u[t - 1] + 0.05 * e[t]
        total += 0.05 * (aim[t] - y[t])
        u[t] = 0.6 * (aim[t] - y[t]) + total
    found = hcrl.graph(table(actions, aim=aim, u=u, y=y))
    assert {link for link in links(found) if link[1] == "y"} == {("u", "y", 1)}


def test_of_two_constants_of_a_recording_only_the_cause_has_a_link():
    (room, label, other, _), e = noise(5, rows=20).repeat(60, 1), noise(6, 1, 1200)[0]
    y = lagging((0.2 * room + 0.05 * other + 0.05 * e).reshape(20, 60), 0.8).ravel()
    data = replace(table(room=room, label=label, y=y), episodes=np.arange(1200) // 60)
    assert links(hcrl.graph(data)) == {("room", "y", 0)}
