import networkx as nx
import numpy as np
import pytest

from hcrl.dcnet.evolution.performance import WINDOW, PerformanceGraph, independence, notears


@pytest.mark.parametrize("seed", range(2))
def test_notears_recovers_a_linear_model(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.choice([0, 0, 1.2, -0.9], (5, 5)), 1)
    order = rng.permutation(5)
    weights = weights[order][:, order]
    data = rng.normal(size=(2000, 5)) @ np.linalg.inv(np.eye(5) - weights)
    found = notears(data, ~np.eye(5, dtype=bool), sparsity=0.02, threshold=0.3)
    np.testing.assert_allclose(found, weights, atol=0.15)


def test_notears_keeps_to_what_is_allowed_and_leaves_no_cycle():
    data = np.random.default_rng(0).normal(size=(300, 1)) + np.eye(300, 3)
    allowed = np.roll(np.eye(3, dtype=bool), 1, 1)
    found = notears(data, allowed)
    assert not found[~allowed].any()
    assert np.count_nonzero(found) == 2 and nx.is_directed_acyclic_graph(nx.DiGraph(found))


def test_the_kernel_test_sees_dependence_without_correlation_and_through_a_common_cause():
    rng, values = np.random.default_rng(0), []
    for _ in range(30):
        cause, *noise = rng.normal(size=(3, 100))
        first, second, none = cause + 0.4 * noise[0], cause**2 + 0.4 * noise[1], np.zeros((100, 0))
        values.append(
            [
                independence(first, second, none),
                independence(first, second + 2 * noise[0], cause[:, None]),
                independence(first, second, cause[:, None]),
                independence(*noise, none),
            ]
        )
    rejected = (np.array(values) < 0.01).mean(0)
    assert (rejected[:2] > 0.95).all() and (rejected[2:] <= 0.1).all()


def trials(count):
    """`bounce` arrives in trial 30, and `idle` has no effect. Now and then one is switched off."""
    rng = np.random.default_rng(0)
    for index in range(count):
        on = {"friction": 1.0, "idle": 1.0} | ({"bounce": 1.0} if index >= 30 else {})
        if index % 3 == 2 and index < 70:
            del on[rng.choice(list(on))]
        walls = 0.6 + 0.25 * on.get("bounce", 0) + 0.05 * on.get("friction", 0)
        scores = {"walls": walls, "open": 0.8 + 0.1 * on.get("friction", 0)}
        yield on | {"time": index / 50} | {k: v + rng.normal(0, 5e-4) for k, v in scores.items()}


def test_the_graph_finds_each_effect_and_keeps_it_once_the_window_has_moved_on():
    graph = PerformanceGraph(["walls", "open"], 0.004)
    for index, record in enumerate(trials(190), 1):
        graph = graph.observe(record)
        if index in (70, 190):
            assert graph.effects("bounce") == pytest.approx({"walls": 0.25}, abs=0.01)
            assert graph.effects("friction") == pytest.approx(
                {"walls": 0.05, "open": 0.1}, abs=0.01
            )
            assert graph.effects("idle") == graph.effects("time") == {}
    assert len(graph.records) == WINDOW


def test_without_a_change_point_no_edge_is_looked_for():
    graph, rng = PerformanceGraph(["task"], 0.004), np.random.default_rng(0)
    for lever in rng.random(40):
        graph = graph.observe({"lever": lever, "task": 0.9 + 0.002 * lever})
    assert graph.edges == []
