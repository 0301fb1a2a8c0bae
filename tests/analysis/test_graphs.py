import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import hcrl
from hcrl import Results, render_report
from hcrl.data.preparing import strided
from hcrl.structural.discovery import gain
from hcrl.structural.graphs import Graph, _disagreements
from hcrl.structural.variables import Padding, of_columns, readings


def graph_of(names, edges, **fields):
    gains = np.zeros((3, len(names), len(names)))
    for cause, effect, seeds in edges:
        gains[:seeds, names.index(cause), names.index(effect)] = 0.5
    return Graph(tuple(names), gains, 0.04, **fields)


def test_a_table_gives_its_graph_with_parents_that_act_only_together(simulate):
    found = hcrl.graph(simulate()[0], settings={"steps": 400})
    assert found.edges == [("x", "x"), ("x", "z"), ("y", "y"), ("y", "z")]
    assert (found.confidence == found.adjacency).all()


def test_the_gain_is_the_gaussian_mutual_information():
    noise, cause = np.random.default_rng(0).normal(size=(2, 50_000, 1))
    expected = np.log(1.35 / 0.35) / 2
    assert gain(noise / 2, noise / 2 + cause, 0.1) == pytest.approx(expected, abs=0.01)
    assert gain(noise[:40], noise[:40] + 0.3 * cause[:40], 0.1) == 0


def test_padding_puts_each_latent_in_its_block():
    latents = np.random.default_rng(0).normal(size=(1, 50, 4)) * [1, 2, 3, 4]
    padded = Padding.of(latents, np.array([[1, -1, 0, 1]]), 3).pad(latents)[0]
    standard = (latents[0] - latents[0].mean(0)) / latents[0].std(0)
    assert np.allclose(padded[:, [0, 1, 1], [0, 0, 1]], standard[:, [2, 0, 3]], atol=1e-6)
    assert not padded[:, 2].any() and not padded[:, 0, 1].any()


def test_targets_go_to_columns_by_name_or_else_in_order(simulate):
    data = simulate(300)[0]
    odd = replace(data, target_names=["Z", "valve", "x"], actions=data.targets[:, :1])
    variables = of_columns(odd)
    assert (variables.flags[0] == data.targets[:, ::-1] * [1, 0, 1]).all()
    assert "valve" in variables.warnings[0] and "action(s) a0" in variables.warnings[1]
    variables = of_columns(hcrl.Sequences(data.observations, data.targets))
    assert (variables.flags[0] == data.targets).all() and not variables.warnings


def test_a_small_step_of_a_smooth_system_is_an_edge():
    rows = [(0.0, 0.0)]
    for noise in np.random.default_rng(0).normal(size=6000):
        place, speed = rows[-1]
        rows.append((place + 0.03 * speed, 0.97 * speed - 0.03 * place + noise))
    assert ("x1", "x0") in hcrl.graph(np.array(rows), settings={"steps": 600}).edges


def test_a_slow_sensor_does_not_make_what_it_drives_seem_to_act_on_each_other():
    rng, values = np.random.default_rng(0), np.zeros((8000, 3))
    for t, noise in enumerate(rng.normal(size=(len(values) - 1, 3)), 1):
        values[t] = values[t - 1, 0] * np.array([0.9, 1, 1]) + noise / 2
    values[:, 0] = np.repeat(values[::5, 0], 5)
    data = hcrl.Sequences(values, observation_names=["slow", "a", "b"], held=["slow"])
    found = hcrl.graph(data, settings={"steps": 400})
    assert found.edges == [("slow", "a"), ("slow", "b")]
    [warning] = found.warnings
    assert "--stride 5" in warning
    assert (readings(strided(data, 5))[1] == 1).all()


def test_a_stride_is_advised_for_a_drift_but_not_for_events_or_constants():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    columns = np.column_stack([np.sin(rows / 1000), rng.random(3000) < 0.02, rows // 1000])
    data = hcrl.Sequences(columns, episodes=rows // 1000)
    [warning] = of_columns(data).warnings
    assert ": x0 hardly change" in warning


def test_a_coarse_edge_must_stand_where_a_fine_one_does():
    fine = graph_of("abc", [("a", "b", 3), ("b", "c", 3), ("c", "a", 1)])
    agreeing = graph_of(["a+b", "c"], [("a+b", "a+b", 3), ("a+b", "c", 2)])
    assert not list(_disagreements(fine, agreeing, (0, 0, 1)))
    other = graph_of(["a+b", "c"], [("a+b", "a+b", 3), ("c", "c", 3)])
    extra, missing = _disagreements(fine, other, (0, 0, 1))
    assert "within a+b -> c," in extra and "before has c -> c," in missing


def test_exports_hold_the_same_edges_and_keep_names_as_text(sensor_run):
    name = '<b>"];\\N'
    found = graph_of([name, "b"], [(name, "b", 2), ("b", "b", 3)], level=2)
    network = found.to_networkx()
    assert list(network.edges(data="confidence")) == [(name, "b", 2 / 3), ("b", "b", 1)]
    assert nx.number_of_selfloops(network) == 1
    assert json.loads(json.dumps(found.summary()))["edges"] == [[name, "b"], ["b", "b"]]
    assert '0 [label="<b>\\"];\\\\N"];' in found.to_dot()
    assert '0 -> 1 [label="67%", style=dashed];' in found.to_dot()
    page = render_report(sensor_run, Results(graph=found.summary()))
    assert page.count('class="edge') == 2 and '<b>"' not in page and "&lt;b&gt;" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((300, 8, 8, 3), "u1"),), "not a table"),
        ((np.ones((50, 2)),), "at least 200"),
        ((np.ones((300, 2)), np.ones((300, 2))), "go with a run"),
    ],
)
def test_what_has_no_graph_is_refused(arguments, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.graph(*arguments)
