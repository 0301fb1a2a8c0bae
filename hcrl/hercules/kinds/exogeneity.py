"""A linear first guess at a level whose variables act on each other within a step.

Their prediction errors are then correlated, and an intervention inflates those of its descendants
too, so `allocate` does not apply. But a perfect intervention cuts its target, and nothing else, off
from the past. A group's directions are those that the past predicts, except in the steps that
intervene on the group. They solve a generalised eigenproblem, and need not be orthogonal.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hcrl.hercules.kind import Parent
from hcrl.hercules.kinds.allocation import Allocation, prediction_errors, second_moment

# Predicted shares of a direction's variance below this count as equal.
_FLOOR = 0.03
# A spare direction joins a group if intervening divides its predicted share by this much.
_CUT_OFF = 4.0
# A direction needs this much of its length outside the span of those before it.
_LEAST_NEW = 0.1


def _predicted(inputs: Array, values: Array, weights: Array) -> Float[Array, "latent latent"]:
    """The covariance of the part of `values` that is linear in `inputs`, on the weighted rows."""
    both = jnp.hstack([inputs, values])
    both -= weights @ both / jnp.maximum(weights.sum(), 1)
    moments, size = second_moment(both, weights), inputs.shape[1]
    cross = moments[:size, size:]
    return cross.T @ jnp.linalg.solve(moments[:size, :size] + 1e-3 * jnp.eye(size), cross)


def _whitening(covariance: Array, mask: Array) -> Array:
    return jnp.linalg.inv(jnp.linalg.cholesky(covariance * mask)).T * mask


def allocate_exogenous(
    key: Array,
    before: Float[Array, "row input"],
    after: Float[Array, "row latent"],
    targets: Float[Array, "row group"],
    parent: Parent,
) -> Allocation:
    """Hand out directions one latent at a time, to the needy group that is most cut off.

    `before` holds what predicts `after`: the step before, and any actions.
    """
    size, groups = after.shape[1], targets.shape[1]
    eye, everywhere = jnp.eye(size), jnp.ones(len(after))
    after -= after.mean(0)
    whiten = _whitening(second_moment(after, everywhere) + 1e-5 * eye, parent.mask)
    white = after @ whiten
    predictions = white - prediction_errors(key, before, white, everywhere)
    inputs = jnp.hstack([predictions, before])
    predicted = partial(_predicted, inputs, white)
    moved, alone = jax.lax.map(predicted, targets.T), jax.lax.map(predicted, 1 - targets.T)
    is_intervened = targets.any(0)
    alone *= is_intervened[:, None, None]

    def most_cut_off(free: Array, moved: Array, alone: Array) -> tuple[Array, Array]:
        basis = _whitening(free @ moved @ free + _FLOOR * eye, parent.mask)
        values, vectors = jnp.linalg.eigh(basis.T @ free @ alone @ free @ basis)
        return values[-1], free @ basis @ vectors[:, -1]

    def choose(carry: tuple[Array, ...], latent: Array) -> tuple[tuple[Array, ...], tuple]:
        unused, unused_by, held = carry
        within, allowed = jnp.outer(parent.mask[latent], parent.mask[latent]), parent.slots[latent]
        need = jnp.where(held < parent.sizes, jnp.where(is_intervened, 2 + (held == 0), 1), 0)
        free = jnp.where(need[:, None, None] > 0, unused_by, unused) * within
        ratio, directions = jax.lax.map(lambda each: most_cut_off(*each), (free, moved, alone))
        # No ratio exceeds 1 / _FLOOR, so need decides first.
        group = jnp.where(allowed[:-1], need + _FLOOR * ratio / 2, -jnp.inf).argmax()
        reserved = allowed[group] & (need[group] > 0)
        joins = reserved | (allowed[group] & (ratio[group] > _CUT_OFF))
        fallback = jnp.where(
            allowed[-1], groups, jnp.where(allowed[:-1], ~is_intervened, -1).argmax()
        )
        direction = _unit(directions[group])
        is_new = jnp.linalg.norm(unused @ direction) > _LEAST_NEW
        spare = _unit((unused * within)[jnp.diag(unused * within).argmax()])
        direction = jnp.where(joins & is_intervened[group] & is_new, direction, spare)
        # An eigenvector's sign turns on rounding, which must not change a seed's result.
        direction *= jnp.sign(direction[jnp.abs(direction).argmax()])
        slot = jnp.where(joins, group, fallback)
        unused_by = unused_by.at[slot].set(_without(unused_by[group], direction), mode="drop")
        carry = _without(unused, direction), unused_by, held.at[group].add(reserved)
        return carry, (direction, slot, reserved)

    start: tuple[Array, ...] = eye, jnp.tile(eye, (groups, 1, 1)), jnp.zeros(groups, int)
    _, (directions, slot, reserved) = jax.lax.scan(choose, start, jnp.arange(size))
    return Allocation(whiten @ directions.T, slot, reserved)


def _unit(vector: Array) -> Array:
    return vector / (jnp.linalg.norm(vector) + 1e-12)


def _without(projector: Array, direction: Array) -> Array:
    new = _unit(projector @ direction)
    return projector - jnp.outer(new, new)
