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
from hcrl.dcnet.rules.layout import find_layout
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.sampling import MOST_ROWS, draw
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.stepping import observe
from hcrl.training.devices import exact_jit

_AT_ONCE, _EXAMPLES = 2_000, 100


@dataclass(frozen=True, eq=False)
class Inputs:
    """`frame` is an HCP-DCNet run with no seeds, for its units, and to map over episodes.

    Its `examples` are the training episodes on which a baseline's threshold for edges is chosen.
    """

    frame: Dynamics
    rows: Row


def prepare(data: Trajectories, rows: int = MOST_ROWS) -> Inputs:
    """Survey the data as HCP-DCNet does, and draw the rows that every baseline trains on.

    Args:
        data: training episodes, with their true graphs.
        rows: how many to draw at most. A row is one entity at one step.

    Returns:
        What `fit_baseline` takes, for any method.

    Example:
        >>> inputs = prepare(hcrl.generate("collisions").train)
    """
    if data.graphs is None:
        raise InputError(f"{data.source} has no true graphs, which the baselines are trained with.")
    schema, constants = survey(data)
    if links := [
        each for each in find_layout(data, schema).links if max(each) < len(schema.features)
    ]:
        constants["links"] = schema.places[np.array(links)]
    model = Model.build(make_config(), schema, constants, Library.choose(schema, (), ()))
    nothing, examples = np.zeros(0), data.take(slice(_EXAMPLES))
    frame = Dynamics((), model, {}, {}, nothing, nothing, nothing, examples, supervised=True)
    return Inputs(frame, _draw(frame, data, rows))


def _draw(frame: Dynamics, data: Trajectories, count: int) -> Row:
    model, (scenes, _) = frame.model, frame.model.scenes(data)
    episodes, steps, targets, weight = draw(model, data, scenes, count)
    past, evidence = frame.over_episodes(views.memories, {}, scenes)
    program, parts = exact_jit(jax.vmap(partial(_row, model))), []
    for start in range(0, len(targets), _AT_ONCE):
        episode, step, target = pick((episodes, steps, targets), slice(start, start + _AT_ONCE))
        scene, later = pick(scenes, (episode, step)), pick(scenes, (episode, step + 1))
        scene = scene._replace(alive=scene.alive & later.alive)
        recalled = past[episode, step, target], evidence[episode, step]
        parts.append(jax.device_get(program(scene, target, later.state, *recalled)))
    rows = jax.tree.map(lambda *each: np.concatenate(each), *parts)
    return rows._replace(causes=np.asarray(data.graphs)[episodes, steps, :, targets], weight=weight)


def _row(
    model: Model, scene: Entity, target: Array, later: Array, past: Array, evidence: Array
) -> Row:
    """Inputs are kept in half precision, so that all rows fit on the device."""
    change, least, most = observe(model, pick(scene, target), later[target])
    view = views.view(model, scene, target, past, evidence)
    inputs = view, views.seen(model, scene, target, later)
    view, seen = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(jnp.float16), inputs)
    stopped = 1.0 * (change >= most) - (change <= least)
    return Row(view, seen, change, model.schema.is_count, stopped, None, None)
