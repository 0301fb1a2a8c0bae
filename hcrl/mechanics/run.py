"""A trained model of general primitives, with one set of parameters for each seed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.names import among, listed, without
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.entity_run import EntityRun, Outcomes, Plans, Relation
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import columns_of, pick
from hcrl.mechanics import answers, interventions
from hcrl.mechanics.layout import wrapped
from hcrl.mechanics.model import UNNAMED, Model
from hcrl.training.devices import PLAIN_SUMS
from hcrl.training.programs import Program

_BODIES_AT_ONCE, _MOST_EPISODES = 256, 16


@dataclass(frozen=True, eq=False)
class Mechanics(EntityRun):
    """What `fit_dynamics` returns for bodies that the named laws do not fit.

    Attributes:
        seeds, params, history: each seed, its parameters, and its loss at each step.
        validation: each seed's mean error in free runs through episodes kept from training.
        stages: the stage of training that each seed was kept from: "untrained", "named",
            "unnamed" or "field".
        examples: those episodes, on which intervals are calibrated.
        errors: the best seed's error in them, and that of its baselines.

    Example:
        >>> hcrl.fit_dynamics("tosses.csv").in_use
        ('gravity', 'contact')
    """

    seeds: tuple[int, ...]
    model: Model
    params: Params
    history: dict[str, np.ndarray]
    diverged_at: np.ndarray
    validation: np.ndarray
    stages: tuple[str, ...]
    examples: Trajectories
    warnings: tuple[str, ...] = ()
    errors: dict[str, float] = field(default_factory=dict)
    programs: dict[Any, Any] = field(default_factory=dict, repr=False)

    held_out = None

    @property
    def config(self) -> ConfigDict:
        return self.model.config

    @property
    def primitives(self) -> tuple[str, ...]:
        """The names of those that it has."""
        return self.model.primitives

    @property
    def in_use(self) -> tuple[str, ...]:
        """Those of the best seed, which has an unnamed force only if that predicts better."""
        has_unnamed = self.stages[self.seeds.index(self.best_seed)] in ("unnamed", "field")
        has_unnamed |= self.model.relation == UNNAMED
        return tuple(name for name in self.primitives if has_unnamed or name != UNNAMED)

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        return self.model.layout.roles

    @property
    def properties(self) -> list[str]:
        """The features, and a mass that is known only relative to others."""
        features = list(self.model.layout.features)
        return features + without(["mass"], features)

    def read(self, data: Trajectories | Location, given: int | None = None) -> Trajectories:
        """As for any run, if its statics stay, and it has the names that links go by."""
        data, model = super().read(data, given), self.model
        for name in among(data.features, self.roles["statics"]):
            values = (part.states[:, :given, :, data.features.index(name)] for part in data.parts)
            if any((np.fmax.reduce(each, 1) > np.fmin.reduce(each, 1)).any() for each in values):
                raise InputError(
                    f"{name} changes within an episode of {data.source}, and never did in "
                    "training. Train on data in which it does."
                )
        if model.has("links"):
            linked = list(compress(model.layout.names, model.constants["links"]["named"].any(1)))
            names = {name for part in data.parts for name in part.entities.ravel().tolist()} - {""}
            if without(linked, names) and without(names, model.layout.names):
                raise InputError(
                    f"The run's links join {listed(linked)}, and {data.source} has "
                    f"{listed(sorted(names))}. Name its entities as in training."
                )
        return data

    def free_run(
        self, known: Trajectories, is_given: np.ndarray, alive: np.ndarray, seed: int
    ) -> np.ndarray:
        return answers.free_run(self, known, is_given, alive, self.weights_of(seed))

    def counterfactuals(
        self,
        data: Trajectories,
        plans: Plans,
        seed: int | None = None,
        samples: int = 0,
        acted: Trajectories | None = None,
    ) -> Outcomes:
        return interventions.counterfactuals(
            self, data, plans, self.weights_of(self.usable(seed)), acted
        )

    def relations(self, part: Trajectories, seed: int) -> list[list[Relation]]:
        return answers.relations(self, part, self.weights_of(seed))

    def difference(self, ours: np.ndarray, data: Trajectories) -> np.ndarray:
        """An angle differs by the shortest way round, and a quaternion's sign does not count."""
        gap, layout = ours - data.states, self.model.layout
        pose = columns_of(self.roles["orientation"], data.features)
        if layout.turns == 3:
            sign = np.sign((ours * data.states)[..., pose].sum(-1, keepdims=True))
            gap[..., pose] = sign * ours[..., pose] - data.states[..., pose]
        elif layout.wraps:
            gap[..., pose] = wrapped(gap[..., pose], layout.period)
        return gap

    def over_episodes(self, function: Callable[..., Any], params: Params, *arguments: Any) -> Any:
        """`function(model, params, first, record, ...)` for each episode, as host arrays.

        A batch's size depends on an episode's shape alone, so that one program serves all.
        """
        if function not in self.programs:
            own = partial(function, self.model)
            self.programs[function] = Program(
                lambda p, each: jax.vmap(partial(own, p))(*each), compiler_options=PLAIN_SUMS
            )
        count, _, size = arguments[1].alive.shape
        batch = int(np.clip(_BODIES_AT_ONCE // size, 1, _MOST_EPISODES))
        starts = (np.minimum(np.arange(i, i + batch), count - 1) for i in range(0, count, batch))
        parts = [
            jax.device_get(self.programs[function](params, pick(arguments, i))) for i in starts
        ]
        return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)
