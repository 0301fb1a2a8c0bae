from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl.hercules.fitting import plan_levels
from hcrl.hercules.outliers import divergence_remedy, winsorised


@pytest.fixture
def clean():
    """A normal, a skewed, a rarely raised and a constant sensor."""
    rng = np.random.default_rng(0)
    normal, skewed, actions = rng.normal(size=(3, 5000))
    columns = normal, np.exp(skewed), rng.random(5000) < 0.005, np.ones(5000)
    return hcrl.Sequences(np.column_stack(columns), actions=actions)


def spoilt(values, rows, value):
    values = values.copy()
    values[rows, 0] = value
    return values


def test_clean_data_is_untouched(clean):
    assert winsorised(clean) is clean


@pytest.mark.parametrize("value", [50, -9999, 3.4e38])
@pytest.mark.parametrize("field", ["observations", "actions"])
def test_wild_values_do_not_set_the_scale_that_a_level_learns_from(clean, field, value):
    true = getattr(clean, field)
    [plan] = plan_levels(replace(clean, **{field: spoilt(true, [7, 8, 9], value)}))
    assert len(plan.data) >= len(clean) - 3
    kept = true[plan.data.rows]
    np.testing.assert_allclose(getattr(plan.data, field).std(0), kept.std(0), rtol=0.01)


def test_only_wild_values_change_and_they_are_told(clean):
    found = winsorised(replace(clean, observations=spoilt(clean.observations, 7, 50)))
    assert np.argwhere(found.observations != clean.observations).tolist() == [[7, 0]]
    assert "1 value(s) of x0" in found.warnings[0]


def test_divergence_is_blamed_on_extreme_values_if_there_are_any(clean):
    normal = hcrl.Sequences(clean.observations[:, :1])
    assert divergence_remedy(normal, "rate") == "Lower rate."
    wild = replace(normal, observations=spoilt(normal.observations, np.arange(10), 1e9))
    assert divergence_remedy(wild, "rate").startswith("x0 has values as extreme as 1e+09.")
