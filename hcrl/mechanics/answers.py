"""What a run makes of recorded episodes: their states, their relations, and how they go on."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import first_steps, held
from hcrl.dcnet.entity_run import Relation
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics import smoothing
from hcrl.mechanics.abduction import abduct
from hcrl.mechanics.algebra import dot, norm
from hcrl.mechanics.forces import profiles
from hcrl.mechanics.mechanism import Record, explain, run_freely
from hcrl.mechanics.model import UNNAMED, Bodies, Model
from hcrl.mechanics.motion import Motion, actions_of, as_tracks, decode, encode, from_tracks
from hcrl.mechanics.neighbours import of_others
from hcrl.mechanics.stepping import Trace

if TYPE_CHECKING:
    from hcrl.mechanics.run import Mechanics

# As shares of a usual change of speed: the least that a named and an unnamed node make.
_LEAST, _LEAST_UNNAMED, _ROUNDS = 0.01, 0.1, 3


def drive_of(run: "Mechanics", params: Params, bodies: Bodies, motion: Motion) -> np.ndarray:
    """[step, track, 2, axis]: what the model adds to free motion in each recorded step."""
    x, v = run.model.layout.parts[:2]
    expected = run.over_episodes(explain, params, bodies, record_of(motion)).expected
    gain, now = expected - motion.state[:, :-1], motion.state[:, :-1]
    drive = (
        np.stack([gain[..., x] - now[..., v], gain[..., v]], -2)
        * motion.alive[:, :-1, :, None, None]
    )
    drive *= bodies.is_mobile[:, None, :, None, None]
    return as_tracks(np.pad(np.nan_to_num(drive), [(0, 0), (0, 1), *[(0, 0)] * 3])).astype(float)


def record_of(motion: Motion) -> Record:
    return Record(motion.state, motion.alive, motion.action)


def understood(
    run: "Mechanics", part: Trajectories, params: Params
) -> tuple[Motion, Bodies, np.ndarray]:
    """Episodes in the model's units, their hidden properties, and their relations' deviations.

    Without rates, the positions are smoothed again with the model's own accelerations.
    """
    layout, constants = run.model.layout, run.model.constants
    motion = encode(part, layout, constants)
    bodies, deviation = abduct(run.model, motion)
    if "residual_floor" in constants and part.states.shape[1] > 1:
        tracks = as_tracks(motion.measured[..., layout.parts[0]])
        for _ in range(_ROUNDS):
            drive = drive_of(run, params, bodies, motion)
            found = smoothing.smooth(
                tracks, constants["noise"][0], constants["residual_floor"], drive
            )
            both = from_tracks(np.concatenate(found[:2], -1), len(part))
            motion.state[..., : 2 * layout.axes] = both
            bodies, deviation = abduct(run.model, motion)
    return motion, bodies, deviation


def free_run(
    run: "Mechanics", known: Trajectories, is_given: np.ndarray, alive: np.ndarray, params: Params
) -> np.ndarray:
    """`EntityRun.free_run`."""
    layout, constants = run.model.layout, run.model.constants
    seen, length = np.flatnonzero(known.present.any((0, 2)))[-1] + 1, alive.shape[1]
    motion, bodies, _ = understood(run, first_steps(known, seen), params)
    action = actions_of(known, layout, constants)
    record = Record(
        motion.state[:, np.minimum(np.arange(length), seen - 1)], alive, action.astype("f4")
    )
    state = run.over_episodes(run_freely, params, bodies, record, is_given)
    return decode(state, replace(known, states=held(known.states)), layout, constants)


def nodes_of(model: Model, trace: Trace, alive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of one episode: rows of a step, a primitive, a source and a target; and each one's size."""
    rows, sizes = [np.zeros((0, 4), int)], [np.zeros(0)]
    for name, acts in trace.items():
        least = model.constants["kick"] * (
            _LEAST_UNNAMED if name == UNNAMED != model.relation else _LEAST
        )
        step, _ = fired = np.nonzero(
            (acts.size > least) & np.take_along_axis(alive[:-1], acts.target, 1)
        )
        primitive = np.full_like(step, model.primitives.index(name))
        rows.append(np.stack([step, primitive, acts.source[fired], acts.target[fired]], 1))
        sizes.append(acts.size[fired])
    nodes, index = np.unique(np.concatenate(rows), axis=0, return_inverse=True)
    return nodes, np.bincount(index.ravel(), np.concatenate(sizes))


def relations(run: "Mechanics", part: Trajectories, params: Params) -> list[list[Relation]]:
    """A force at a distance is listed by its coefficient, and all else by what it did."""
    model, (motion, bodies, deviation) = run.model, understood(run, part, params)
    trace, found = run.over_episodes(explain, params, bodies, record_of(motion)).trace, []
    for index, names in enumerate(part.entities.tolist()):
        sizes = defaultdict(list)
        for node, size in zip(
            *nodes_of(model, pick(trace, index), motion.alive[index]), strict=True
        ):
            sizes[node[2], node[3], model.primitives[node[1]]].append(float(size))
        own = {
            key: (int(key[2] == "collision"), max(each), None, len(each))
            for key, each in sizes.items()
        }
        for ends in bodies.links[index][bodies.lengths[index] > 0]:
            for source, target in (ends, ends[::-1]):
                own.setdefault((source, target, "link"), (0, 0.0, None, 0))
        if model.has("relations"):
            own |= _at_a_distance(
                model, *pick((motion, bodies, deviation), slice(index, index + 1))
            )
        found.append(
            [
                Relation(names[i], names[j], kind, *rest)
                for (i, j, kind), rest in sorted(own.items())
                if i != j
            ]
        )
    return found


def _at_a_distance(model: Model, motion: Motion, bodies: Bodies, deviation: np.ndarray) -> dict:
    """Of one episode: the sign, strength, confidence and steps, by source, target and name."""
    x, alive = motion.state[..., model.layout.parts[0]].swapaxes(1, 2), motion.alive.swapaxes(1, 2)
    shapes = profiles(
        model.constants["relations"], norm(x[:, :, None] - of_others(x, bodies.partners))
    )
    both = alive[:, :, None] & of_others(alive, bodies.partners)
    force = (dot(shapes, bodies.relations[..., None, :]) * both)[0]
    sure = ndtr(np.abs(bodies.relations) / deviation).max(-1)[0]
    return {
        (bodies.partners[0, i, k], i, model.relation): (
            int(np.sign(force[i, k].sum())),
            float(np.abs(force[i, k]).max()),
            float(sure[i, k]),
            int(both[0, i, k].sum()),
        )
        for i, k in np.argwhere(force.any(-1))
    }
