"""An episode's causal execution graph, as a list of nodes that can be edited and run."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.causal import mechanism as causal
from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.calibration import explained
from hcrl.dcnet.counterfactual import Action, History, recorded
from hcrl.dcnet.execution import Edges
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.run import Dynamics, check_laws
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.stepping import Plan, Replayed, replay, settle, shifted_history, steps_at_once


class Node(NamedTuple):
    """A primitive by which one entity acts on another, or on itself. All three are indices.

    Its effect is `gain` times the primitive's. An abstract node lasts for several `steps`, and has
    one `constant` effect in each.
    """

    steps: tuple[int, ...]
    primitive: int
    source: int
    target: int
    gain: float = 1.0
    constant: tuple[float, ...] | None = None


class Execution(NamedTuple):
    """`states` [step, entity, value] are in the model's units; the rest is [step - 1, target]."""

    states: np.ndarray
    effects: np.ndarray
    edges: Edges


@dataclass(frozen=True, eq=False)
class ExecutionGraph:
    """The nodes that explain an episode, as `execution_graph` returns them.

    Running the graph routes nothing anew: entities affect each other through these nodes alone.

    Attributes:
        data, scene: the episode, in the data's units and in the model's.
        nodes: each is a primitive by which a source acts on a target.
        noise: [step - 1, entity, value]; the change that the nodes leave unexplained.

    Example:
        >>> graph.without(graph.nodes[0]).outputs().states
    """

    run: Dynamics
    params: Params
    data: Trajectories
    scene: Entity
    nodes: tuple[Node, ...]
    noise: np.ndarray

    @cached_property
    def seats(self) -> dict[Node, list[tuple[int, int, int]]]:
        """Each node's step, target and slot, for each of its steps."""
        taken = np.zeros(self.noise.shape[:2], int)
        seats: dict[Node, list[tuple[int, int, int]]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for step in node.steps:
                seats[node].append((step, node.target, int(taken[step, node.target])))
                taken[step, node.target] += 1
        return seats

    @cached_property
    def plan(self) -> Plan:
        """Leaves [step - 1, target, slot]."""
        taken = (slot + 1 for seats in self.seats.values() for *_, slot in seats)
        shape = *self.noise.shape[:2], max([self.run.config.slots, *taken])
        plan = Plan(
            source=np.zeros(shape, np.int32),
            primitive=np.zeros(shape, np.int32),
            gain=np.zeros(shape, np.float32),
            constant=np.zeros((*shape, self.noise.shape[2]), np.float32),
        )
        for node, seats in self.seats.items():
            gain = node.gain * (node.constant is None)
            values = node.source, node.primitive, gain, node.constant or 0
            for leaf, value in zip(plan, values, strict=True):
                leaf[tuple(np.transpose(seats))] = value
        return plan

    @cached_property
    def execution(self) -> Execution:
        execute = self.run.program(_execute)
        states, replayed = execute(self.params, self.scene, self.plan, self.noise)
        return Execution(*jax.device_get((states, replayed.effects, replayed.edges)))

    def outputs(self) -> Trajectories:
        """The episode that the graph gives, from its first states and its noise."""
        states = self.run.in_data_units(self.data, (self.execution.states - self.scene.state)[None])
        return replace(self.data, states=states)

    def effect_of(self, node: Node) -> np.ndarray:
        """[its step, changing value], in the model's units."""
        return self.execution.effects[tuple(np.transpose(self.seats[node]))]

    def without(self, *nodes: Node) -> "ExecutionGraph":
        """The graph less these nodes, with the same noise."""
        return replace(self, nodes=tuple(node for node in self.nodes if node not in nodes))


def execution_graph(
    run: Dynamics, data: Trajectories | Location, episode: object = None, seed: int | None = None
) -> ExecutionGraph:
    """Find the nodes that explain one recorded episode.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        data: episodes, or a file of them.
        episode: its label, which may be left out if `data` has just one.
        seed: by default the best one.

    Returns:
        The nodes, and the noise with which they give the episode.

    Example:
        >>> graph = dcnet.execution_graph(run, "test.csv", episode=3)
    """
    check_laws(run)
    data = run.read(data)
    if episode is None and len(data) > 1:
        raise InputError(f"{data.source} has {len(data)} episodes. Choose one with `episode`.")
    data = data if episode is None else data.take(data.find([episode]))
    params, (scenes, _) = run.params_of(run.usable(seed)), run.model.scenes(data)
    scene, found = pick((scenes, run.over_episodes(explained, params, scenes).nodes), 0)
    nodes = tuple(Node((step,), *rest) for step, *rest in found.firings())
    blank = np.zeros_like(scene.state[1:, :, : run.model.schema.changing])
    graph = ExecutionGraph(run, params, data, scene, nodes, blank)
    return replace(graph, noise=np.asarray(run.program(_noise)(params, scene, graph.plan)))


def advance(model: Model, params: Params, scene: Entity, plan: Plan) -> tuple[Array, Replayed]:
    """Every entity's next state before noise."""
    targets = jnp.arange(len(scene.alive))
    replayed = jax.vmap(partial(replay, model, params, scene))(targets, plan)
    return settle(model, jnp.asarray(scene.state), replayed.change), replayed


def _mechanism(model: Model, params: Params) -> causal.Mechanism:
    """Its action is the record of a step, with the nodes that are to fire in it."""

    def abduct(history: History, action: tuple[Action, Plan], later: Array) -> Array:
        state, _ = advance(model, params, action[0].now, action[1])
        return (later - state)[..., : model.schema.changing]

    def step(history: History, action: tuple[Action, Plan], noise: Array) -> tuple[History, tuple]:
        (now, later, *_), (state, changes, *_) = action[0], history
        scene = now._replace(state=state, changes=changes)
        moved, replayed = advance(model, params, scene, action[1])
        moved = moved.at[:, : noise.shape[1]].add(noise)
        moved = jnp.where((now.alive & later.alive)[:, None], moved, later.state)
        changes = shifted_history(model, now, changes, moved - state)
        return History(moved, changes), (moved, replayed)

    return causal.Mechanism(abduct, step)


def _noise(model: Model, params: Params, episode: Entity, plan: Plan) -> Array:
    histories, actions, states = recorded(episode)
    at_once = steps_at_once(episode.alive.shape[1], model.config.slots)
    abduct = _mechanism(model, params).abduct
    return causal.over_steps(abduct, at_once, histories, (actions, plan), states)


def _execute(
    model: Model, params: Params, episode: Entity, plan: Plan, noise: Array
) -> tuple[Array, Replayed]:
    start, actions = History(episode.state[0], episode.changes[0]), (recorded(episode)[1], plan)
    _, (states, replayed) = causal.roll_out(_mechanism(model, params), start, actions, noise)
    return jnp.concatenate([start.state[None], states]), replayed
