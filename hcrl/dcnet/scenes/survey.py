"""All that is measured before training: units, free motion, a floor, walls, sizes and masses."""

from dataclasses import replace

import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.ragged import tiled
from hcrl.dcnet.scenes import hidden
from hcrl.dcnet.scenes.encoding import Constants, Entity, encode, find_units, pick
from hcrl.dcnet.scenes.free import fit_free_motion, median_fit, residuals, steps_of
from hcrl.dcnet.scenes.hidden import build
from hcrl.dcnet.scenes.schema import Schema, find_schema

NO_WALL = 1e4
_FEWEST = 20


def survey(data: Trajectories, space: tuple[str, ...] = ()) -> tuple[Schema, Constants]:
    data = tiled(data)
    schema = find_schema(data, space)
    constants, scenes = _free_motion(data, schema)
    if (axis := _vertical(scenes, schema)) is not None:
        order = [*(i for i in range(schema.axes) if i != axis), axis]
        positions = tuple(schema.positions[i] for i in order)
        rates = tuple(schema.rates[i] for i in order if schema.rates)
        schema = replace(schema, positions=positions, rates=rates, traits=("floor",))
        constants, scenes = _free_motion(data, schema)
    present = {
        "space": schema.axes,
        "others": schema.others,
        "counts": schema.counts,
        "actions": schema.actions,
    }
    traits = [*schema.traits, *(trait for trait, has in present.items() if has)]
    if schema.axes:
        found = hidden.exchanges(scenes, schema, constants)
        constants |= hidden.fit_masses(scenes, found, schema, constants)
        constants |= _floor(scenes, schema, constants) if "floor" in traits else {}
        constants["radius"] = _radius(scenes, found, schema)
        _, constants["friction"], _ = hidden.friction_of(scenes, schema, constants)
        constants["walls"] = _walls(scenes, schema, constants)
        traits += [f"wall_{i + 1}" for i in np.flatnonzero((constants["walls"] < NO_WALL).any(1))]
    return replace(schema, traits=tuple(traits)), constants


def _free_motion(data: Trajectories, schema: Schema) -> tuple[Constants, Entity]:
    units = find_units(data, schema)
    scenes = encode(data, schema, units)
    return units | fit_free_motion(scenes, schema), scenes


def _is_brisk(scenes: Entity, schema: Schema, axis: int) -> np.ndarray:
    before, _, lasts = steps_of(scenes)
    return lasts & (np.abs(before.state[..., schema.axes + axis]) > 0.3)


def _vertical(scenes: Entity, schema: Schema) -> int | None:
    """The axis along which moving bodies gain one and the same speed in a step, if there is one."""
    for axis in range(schema.axes):
        is_brisk = _is_brisk(scenes, schema, axis)
        gains = np.diff(scenes.state[..., schema.axes + axis], axis=1)[is_brisk]
        usual = np.median(gains) if len(gains) >= _FEWEST else 0
        if abs(usual) > 0.05 and np.mean(np.abs(gains / usual - 1) < 0.05) > 0.4:
            return axis
    return None


def _floor(scenes: Entity, schema: Schema, constants: Constants) -> Constants:
    """A free fall's change in a step, and the height at which a body of some build rests."""
    vertical = schema.axes - 1
    fall = np.median(residuals(scenes, schema, constants)[_is_brisk(scenes, schema, vertical)], 0)
    fall *= np.isin(np.arange(schema.changing), (vertical, schema.axes + vertical))
    up = -np.sign(fall[schema.axes + vertical])
    rows = pick(scenes, scenes.alive & (np.abs(scenes.state[..., schema.axes + vertical]) < 0.02))
    height, inputs = up * rows.state[:, vertical, None], build(rows, schema)
    weights = np.zeros((inputs.shape[1], 1))
    for _ in range(3):  # Those that rest on others lie above the line, and are left out.
        above = (height - inputs @ weights)[:, 0]
        is_low = above <= np.quantile(above, 0.25) + 0.3 if len(above) else above > 0
        weights = median_fit(inputs[is_low], height[is_low])
    return {"fall": fall, "up": up, "rest": weights[:, 0]}


def _radius(scenes: Entity, found: hidden.Exchanges, schema: Schema) -> np.ndarray:
    """Two bodies touch at the sum of their radii. Training refines this first guess."""
    is_hard = found.kick > 0.4
    if is_hard.sum() < _FEWEST:
        return np.append(np.zeros(len(schema.statics)), np.ones(len(schema.kinds)))
    episode, step, *sides = (each[is_hard] for each in found[:4])
    first, second = (pick(scenes, (episode, step, side)) for side in sides)
    offset, closing = np.split((first.state - second.state)[:, : 2 * schema.axes], 2, axis=1)
    distance = np.linalg.norm(offset + closing / 2, axis=1)
    usual = np.median(distance)
    inputs = build(first, schema) + build(second, schema)
    weights = median_fit(inputs, distance[:, None] - usual, 3e-3)[:, 0]
    weights[len(schema.statics) :] += usual / 2
    return weights


def _walls(scenes: Entity, schema: Schema, constants: Constants) -> np.ndarray:
    """[axis, side]: how far bodies reach in the negative and positive sense, if they turn there."""
    before, after, lasts = steps_of(scenes)
    rows, later = pick(before, lasts), after.state[lasts]
    radius = build(rows, schema) @ constants["radius"]
    walls = np.full((schema.axes, 2), NO_WALL)
    for axis, side in np.ndindex(walls.shape):
        sign = 2 * side - 1
        speed, next_speed = (sign * each[:, schema.axes + axis] for each in (rows.state, later))
        reach, is_outbound = sign * rows.state[:, axis] + radius, speed > 0.2
        turns = is_outbound & (next_speed < speed / 4)
        bounces = turns & (reach + speed > np.quantile(reach, 0.999) - 1)
        if bounces.sum() >= _FEWEST:
            wall = np.median((reach + speed / 2)[bounces])
            if turns[is_outbound & (reach + speed / 2 >= wall)].mean() > 0.4:
                walls[axis, side] = wall
    return walls
