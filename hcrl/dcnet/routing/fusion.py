"""Fusing the two channels under the conservation of causal flow (Eqs. 8-10)."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

Matrix = Float[Array, "node node"]
PULL = 0.5


def excess(weights: Matrix, capacity: Matrix, external: Float[Array, " node"]) -> Array:
    """Each node's outflow above its inflow and external input; Eq. 9, one-sidedly."""
    flow = weights * capacity
    return jnp.maximum(flow.sum(1) - flow.sum(0) - external, 0)


def fuse(
    symbolic: Matrix,
    neural: Matrix,
    allowed: Bool[Array, "node node"],
    capacity: Matrix,
    external: Float[Array, " node"],
    iterations: int = 3,
    blend: Float[ArrayLike, ""] = 0.5,
) -> Matrix:
    """Projected gradient descent on `excess`² + (1 - blend)|W - symbolic|² + blend|W - neural|².

    The flow on an edge is its weight times `capacity`. An edge that is not allowed stays exactly 0.
    The step is the inverse of a bound on the curvature, so that every iteration descends.
    """
    squares = jnp.where(allowed, capacity, 0) ** 2
    step = 1 / (4 * PULL + 4 * (squares.sum(0) + squares.sum(1)).max())
    middle = symbolic + blend * (neural - symbolic)
    weights = jnp.where(allowed, middle, 0)
    for _ in range(iterations):
        over = excess(weights, capacity, external)
        gradient = 2 * capacity * (over[:, None] - over) + 4 * PULL * (weights - middle)
        weights = jnp.where(allowed, jnp.clip(weights - step * gradient, 0, 1), 0)
    return weights
