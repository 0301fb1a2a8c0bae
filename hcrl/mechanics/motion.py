"""Trajectories in the model's units: time is in steps, and a typical step has length 1."""

import difflib
from typing import Any, NamedTuple

import numpy as np

from hcrl.data.names import name_key
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import held
from hcrl.dcnet.scenes.encoding import aligned, columns_of, typical_size
from hcrl.mechanics import smoothing
from hcrl.mechanics.algebra import Leaf, norm, rotation, times, turn_between, unit
from hcrl.mechanics.layout import Layout, agreement, wrapped

Constants = dict[str, Any]


class Motion(NamedTuple):
    """Episodes of bodies.

    Attributes:
        state: [episode, step, entity, value], as `Layout` says; smoothed, and without gaps.
        measured: the same as it was recorded, with NaN where it was not.
        alive: [episode, step, entity]; from an entity's first step to its last.
        statics: [episode, entity, static], in the data's units.
        kind, name, shape: [episode, entity]; places among the layout's kinds, names (or -1) and
            classes.
    """

    state: Leaf
    measured: Leaf
    alive: Leaf
    action: Leaf
    statics: Leaf
    kind: Leaf
    name: Leaf
    shape: Leaf

    @property
    def moves(self) -> np.ndarray:
        """[episode, step - 1, entity]: whether it is seen at both ends of a step."""
        seen = np.isfinite(self.measured[..., 0])
        return seen[:, 1:] & seen[:, :-1]


def find_units(data: Trajectories, layout: Layout) -> Constants:
    """A state is (value - `offset`) / `scale`. `phase` says when in a step a rate is taken."""
    values = _recorded(data, layout)
    (x, v, pose, spin, other), change = layout.parts, np.diff(values, axis=1)
    offset, scale = np.zeros(values.shape[-1]), np.ones(values.shape[-1])
    for index in (*range(x.stop), *range(other.start, other.stop)):
        offset[index], scale[index] = (
            np.nanmean(values[..., index]),
            typical_size(change[..., index]),
        )
    scale[x] = scale[v] = typical_size(np.linalg.norm(change[..., x], axis=-1))
    if layout.rates:
        scale[v] /= agreement(change[..., x], values[..., v])[1]
    scale[pose] = layout.period / (2 * np.pi)
    poses = values[..., pose] / scale[pose]
    turn = turn_between(poses[:, :-1], poses[:, 1:])
    if layout.spins:
        inverse = rotation(poses[:, :-1], layout.axes).swapaxes(-1, -2)
        scale[spin] /= agreement(
            times(inverse, turn) if layout.in_body else turn, values[..., spin]
        )[1]
    statics = _statics(data, layout)[data.present.any(1)]
    is_positive = np.fmin.reduce(statics, 0) > 0
    described = np.nan_to_num(np.where(is_positive, np.log(np.abs(statics) + 1e-300), statics))
    units: Constants = {
        "offset": offset,
        "scale": scale,
        "is_positive": is_positive,
        "varies": np.fmax.reduce(statics, 0) > np.fmin.reduce(statics, 0),
        "static_offset": described.mean(0) * is_positive,
        "static_scale": np.where(is_positive, 1, [typical_size(each) for each in described.T]),
        "action_scale": np.array([typical_size(each) for each in np.moveaxis(data.actions, -1, 0)]),
        "phase": np.array(0.5),
        "noise": np.zeros(2),
        "floor": np.zeros(2),
    }
    if layout.wraps:  # The data's turn runs from 0, or is centred on it.
        units["middle_angle"] = (
            np.array(layout.period / 2) * ~(data.states[..., layout.poses] < 0).any()
        )
    measured = (values - offset) / scale
    for index, tracks in _estimated(layout, measured).items():
        units["noise"][index] = smoothing.noise_of(tracks)
        units["floor"][index] = smoothing.best_floor(tracks, units["noise"][index])
    if layout.rates:
        gain = np.diff(measured[..., v], axis=1)
        beyond = np.diff(measured[..., x], axis=1) - measured[:, :-1, :, v]
        if (is_clear := np.abs(gain) > typical_size(gain) / 10).any():
            phase = np.median(beyond[is_clear] / gain[is_clear])
            # Noise scatters these shares, and simulators have a few values only.
            scatter = np.median(np.abs(beyond[is_clear] / gain[is_clear] - phase))
            units["phase"] = np.clip(phase if scatter < 0.3 else 0.5, 0, 1)
    return units


def _recorded(data: Trajectories, layout: Layout) -> np.ndarray:
    """In the order of a state. Angles are unwrapped, and a quaternion keeps its sign."""
    states = data.states[..., columns_of(layout.features, data.features)]
    values = np.where(layout.columns >= 0, states[..., layout.columns], np.nan)
    pose = values[..., layout.parts[2]]
    if layout.poses:
        earlier = np.concatenate([pose[:, :1] * np.nan, held(pose)[:, :-1]], 1)
        if layout.turns == 1:
            jump = np.nan_to_num(pose - earlier)
            pose += np.cumsum(wrapped(jump, layout.period) - jump, 1)
        else:
            pose *= np.cumprod(np.where((pose * earlier).sum(-1, keepdims=True) < 0, -1, 1), 1)
    return values


