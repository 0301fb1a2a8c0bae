"""Counterfactuals of whole data sets, in the data's own units."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import Edits, check_hidden_mass, plan_edits, with_actions
from hcrl.dcnet.entity_run import Firings, Outcomes, Plans
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import columns_of, pick
from hcrl.mechanics.algebra import norm
from hcrl.mechanics.answers import nodes_of, record_of, understood
from hcrl.mechanics.mechanism import Changes, explain, intervene
from hcrl.mechanics.model import Bodies, Model
from hcrl.mechanics.motion import Motion, actions_of, decode, traits_of
from hcrl.mechanics.relations import pair_traits

if TYPE_CHECKING:
    from hcrl.mechanics.run import Mechanics

# Above this many entities, an outcome has no dense graphs.
_MOST_IN_GRAPHS, _STATES_AT_ONCE = 64, 100_000


def counterfactuals(
    run: "Mechanics", data: Trajectories, plans: Plans, params: Params, acted: Trajectories | None
) -> Outcomes:
    """`EntityRun.counterfactuals`."""
    acted, plans = with_actions(acted or data, plans, run.properties)
    found: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray, bool]] = {}
    for part, places in zip(acted.parts, data.places, strict=True):
        _, length, size, _ = part.states.shape
        for start in range(0, len(part), at_once := max(_STATES_AT_ONCE // (length * size), 1)):
            piece = places[start : start + at_once].tolist()
            own = _piece(
                run, data.take(piece), acted.take(piece), [plans[i] for i in piece], params
            )
            found.update(zip(piece, own, strict=True))
    return outcomes_of(acted, found)


def outcomes_of(data: Trajectories, found: Mapping[int, tuple]) -> Outcomes:
    """`found` has each episode's states, its nodes before and after, and whether it is lost."""
    parts, has_graphs = [], max(part.states.shape[2] for part in data.parts) <= _MOST_IN_GRAPHS
    for part, places in zip(data.parts, data.places, strict=True):
        _, length, size, _ = part.states.shape
        graphs = (
            np.array([edges_of(found[i][2], length, size) for i in places]) if has_graphs else None
        )
        parts.append(replace(part, states=np.array([found[i][0] for i in places]), graphs=graphs))
    _, before, after, is_lost = zip(*(found[place] for place in range(len(data))), strict=True)
    return Outcomes(
        data.with_parts(parts),
        None,
        list(map(_firings, before)),
        list(map(_firings, after)),
        np.array(is_lost)[:, None],
    )


def _firings(nodes: np.ndarray) -> Firings:
    return lambda: list(map(tuple, nodes.tolist()))


def edges_of(nodes: np.ndarray, length: int, size: int) -> np.ndarray:
    """[step - 1, source, target]."""
    graphs = np.zeros((length - 1, size, size), bool)
    graphs[nodes[:, 0], nodes[:, 2], nodes[:, 3]] = nodes[:, 2] != nodes[:, 3]
    return graphs


@np.errstate(over="ignore", invalid="ignore")  # A world that overflows is lost.
def _piece(
    run: "Mechanics", data: Trajectories, acted: Trajectories, plans: Plans, params: Params
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]:
    model, layout = run.model, run.model.layout
    edits = plan_edits(data, plans, run.properties, run.primitives)
    motion, bodies, _ = understood(run, data, params)
    statics, changes = _statics(model, edits, motion), _of_states(model, edits)
    has_cuts = any(item.verb == "cut" for plan in plans for item in plan)
    regimes, regime = np.unique(
        np.nan_to_num(statics, nan=np.inf), axis=1, return_index=True, return_inverse=True
    )[1:]
    every = [_with_statics(model, motion, bodies, statics[:, step]) for step in regimes]
    action = actions_of(acted, layout, model.constants)
    changes = changes._replace(
        action=action.astype(np.float32),
        cuts=_cuts(edits.cut) if has_cuts else np.full((*edits.cut.shape[:2], 1, 2), -1),
        regime=np.tile(regime.ravel(), (len(data), 1)),
        bodies=jax.tree.map(lambda *each: np.stack(each, 1), *every),
    )
    record = record_of(motion)
    noise = run.over_episodes(explain, params, bodies, record)
    # The limit on speeds widens with the edits, and with an episode that is faster than any before.
    reach = np.abs(changes.scale * motion.state + changes.shift) / (
        np.maximum(-model.constants["low"], model.constants["high"]) + 1
    )
    widening = np.maximum(reach.max((1, 2, 3)), np.abs(action).max((1, 2, 3), initial=0) / 2).clip(
        1, 1e12
    )
    worlds, trace = run.over_episodes(
        intervene, params, changes, record, noise, widening.astype("f4")
    )
    # The record's own noise of measurement stays.
    state = worlds.state + np.nan_to_num(motion.measured - motion.state)
    states = np.where(
        worlds.touched[..., None], decode(state, data, layout, model.constants), data.states
    )
    columns, shown = columns_of(layout.features, data.features), len(layout.features)
    values = np.where(edits.scale[..., :shown] == 0, edits.shift[..., :shown], states[..., columns])
    values[..., list(layout.statics)] = statics[..., :-1]
    if layout.turns == 3:
        poses = values[..., layout.poses]
        is_set = edits.edited[..., layout.poses].any(-1, keepdims=True)
        values[..., layout.poses] = np.where(is_set, poses / norm(poses)[..., None], poses)
    states[..., columns] = values
    is_lost = worlds.is_lost[:, -1]
    states[np.isnan(data.states) | (edits.removed | is_lost[:, None])[:, None, :, None]] = np.nan
    nodes = partial(nodes_of, model)
    return [
        (
            states[i],
            nodes(pick(noise.trace, i), motion.alive[i])[0],
            nodes(pick(trace, i), motion.alive[i] & ~edits.removed[i] & ~is_lost[i])[0],
            bool(is_lost[i]),
        )
        for i in range(len(data))
    ]


