"""A learnt model of what meta-actions do, and the policy's training in rollouts of that model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.dcnet.evolution.cpo import Experience, improve, log_chances
from hcrl.dcnet.layers import Params
from hcrl.training.devices import exact_jit

Array = jax.Array
DISCOUNT, _HORIZON, _ROLLOUTS, _UPDATES = 0.8, 5, 256, 4
# The reward that an untried action is hoped to bring, and that of a nat of the policy's entropy.
_HOPE, _ENTROPY, _RIDGE = 0.05, 0.003, 0.5


class Transitions(NamedTuple):
    """What the real meta-actions did. `broke` is 1 where a trial broke a constraint."""

    state: np.ndarray
    action: np.ndarray
    later: np.ndarray
    reward: np.ndarray
    broke: np.ndarray


class Forecast(NamedTuple):
    """For each action, a Bayesian linear regression on [1, state].

    Attributes:
        mean: [action, input, output]; the outputs are reward, cost and the state's change.
        root: [action, input, input], of the weights' covariance for a noise of 1.
        noise: [action, output].
    """

    mean: Array
    root: Array
    noise: Array


def fit_forecast(seen: Transitions, actions: int) -> Forecast:
    inputs = np.column_stack([np.ones(len(seen.state)), seen.state])
    outputs = np.column_stack([seen.reward, seen.broke, seen.later - seen.state])
    prior = np.zeros((inputs.shape[1], outputs.shape[1]))
    prior[0, 0] = _HOPE
    parts = []
    for action in range(actions):
        x, y = inputs[seen.action == action], outputs[seen.action == action]
        covariance = np.linalg.inv(x.T @ x + _RIDGE * np.eye(len(prior)))
        mean = prior + covariance @ x.T @ (y - x @ prior)
        noise = np.sqrt((((y - x @ mean) ** 2).sum(0) + (_HOPE / 5) ** 2) / (len(x) + 1))
        parts.append((mean, np.linalg.cholesky(covariance), noise))
    return Forecast(*(jnp.asarray(np.array(each, np.float32)) for each in zip(*parts, strict=True)))


def _imagine(policy: Params, forecast: Forecast, start: Array, key: Array) -> tuple[Array, ...]:
    """One rollout, under weights drawn from the posterior."""
    draw, steps = jax.random.split(key)
    spread = forecast.root @ jax.random.normal(draw, forecast.mean.shape)
    weights = forecast.mean + spread * forecast.noise[:, None]

    def step(state: Array, key: Array) -> tuple[Array, tuple[Array, ...]]:
        chances = log_chances(policy, state)
        action = jax.random.categorical(key, chances)
        outcome = weights[action, 0] + state @ weights[action, 1:]
        reward, cost = outcome[0] - _ENTROPY * chances[action], jnp.clip(outcome[1], 0, 1)
        return jnp.clip(state + outcome[2:], 0, 1), (state, action, reward, cost)

    return jax.lax.scan(step, start, jax.random.split(steps, _HORIZON))[1]


@exact_jit
def plan(policy: Params, forecast: Forecast, state: Array, risk: float, key: Array) -> Params:
    """A few steps of CPO from `state`, with at most a share `risk` of trials breaking a limit."""
    times = np.arange(_HORIZON)
    ahead = np.triu(DISCOUNT ** (times - times[:, None]))

    def update(policy: Params, key: Array) -> tuple[Params, None]:
        rollouts = jax.vmap(_imagine, (None, None, None, 0))
        states, actions, *signals = rollouts(
            policy, forecast, state, jax.random.split(key, _ROLLOUTS)
        )
        rewards, costs = (each @ ahead.T for each in signals)
        weights = jnp.tile(ahead[0] / _ROLLOUTS, _ROLLOUTS)
        advantages = ((each - each.mean(0)).ravel() for each in (rewards, costs))
        batch = Experience(states.reshape(len(weights), -1), actions.ravel(), weights, *advantages)
        return improve(policy, batch, costs[:, 0].mean() - risk * ahead[0].sum()), None

    return jax.lax.scan(update, policy, jax.random.split(key, _UPDATES))[0]
