import jax.numpy as jnp
import numpy as np
import pytest

from hcrl import Trajectories
from hcrl.causal.chains import links
from hcrl.causal.mechanism import Mechanism, over_steps, roll_out
from hcrl.data.interventions import parse_all
from hcrl.data.trajectories.edits import plan_edits

LINEAR = Mechanism(
    abduct=lambda x, action, after: after - 0.5 * x - action,
    step=lambda x, action, noise: (0.5 * x + action + noise,) * 2,
)


@pytest.mark.parametrize("at_once", [None, 2, 9])
def test_a_linear_counterfactual_has_its_closed_form(at_once):
    states, actions = np.random.default_rng(0).normal(size=(2, 8)).astype("f4")
    noise = over_steps(LINEAR.abduct, at_once, states[:-1], actions[:-1], states[1:])
    kicked = jnp.asarray(actions[:-1]).at[2].add(1)
    _, outcome = roll_out(LINEAR, states[0], kicked, noise)
    np.testing.assert_allclose(outcome - states[1:], [0, 0, *0.5 ** np.arange(5)], atol=1e-6)


def test_a_link_spans_each_unbroken_stretch():
    found = links([0, 1, 3], [10, 20, 30, 40], "push", "a", "b", "caused")
    assert [link[:2] for link in found] == [(10, 20), (40, 40)]
    assert links([], [], "push", "a", "b", "caused") == []


def test_entities_take_a_recorded_value_and_an_open_end_as_variables_do():
    data = Trajectories(np.arange(5.0).reshape(1, 5, 1, 1) ** 2, ["x"], [["ball"]])
    edits = plan_edits(data, [parse_all("ball.x=frame(3)@2:")], ["x"])
    assert (edits.scale * data.states + edits.shift).ravel().tolist() == [0, 1, 9, 9, 9]
