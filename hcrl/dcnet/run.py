"""A trained HCP-DCNet, with one set of parameters for each seed, and its trained primitives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data.names import listed, positions, without
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import outcomes
from hcrl.dcnet.buckets import Batches, batches, widened
from hcrl.dcnet.entity_run import NOTHING_LEARNT, EntityRun, Outcomes, Plans, Relation
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.proposals import with_weights
from hcrl.dcnet.routing.wiring import with_scores
from hcrl.dcnet.scenes.encoding import Entity, columns_of, pick
from hcrl.training.devices import cpu_options, side_by_side
from hcrl.training.programs import Program


@dataclass(frozen=True, eq=False)
class Dynamics(EntityRun):
    """What `fit_dynamics` returns. Arrays have a leading seed axis.

    Attributes:
        seeds, params, history: each seed, its parameters, and its losses at each step.
        validation: the mean negative log-likelihood of a step, on episodes kept from training.
        usage: [seed, primitive]; how often each fired in those episodes.
        examples: a few of those episodes, for the report.
        supervised: whether it was trained with true graphs.
        evolution: how `evolve` made it, if it did.
        held_out: all of those episodes, on which intervals are calibrated.
        errors: the mean error of free runs through them, for the run and for its baselines.

    Example:
        >>> hcrl.fit_dynamics("train.csv").primitives
    """

    seeds: tuple[int, ...]
    model: Model
    params: Params
    history: dict[str, np.ndarray]
    diverged_at: np.ndarray
    validation: np.ndarray
    usage: np.ndarray
    examples: Trajectories
    supervised: bool
    warnings: tuple[str, ...] = ()
    evolution: Evolution | None = None
    held_out: Trajectories | None = None
    errors: dict[str, float] = field(default_factory=dict)
    programs: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def config(self) -> ConfigDict:
        return self.model.config

    @property
    def primitives(self) -> tuple[str, ...]:
        """The names of those in its library."""
        return self.model.library.names

    @property
    def shortfalls(self) -> list[str]:
        """What the run did not learn, and so is missing from every answer."""
        if self.learnt_nothing:
            return [NOTHING_LEARNT]
        usage, schema = self.usage[self.seeds.index(self.best_seed)], self.model.schema
        between = np.array([not law.is_alone for law in self.model.library.laws])
        if usage[between].any() or self.examples.extents[:, 1].max() < 2:
            return []
        remedy = "give more episodes in which they meet"
        if schema.others and not schema.axes:
            remedy = "name their positions with --set space=NAME,NAME: none were found"
        return [f"In the run's validation, no entity acts on another. If some should, {remedy}."]

    def only(self, seed: int) -> "Dynamics":
        """A run of that one seed."""
        own = np.array([self.seeds.index(seed)])
        names = "params", "history", "diverged_at", "validation", "usage"
        arrays = {name: pick(getattr(self, name), own) for name in names}
        return replace(self, seeds=(seed,), **arrays)

    def params_of(self, seed: int | None = None) -> Params:
        """One seed's parameters, by default the best one's, ready for routing."""
        return self.program(with_scores)(self.weights_of(self.best_seed if seed is None else seed))

    def program(
        self, function: Callable[..., Any], slots: int = 0, *, is_vectorised: bool = False
    ) -> Callable[..., Any]:
        """`function(model, ...)`, compiled once for this run and that many slots."""
        key = function, slots or self.config.slots, is_vectorised
        if key not in self.programs:
            model = replace(self.model.with_slots(key[1]), is_vectorised=is_vectorised)
            options = cpu_options(
                "long" if is_vectorised else "briefly", keeps_barriers=is_vectorised
            )
            self.programs.setdefault(
                key, Program(partial(function, model), compiler_options=options)
            )
        return self.programs[key]

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        return self.model.schema.roles

    @property
    def properties(self) -> list[str]:
        """The features, and a hidden mass if the data gave masses away."""
        features = list(self.model.schema.features)
        return features + without(
            ["mass"] * bool(self.model.constants.get("mass_scatter")), features
        )

    def free_run(
        self, known: Trajectories, is_given: np.ndarray, alive: np.ndarray, seed: int
    ) -> np.ndarray:
        return outcomes.free_run(self, known, is_given, alive, self.params_of(seed))

    def counterfactuals(
        self,
        data: Trajectories,
        plans: Plans,
        seed: int | None = None,
        samples: int = 0,
        acted: Trajectories | None = None,
    ) -> Outcomes:
        return outcomes.counterfactuals(self, data, plans, seed, samples, acted)

    def relations(self, part: Trajectories, seed: int) -> list[list[Relation]]:
        return outcomes.relations(self, part, seed)

    def in_data_units(self, data: Trajectories, difference: np.ndarray) -> np.ndarray:
        """The recorded states plus a difference in the model's units, so that none is exact."""
        schema, count = self.model.schema, len(data.features)
        places, units = np.zeros(count, int), np.zeros(count, self.model.constants["scale"].dtype)
        columns = columns_of(schema.features, data.features)
        places[columns], units[columns] = (
            schema.places,
            self.model.constants["scale"][schema.places],
        )
        return data.states + np.where(units != 0, difference.take(places, -1) * units, 0)

    def over_episodes(
        self,
        function: Callable[..., Any],
        params: Params,
        scenes: Entity,
        *more: Any,
        batch: Batches | None = None,
        slots: int = 0,
    ) -> Any:
        """`function(model, params, episode, ...)` for each episode, as host arrays.

        `batch` is for a piece of a larger job. An episode whose nodes fill a target's slots is
        taken again with twice as many.
        """
        count, (size, is_vectorised) = len(scenes.alive), batch or batches(*scenes.alive.shape)
        program = self.program(_mapped(function), slots, is_vectorised=is_vectorised)

        def of_batch(start: int) -> Any:
            index = np.arange(start, start + size)
            own, *rest = pick((scenes, *more), index.clip(max=count - 1))
            own = own._replace(alive=own.alive & (index < count)[:, None, None])
            return jax.device_get(program(params, own, *rest))

        parts = side_by_side(of_batch, range(0, count, size))
        found = jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)
        is_full = [nodes.is_full.reshape(count, -1).any(1) for nodes in _nodes_in(found)]
        if not (full := np.flatnonzero(np.any(is_full, 0))).size:
            return found
        slots = 2 * (slots or self.config.slots)
        again = self.over_episodes(function, params, *pick((scenes, *more), full), slots=slots)

        def merged(every: np.ndarray, some: np.ndarray) -> np.ndarray:
            every = widened(every, some.shape[1:])
            every[full] = some
            return every

        return jax.tree.map(merged, found, again)


