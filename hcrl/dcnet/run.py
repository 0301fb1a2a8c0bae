"""A trained HCP-DCNet, with one set of parameters for each seed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.data.names import listed, without
from hcrl.data.roles import ACTION
from hcrl.data.trajectories import Trajectories, read_trajectories
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.routing.wiring import with_scores
from hcrl.dcnet.scenes.encoding import Entity, columns_of, encode
from hcrl.dcnet.scenes.hidden import with_hidden
from hcrl.dcnet.seeds import Seeded
from hcrl.errors import InputError
from hcrl.storage import Location
from hcrl.training.devices import exact_jit

# The pairs of entities, over all steps, that one call of a compiled program takes.
_PAIRS_AT_ONCE = 2**14
# The CPU's fused sums crash on arrays of seven axes or more (jax-ml/jax#39257), which a program
# over episodes, steps and pairs has. This leaves them out.
_COMPILER = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_SAME_SPACING = 0.05


@dataclass(frozen=True, eq=False)
class Dynamics(Seeded):
    """What `fit_dynamics` returns. Arrays have a leading seed axis.

    Attributes:
        validation: the mean negative log-likelihood of a step, on episodes kept from training.
        usage: [seed, primitive]; how often each fired in those episodes.
        examples: a few of those episodes, for the report.
        supervised: whether it was trained with true graphs.
        evolution: how `evolve` made it, if it did.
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
    programs: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def config(self) -> ConfigDict:
        return self.model.config

    @property
    def primitives(self) -> tuple[str, ...]:
        return self.model.library.names

    def params_of(self, seed: int | None = None) -> Params:
        """One seed's parameters, by default the best one's, ready for routing."""
        return self.program(with_scores)(self.weights_of(self.best_seed if seed is None else seed))

    def program(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function(model, ...)`, compiled once for this run."""
        if function not in self.programs:
            bound = partial(function, self.model)
            self.programs[function] = exact_jit(bound, compiler_options=_COMPILER)
        return self.programs[function]

    def read(self, data: Trajectories | Location) -> Trajectories:
        """A path is read with the choices that the training data was read with."""
        if isinstance(data, Trajectories):
            return data
        return read_trajectories(data, remembered=self.examples.reading)

    def notes_on(self, data: Trajectories) -> list[str]:
        """The data's own warnings, and one on any column that the run does not know."""
        schema = self.model.schema
        actions = (ACTION + name for name in without(data.action_names, schema.actions))
        unknown = [*without(data.features, schema.features), *actions]
        note = f"{data.source}: {listed(unknown)} is not used: the run was trained without it."
        return [*data.warnings, *[note] * bool(unknown)]

    def in_data_units(self, data: Trajectories, difference: np.ndarray) -> np.ndarray:
        """The recorded states plus a difference in the model's units, so that none is exact."""
        schema, states = self.model.schema, data.states.copy()
        change = difference[..., schema.places] * self.model.constants["scale"][schema.places]
        states[..., columns_of(schema.features, data.features)] += change
        return states

    def scenes(self, data: Trajectories) -> tuple[Entity, np.ndarray]:
        """Episodes in the model's units with hidden properties, and the masses' covariance."""
        check_scenes(data, self.config)
        given, learnt = (np.diff(each.steps).mean() for each in (data, self.examples))
        if abs(given / learnt - 1) > _SAME_SPACING:
            raise InputError(
                f"The steps of {data.source} are {given:g} apart, and the run learnt from steps "
                f"{learnt:g} apart. Record at that rate, and give the steps in the same unit."
            )
        schema, constants = self.model.schema, self.model.constants
        return with_hidden(encode(data, schema, constants), schema, constants)

    def over_episodes(
        self, function: Callable[..., Any], params: Params, scenes: Entity, *more: Any
    ) -> Any:
        """`function(model, params, episode, ...)` for each episode, as host arrays."""
        parts = []
        for index in _batches(scenes):
            arguments = jax.tree.map(lambda leaf, index=index: leaf[index], (scenes, *more))
            parts.append(self.program(_mapped(function))(params, *arguments))
        return jax.tree.map(lambda *each: np.concatenate(each)[: len(scenes.alive)], *parts)


@cache
def _mapped(function: Callable[..., Any]) -> Callable[..., Any]:
    def mapped(model: Model, params: Params, *arguments: Any) -> Any:
        return jax.vmap(partial(function, model, params))(*arguments)

    return mapped


def _batches(scenes: Entity) -> Iterator[np.ndarray]:
    """Batches whose size depends on an episode's shape alone, so that one program serves all."""
    count, length, size = scenes.alive.shape
    batch = int(np.clip(_PAIRS_AT_ONCE // (length * size**2), 1, 16))
    for start in range(0, count, batch):
        yield np.minimum(np.arange(start, start + batch), count - 1)


def check_scenes(data: Trajectories, config: ConfigDict) -> None:
    sizes = data.present.any(1).sum(1)
    if sizes.max() > config.entities:
        raise InputError(
            f"Episode {data.episodes[sizes.argmax()]} of {data.source} has {sizes.max()} entities, "
            f"above the padded size of {config.entities}. Train with --set entities={sizes.max()}."
        )
    if not (data.present[:, 1:] & data.present[:, :-1]).any():
        raise InputError(f"In {data.source}, no entity is seen at two steps in a row.")
