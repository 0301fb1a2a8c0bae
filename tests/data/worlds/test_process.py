from functools import cache

import numpy as np
import pytest

from hcrl.data.worlds import generate
from hcrl.data.worlds.graphs import random_graph
from hcrl.data.worlds.process import rollout


@cache
def benchmark(**settings):
    return generate("sensors", **{"frames": 20_000, "test_frames": 5000, "triplets": 2} | settings)


def unsquash(factors):
    return 2 * np.arctanh(factors / (7 * np.pi / 8))


def residual_deviation(inputs, output):
    """Of a regression on every monomial of degree 4 or less in pairs of inputs."""
    columns = [np.ones(len(output))]
    for i, x in enumerate(inputs.T / 2):
        columns += [x**a for a in range(1, 5)]
        for y in inputs.T[:i] / 2:
            columns += [x**a * y**b for a in range(1, 4) for b in range(1, 5 - a)]
    design = np.stack(columns, 1)
    weights = np.linalg.solve(design.T @ design, design.T @ output)
    return np.sqrt(((output - design @ weights) ** 2).sum() / (len(output) - len(columns)))


def transitions(data, child, intervened):
    rows = data.targets[1:, child] == intervened
    return data.factors[:-1][rows], unsquash(data.factors[1:, child][rows])


def regressed_parents(before, after):
    full = residual_deviation(before, after)
    return [residual_deviation(np.delete(before, i, 1), after) > 1.02 * full for i in range(6)]


@pytest.mark.parametrize("seed", [0, 1])
def test_regression_finds_the_graph_and_the_noise(seed):
    world = benchmark(seed=seed)
    for child in range(6):
        before, after = transitions(world.levels[1], child, intervened=False)
        assert regressed_parents(before, after) == list(world.graph[:, child])
        assert 0.29 < residual_deviation(before, after) < 0.45
        assert abs(after.mean()) < 0.4
        assert 0.75 < after.std() < 1.3


def test_perfect_interventions_forget_the_past():
    for child in range(6):
        before, after = transitions(benchmark(seed=0).levels[0], child, intervened=True)
        assert not any(regressed_parents(before, after))
        assert (after.mean(), after.std()) == pytest.approx((0, 0.75), abs=0.03)


def test_soft_interventions_keep_the_parents_and_change_the_mechanism():
    world = benchmark(interventions="soft")
    for child in range(6):
        before, after = transitions(world.levels[0], child, intervened=True)
        assert regressed_parents(before, after) == list(world.graph[:, child])
        assert 0.72 < residual_deviation(before, after) < 0.87  # noise plus the fit's own error
    state, off, zero = np.linspace(-1, 1, 6), np.zeros(6, bool), np.zeros(6)
    soft, perfect = world.system.process, benchmark(seed=0).system.process
    assert np.array_equal(soft.step(state, off, zero), perfect.step(state, off, zero))
    assert (soft.step(state, off, zero) != soft.step(state, ~off, zero)).all()


def test_a_variable_without_parents_is_noise():
    data = benchmark(graph="0>1").levels[1]
    _, after = transitions(data, 0, intervened=False)
    assert (after.mean(), after.std()) == pytest.approx((0, 0.3), abs=0.01)


def test_rollout_is_repeated_steps_across_chunks():
    rng, process = np.random.default_rng(0), benchmark(seed=0).system.process
    targets, noise = rng.random((1030, 6)) < 0.2, rng.standard_normal((1030, 6), np.float32)
    states = rollout(process, targets, noise, np.full_like(noise, np.nan))
    for row in (1, 1024, 1025, 1029):
        expected = process.step(states[row - 1], targets[row], noise[row])
        np.testing.assert_allclose(states[row], expected, atol=1e-5)


def test_random_graphs_match_redrawing_until_there_is_a_parent():
    rng = np.random.default_rng(0)
    graphs = np.array([random_graph(rng, 4, 0.25) for _ in range(4000)])
    assert graphs.any(1).all()
    np.testing.assert_allclose(graphs.mean(0), 0.25 / (1 - 0.75**4), atol=0.03)
    assert (random_graph(rng, 4, 0.0).sum(0) == 1).all()
    assert random_graph(rng, 4, 1.0).all()


def test_uniform_policy_picks_one_group_or_none():
    for data, groups in zip(benchmark(seed=0).levels, (2, 6), strict=True):
        patterns, counts = np.unique(data.targets, axis=0, return_counts=True)
        expected = np.eye(groups + 1, groups).repeat(6 // groups, 1)[::-1]
        assert np.array_equal(patterns, expected)
        np.testing.assert_allclose(counts / counts.sum(), 1 / (groups + 1), atol=0.01)
        assert not data.targets[0].any()


def test_independent_policy_picks_each_group_alone():
    coarse, fine = benchmark(policy="independent", levels="interleaved;single").levels
    assert np.array_equal(coarse.targets, np.tile(coarse.targets[:, :2], 3))
    np.testing.assert_allclose(fine.targets.mean(0), 0.15, atol=0.01)
    np.testing.assert_allclose(np.corrcoef(fine.targets.T), np.eye(6), atol=0.03)


@pytest.mark.parametrize("share", [0.2, 0.99])
def test_false_positives_change_only_the_last_levels_labels(share):
    clean, noisy = benchmark(seed=0).levels, benchmark(false_positives=share).levels
    assert np.array_equal(clean[0].targets, noisy[0].targets)
    assert np.array_equal(clean[1].observations, noisy[1].observations)
    added = noisy[1].targets.astype(int) - clean[1].targets
    assert added.min() == 0
    assert added.sum(1).max() == 1
    assert added.sum(1).mean() == pytest.approx(share, abs=1e-3)
    np.testing.assert_allclose(added.mean(0), share / 6, atol=0.01)


def test_test_set_is_independent_standard_normal():
    u = unsquash(benchmark(seed=0).test.factors)
    np.testing.assert_allclose(np.cov(np.hstack([u[1:], u[:-1]]).T), np.eye(12), atol=0.07)


def test_seeds_separate_the_system_from_its_samples():
    base, short, resampled = benchmark(seed=0), benchmark(frames=50), benchmark(sample_seed=1)
    assert np.array_equal(short.levels[1].observations, base.levels[1].observations[:50])
    assert np.array_equal(resampled.graph, base.graph)
    assert np.array_equal(resampled.system.observer.scales, base.system.observer.scales)
    assert not np.array_equal(resampled.levels[0].factors, base.levels[0].factors)
    assert not np.array_equal(benchmark(seed=1).graph, base.graph)
