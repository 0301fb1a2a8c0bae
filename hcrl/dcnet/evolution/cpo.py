"""Constrained policy optimisation (Achiam et al., 2017) for discrete actions and one cost."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp

Array = jax.Array
_RADIUS = 0.02
_UNITS, _DAMPING, _ITERATIONS, _BACKTRACKS, _TINY = 32, 1e-3, 10, 12, 1e-12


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
def log_chances(policy: Params, state: Array) -> Array:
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
    old = log_chances(policy, batch.state)

    def gains(flat: Array) -> Array:
        change = log_chances(unravel(flat), batch.state) - old
        ratio = jnp.expm1(jnp.take_along_axis(change, batch.action[:, None], 1)[:, 0])
        return jnp.stack([batch.reward, batch.cost]) @ (batch.weight * ratio)

    def divergence(flat: Array) -> Array:
        each = (jnp.exp(old) * (old - log_chances(unravel(flat), batch.state))).sum(1)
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
