"""Each baseline on a toy problem that suits it, against the known answer."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import softmax

from hcrl.baselines.dynamics import METHODS, citris, cophy, dags, ltn, network, rssm
from hcrl.baselines.dynamics.method import Row, View
from hcrl.baselines.dynamics.training import Budget, Trial, train_trials
from hcrl.baselines.dynamics.views import squash

ROWS = 2000
# 2 causes 0, and 0 causes 1, so the order of the columns gives nothing away.
GRAPH = np.array([[0, -0.9, 0], [0, 0, 0], [1.1, 0, 0]])
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def toy(change, pairs=None, causes=None, driven=None, past=None, evidence=None):
    """Rows whose first source is the target itself."""
    pairs = np.zeros((ROWS, 2, 1)) if pairs is None else pairs
    is_own = np.tile(np.arange(pairs.shape[1]) == 0, (ROWS, 1))
    basis = np.ones((*is_own.shape, 1, change.shape[1]))
    driven = np.zeros(ROWS, bool) if driven is None else driven
    view = View(pairs, basis, is_own, ~is_own, driven, past, evidence)
    seen = np.repeat(change[:, None], pairs.shape[1], 1)
    causes = np.zeros_like(is_own) if causes is None else causes & ~is_own
    rows = Row(view, seen, change, np.zeros(change.shape, bool), 0 * change, causes, np.ones(ROWS))
    return jax.tree.map(lambda x: x if x.dtype == bool else x.astype("f4"), rows)


def fit(name, rows, weight, steps=400):
    budget = Budget(steps, batch_size=32, units=12)
    [(params, has_diverged)] = train_trials(METHODS[name], rows, [Trial(0, 0.03, weight)], budget)
    assert not has_diverged
    return params


def predicted(name, params, rows, more=lambda code, view: None):
    """The change and the edges of each row, and whatever `more` reads off its code."""

    def one(view):
        code = METHODS[name].encode(params, view)
        edges = code.logits > 0
        return METHODS[name].change(params, code, view, edges), edges, more(code, view)

    return jax.device_get(jax.jit(jax.vmap(one))(rows.view))


def test_the_interaction_network_sums_the_springs_that_are_stretched(rng):
    stretch = rng.uniform(-1, 1, (ROWS, 3, 1)) * [[0], [1], [1]]
    rows = toy(np.maximum(stretch, 0).sum(1), stretch, stretch[..., 0] > 0)
    change, edges, _ = predicted("interaction-network", fit("interaction-network", rows, 0), rows)
    assert np.abs(change - rows.change).mean() < 0.03
    assert (edges == rows.causes).mean() > 0.99


@pytest.mark.parametrize(
    ("name", "weight"), [("notears", 0.01), slow("dag-gnn", 1), slow("causalvae", 1)]
)
def test_the_graph_of_linear_equations_is_recovered(rng, name, weight):
    rows = toy(rng.normal(size=(ROWS, 3)) @ np.linalg.inv(np.eye(3) - GRAPH))
    params = fit(name, rows, weight, steps=1000)
    graph = np.asarray(dags.adjacency(params["graph"]))
    assert np.array_equal(np.sign(graph) * (np.abs(graph) > 0.3), np.sign(GRAPH))
    if name != "dag-gnn":  # Its factorised posterior shrinks the weights, here by up to a half.
        assert np.abs(graph - GRAPH).max() < 0.25
    assert METHODS[name].constraint(params) < 1e-3
    if name == "causalvae":  # Setting a concept moves its child, and not its parent.
        moved = dags.masked(params, np.array([1.0, 0, 0]), np.zeros(3))
        assert moved == pytest.approx(GRAPH[0], abs=0.25)


def test_acyclicity_and_propagation_match_their_closed_forms():
    cyclic = GRAPH / 2 + np.diag([0.0, 0.5], 1)
    assert dags.exponential_cycles(GRAPH) == dags.polynomial_cycles(GRAPH) == 0
    expected = np.trace(expm(cyclic**2)) - 3
    assert dags.exponential_cycles(cyclic) == pytest.approx(expected, rel=1e-2)
    assert np.allclose(dags.propagation(GRAPH), np.linalg.inv(np.eye(3) - GRAPH))


@pytest.mark.parametrize(
    ("name", "latent"), [("dreamerv2", rssm.CATEGORICAL), slow("planet", rssm.GAUSSIAN)]
)
def test_a_world_model_remembers_a_cue_and_encodes_what_is_random(rng, name, latent):
    past, noise = rng.uniform(-1, 1, (ROWS, 3, 4)), rng.uniform(-0.5, 0.5, ROWS)
    rows = toy(np.stack([past[:, 0, 0], noise], 1), past=past)
    params = fit(name, rows, 0.1, steps=1000)

    def rebuilt(view, outcome):
        code = METHODS[name].encode(params, view)
        state = rssm.deterministic(params, code, view, view.is_own)
        stochastic = latent.typical(rssm.posterior(params, state, squash(outcome)))
        context = jax.numpy.concatenate([state, stochastic])
        imagined = METHODS[name].change(params, code, view, view.is_own)
        return imagined[0], network.change(params, code, view, view.is_own, context)[1]

    found = np.stack(jax.jit(jax.vmap(rebuilt))(rows.view, rows.change), 1)
    # With no memory and no latent, these would be 0.5 and 0.25.
    assert np.abs(found - rows.change).mean(0).max() < 0.1


def test_kl_balancing_sends_four_fifths_of_the_gradient_to_the_prior(rng):
    posterior, prior = rng.normal(size=(2, 4, 8))
    gradient = jax.jit(jax.grad(rssm.CATEGORICAL.divergence, 1))(posterior.ravel(), prior.ravel())
    assert np.allclose(
        gradient, 0.8 * (softmax(prior, 1) - softmax(posterior, 1)).ravel(), atol=1e-6
    )


def test_citris_unmixes_two_sources_and_gives_each_to_its_target(rng):
    targets = rng.random((ROWS, 2)) < 0.4
    sources = targets * rng.laplace(1, 0.5, (ROWS, 2)) + rng.laplace(0, 0.05, (ROWS, 2))
    mixed = sources @ [[1, 0.6], [-0.5, 0.7]]
    params = fit("citris", toy(mixed, causes=targets[:, [0, 0]], driven=targets[:, 1]), 1, 600)
    blocks = params["assignment"].argmax(0)
    assert sorted(blocks) == [1, 2]
    latents = mixed @ np.asarray(jax.jit(citris.flow)(params)[0])
    for latent, block in zip(latents.T, blocks, strict=True):
        assert abs(np.corrcoef(latent, sources[:, block - 1])[0, 1]) > 0.98


@pytest.mark.slow
def test_cophy_finds_hidden_masses_in_the_record_and_predicts_with_them(rng):
    lightness, push = rng.uniform(0.3, 1.5, (ROWS, 2, 1)), rng.uniform(0.5, 1.5, (ROWS, 2, 3))
    evidence = np.stack([push, push * lightness], -1)
    new_push = rng.uniform(-1, 1, (ROWS, 2, 1))
    rows = toy(new_push[:, 0] * lightness[:, 0], new_push, evidence=evidence)
    params = fit("cophy", rows, 0.1, steps=600)
    change, _, found = predicted(
        "cophy", params, rows, lambda _, view: cophy.confounders(params, view.evidence)[0]
    )
    # Without the record, the least mean error is 0.15.
    assert np.abs(change - rows.change).mean() < 0.04
    _, [unexplained], *_ = np.linalg.lstsq(np.c_[found, np.ones(ROWS)], lightness[:, 0, 0])
    assert unexplained / ROWS < 0.05 * lightness.var()


def test_ltn_learns_a_rule_from_labels_and_a_predicate_from_axioms_alone(rng):
    facts = rng.random((ROWS, 2, 2)) < 0.5
    acts, is_restless = facts[:, 1].all(1), facts[:, 0, 0]
    pairs = np.concatenate([facts, np.tile([[1], [0]], (ROWS, 1, 1))], -1) - 0.5
    rows = toy(np.stack([acts, is_restless], 1) * 1.0, pairs, acts[:, None])
    params = fit("ltn", rows, 0.3)
    change, edges, truth = predicted("ltn", params, rows, lambda *a: ltn.restless(params, *a))
    assert np.array_equal(edges, rows.causes)
    assert np.array_equal(change.round(), rows.change)
    assert np.array_equal(np.exp(truth) > 0.5, is_restless)
