"""What all baselines share with HCP-DCNet: its survey of the data, its units, and its rows."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.baselines.dynamics import views
from hcrl.baselines.dynamics.method import Row
from hcrl.core.errors import InputError
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.config import make_config
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.sampling import draw_rows
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.stepping import observe
from hcrl.training.devices import exact_jit

_ROWS, _AT_ONCE, _EXAMPLES = 80_000, 2_000, 100


@dataclass(frozen=True, eq=False)
class Inputs:
    """`frame` is an HCP-DCNet run with no seeds, for its units, and to map over episodes.

    Its `examples` are the training episodes on which a baseline's threshold for edges is chosen.
    """

    frame: Dynamics
    rows: Row


def prepare(data: Trajectories, rows: int = _ROWS) -> Inputs:
    if data.graphs is None:
        raise InputError(f"{data.source} has no true graphs, which the baselines are trained with.")
    schema, constants = survey(data)
    model = Model.build(make_config(), schema, constants, Library.choose(schema, (), ()))
    nothing, examples = np.zeros(0), data.take(slice(_EXAMPLES))
    frame = Dynamics((), model, {}, {}, nothing, nothing, nothing, examples, supervised=True)
    return Inputs(frame, _draw(frame, data, rows))


def _draw(frame: Dynamics, data: Trajectories, count: int) -> Row:
    model, (scenes, _) = frame.model, frame.scenes(data)
    # The drawing ignores `changes`, so that leaf can carry each row's episode and step through it.
    labelled = scenes._replace(changes=np.moveaxis(np.indices(scenes.alive.shape)[:2], 0, -1))
    drawn = draw_rows(model, labelled, data.present, data.graphs, count)
    past, evidence = frame.over_episodes(views.memories, {}, scenes)
    program, parts = exact_jit(jax.vmap(partial(_row, model))), []
    for start in range(0, len(drawn.target), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        (episode, step), target = drawn.scene.changes[part, 0].T, drawn.target[part]
        scene, later = pick(scenes, (episode, step)), pick(scenes, (episode, step + 1))
        scene = scene._replace(alive=scene.alive & later.alive)
        recalled = past[episode, step, target], evidence[episode, step]
        parts.append(jax.device_get(program(scene, target, later.state, *recalled)))
    rows = jax.tree.map(lambda *each: np.concatenate(each), *parts)
    return rows._replace(causes=drawn.causes, weight=drawn.weight)


def _row(
    model: Model, scene: Entity, target: Array, later: Array, past: Array, evidence: Array
) -> Row:
    """Inputs are kept in half precision, so that all rows fit on the device."""
    change, least, most = observe(model, pick(scene, target), later[target])
    inputs = (
        views.view(model, scene, target, past, evidence),
        views.seen(model, scene, target, later),
    )
    view, seen = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(jnp.float16), inputs)
    stopped = 1.0 * (change >= most) - (change <= least)
    return Row(view, seen, change, model.schema.is_count, stopped, None, None)
