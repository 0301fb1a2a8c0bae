import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from experiments.entailment import has_no_model, random_problems
from hcrl import InputError
from hcrl.dcnet.config import make_config
from hcrl.dcnet.execution import Edges, Nodes, execute, init_messages
from hcrl.dcnet.layers import mlp
from hcrl.dcnet.model import Model, init_params
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.proposals import Proposals
from hcrl.dcnet.routing import attention, symbolic
from hcrl.dcnet.routing.entailment import entails
from hcrl.dcnet.routing.firing import Observed, count_cost
from hcrl.dcnet.routing.wiring import fuse, wire, with_scores
from hcrl.dcnet.scenes.schema import Schema
from tests.accelerator import MANTISSA_BITS, shortened_products

TRAITS = ("space", "floor", "others", "counts", "actions", "wall_1", "wall_2", "wall_3")
EVERYTHING = Schema(tuple("xvtc"), ("a",), ("",), (0,), (1,), (2,), (3,), (), (), TRAITS)
ONE_COUNT = Schema(("c",), (), ("",), (), (), (), (0,), (), (), ("counts",))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def plain_attention(queries, keys):
    heads = zip(np.split(queries, 4, axis=1), np.split(keys, 4, axis=1), strict=True)
    return np.mean([softmax(q @ k.T / np.sqrt(k.shape[1]), axis=1) for q, k in heads], 0)


def test_hierarchical_attention_is_plain_attention_within_clusters_and_between_means(rng):
    queries, keys = rng.normal(size=(2, 14, 8)).astype(np.float32)
    clusters = attention.find_clusters(keys, np.zeros(14))
    groups = [row[row >= 0] for row in clusters.members]
    assert sorted(np.concatenate(groups)) == list(range(14))
    expected = np.zeros((14, 14))
    for own in groups:
        expected[np.ix_(own, own)] = 0.7 * plain_attention(queries[own], keys[own])
        others = [group for group in groups if group is not own]
        means = np.array([keys[group].mean(0) for group in others])
        [shares] = plain_attention(queries[own].mean(0)[None], means)
        for group, share in zip(others, shares, strict=True):
            expected[np.ix_(own, group)] = 0.3 * share / len(group)

    @jax.jit
    def weights(queries, keys):
        found = attention.attend(queries, keys, clusters)
        return attention.weights_between(found, clusters, 0.7, *np.indices((14, 14)))

    np.testing.assert_allclose(weights(queries, keys), expected, atol=1e-5)


def test_fusion_reaches_the_optimum_that_scipy_finds(rng):
    symbolic, neural, capacity = rng.random((3, 4, 4))
    allowed, external = rng.random((4, 4)) < 0.7, np.full(4, 0.1)

    def objective(flat):
        weights = flat.reshape(4, 4)
        flow = weights * capacity
        over = np.maximum(flow.sum(1) - flow.sum(0) - external, 0)
        return (over**2).sum() + ((weights - symbolic) ** 2 + (weights - neural) ** 2).sum() / 2

    best = minimize(objective, np.zeros(16), bounds=[(0, int(each)) for each in allowed.ravel()])
    found = np.asarray(fuse(symbolic, neural, allowed, capacity, external, iterations=80))
    np.testing.assert_allclose(found.ravel(), best.x, atol=2e-3)
    assert np.abs(found - (symbolic + neural) / 2)[allowed].max() > 0.02


def test_an_ill_typed_edge_has_weight_exactly_zero(rng):
    library = Library.choose(ONE_COUNT, ["drift", "grow", "undo", "share"])
    constants = {"spread": np.ones(3), "scale": np.ones(1), "offset": np.zeros(1)}
    model = Model.build(make_config(), ONE_COUNT, constants, library)
    ones = np.ones((4, 1), np.float32)
    nodes = Nodes(np.zeros(4, int), np.arange(4), np.ones(4, bool), ones, ones)
    proposals = Proposals(*[None] * 4, np.ones(1), rng.normal(size=64), None)
    edges = jax.jit(lambda p: wire(model, with_scores(model, p), nodes, proposals))(
        init_params(model, 0)
    )
    weights = np.zeros((4, 4))
    weights[edges.sender, edges.receiver] = edges.weight
    # Physical, functional, event and rule; rows feed columns.
    assert (weights > 0).tolist() == [[0, 1, 1, 0], [0, 0, 1, 1], [0, 0, 0, 1], [0, 1, 0, 0]]


def test_the_entailment_network_agrees_with_a_sat_solver():
    formulas, labels = random_problems(200, seed=7)
    assert 0.3 < labels.mean() < 0.7
    assert np.mean((entails(formulas) > 0.5) == labels) >= 0.98
    problems = symbolic.entailment_problems(Library.choose(EVERYTHING, ()), TRAITS)
    problems = problems.reshape(-1, *problems.shape[2:])
    truth = np.array([has_no_model(problem) for problem in problems])
    found = entails(problems) > 0.5
    assert min(np.mean(found[truth]), np.mean(~found[~truth])) >= 0.95


