"""Trajectories in the model's units, in which a typical step has length 1."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike

from hcrl.core.errors import InputError
from hcrl.data.io.roles import ACTION
from hcrl.data.names import listed, name_key, positions, without
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.scenes.schema import HIDDEN, HISTORY, Schema, rate_alignment

Constants = dict[str, np.ndarray]
# A NumPy array while the data is surveyed, and a JAX array in the model.
Leaf = Any
Tree = TypeVar("Tree")


class Entity(NamedTuple):
    """One entity at one step, or many under leading axes.

    Attributes:
        state: laid out as `Schema` says.
        changes: the last changes of its counts, latest first.
        kind: one-hot.
        alive: whether it is in the scene.
    """

    state: Leaf
    changes: Leaf
    kind: Leaf
    action: Leaf
    alive: Leaf


class Units(NamedTuple):
    """What `encode` needs, and so the units that errors are taken in."""

    schema: Schema
    constants: Constants


class Named(Protocol):
    """The names that a run knows."""

    @property
    def features(self) -> tuple[str, ...]: ...
    @property
    def actions(self) -> tuple[str, ...]: ...
    @property
    def kinds(self) -> tuple[str, ...]: ...


def aligned(data: Trajectories, schema: Named) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """States and actions in the schema's order, with gaps bridged, and each entity's kind."""
    wanted = [*schema.features, *(ACTION + name for name in schema.actions)]
    given = [*data.features, *(ACTION + name for name in data.action_names)]
    if missing := without(wanted, given):
        raise InputError(
            f"{data.source} lacks {listed(missing)}, which the run was trained on. "
            "Add it, or train with --ignore for it."
        )
    exists = data.present.any(1)
    names, inverse = np.unique(data.kinds, return_inverse=True)
    kind = np.array([name_key(name) for name in names])[inverse.reshape(exists.shape)]
    if unknown := sorted(set(kind[exists].tolist()) - set(schema.kinds)):
        raise InputError(
            f"{data.source} has entities of the kind {unknown[0]!r}, and the run knows only "
            f"{listed(map(repr, schema.kinds))}. Use those in the column kind, or train on data "
            "that has this one."
        )
    states = _bridged(data.states[..., columns_of(schema.features, data.features)])
    actions = data.actions[..., columns_of(schema.actions, data.action_names)]
    return states, actions, kind[..., None] == np.array(schema.kinds)


def columns_of(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """The places of names that are known to be there."""
    return np.array(positions(names, among), int)


def _bridged(states: np.ndarray) -> np.ndarray:
    """Interpolate over the steps that an entity misses between its first and its last."""
    known = ~np.isnan(states)
    is_broken = (np.diff(known, axis=1, prepend=False, append=False).sum(1) > 2).nonzero()
    by_series = np.moveaxis(states, 1, -1).copy()
    frame = pd.DataFrame(by_series[is_broken].T, dtype=float)
    by_series[is_broken] = frame.interpolate(limit_area="inside").to_numpy().T
    return np.moveaxis(by_series, -1, 1)


def _laid_out(states: np.ndarray, schema: Schema) -> np.ndarray:
    values = states[..., schema.columns]
    if not schema.rates:
        step = np.diff(values[..., schema.position], axis=1, prepend=np.nan)
        values[..., schema.rate] = np.where(np.isnan(step), np.roll(step, -1, axis=1), step)
    return values


def find_units(data: Trajectories, schema: Schema) -> Constants:
    """A state is (value - `offset`) / `scale`. Networks see it divided by `spread`."""
    states, actions, _ = aligned(data, schema)
    values = _laid_out(states, schema)
    rows = values[~np.isnan(values).all(-1)]
    rows = np.where(np.isnan(rows).all(0), 0, rows)
    offset, scale = np.nanmean(rows, 0), np.nanstd(rows, 0)
    change = np.diff(values, axis=1)
    for index in range(schema.other.start, schema.other.stop):
        offset[index], scale[index] = np.nanmedian(rows[:, index]), typical_size(change[..., index])
    if schema.axes:
        length = typical_size(np.linalg.norm(change[..., schema.position], axis=-1))
        pairs = values[..., schema.position], values[..., schema.rate]
        seconds = rate_alignment(*pairs)[1] if schema.rates else 1.0
        scale[schema.position] = length
        offset[schema.rate], scale[schema.rate] = 0, length / seconds
    offset[schema.count], scale[schema.count] = np.nanmin(rows, 0)[schema.count], 1
    scale[scale < 1e-9 * np.abs(offset) + 1e-300] = 1
    scaled = np.nan_to_num((rows - offset) / scale)
    spread = np.maximum(np.sqrt((scaled**2).mean(0)), 0.5)
    spread[schema.position], spread[schema.rate] = spread[schema.position].max(initial=1), 1
    return {
        "offset": offset,
        "scale": scale,
        "spread": np.append(spread, [1.0, 0.1]),
        "low": scaled.min(0),
        "high": scaled.max(0),
        "action_scale": np.array([typical_size(each) for each in np.moveaxis(actions, -1, 0)]),
    }


def typical_size(values: np.ndarray) -> float:
    """The root mean square of the values that are not next to nothing."""
    sizes = np.abs(values[~np.isnan(values)])
    if not sizes.any():
        return 1.0
    sizes = np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.99))
    return float(np.sqrt(np.mean(sizes[sizes > sizes.max() / 50] ** 2)))


def encode(data: Trajectories, schema: Schema, units: Constants) -> Entity:
    """Leaves [episode, step, entity, ...], with hidden properties at 0."""
    states, actions, kind = aligned(data, schema)
    alive = ~np.isnan(states).all(-1)
    state = np.nan_to_num((_laid_out(states, schema) - units["offset"]) / units["scale"])
    state[..., schema.count] = state[..., schema.count].round()
    state = np.pad(state, [(0, 0)] * 3 + [(0, len(HIDDEN))]).astype(np.float32)
    counts = state[..., schema.count]
    change = np.diff(counts, axis=1, prepend=counts[:, :1]) * np.roll(alive, 1, axis=1)[..., None]
    padded = np.pad(change, [(0, 0), (HISTORY, 0), (0, 0), (0, 0)])
    lagged = [padded[:, HISTORY - lag : padded.shape[1] - lag] for lag in range(HISTORY)]
    kind = np.broadcast_to(kind[:, None], (*alive.shape, kind.shape[-1])).astype(np.float32)
    action = (actions / units["action_scale"]).astype(np.float32)
    return Entity(state, np.stack(lagged, -2), kind, action, alive)


def pick(tree: Tree, index: ArrayLike | slice | tuple | None) -> Tree:
    """The same index into every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
