import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.data.worlds import generate


@pytest.fixture(scope="module", params=[("sensors", "soft"), ("voronoi", "perfect")], ids=str)
def world(request):
    name, interventions = request.param
    graph = "0>1,1>2,2>2,3>0,3>3,4>5,5>4"
    return generate(
        name, graph=graph, interventions=interventions, frames=40, false_positives=0.5, triplets=1
    )


def assert_same(first, second, rows=slice(None)):
    for field in ("observations", "factors", "targets"):
        assert np.array_equal(getattr(first, field)[rows], getattr(second, field)[rows])


def test_an_empty_intervention_returns_the_levels_own_sequence(world):
    for level in (1, 2):
        for twin in world.twins({}, 5, level=level):
            assert_same(twin, world.levels[level - 1])


@pytest.mark.parametrize(("step", "stop"), [(0, None), (10, None), (10, 20)])
def test_twins_differ_only_in_descendants(world, step, stop):
    factual, counterfactual = world.twins({"c0": 2.5}, step, stop, seed=3, frames=30)
    span = slice(step, stop or step + 1)
    assert_same(factual, counterfactual, slice(step))
    assert (counterfactual.factors[span, 0] == 2.5).all()
    assert counterfactual.targets[span, 0].all()
    assert np.array_equal(factual.targets[:, 1:], counterfactual.targets[:, 1:])

    reached = np.zeros((30, 6), bool)
    reached[span, 0] = True
    for row in range(1, 30):
        reached[row] |= reached[row - 1] @ world.graph
    differs = factual.factors != counterfactual.factors
    assert not (differs & ~reached).any()
    cut_off = factual.targets[step + 1, 1] and world.config.interventions == "perfect"
    assert differs[step + 1, 1] != cut_off
    same = ~differs.any(1)
    assert np.array_equal(factual.observations[same], counterfactual.observations[same])
    assert not np.array_equal(factual.observations[step], counterfactual.observations[step])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"do": {"c9": 0}}, "no variable 'c9'"),
        ({"do": {"c0": 3}}, "within"),
        ({"do": {"c0": np.nan}}, "within"),
        ({"step": 40}, "from 0 to 39"),
        ({"step": 1.5}, "whole number"),
        ({"stop": 1}, "from 2 to 40"),
        ({"level": 0}, "from 1 to 2"),
        ({"seed": -1}, "at least 0"),
    ],
)
def test_bad_interventions(world, arguments, message):
    with pytest.raises(InputError, match=message):
        world.twins(**{"do": {}, "step": 1} | arguments)
