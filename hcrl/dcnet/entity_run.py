"""What every run on entities can do, be it one of named laws, rules or general primitives."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading
from hcrl.data.interventions import Intervention
from hcrl.data.io.roles import ACTION
from hcrl.data.io.track_files import read_trajectories
from hcrl.data.names import listed, without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.timing import unevenness
from hcrl.data.trajectories.windows import no_transitions
from hcrl.dcnet.evolution.record import Evolution
from hcrl.runs.seeds import Seeded

Plans = Sequence[Sequence[Intervention]]
# Gives the step, primitive, source and target of each node of an episode.
Firings = Callable[[], list[tuple[int, ...]]]

_SAME_SPACING = 0.05
NOTHING_LEARNT = (
    'The run learnt nothing: it predicts the next step no better than "nothing changes" does. '
    "Check that a name means one entity all through an episode, and that the steps are close "
    "enough for one to tell of the next."
)


class Outcomes(NamedTuple):
    """Episodes under their plans. One whose likeliest world runs away has no states.

    Attributes:
        deviations: with each state's deviation over sampled worlds in its place, if any are.
        factual, nodes: for each episode, those of the record and of the likeliest world.
        is_lost: [episode, world]; whether it ran away. The likeliest world is the first.
    """

    trajectories: Trajectories
    deviations: Trajectories | None
    factual: list[Firings]
    nodes: list[Firings]
    is_lost: np.ndarray


class Relation(NamedTuple):
    """How one entity acts on another in an episode.

    Attributes:
        kind: the primitive, such as "link", "spring", "collision" or "unnamed force".
        sign: 1 if it repels, -1 if it attracts, and 0 if neither or both.
        strength: its largest effect in a step, in typical steps.
        confidence: the chance that a force at a distance is there, with that sign; else None.
        steps: in how many it acts.
    """

    cause: str
    effect: str
    kind: str
    sign: int
    strength: float
    confidence: float | None
    steps: int


class EntityRun(Seeded):
    """The base of `Dynamics`, `Rules` and `Mechanics`."""

    examples: Trajectories
    held_out: Trajectories | None
    errors: dict[str, float]
    warnings: tuple[str, ...]
    evolution: Evolution | None = None

    @property
    def primitives(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The features in each role, and the actions, by name."""
        raise NotImplementedError

    @property
    def properties(self) -> list[str]:
        """What can be intervened on, but for the actions."""
        raise NotImplementedError

    @property
    def shortfalls(self) -> list[str]:
        """What the run did not learn, and so is missing from every answer."""
        return [NOTHING_LEARNT] * self.learnt_nothing

    def free_run(
        self, known: Trajectories, is_given: np.ndarray, alive: np.ndarray, seed: int
    ) -> np.ndarray:
        """The states of episodes in one part, with no noise.

        Hidden properties are inferred from all that `known` has. An entity follows it while it
        `is_given`, and the model while it is `alive`. Both are [episode, step, entity].
        """
        raise NotImplementedError

    def counterfactuals(
        self,
        data: Trajectories,
        plans: Plans,
        seed: int | None = None,
        samples: int = 0,
        acted: Trajectories | None = None,
    ) -> Outcomes:
        """Each episode under its own plan, and with the actions of `acted`."""
        raise NotImplementedError

    def relations(self, part: Trajectories, seed: int) -> list[list[Relation]]:
        """Those of each episode of one part."""
        raise NotImplementedError

    def difference(self, ours: np.ndarray, data: Trajectories) -> np.ndarray:
        """How far states are from those of `data`, feature by feature."""
        return ours - data.states

    @property
    def learnt_nothing(self) -> bool:
        return NOTHING_LEARNT in self.warnings

    @property
    def usual_entities(self) -> int:
        """How many entities the episodes that it learnt from have room for."""
        return max(part.states.shape[2] for part in self.examples.parts)

    @property
    def changing(self) -> list[str]:
        """The features that it predicts."""
        roles = {k: names for k, names in self.roles.items() if k not in ("statics", "actions")}
        return [name for names in roles.values() for name in names]

    def read(self, data: Trajectories | Location, given: int | None = None) -> Trajectories:
        """`data`, if its steps fit the run. A path is read as the training data was.

        With `given`, only so many steps of each episode need states.
        """
        if not isinstance(data, Trajectories):
            data = read_trajectories(
                data, None, replace(Reading(), given=given), self.examples.reading
            )
        if given is None and not data.transitions.any():
            raise no_transitions(data)
        both = data, self.examples
        own, learnt = (each.step_lengths.mean() for each in both)
        # Labels that jitter or are rounded give the spacing of short episodes only roughly.
        slack = sum(
            unevenness(each.step_lengths) / max(each.extents[:, 0].max() - 1, 1) for each in both
        )
        if abs(own - learnt) > _SAME_SPACING * learnt + slack:
            raise InputError(
                f"The steps of {data.source} are {own:g} apart, and the run learnt from steps "
                f"{learnt:g} apart. Record at that rate, and give the steps in the same unit."
            )
        return data

    def notes_on(self, data: Trajectories) -> list[str]:
        """The data's warnings, one on any column that the run does not know, and its shortfalls."""
        actions = (ACTION + name for name in without(data.action_names, self.examples.action_names))
        unknown = [*without(data.features, self.examples.features), *actions]
        note = f"{data.source}: {listed(unknown)} is not used: the run was trained without it."
        return [*data.warnings, *[note] * bool(unknown), *self.shortfalls]
