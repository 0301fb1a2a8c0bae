"""Levels of the default kind in one shape, so that one compiled program trains them all.

Groups are padded with some that no latent may join, and the frozen flows are stacked, with a count.
"""

from collections.abc import Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from hcrl.hercules.hierarchy import move
from hcrl.hercules.kind import LevelKind, Params, Parent
from hcrl.hercules.kinds.assignment import FORBIDDEN
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.nets.flow import BlockFlow
from hcrl.training.trainer import State

Frozen = tuple[tuple[Params, Parent], ...]
_GROUPS, _FLOWS = 8, 2


def has_room(config: ConfigDict) -> bool:
    """Whether the assignment is all that has a part for each group."""
    return config.prior == "factored" and not config.classifier_units


def padded_groups(array: np.ndarray) -> np.ndarray:
    """With zeros after the groups, which are the last axis."""
    return np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, -array.shape[-1] % _GROUPS)])


def padded(parent: Parent) -> Parent:
    slots = np.asarray(parent.slots)
    slots = np.concatenate([padded_groups(slots[..., :-1]), slots[..., -1:]], -1)
    return parent._replace(slots=slots, sizes=padded_groups(np.asarray(parent.sizes)))  # type: ignore[arg-type]


def trimmed(params: Params, parent: Parent) -> Params:
    """The parameters for `parent`, from those for its padded form."""
    slots = [*range(parent.sizes.shape[-1]), -1]
    return params | {"assignment": jax.tree.map(lambda x: x[..., slots], params["assignment"])}


def upgraded(state: State) -> State:
    """A checkpoint's state with padded groups. Some checkpoints of format 1 have no padding."""
    groups = state.params["assignment"]["logits"].shape[-1] - 1

    def widened(params: Params, **fills: float) -> Params:
        own, places = params["assignment"], [groups] * (-groups % _GROUPS)
        wide = {name: np.insert(x, places, fills[name], -1) for name, x in own.items()}
        return params | {"assignment": wide}

    marks = widened(jax.tree.map(lambda x: np.ones_like(x[0]), state.params), logits=0, barrier=0)
    is_old = np.concatenate([leaf.ravel() != 0 for leaf in jax.tree.leaves(marks)])

    def moment(flat: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(flat), len(is_old)), flat.dtype)
        whole[:, is_old] = flat
        return whole

    moments = jax.tree.map(lambda x: moment(x) if x.ndim == 2 else x, state.opt_state)
    return State(widened(state.params, logits=0, barrier=FORBIDDEN), moments)


def _through(stack: Params, latents: Array, _: Parent) -> Array:
    def through_one(index: Array, latents: Array) -> Array:
        params, parent = jax.tree.map(itemgetter(index), stack["levels"])
        return move(CITRIS.forward, params, latents, parent)

    return jax.lax.fori_loop(0, stack["count"], through_one, latents)


_STACK = CITRIS._replace(name="stacked flows", forward=_through)


def stacked(
    kinds: Sequence[LevelKind], frozen: Frozen, parent: Parent
) -> tuple[Sequence[LevelKind], Frozen]:
    """The earlier levels as one, if their flows are all like that of the level with `parent`."""
    (seeds, latents), settings = parent.active.shape, parent.settings
    shapes = _flow_shapes(latents, settings.flow_layers, settings.flow_units)
    blank = jax.tree.map(lambda x: np.zeros((seeds, *x.shape), x.dtype), shapes)
    flows = [params.get("flow") for params, _ in frozen]
    if any(kind is not CITRIS for kind in kinds) or any(
        jax.tree.map(np.shape, flow) != jax.tree.map(np.shape, blank) for flow in flows
    ):
        return kinds, frozen

    def bare(own: Parent) -> Parent:
        return Parent(own.mask, own.active, None, None)  # type: ignore[arg-type]

    levels = [({"flow": flow}, bare(own)) for flow, (_, own) in zip(flows, frozen, strict=True)]
    levels += [({"flow": blank}, bare(parent))] * max(_FLOWS - len(levels), 0)
    stack = {
        "levels": jax.tree.map(lambda *each: np.stack(each, 1), *levels),
        "count": np.full(seeds, len(frozen), "i4"),
    }
    everything: Any = np.ones_like(parent.active)
    return [_STACK], ((stack, bare(parent)._replace(active=everything)),)


@cache
def _flow_shapes(latents: int, layers: int, units: int) -> Params:
    init = partial(BlockFlow.init, layers=layers, units=units, gain=0.0)
    key, square = jax.ShapeDtypeStruct((2,), jnp.uint32), np.zeros((latents, latents), "f4")
    return jax.eval_shape(init, key, square, square > 0)
