"""Batches made of bundles of frames that look alike, so that only fine detail tells them apart."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from hcrl.encoders.projection import spread

BUNDLE = 32
_CLUSTER_ROWS, _SAMPLE_ROWS, _MOST_CLUSTERS = 200, 20_000, 2048


def by_appearance(x: np.ndarray, rows: Int[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
    """`rows` of `x`, ordered so that each k-means cluster is one run."""
    from sklearn.cluster import MiniBatchKMeans  # slow to import

    count = int(np.clip(len(rows) // _CLUSTER_ROWS, 1, _MOST_CLUSTERS))
    clusters = MiniBatchKMeans(count, n_init=1, random_state=0).fit(spread(x, _SAMPLE_ROWS))
    return rows[np.argsort(clusters.predict(x)[rows], kind="stable")]


def bundles(
    order: Int[Array, "row ..."], starts: Int[Array, " bundle"], key: Array
) -> Int[Array, "drawn ..."]:
    """For each start, different rows from about one cluster's length of `order`."""
    stride = max(1, min(_CLUSTER_ROWS, len(order)) // BUNDLE)
    steps = stride * jnp.arange(BUNDLE) + jax.random.randint(key, (len(starts), BUNDLE), 0, stride)
    return order[(starts[:, None] + steps).ravel() % len(order)]
