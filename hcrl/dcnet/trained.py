"""A run's trained laws as primitives of the algebra."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from hcrl.core.errors import InputError
from hcrl.data.names import listed, positions
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.model import propose
from hcrl.dcnet.primitives.algebra import Primitive, Values
from hcrl.dcnet.routing.firing import bind
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, pick


class _Adapted(NamedTuple):
    logits: jax.Array
    node: Nodes


def context(run: Dynamics, episode: Trajectories, step: int, source: str, target: str) -> Entity:
    """What a trained primitive is called with: two entities of an episode, at a step from 0."""
    episode = run.read(episode).take([0])
    names, (scenes, _) = episode.entities[0].tolist(), run.scenes(episode)
    found = positions([source, target], names)
    if None in found or not 0 <= step < scenes.alive.shape[1]:
        raise InputError(
            f"The episode has no {source} or no {target} at step {step}. It has "
            f"{listed(filter(None, names))}, and {scenes.alive.shape[1]} steps."
        )
    return pick(scenes, (0, step, found))


def primitive(run: Dynamics, name: str, seed: int | None = None) -> Primitive:
    """Its one slot, "effect", is a change of the target's changing values, in the model's units.

    The incoming effect is applied to the target before the law looks at it. The activation is the
    chance that it fires, were it alone in its exclusive group.
    """
    model, params = run.model, run.params_of(run.usable(seed))
    [row] = positions([name], run.primitives)
    if row is None:
        raise InputError(
            f"There is no primitive {name!r}. Choose from: {listed(run.primitives, 40)}."
        )
    law = model.library.laws[row]
    source = int("alone" in law.needs)

    def adapter(pair: Entity, inputs: Values) -> _Adapted:
        state = jnp.asarray(pair.state).at[1, : model.schema.changing].add(inputs["effect"])
        scene = jax.tree.map(jnp.asarray, pair._replace(state=state))
        proposals = propose(model, params, scene, jnp.array(1))
        index = jnp.array([source * len(run.primitives) + row])
        return _Adapted(proposals.logits[source, row], bind(model, proposals, index, index >= 0))

    return Primitive(
        law.name,
        law.layer,
        inputs={"effect": law.takes},
        outputs={"effect": law.returns},
        adapter=adapter,
        condition=lambda adapted: jax.nn.sigmoid(adapted.logits),
        executor=lambda adapted: {"effect": adapted.node.effect[0]},
        uncertainty=lambda adapted: (
            params["calibration"][row] ** 2 * adapted.node.variance[0] @ model.schema.groups
        ),
    )
