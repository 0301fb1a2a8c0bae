"""Acyclic graphs over a target's values, and the augmented Lagrangian that makes them so."""

import math
from typing import NamedTuple

import jax.numpy as jnp

from hcrl.baselines.dynamics.method import Array

_GROWTH, _ENOUGH, _MOST_PENALTY = 10.0, 0.25, 1e5


class Multipliers(NamedTuple):
    """`violation` is the constraint's value at the last update."""

    alpha: Array | float = 0.0
    rho: Array | float = 1.0
    violation: Array | float = 1e9


def penalty(multipliers: Multipliers, violation: Array) -> Array:
    return multipliers.alpha * violation + multipliers.rho / 2 * violation**2


def ascend(multipliers: Multipliers, violation: Array) -> Multipliers:
    """One dual step. The penalty grows unless the violation has fallen to a quarter."""
    alpha, rho, last = multipliers
    grown = jnp.where(violation > _ENOUGH * last, jnp.minimum(_GROWTH * rho, _MOST_PENALTY), rho)
    return Multipliers(alpha + rho * violation, grown, violation)


def adjacency(weights: Array) -> Array:
    """[cause, effect], with no loops."""
    return weights * (1 - jnp.eye(len(weights)))


def exponential_cycles(graph: Array) -> Array:
    """tr exp(W∘W) - d, to the d-th power, beyond which there is no new cycle."""
    term, total = jnp.eye(len(graph)), jnp.zeros(())
    for power in range(1, len(graph) + 1):
        term = term @ graph**2 / power
        total += jnp.trace(term)
    return total


def polynomial_cycles(graph: Array) -> Array:
    """tr (I + A∘A / d)^d - d."""
    size = len(graph)
    return jnp.trace(jnp.linalg.matrix_power(jnp.eye(size) + graph**2 / size, size)) - size


def propagation(graph: Array) -> Array:
    """(I - A)⁻¹ as the sum over paths, which is exact for an acyclic graph and needs no LAPACK."""
    total = jnp.eye(len(graph))
    for _ in range(math.ceil(math.log2(len(graph)))):
        total, graph = total + total @ graph, graph @ graph
    return total
