import jax
import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from hcrl.dcnet.evolution.policy import (
    Experience,
    Transitions,
    fit_forecast,
    improve,
    init_policy,
    log_probabilities,
    trust_step,
)

STATES, ACTIONS, DISCOUNT = 5, 3, 0.8
improve, log_probabilities = jax.jit(improve), jax.jit(log_probabilities)


class Cmdp:
    """Rewards rise with costs, so that the limit binds."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.moves = rng.dirichlet(np.full(STATES, 0.4), (STATES, ACTIONS))
        self.cost = rng.random((STATES, ACTIONS))
        self.reward = self.cost + 0.6 * rng.random((STATES, ACTIONS))
        self.start = np.full(STATES, 1 / STATES)

    def best(self, gain, limit=1e9):
        """The linear program over discounted visits."""
        leaves = np.repeat(np.eye(STATES), ACTIONS, 1) - DISCOUNT * self.moves.reshape(-1, STATES).T
        return -linprog(-gain.ravel(), [self.cost.ravel()], [limit], leaves, self.start).fun

    def experience(self, policy):
        chances = np.exp(np.asarray(log_probabilities(policy, np.eye(STATES)), float))
        ahead = np.linalg.inv(np.eye(STATES) - DISCOUNT * (chances[..., None] * self.moves).sum(1))
        visits = (self.start @ ahead)[:, None] * chances
        advantages = []
        for signal in (self.reward, self.cost):
            value = ahead @ (chances * signal).sum(1)
            advantages.append((signal + DISCOUNT * self.moves @ value - value[:, None]).ravel())
        states, actions = np.divmod(np.arange(STATES * ACTIONS), ACTIONS)
        batch = Experience(np.eye(STATES)[states], actions, visits.ravel(), *advantages)
        return batch, (visits * self.reward).sum(), (visits * self.cost).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tightness", [0.15, 0.75])
def test_cpo_reaches_the_linear_programs_optimum_from_a_safe_or_an_unsafe_start(seed, tightness):
    cmdp = Cmdp(seed)
    least, most = -cmdp.best(-cmdp.cost), cmdp.best(cmdp.cost)
    limit = least + tightness * (most - least)
    assert cmdp.best(cmdp.reward, limit) < cmdp.best(cmdp.reward) - 0.05
    policy, costs = init_policy(np.random.default_rng(seed), STATES, ACTIONS), []
    for _ in range(120):
        batch, reward, cost = cmdp.experience(policy)
        policy = improve(policy, batch, cost - limit)
        costs.append(cost)
    assert (costs[0] > limit) == (tightness < 0.5)
    assert max(costs[20:]) < 1.01 * limit
    assert reward == pytest.approx(cmdp.best(cmdp.reward, limit), rel=0.01)


@pytest.mark.parametrize("excess", [-3.0, -0.05, 0.05, 3.0])
def test_the_step_solves_its_quadratic_program_or_else_recovers(excess):
    rng = np.random.default_rng(0)
    root, cost = rng.normal(size=(4, 4)), rng.normal(size=4)
    fisher, reward = root @ root.T + np.eye(4), cost + rng.normal(size=4)
    step = trust_step((reward, cost), np.linalg.solve(fisher, np.c_[reward, cost]).T, excess, 0.1)
    limits = [{"type": "ineq", "fun": lambda x: 0.1 - x @ fisher @ x / 2}]
    safest = minimize(cost.dot, np.zeros(4), constraints=limits, tol=1e-10)
    limits.append({"type": "ineq", "fun": lambda x: -excess - cost @ x})
    best = minimize((-reward).dot, np.zeros(4), constraints=limits, tol=1e-10)
    assert (excess + safest.fun > 0) == (excess == 3.0)
    np.testing.assert_allclose(step, safest.x if excess == 3.0 else best.x, atol=1e-3)


def test_the_forecast_learns_what_an_action_does_and_hopes_for_an_untried_one():
    state = np.random.default_rng(0).random((400, 2))
    seen = Transitions(state, np.zeros(400), state / 2, 3 * state[:, 0], state[:, 1] * 0 + 1)
    forecast = fit_forecast(seen, 2)
    expected = [[0, 1, 0, 0], [3, 0, -0.5, 0], [0, 0, 0, -0.5]]
    np.testing.assert_allclose(forecast.mean[0], expected, atol=0.06)
    assert forecast.mean[1, 0, 0] > 0
    assert np.trace(forecast.root[1]) > 5 * np.trace(forecast.root[0])
