"""Each entity's nearest others, so that the cost of a scene grows with its size alone."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from hcrl.mechanics.algebra import Leaf


def everyone(size: int) -> np.ndarray:
    """[entity, size - 1]: all the others."""
    return ((np.arange(size)[:, None] + np.arange(1, size)) % size).astype(np.int32)


def nearest(places: np.ndarray, alive: np.ndarray, most: int) -> np.ndarray:
    """[..., entity, neighbour], of places [..., entity, axis]. An entity pads its own list."""
    *batch, size = alive.shape
    if size <= most + 1:
        return np.broadcast_to(everyone(size), (*batch, size, size - 1))
    found = np.empty((*batch, size, most), np.int32)
    found[:] = np.arange(size)[:, None]
    for index in np.ndindex(*batch):
        own = np.flatnonzero(alive[index] & np.isfinite(places[index]).all(-1))
        if (count := min(most + 1, len(own))) > 1:
            near = KDTree(places[index][own]).query(places[index][own], count)[1]
            # Among entities in one place, an entity need not come first in its own list.
            last = (near == np.arange(len(own))[:, None]).argsort(axis=1, kind="stable")
            found[index][own, : count - 1] = own[np.take_along_axis(near, last, 1)[:, :-1]]
    return found


def nearest_now(places: Leaf, alive: Leaf, most: int) -> Leaf:
    """`nearest` within a program, which asks the host if the scene is large."""
    if len(alive) <= most + 1:
        return jnp.asarray(everyone(len(alive)))
    return jax.pure_callback(
        lambda places, alive: nearest(np.asarray(places), np.asarray(alive), most),
        jax.ShapeDtypeStruct((len(alive), most), jnp.int32),
        places,
        alive,
        vmap_method="broadcast_all",
    )


def of_others(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """values [episode, entity, ...] at others [episode, entity, other]."""
    return values[np.arange(len(values))[:, None, None], others]