def _bridged(values: np.ndarray) -> np.ndarray:
    """Straight lines over the gaps, and the nearest value before and after."""
    known, steps = np.isfinite(values), np.arange(values.shape[1]).reshape(-1, 1, 1)
    before = np.maximum.accumulate(np.where(known, steps, -1), 1)
    after = np.minimum.accumulate(np.where(known, steps, len(steps))[:, ::-1], 1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after < len(steps), after, before)
    low, high = (np.take_along_axis(values, i.clip(0, len(steps) - 1), 1) for i in (before, after))
    return low + (high - low) * (steps - before) / np.maximum(after - before, 1)


def _statics(data: Trajectories, layout: Layout) -> np.ndarray:
    names = [layout.features[i] for i in layout.statics]
    return np.fmax.reduce(data.states[..., columns_of(names, data.features)], 1)


def as_tracks(values: np.ndarray) -> np.ndarray:
    """[episode, step, entity, ...] as [step, track, ...]."""
    return np.moveaxis(values, 1, 0).reshape(values.shape[1], -1, *values.shape[3:])


def _estimated(layout: Layout, measured: np.ndarray) -> dict[int, np.ndarray]:
    """The tracks whose rates the data lacks: 0 is the position, and 1 the sum of the turns."""
    x, _, pose, _, _ = layout.parts
    found = {} if layout.rates else {0: as_tracks(measured[..., x])}
    if layout.poses and not layout.spins:
        poses = _bridged(measured[..., pose])
        turns = np.cumsum(turn_between(np.concatenate([poses[:, :1], poses[:, :-1]], 1), poses), 1)
        found[1] = as_tracks(turns + 0 * measured[..., pose.start, None])
    return found


def encode(data: Trajectories, layout: Layout, units: Constants) -> Motion:
    """Episodes in one part. Entities are `alive` from their first state to their last."""
    kind = aligned(data, layout)[2].argmax(-1)
    measured = (_recorded(data, layout) - units["offset"]) / units["scale"]
    state, (x, v, pose, spin, _) = _bridged(measured), layout.parts
    for index, tracks in _estimated(layout, measured).items():
        found = smoothing.smooth(tracks, units["noise"][index], units["floor"][index])
        state[..., spin if index else v] = from_tracks(found.velocity, len(data))
        if not index:
            state[..., x] = from_tracks(found.position, len(data))
    state = np.nan_to_num(state)
    if layout.turns == 3:
        state[..., pose] = unit(
            state[..., pose] + [1e-6, 0, 0, 0] * (norm(state[..., pose]) < 0.5)[..., None]
        )
    names, inverse = np.unique(data.entities, return_inverse=True)
    keys, inverse = [name_key(name) for name in names], inverse.reshape(kind.shape)
    name = np.array([layout.names.index(key) if key in layout.names else -1 for key in keys])
    shape = kind
    if layout.classes != layout.kinds:
        alike = [difflib.get_close_matches(key, layout.names, 1, 0)[0] for key in keys]
        shape = np.array([layout.names.index(each) for each in alike])[inverse]
    return Motion(
        state=state.astype(np.float32),
        measured=measured.astype(np.float32),
        alive=lifetimes(data.present),
        action=actions_of(data, layout, units).astype(np.float32),
        statics=_statics(data, layout),
        kind=kind,
        name=name[inverse],
        shape=shape,
    )


def actions_of(data: Trajectories, layout: Layout, units: Constants) -> np.ndarray:
    return data.actions[..., columns_of(layout.actions, data.action_names)] / units["action_scale"]


def from_tracks(tracks: np.ndarray, episodes: int) -> np.ndarray:
    return tracks.reshape(len(tracks), episodes, -1, *tracks.shape[2:]).swapaxes(0, 1)


def lifetimes(present: np.ndarray) -> np.ndarray:
    """[episode, step, entity]: from each entity's first step to its last."""
    return np.maximum.accumulate(present, 1) & np.maximum.accumulate(present[:, ::-1], 1)[:, ::-1]


def traits_of(motion: Motion, layout: Layout, units: Constants) -> np.ndarray:
    """[episode, entity, trait]: its kind, its name and its statics, which its properties are of."""
    statics = np.where(
        units["is_positive"], np.log(np.maximum(motion.statics, 1e-30)), motion.statics
    )
    described = np.nan_to_num((statics - units["static_offset"]) / units["static_scale"])
    kinds = motion.kind[..., None] == np.arange(len(layout.kinds))
    names = motion.name[..., None] == np.arange(len(layout.names))
    return np.concatenate([kinds, names, described], -1).astype(np.float32)


def world_spin(state: Leaf, layout: Layout) -> Leaf:
    _, _, pose, spin, _ = layout.parts
    return (
        times(rotation(state[..., pose], 3), state[..., spin])
        if layout.in_body
        else state[..., spin]
    )


def decode(state: np.ndarray, data: Trajectories, layout: Layout, units: Constants) -> np.ndarray:
    """`data.states` with the features that change taken from `state`, for every entity and step."""
    values, pose = state * units["scale"] + units["offset"], layout.parts[2]
    if layout.turns == 3:
        values[..., pose] = unit(values[..., pose])
    elif layout.wraps:
        middle = units["middle_angle"]
        values[..., pose] = middle + wrapped(values[..., pose] - middle, layout.period)
    is_shown, own = layout.columns >= 0, columns_of(layout.features, data.features)
    states = data.states.copy()
    states[..., own[layout.columns[is_shown]]] = values[..., is_shown]
    counts = own[list(layout.counts)]
    states[..., counts] = states[..., counts].round()
    return states
