"""Forces between entities as functions of their distance, in the data's unit of length."""

import numpy as np

from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import dot, norm, unit
from hcrl.mechanics.answers import understood
from hcrl.mechanics.forces import profiles
from hcrl.mechanics.neighbours import nearest
from hcrl.mechanics.relations import FAINT
from hcrl.mechanics.run import Mechanics
from hcrl.mechanics.unnamed import unnamed

_POINTS, _SCENES, _MOST_CURVES = 16, 40, 4


def force_curves(run: Mechanics) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By a caption: distances, and one or more lines of the acceleration away from the source."""
    model, params, length = (
        run.model,
        run.weights_of(run.best_seed),
        run.model.constants["scale"][0],
    )
    motion, bodies, _ = understood(run, run.examples, params)
    found = {}
    if model.has("relations") and bodies.relations.any():
        known = model.constants["relations"]
        distance = known["reach"] * np.exp(np.linspace(*known["knots"][[1, -1]], 4 * _POINTS))
        sizes = bodies.relations[norm(bodies.relations) > FAINT * known["strength"]]
        sizes = sizes[sizes[:, 0].argsort()][(np.array([0.1, 0.5, 0.9]) * len(sizes)).astype(int)]
        caption = f"The {model.relation}, for a low, a middle and a high coefficient"
        found[caption] = distance * length, sizes @ profiles(known, distance).T * length
    if run.stages[run.seeds.index(run.best_seed)] not in ("unnamed", "field"):
        return found
    rows, moments = [], np.argwhere(motion.alive.sum(-1) > 1)
    for episode, step in moments[:: len(moments) // _SCENES + 1]:
        state, alive, action = (
            each[episode, step] for each in (motion.state, motion.alive, motion.action)
        )
        x, kind = state[:, model.layout.parts[0]], motion.kind[episode]
        near = nearest(x, alive, model.config.neighbours)
        heard, apart = (
            alive[near] & alive[:, None] & (near != np.arange(len(x))[:, None]),
            x[:, None] - x[near],
        )
        pairs = unnamed(
            model, params["unnamed"], pick(bodies, episode), state, action, near, heard, 0 * x
        ).pairs
        own = kind[near], kind[:, None] + 0 * near, norm(apart), np.asarray(dot(pairs, unit(apart)))
        rows.append(np.stack(own, -1)[heard])
    every = np.concatenate([np.zeros((0, 4)), *rows])
    for source, target in np.unique(every[:, :2], axis=0).astype(int)[:_MOST_CURVES]:
        own = every[(every[:, :2] == (source, target)).all(1), 2:]
        bins = np.array_split(own[own[:, 0].argsort()], min(_POINTS, len(own)))
        ends = (model.layout.kinds[i] or "an entity" for i in (source, target))
        distance, force = length * np.array([each.mean(0) for each in bins]).T
        found["The mean unnamed force from {} on {}".format(*ends)] = distance, force
    return found
