"""The meta-policy, trained in rollouts of a learnt model of what meta-actions do.

Its updates are constrained policy optimisation (Achiam et al., 2017), with one cost.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp
from hcrl.training.devices import exact_jit

_RADIUS = 0.02
_UNITS, _DAMPING, _ITERATIONS, _BACKTRACKS, _TINY = 32, 1e-3, 10, 12, 1e-12
DISCOUNT, _HORIZON, _ROLLOUTS, _UPDATES = 0.8, 5, 256, 4
# The reward that an untried action is hoped to bring, and that of a nat of the policy's entropy.
_HOPE, _ENTROPY, _RIDGE = 0.05, 0.003, 0.5


class Experience(NamedTuple):
    """Leaves [sample, ...], drawn from the policy that is to be improved.

    Attributes:
        weight: discounted, so that a weighted sum of advantages is a change of the return.
        reward, cost: advantages.
    """

    state: Array
    action: Array
    weight: Array
    reward: Array
    cost: Array


def init_policy(rng: Rng, features: int, actions: int) -> Params:
    """Three layers, and at first uniform."""
    return init_mlp(rng, (features, _UNITS, _UNITS, actions), 0.0)


@jax.default_matmul_precision("highest")
def log_probabilities(policy: Params, state: Array) -> Array:
    return jax.nn.log_softmax(mlp(policy, state))


def trust_step(gradients: Array, natural: Array, excess: Array, radius: float) -> Array:
    """The x that maximises reward·x, given excess + cost·x ≤ 0 and xᵀHx / 2 ≤ radius.

    `gradients` are those of reward and cost, and `natural` are H⁻¹ times each. If no x meets both
    conditions, this is the recovery step, which lowers the cost as far as the trust region allows.
    """
    (reward, cost), (to_reward, to_cost) = gradients, natural
    q, r, s = reward @ to_reward + _TINY, reward @ to_cost, cost @ to_cost + _TINY
    free = jnp.sqrt(2 * radius / q) * to_reward
    slack = 2 * radius - excess**2 / s
    sideways = jnp.sqrt(jnp.maximum(slack, 0) / jnp.maximum(q - r**2 / s, 1e-6 * q))
    on_the_limit = sideways * (to_reward - r / s * to_cost) - excess / s * to_cost
    recovery = -jnp.sqrt(2 * radius / s) * to_cost
    return jnp.select([excess + cost @ free <= 0, slack > 0], [free, on_the_limit], recovery)


def improve(policy: Params, batch: Experience, excess: Array) -> Params:
    """One update. `excess` is the policy's discounted cost less its limit."""
    start, unravel = ravel_pytree(policy)
    old = log_probabilities(policy, batch.state)

    def gains(flat: Array) -> Array:
        change = log_probabilities(unravel(flat), batch.state) - old
        ratio = jnp.expm1(jnp.take_along_axis(change, batch.action[:, None], 1)[:, 0])
        return jnp.stack([batch.reward, batch.cost]) @ (batch.weight * ratio)

    def divergence(flat: Array) -> Array:
        each = (jnp.exp(old) * (old - log_probabilities(unravel(flat), batch.state))).sum(1)
        return batch.weight @ each / batch.weight.sum()

    _, fisher = jax.linearize(jax.grad(divergence), start)

    def solve(gradient: Array) -> Array:
        return cg(lambda x: fisher(x) + _DAMPING * x, gradient, maxiter=_ITERATIONS)[0]

    gradients = jax.jacrev(gains)(start)
    step = trust_step(gradients, jax.vmap(solve)(gradients), excess, _RADIUS)

    def is_acceptable(share: Array) -> Array:
        reward, cost = gains(flat := start + share * step)
        is_safe = (divergence(flat) <= _RADIUS) & (cost <= jnp.maximum(-excess, 0))
        return is_safe & ((reward >= 0) | (excess > 0))

    shares = 0.7 ** jnp.arange(_BACKTRACKS)
    longest = jnp.where(jax.vmap(is_acceptable)(shares), shares, 0).max()
    return unravel(jnp.where(longest > 0, start + longest * step, start))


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
        chances = log_probabilities(policy, state)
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
        keys = jax.random.split(key, _ROLLOUTS)
        states, actions, rewards, costs = rollouts(policy, forecast, state, keys)
        rewards, costs = rewards @ ahead.T, costs @ ahead.T
        weights = jnp.tile(ahead[0] / _ROLLOUTS, _ROLLOUTS)
        advantages = ((each - each.mean(0)).ravel() for each in (rewards, costs))
        batch = Experience(states.reshape(len(weights), -1), actions.ravel(), weights, *advantages)
        return improve(policy, batch, costs[:, 0].mean() - risk * ahead[0].sum()), None

    return jax.lax.scan(update, policy, jax.random.split(key, _UPDATES))[0]
