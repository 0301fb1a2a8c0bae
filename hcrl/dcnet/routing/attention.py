"""The neural channel: attention within k-means clusters, and between their means (Eqs. 6-7).

With about √n clusters of √n primitives, it costs O(n^1.5), and never forms an n × n matrix.
"""

import math
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

HEADS = 4


class Clusters(NamedTuple):
    """`members` [cluster, seat] lists primitives, with -1 on an empty seat; `seats` is its inverse.

    `plausible` [cluster, cluster] is where one may influence another: never down the layers.
    """

    members: np.ndarray
    seats: np.ndarray
    plausible: np.ndarray


class Attention(NamedTuple):
    within: Float[Array, "cluster seat seat"]
    between: Float[Array, "cluster cluster"]


def find_clusters(embeddings: np.ndarray, layers: np.ndarray) -> Clusters:
    """k-means, after which the primitives are seated so that no cluster exceeds its share."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.cluster import KMeans  # slow to import

    size = math.ceil(math.sqrt(len(embeddings)))
    count = math.ceil(len(embeddings) / size)
    with warnings.catch_warnings(action="ignore"):  # Equal embeddings may leave a centre unused.
        distances = KMeans(count, n_init=3, random_state=0).fit_transform(embeddings)
    _, seats = linear_sum_assignment(np.repeat(distances**2, size, axis=1))
    members = np.full((count, size), -1)
    members.flat[seats] = np.arange(len(seats))
    return seated(members, layers)


def seated(members: np.ndarray, layers: np.ndarray) -> Clusters:
    """A primitive that is no cluster's member must never fire."""
    seats = (members.ravel() == np.arange(len(layers))[:, None]).argmax(1)
    lowest = np.where(members >= 0, layers[members], np.inf).min(1)
    highest = np.where(members >= 0, layers[members], -np.inf).max(1)
    plausible = (lowest[:, None] <= highest) & ~np.eye(len(members), dtype=bool)
    return Clusters(members, seats, plausible)


def full_attention(
    queries: Float[Array, "... n dim"], keys: Float[Array, "... n dim"], mask: Array | np.ndarray
) -> Float[Array, "... n n"]:
    """The mean of the heads' weights. A row that `mask` leaves empty is 0."""
    queries, keys = (each.reshape(*each.shape[:-1], HEADS, -1) for each in (queries, keys))
    scores = jnp.einsum("...ihd,...jhd->h...ij", queries, keys) / math.sqrt(keys.shape[-1])
    weights = jnp.exp(
        jnp.where(mask, scores, -1e9) - jax.lax.stop_gradient(scores.max(-1, keepdims=True))
    )
    return (weights / jnp.maximum(weights.sum(-1, keepdims=True), 1e-20)).mean(0)


def attend(queries: Array, keys: Array, clusters: Clusters) -> Attention:
    is_taken = (clusters.members >= 0)[..., None]
    queries, keys = (each[clusters.members] * is_taken for each in (queries, keys))
    sizes = jnp.maximum(is_taken.sum(1), 1)
    within = full_attention(queries, keys, is_taken.swapaxes(1, 2))
    between = full_attention(queries.sum(1) / sizes, keys.sum(1) / sizes, clusters.plausible)
    return Attention(within, between / sizes.T)


def weights_between(
    attention: Attention, clusters: Clusters, gate: Array, first: Array, second: Array
) -> Array:
    """Eq. 7 for pairs of primitives. A cluster's weight is split evenly among its members."""
    seats, size = jnp.asarray(clusters.seats), clusters.members.shape[1]
    (ours, seat), (theirs, other) = (jnp.divmod(seats[each], size) for each in (first, second))
    within, between = attention.within[ours, seat, other], attention.between[ours, theirs]
    return jnp.where(ours == theirs, gate * within, (1 - gate) * between)
