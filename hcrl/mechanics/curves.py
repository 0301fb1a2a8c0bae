"""Forces between entities as functions of their distance, in the data's unit of length."""

import jax.numpy as jnp
import numpy as np

from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import dot, norm, unit
from hcrl.mechanics.answers import understood
from hcrl.mechanics.forces import profiles
from hcrl.mechanics.model import Bodies, Model
from hcrl.mechanics.motion import Motion
from hcrl.mechanics.neighbours import nearest
from hcrl.mechanics.relations import FAINT
from hcrl.mechanics.run import Mechanics
from hcrl.mechanics.unnamed import unnamed

_POINTS, _SCENES, _MOST_CURVES = 16, 40, 4


def force_curves(run: Mechanics) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By a caption: distances, and one or more lines of the acceleration away from the source."""
    model = run.model
    params = run.weights_of(run.best_seed)
    length = run.model.constants["scale"][0]
    motion, bodies, _ = understood(run, run.examples, params)
    found = {}
    if model.has("relations") and bodies.relations.any():
        known = model.constants["relations"]
        distance = known["reach"] * np.exp(
            np.linspace(known["knots"][1], known["knots"][-1], 4 * _POINTS)
        )
        sizes = bodies.relations[norm(bodies.relations) > FAINT * known["strength"]]
        sizes = sizes[sizes[:, 0].argsort()][(np.array([0.1, 0.5, 0.9]) * len(sizes)).astype(int)]
        caption = f"The {model.relation}, for a low, a middle and a high coefficient"
        found[caption] = distance * length, sizes @ profiles(known, distance).T * length
    if run.stages[run.seeds.index(run.best_seed)] not in ("unnamed", "field"):
        return found
    every = _unnamed_pairs(model, params, motion, bodies)
    for source, target in np.unique(every[:, :2], axis=0).astype(int)[:_MOST_CURVES]:
        own = every[(every[:, :2] == (source, target)).all(1), 2:]
        bins = np.array_split(own[own[:, 0].argsort()], min(_POINTS, len(own)))
        ends = (model.layout.kinds[i] or "an entity" for i in (source, target))
        distance, force = length * np.array([each.mean(0) for each in bins]).T
        found["The mean unnamed force from {} on {}".format(*ends)] = distance, force
    return found


def _unnamed_pairs(model: Model, params: Params, motion: Motion, bodies: Bodies) -> np.ndarray:
    """Rows of a source's kind, a target's, their distance and the force, in a few scenes."""
    rows, moments = [np.zeros((0, 4))], np.argwhere(motion.alive.sum(-1) > 1)
    for episode, step in moments[:: len(moments) // _SCENES + 1]:
        state, alive = motion.state[episode, step], motion.alive[episode, step]
        x, kind = state[:, model.layout.parts[0]], motion.kind[episode]
        near = nearest(x, alive, model.config.neighbours)
        heard = alive[near] & alive[:, None] & (near != np.arange(len(x))[:, None])
        scene = pick(bodies, episode), state, motion.action[episode, step], jnp.asarray(near)
        pairs = unnamed(model, params["unnamed"], *scene, heard, 0 * x).pairs
        apart = x[:, None] - x[near]
        columns = kind[near], kind[:, None] + 0 * near, norm(apart), dot(pairs, unit(apart))
        rows.append(np.stack(columns, -1)[heard])
    return np.concatenate(rows)
