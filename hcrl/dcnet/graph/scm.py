"""An execution graph as a structural causal model (section V-F), in the data's units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.data.names import listed, positions, without
from hcrl.dcnet.graph.episode import ExecutionGraph, advance
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.schema import HISTORY
from hcrl.dcnet.stepping import Plan

if TYPE_CHECKING:
    import networkx as nx

if TYPE_CHECKING:
    from dowhy import gcm

Values = Mapping[str, np.ndarray]


class Equation(NamedTuple):
    """A variable is `function(values of parents) + noise`. Values are arrays over samples."""

    parents: tuple[str, ...]
    function: Callable[[Values], np.ndarray]
    noise: float


@dataclass(frozen=True)
class SCM:
    """Equations in causal order, for variables such as "ball_1.x@12" and "ball_1.radius".

    With the episode's own noise they give the episode. Which nodes fire is fixed, as are hidden
    properties and actions; `whatif` is for interventions that may change those.

    Attributes:
        equations: for each variable, its parents, its function of them, and its noise.
    """

    equations: dict[str, Equation]

    def run(self, do: Mapping[str, float] | None = None) -> dict[str, float]:
        """Solve the equations.

        Args:
            do: values to hold some variables at, by name.

        Returns:
            Every variable's value, by name.

        Example:
            >>> dcnet.to_scm(graph).run({"ball_1.vx@3": 0.0})["ball_1.x@12"]
        """
        do, names = do or {}, list(self.equations)
        if unknown := without(list(do), names):
            raise InputError(f"There is no variable {unknown[0]!r}. See {listed(names)}.")
        held = dict(zip(positions(list(do), names), do.values(), strict=True))
        values: dict[str, np.ndarray] = {}
        for index, (name, (parents, function, noise)) in enumerate(self.equations.items()):
            given = {parent: values[parent] for parent in parents}
            values[name] = np.array([held[index]]) if index in held else function(given) + noise
        return {name: float(value[0]) for name, value in values.items()}

    def to_networkx(self) -> "nx.DiGraph":
        import networkx as nx

        parents = {name: equation.parents for name, equation in self.equations.items()}
        return nx.from_dict_of_lists(parents, nx.DiGraph).reverse()

    def to_dowhy(self) -> "gcm.InvertibleStructuralCausalModel":
        """A model for `gcm.interventional_samples` and `gcm.counterfactual_samples`."""
        if not find_spec("dowhy"):
            raise InputError("This export needs DoWhy: pip install 'hcrl[interop]'.")
        from hcrl.dcnet.graph.dowhy import convert

        return convert(self)


def to_scm(graph: ExecutionGraph) -> SCM:
    """Write a graph as a structural causal model with additive noise, in the data's units.

    Args:
        graph: what `execution_graph` or `simplify` returned.

    Returns:
        An equation for each value of each entity at each step.

    Example:
        >>> dcnet.to_scm(graph).run({"ball_1.vx@12": 0.0})["ball_2.x@39"]
    """
    name, scene = partial(_name, graph), graph.scene
    schema, constants = graph.run.model.schema, graph.run.model.constants
    recorded = scene.state[..., : schema.static.stop] * constants["scale"] + constants["offset"]
    equations = {}
    for step, entity in np.argwhere(scene.alive):
        if not (step and scene.alive[step - 1, entity]):
            for value, start in enumerate(recorded[step, entity].tolist()):
                equations[name(step, entity, value)] = Equation((), lambda _: np.zeros(1), start)
        else:
            inputs = {each: name(*each) for each in _inputs(graph, step - 1, entity)}
            parents = tuple(dict.fromkeys(inputs.values()))
            mechanism = _Mechanism(graph, step - 1, entity, inputs)
            for value, noise in enumerate(graph.noise[step - 1, entity]):
                function, unit = partial(mechanism, value), constants["scale"][value]
                equations[name(step, entity, value)] = Equation(parents, function, noise * unit)
    return SCM(equations)


def _name(graph: ExecutionGraph, step: int, entity: int, value: int) -> str:
    schema, data = graph.run.model.schema, graph.data
    is_derived = not schema.rates and schema.rate.start <= value < schema.rate.stop
    feature = schema.features[schema.columns[value]] + "_change" * is_derived
    moment = f"@{data.steps[0, step]:.12g}" * (value < schema.changing)
    return f"{data.entities[0, entity]}.{feature}{moment}"


def _inputs(graph: ExecutionGraph, step: int, target: int) -> list[tuple[int, int, int]]:
    """The step, entity and value of all that the target's next state is computed from."""
    schema, plan = graph.run.model.schema, graph.plan
    sources = plan.source[step, target][plan.gain[step, target] != 0].tolist()
    values = [(step, value) for value in range(schema.static.stop)]
    counts = range(schema.count.start, schema.count.stop)
    values += [(past, value) for past in range(max(step - HISTORY, 0), step) for value in counts]
    entities = dict.fromkeys([target, *sources])
    return [(t, each, v) for each in entities for t, v in values if graph.scene.alive[t, each]]


@dataclass
class _Mechanism:
    """One entity's step. Its values share their parents, so the latest result is kept."""

    graph: ExecutionGraph
    step: int
    target: int
    inputs: dict[tuple[int, int, int], str]
    latest: tuple[ArrayLike, Any] = ((), None)

    def __call__(self, value: int, parents: Values) -> np.ndarray:
        given = np.stack([parents[name] for name in self.inputs.values()], 1)
        if not np.array_equal(given, self.latest[0]):
            self.latest = given, self._next_state(given)
        return self.latest[1][:, value]

    def _next_state(self, given: np.ndarray) -> np.ndarray:
        """Whatever is not a parent is left at 0."""
        run, step, scene = self.graph.run, self.step, self.graph.scene
        schema, constants = run.model.schema, run.model.constants
        scale, offset = constants["scale"], constants["offset"]
        steps, entities, values = np.transpose(list(self.inputs))
        window = np.zeros((len(given), HISTORY + 1, *scene.state.shape[1:]), np.float32)
        window[..., schema.static.stop :] = scene.state[step, :, schema.static.stop :]
        window[:, step - steps, entities, values] = (given - offset[values]) / scale[values]
        is_known = np.zeros(window.shape[1:3], bool)
        is_known[step - steps, entities] = True
        changes = -np.diff(window[..., schema.count], axis=1) * is_known[1:, :, None]
        now, plan = pick((scene, self.graph.plan), step)
        arguments = now, plan, window[:, 0], changes.swapaxes(1, 2)
        states = np.asarray(run.program(_for_samples)(self.graph.params, *arguments))
        return states[:, self.target, : len(scale)] * scale + offset


def _for_samples(
    model: Model, params: Params, scene: Entity, plan: Plan, states: Array, changes: Array
) -> Array:
    def one(state: Array, changes: Array) -> Array:
        return advance(model, params, scene._replace(state=state, changes=changes), plan)[0]

    return jax.vmap(one)(states, changes)