def _of_states(model: Model, edits: Edits) -> Changes:
    """The edits of what changes, in the model's units."""
    columns = model.layout.columns
    offset = model.constants["offset"]
    unit = model.constants["scale"]
    scale, shift = (
        np.where(columns >= 0, each[..., columns], same)
        for each, same in ((edits.scale, 1), (edits.shift, 0))
    )
    shift = ((scale - 1) * offset + shift) / unit
    return Changes(
        scale.astype("f4"),
        shift.astype("f4"),
        None,
        None,
        edits.disabled,
        None,
        None,
        edits.removed,
    )


def _statics(model: Model, edits: Edits, motion: Motion) -> np.ndarray:
    """[episode, step, entity, static] under the edits, and last the factor on a hidden mass."""
    is_hidden = edits.scale.shape[-1] > len(model.layout.features)
    if is_hidden:
        check_hidden_mass(edits)
    # A hidden relation takes up whatever a static does to it, unless the traits explain relations.
    is_absorbed = model.has("relations") and not model.constants["relations"]["by_traits"].any()
    for index, column in enumerate(model.layout.statics):
        name, is_edited = model.layout.features[column], edits.edited[..., column].any()
        if is_edited and not model.constants["varies"][index]:
            raise InputError(
                f"{name} had one value in all the training data, so the run does not know what it "
                "does. Train on data in which it varies. A mass can also be left out, and scaled."
            )
        if is_edited and is_absorbed and not model.has("shapes") and index != model.layout.mass:
            raise InputError(
                f"What {name} does cannot be told from the hidden relations between entities. "
                "Change a mass or a state, or cut a relation."
            )
    columns, found = [*model.layout.statics, -1], []
    values = np.pad(motion.statics, [(0, 0), (0, 0), (0, 1)], constant_values=1)
    for scale, shift in zip(
        edits.scale[..., columns].swapaxes(0, 1),
        edits.shift[..., columns].swapaxes(0, 1),
        strict=True,
    ):
        values = scale * values + shift
        values[..., -1] = values[..., -1] if is_hidden else 1
        found.append(values)
    if (np.array(found)[..., :-1] <= 0)[..., model.constants["is_positive"]].any():
        raise InputError(
            "A property that was always positive in training must stay so. Choose another value."
        )
    return np.stack(found, 1)


def _with_statics(model: Model, motion: Motion, bodies: Bodies, statics: np.ndarray) -> Bodies:
    """A relation changes as its traits say, and a heavier body yields less to it."""
    layout, constants, relations = model.layout, model.constants, bodies.relations
    changed, heavier = motion._replace(statics=statics[..., :-1]), statics[..., -1]
    if model.has("relations") and bodies.partners.size:
        found = constants["relations"]
        was, now = (
            pair_traits(each, layout, constants, bodies.partners) @ found["by_traits"]
            for each in (motion, changed)
        )
        is_clear = (norm(was) > found["strength"] / 4)[..., None]
        relations = np.where(is_clear, relations * now / (was + 1e-30), relations + now - was)
        if not found["by_traits"].any() and layout.mass is not None:
            ratio = (statics[..., layout.mass] / motion.statics[..., layout.mass])[..., None, None]
            relations = relations / np.nan_to_num(ratio, nan=1)
    return bodies._replace(
        traits=traits_of(changed, layout, constants),
        log_mass=(bodies.log_mass + np.log(heavier)).astype("f4"),
        relations=(relations / heavier[..., None, None]).astype("f4"),
    )


def _cuts(cut: np.ndarray) -> np.ndarray:
    """[episode, step, cut, 2] from [episode, step, source, target], with -1 for none."""
    pairs = np.argwhere(cut.any((0, 1)))
    return np.where(cut[:, :, pairs[:, 0], pairs[:, 1], None], pairs, -1)