def _nodes_in(tree: Any) -> list[Nodes]:
    leaves = jax.tree.leaves(tree, is_leaf=lambda each: isinstance(each, Nodes))
    return [each for each in leaves if isinstance(each, Nodes)]


@cache
def _mapped(function: Callable[..., Any]) -> Callable[..., Any]:
    def mapped(model: Model, params: Params, *arguments: Any) -> Any:
        return jax.vmap(partial(function, model, params))(*arguments)

    return mapped


def check_laws(run: object) -> None:
    """Refuse a run that has no named laws to look into."""
    if not isinstance(run, Dynamics):
        raise InputError(
            f"A {type(run).__name__} has no named laws. Give a run of `hcrl dynamics` on entities, "
            "trained with --set model=laws."
        )


def context(run: Dynamics, episode: Trajectories, step: int, source: str, target: str) -> Entity:
    """Two entities of an episode at one step, for a trained primitive to be called on.

    Args:
        run: gives the units.
        episode: of which the first is taken, if there are several.
        step: counted from 0.
        source, target: the entities' names.

    Returns:
        The source and the target, along the first axis of each array.

    Example:
        >>> pair = dcnet.context(run, episode, 12, "ball_1", "ball_2")
    """
    check_laws(run)
    episode = run.read(episode).take([0])
    names, (scenes, _) = episode.entities[0].tolist(), run.model.scenes(episode)
    found = positions([source, target], names)
    if None in found or not 0 <= step < scenes.alive.shape[1]:
        raise InputError(
            f"The episode has no {source} or no {target} at step {step}. It has "
            f"{listed(filter(None, names))}, and {scenes.alive.shape[1]} steps."
        )
    return pick(scenes, (0, step, found))


def primitive(run: Dynamics, name: str, seed: int | None = None) -> Primitive:
    """One of a run's primitives, with its trained weights.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        name: one of `run.primitives`.
        seed: by default the best one.

    Returns:
        A primitive to call or to compose. Its own parameters are in `params`, and those of a
        composition in its `parts`. Its activation is its chance to fire if no other does.

    Example:
        >>> dcnet.primitive(run, "collision")(pair, {"effect": np.zeros(4)}).activation
    """
    check_laws(run)
    params, [row] = run.params_of(run.usable(seed)), positions([name], run.primitives)
    if row is None:
        raise InputError(
            f"There is no primitive {name!r}. Choose from: {listed(run.primitives, 40)}."
        )
    return with_weights(run.model, params, row, widening=params["calibration"][row])