def test_compgcn_is_its_sum_over_triples(rng):
    triples = np.array([[0, 0, 1], [2, 1, 1], [1, 0, 3]])
    params = symbolic.init_symbolic(rng, symbolic.Knowledge(triples, None, None))
    own, relations, (forward, backward, loop, _) = map(params.get, ("entities", "relations", "mix"))
    heard = (own[0] * relations[0] + own[2] * relations[1]) / 2 @ forward
    expected = np.tanh(heard + own[3] * relations[0] @ backward + own[1] * relations[2] @ loop)
    found, _ = jax.jit(lambda params: symbolic.compgcn(params, triples))(params)
    np.testing.assert_allclose(found[1], expected, atol=1e-5)


def test_a_conceptnet_file_adds_what_touches_known_concepts(tmp_path):
    path = tmp_path / "assertions.csv"
    path.write_text(
        "/a/1\t/r/Causes\t/c/en/friction/n\t/c/en/heat\t{}\n"
        "/a/2\t/r/IsA\t/c/en/cat\t/c/en/animal\t{}\n"
        "/a/3\t/r/Synonym\t/c/de/reibung\t/c/en/friction\t{}\n"
    )
    assert symbolic.read_conceptnet(path, {"friction"}) == [("friction", "/r/Causes", "heat")]
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="not a ConceptNet"):
        symbolic.read_conceptnet(path, {"friction"})


def test_message_passing_is_its_loop_over_edges(rng):
    messages = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape), init_messages(rng, 5, 2))
    params, groups = {"messages": messages, "embeddings": rng.normal(size=(3, 5))}, np.eye(2)
    state, listed = rng.normal(size=(3, 2)), [(0, 1, 0.6), (2, 1, 0.05), (1, 0, 0.0)]
    ends = np.split(np.asarray(mlp(messages["ends"], params["embeddings"])), 2, axis=1)
    expected = state.copy()
    for i, j, weight in listed[:2]:
        products = np.tanh([state[i] ** 2, state[i] * state[j], state[j] ** 2]).ravel()
        out = np.asarray(mlp(messages["network"], np.append(products, ends[0][i] + ends[1][j])))
        expected[j] += 2 * weight * out[2:] * state[j] if weight > 0.1 else out[:2] * state[i]
    nodes = Nodes(None, np.arange(3), np.ones(3, bool), jnp.asarray(state), None)
    found = execute(params, nodes, Edges(*map(np.array, zip(*listed, strict=True))), groups, 1)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("change", [-1, 0, 1, 2])
def test_the_marginal_likelihood_of_a_count_is_the_sum_over_all_firings(rng, change):
    library = Library.choose(ONE_COUNT, ["grow", "spend", "sanction"])
    model = Model(None, ONE_COUNT, {"high": np.array([3])}, library, None, None, None)
    model = replace(model, bank=library.bank(ONE_COUNT))
    logits, gates = rng.normal(size=(2, 3)), rng.random((2, 3))
    directions = np.tile([[1.0], [-1.0]], (2, 1, 1))
    proposals = Proposals(logits, directions, gates[..., None, None], *[None] * 4)
    options = []
    for own, gate in zip(np.exp(logits), gates, strict=True):
        up, down = own[:2] / (1 + own[:2].sum()) * gate[:2]
        fine = own[2] / (1 + own[2]) * gate[2]
        options += [[(1, up), (-1, down), (0, 1 - up - down)], [(-1, fine), (0, 1 - fine)]]
    expected = sum(
        np.prod([chance for _, chance in firing])
        for firing in itertools.product(*options)
        if np.clip(sum(move for move, _ in firing), -1, 2) == change
    )
    observed = Observed(*np.array([[change], [-1], [2]], np.float32))
    cost = jax.jit(lambda p, o: count_cost(model, p, o, np.ones((1, 2), bool)))(proposals, observed)
    assert np.exp(-cost[0]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("kind", MANTISSA_BITS)
def test_an_unlikely_count_has_the_right_gradient_on_an_accelerator(kind):
    library = Library.choose(ONE_COUNT, ["grow"])
    model = Model(None, ONE_COUNT, {"high": np.array([3])}, library, None, None, None)
    model = replace(model, bank=library.bank(ONE_COUNT))
    observed = Observed(*np.array([[0], [-1], [3]], np.float32))
    logits, ones = np.float32([[2.0], [2.5], [3.0]]), np.ones((3, 1, 1), np.float32)

    def cost(logits):
        directions = ones.repeat(model.bank.directions.shape[-1], 1)
        proposals = Proposals(logits, directions, ones[..., None], *[None] * 4)
        return count_cost(model, proposals, observed, np.ones((1, 3), bool))[0]

    with shortened_products(kind):
        found = jax.jit(jax.grad(cost))(logits)
    # The count stays only if none of the three fires, at a cost of softplus(logits) each.
    np.testing.assert_allclose(found, jax.nn.sigmoid(logits), rtol=0.05)
