"""A run of named laws as a library: the router may keep, rewire or drop each of its primitives."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.counterfactual import predict_all
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.rules.scenes import ABSENT, Proposed, Scenes
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity
from hcrl.dcnet.scenes.schema import HIDDEN, HISTORY

_SCENES_AT_ONCE = 16


def hidden_names(laws: Dynamics) -> tuple[str, ...]:
    """One that can be intervened on goes by its own name."""
    features = laws.model.schema.features
    known = [name for name in laws.properties if name not in features]
    return tuple(name if name in known else f"hidden {name}" for name in HIDDEN)


def hidden_of(laws: Dynamics, part: Trajectories) -> np.ndarray:
    """[episode, entity, property]: the mass and the friction that the laws infer."""
    hidden = laws.model.scenes(part)[0].state[:, 0, :, -len(HIDDEN) :].astype(float)
    return np.stack([np.exp(hidden[..., 0]), hidden[..., 1]], -1)


def laws_of(laws: Dynamics) -> tuple[tuple[str, bool], ...]:
    """Those that fired in validation, each with whether it acts on an entity by itself.

    One that may push in any direction stands in for what is missing, and so is left out.
    """
    both = zip(laws.model.library.laws, laws.usage[laws.seeds.index(laws.best_seed)], strict=True)
    used = (law for law, usage in both if usage and "axis_1" not in law.directions)
    return tuple((law.name, law.is_alone) for law in used)


def _fired(model: Model, params: Params, scenes: Entity) -> Nodes:
    return jax.vmap(partial(predict_all, model, params))(scenes).nodes


def _entities(laws: Dynamics, scenes: Scenes, rows: np.ndarray) -> Entity:
    """`rows` [..., entity] in the laws' units."""
    schema, constants, layout = laws.model.schema, laws.model.constants, scenes.layout
    columns = schema.columns.copy()
    columns[schema.rate] = layout.rates

    def scaled(lag: int) -> np.ndarray:
        own = rows - np.minimum(scenes.steps[rows], lag) * scenes.size
        return (
            np.moveaxis(scenes.values[columns[:, None], own.ravel()], 0, -1) - constants["offset"]
        ) / constants["scale"]

    def of(columns: list[int]) -> np.ndarray:
        return scenes.values[np.array(columns, int)[:, None], rows.ravel()].T

    states = [scaled(lag) for lag in range(HISTORY + 1)]
    mass, friction = of([len(layout.features), len(layout.features) + 1]).T
    counts = np.stack([each[:, schema.count] for each in states], 1)
    leaves = (
        np.column_stack([states[0], np.log(mass), friction]),
        -np.diff(counts, axis=1),
        scenes.kinds[rows].reshape(-1, 1) == np.arange(len(layout.kinds)),
        of(list(layout.driven)) / constants["action_scale"],
    )
    state, changes, kind, action = (
        np.nan_to_num(e).astype(np.float32).reshape(*rows.shape, *e.shape[1:]) for e in leaves
    )
    return Entity(state, changes, kind, action, scenes.kinds[rows] != ABSENT)


def with_proposals(laws: Dynamics, scenes: Scenes, firsts: np.ndarray) -> Scenes:
    """With what the laws would do in the scenes that begin at the rows `firsts`."""
    schema, rows = laws.model.schema, firsts[:, None] + np.arange(scenes.size)
    padded = np.resize(rows, (-(-len(rows) // _SCENES_AT_ONCE), _SCENES_AT_ONCE, scenes.size))
    found = laws.over_episodes(_fired, laws.params_of(), _entities(laws, scenes, padded))
    nodes = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[3:])[: rows.size], found)
    effect = np.zeros((*nodes.active.shape, len(schema.features)), np.float32)
    moved = np.flatnonzero(schema.places < schema.changing)
    places = schema.places[moved]
    effect[..., moved] = nodes.effect[..., places] * laws.model.constants["scale"][places]
    own = nodes.source, np.where(nodes.active, nodes.primitive, -1), effect
    proposed = scenes.proposed
    if proposed is None or proposed.law.shape[1] < nodes.active.shape[1]:
        blanks = (np.full((len(scenes.kinds), *each.shape[1:]), -1, each.dtype) for each in own)
        proposed = Proposed(laws.primitives, *blanks)
    proposed.law[rows.ravel()] = -1
    for whole, each in zip(proposed[1:], own, strict=True):
        whole[rows.ravel(), : each.shape[1]] = each
    return replace(scenes, proposed=proposed)
