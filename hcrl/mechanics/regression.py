"""Robust linear regression of changes in velocity, with shared and random effects."""

from typing import NamedTuple

import numpy as np

from hcrl.mechanics.algebra import norm

_ROUNDS = 6


class Posterior(NamedTuple):
    """The fit.

    Attributes:
        shared: the coefficients that all entities have.
        own, precision: each entity's, [entity, column] and [entity, column, column].
        residual: [entity, step, axis].
        weights: [entity, step]; the precision that each step was given.
    """

    shared: np.ndarray
    own: np.ndarray
    precision: np.ndarray
    residual: np.ndarray
    weights: np.ndarray


def regress(
    change: np.ndarray,
    counts: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    prior: np.ndarray,
    floor: float,
) -> Posterior:
    """Fit change [entity, step, axis] on the steps that `counts`, under a Cauchy likelihood.

    Args:
        shared, own: the two designs, [entity, step, axis, column].
        prior: the precision of each own column, about 0.
        floor: the least deviation of a step.
    """
    entities, _, axes = change.shape
    size, leverage = norm(change), np.sqrt((own**2 / prior).sum((2, 3)))
    usual, reach = (_median(each, counts) + floor for each in (size, leverage))
    # A close encounter has a large change and a large design, and is resolved worst.
    trust = counts / (1 + (leverage / (5 * reach)) ** 4)
    weights = trust / (usual**2 + size**2)
    both = np.concatenate([own, shared, change[..., None]], -1).reshape(
        entities, -1, own.shape[-1] + shared.shape[-1] + 1
    )
    count = own.shape[-1]
    for _ in range(_ROUNDS):
        gram = (both * np.repeat(weights, axes, 1)[..., None]).swapaxes(1, 2) @ both
        precision = gram[:, :count, :count] + np.diag(prior)
        explained = np.linalg.solve(precision, gram[:, :count, count:])
        rest = (gram[:, count:, count:] - gram[:, count:, :count] @ explained).sum(0)
        scale = np.sqrt(np.diag(rest)[:-1]) + 1e-12
        common = (
            np.linalg.solve(
                rest[:-1, :-1] / np.outer(scale, scale) + 1e-6 * np.eye(len(scale)),
                rest[:-1, -1] / scale,
            )
            / scale
        )
        mine = explained[..., -1] - explained[..., :-1] @ common
        residual = change - (own @ mine[:, None, :, None])[..., 0] - shared @ common
        size = norm(residual)
        # An entity with hardly more values than coefficients fits them whatever its noise is.
        spare = np.clip(1 - count / (axes * counts.sum(1, keepdims=True) + 1e-9), 0.1, 1)
        weights = trust / ((_median(size, counts) / spare + floor) ** 2 + size**2 / 4)
    return Posterior(common, mine, precision, residual, weights)


def _median(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[entity, 1]: over the steps that count, or 0."""
    ordered = np.sort(np.where(counts, values, np.inf), 1)
    middle = np.take_along_axis(
        ordered, np.minimum(counts.sum(1, keepdims=True) // 2, values.shape[1] - 1), 1
    )
    return np.where(np.isfinite(middle), middle, 0)
