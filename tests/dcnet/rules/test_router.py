"""The router's counts and choices, against loops over every row and every conjunction."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binom

from hcrl.dcnet.rules.expressions import (
    SOURCE,
    TARGET,
    mirrored,
    product_of,
    term_of,
    times,
    value,
)
from hcrl.dcnet.rules.grammar import Grammar
from hcrl.dcnet.rules.layout import find_layout
from hcrl.dcnet.rules.problem import roundest
from hcrl.dcnet.rules.router import Router, information
from hcrl.dcnet.rules.scenes import View, scenes_of
from hcrl.dcnet.rules.truths import Truths, packed
from hcrl.dcnet.scenes.schema import find_schema
from tests.dcnet.rules.simulators import hall, magnet


def hidden_conjunction(seed, is_symbolic=True):
    """A row needs the effect if some source passes the first three of ten tests."""
    rng = np.random.default_rng(seed)
    truth, weights = rng.random((10, 4, 640)) < 0.45, np.repeat([1.0, 3.0], 5)
    good = np.broadcast_to(truth[:3].all(0).any(0), truth.shape[1:])
    bits = np.stack([packed(each) for each in truth], -1)
    truths = Truths(
        [("test", i) for i in range(10)], np.full(10, 3.0), np.arange(10), bits, weights
    )
    router = Router(truths, packed(good), packed(~good), 0 * packed(good), is_symbolic)
    return router, truth, good, np.repeat(weights, 64)


def test_help_counts_once_a_row_and_harm_once_a_source():
    router, truth, good, weights = hidden_conjunction(0)
    for tests in [(), *combinations(range(5), 2)]:
        passes = truth[list(tests)].all(0)
        wiring = router.wiring(tests)
        assert wiring.helps == (passes & good).any(0) @ weights
        assert wiring.harms == (passes & ~good).sum(0) @ weights


@pytest.mark.parametrize("is_symbolic", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_it_routes_the_conjunction_that_brute_force_finds(seed, is_symbolic):
    router, *_ = hidden_conjunction(seed, is_symbolic)
    every = (router.wiring(own) for size in range(5) for own in combinations(range(10), size))
    assert router.route()[-1].tests == max(every, key=router.merit).tests == (0, 1, 2)


def test_conservation_cuts_an_edge_that_carries_nothing():
    router, *_ = hidden_conjunction(0)
    assert router.conserved(router.wiring((0, 1, 2, 7))).tests == (0, 1, 2)


def test_information_is_a_binomial_likelihood_ratio():
    expected = binom.logpmf(30, 40, 0.75) - binom.logpmf(30, 40, 0.1)
    assert information(30.0, 10.0, 0.1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("low", "high", "found"), [(-1, 2, 0), (0.6991, 0.7013, 0.7), (12.31, 12.38, 12.34)]
)
def test_a_threshold_has_the_fewest_digits(low, high, found):
    assert roundest(low, high) == pytest.approx(found, abs=0.011)
    assert low <= roundest(low, high) < high


def views(data):
    layout = find_layout(data, find_schema(data))
    scenes, first = scenes_of(data, layout), np.arange(0, 20) * data.states.shape[2]
    ends = [{TARGET: first + i, SOURCE: first + 1 - i} for i in (0, 1)]
    return Grammar(layout), *(View(scenes, rows, layout.rates) for rows in ends)


@pytest.mark.parametrize("data", [hall(3, 0), magnet(2, 0)])
def test_a_mirrored_expression_is_what_the_source_sees(data):
    grammar, ours, theirs = views(data)
    for each in (*grammar.quantities(2), *grammar.remembered(2)):
        np.testing.assert_allclose(
            1.0 * ours[mirrored(each.expression)], 1.0 * theirs[each.expression], atol=1e-12
        )


def test_a_simplified_term_keeps_its_value():
    grammar, view, _ = views(magnet(2, 0))
    factors = grammar.factors(2)
    for direction in grammar.directions(grammar.layout.rates, 2):
        for first, second in combinations(factors, 2):
            short = view[term_of(product_of(first, second), direction)]
            plain = view[times(first, second, direction)]
            np.testing.assert_allclose(*np.broadcast_arrays(short, plain), rtol=1e-9, atol=1e-12)
    assert product_of(value(TARGET, 4), ("power", value(TARGET, 4), -1)) == ("number", 1.0)
