"""A linear first guess at a level, in closed form. The paper starts from a random one.

Left alone, the groups' prediction errors are uncorrelated, so once they are whitened the groups
lie in orthogonal subspaces. An intervention inflates the errors in its own group's subspace only.
Reading those directions off an eigendecomposition gives the flow its starting point, and gives
every group as many latents as it has variables before any gradient step can starve it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from hcrl.hercules.kind import Parent

_FEATURES = 128
# A row counts this much less towards the undisturbed dynamics for each target that it has.
_DISCOUNT = 0.02
# A spare direction starts in a group if intervening adds this multiple of its usual variance.
_RESPONSIVE = 0.25
# A spare direction is a factor that no target touches if the past predicts this much of it, and if
# no target adds this multiple of its usual variance, or a rise of so many standard errors.
_PERSISTENT, _STRONG, _STANDARD_ERRORS = 0.5, 2.0, 4.0


class Allocation(NamedTuple):
    """`latents @ unmixing` fall in `slot`; `reserved` ones stay there.

    Those make up a group's known size, or are factors that no target touches.
    """

    unmixing: Float[Array, "latent latent"]
    slot: Int[Array, " latent"]
    reserved: Bool[Array, " latent"]


def second_moment(x: Float[Array, "row a"], weights: Float[Array, " row"]) -> Array:
    return (x.T * weights) @ x / jnp.maximum(weights.sum(), 1e-12)


def prediction_errors(key: Array, before: Array, after: Array, weights: Array) -> Array:
    """What a weighted ridge regression on random features of `before` leaves of `after`."""
    size = before.shape[1]
    inputs = jnp.column_stack([jnp.ones(len(before)), before / (before.std(0) + 1e-6)])
    random = jnp.tanh(inputs @ jax.random.normal(key, (size + 1, _FEATURES)) / jnp.sqrt(size))
    features = jnp.hstack([inputs, random])
    ridge = (1e-4 + 1 / weights.sum()) * jnp.eye(features.shape[1])
    moments = (features.T * weights) @ after / weights.sum()
    return after - features @ jnp.linalg.solve(second_moment(features, weights) + ridge, moments)


def _responses(errors: Array, targets: Array) -> Float[Array, "group latent latent"]:
    """How much each group's interventions add to the errors' second moment."""
    response = jax.vmap(lambda on: second_moment(errors, on) - second_moment(errors, 1 - on))
    responses = response(targets.T)
    intervened = targets.any(0)[:, None, None]
    # A group that is never intervened on wants the directions that respond least.
    return jnp.where(intervened, responses, -1e-3 * (responses * intervened).sum(0))


def _is_untouched(
    errors: Float[Array, "row latent"], targets: Float[Array, "row group"]
) -> Bool[Array, " latent"]:
    """For latents of unit variance.

    Such a factor may change together with another, as a score does when a ball is served anew.
    The likelihood would then put both in one block.
    """
    squares = errors**2

    def moments(weights: Array) -> tuple[Array, Array]:
        count = jnp.maximum(weights.sum(0), 1)[:, None]
        mean = weights.T @ squares / count
        return mean, (weights.T @ squares**2 / count - mean**2) / count

    (on, on_variance), (off, off_variance) = moments(targets), moments(1 - targets)
    is_chance = on - off < _STANDARD_ERRORS * jnp.sqrt(on_variance + off_variance)
    return (is_chance & (on - off < _STRONG * off)).all(0) & (squares.mean(0) < 1 - _PERSISTENT)


def allocate(
    key: Array,
    before: Float[Array, "row input"],
    after: Float[Array, "row latent"],
    targets: Float[Array, "row group"],
    parent: Parent,
) -> Allocation:
    """Hand out directions one latent at a time, to the needy group that responds most.

    `before` holds what predicts `after`: the step before, and any actions.
    """
    size, groups = after.shape[1], targets.shape[1]
    eye = jnp.eye(size)
    count = targets.sum(1)
    calm = _DISCOUNT ** (count - count.min())
    errors = prediction_errors(key, before, after, calm)
    covariance = second_moment(errors, calm) * parent.mask + 1e-5 * eye
    whiten = jnp.linalg.inv(jnp.linalg.cholesky(covariance)).T * parent.mask
    responses = _responses(errors @ whiten, targets)
    responses /= (scale := jnp.abs(responses).sum((1, 2)).max() + 1)

    def choose(carry: tuple[Array, Array], latent: Array) -> tuple[tuple[Array, Array], tuple]:
        unused, held = carry
        free = unused * jnp.outer(parent.mask[latent], parent.mask[latent])
        values, vectors = jax.lax.map(jnp.linalg.eigh, free @ responses @ free - 2 * (eye - free))
        strength, allowed = values[:, -1], parent.slots[latent]
        need = jnp.where(held < parent.sizes, 1 + (held == 0), 0)
        group = jnp.where(allowed[:-1], 4 * need + strength, -jnp.inf).argmax()
        reserved = allowed[group] & (need[group] > 0)
        joins = reserved | (allowed[group] & (strength[group] * scale > _RESPONSIVE))
        fallback = jnp.where(
            allowed[-1], groups, jnp.where(allowed[:-1], ~targets.any(0), -1).argmax()
        )
        direction = vectors[group, :, -1] * parent.mask[latent]
        # An eigenvector's sign turns on rounding, which must not change a seed's result.
        direction *= jnp.sign(direction[jnp.abs(direction).argmax()])
        carry = unused - jnp.outer(direction, direction), held.at[group].add(reserved)
        return carry, (direction, jnp.where(joins, group, fallback), reserved)

    start = eye, jnp.zeros(groups, int)
    _, (directions, slot, reserved) = jax.lax.scan(choose, start, jnp.arange(size))
    unmixing = whiten @ directions.T
    unmixing /= (after @ unmixing).std(0) + 1e-6
    is_noise = _is_untouched(errors @ unmixing, targets) & parent.slots[:, -1] & ~reserved
    return Allocation(unmixing, jnp.where(is_noise, groups, slot), reserved | is_noise)
