"""A trained model of rules, with one set of equations for each seed."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.entity_run import EntityRun, Outcomes, Plans, Relation
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.rules import answers, library
from hcrl.dcnet.rules.expressions import written
from hcrl.dcnet.rules.layout import Layout
from hcrl.dcnet.rules.rule import Equation, described, layer_of, layer_of_tests, named_parts
from hcrl.dcnet.rules.scenes import Scenes, scenes_of
from hcrl.dcnet.rules.stepping import Engine
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Units, columns_of
from hcrl.runs.seeds import seed_index
from hcrl.training.loop import HEALTHY

UNEXPLAINED = "No rule explains most changes of "


class Formula(NamedTuple):
    """One primitive in words. `kind` is that of the entities that it changes, or None."""

    name: str
    layer: str
    kind: str | None
    text: str


@dataclass(frozen=True, eq=False)
class Rules(EntityRun):
    """What `fit_dynamics` returns for entities with states that rules change, and what `evolve`
    returns once it has found a formula.

    Attributes:
        seeds, equations: each seed, and its rules for each value of each kind of entity.
        validation: each seed's mean loss on a step of the episodes kept from training.
        examples: those episodes, on which intervals are calibrated.
        errors: the best seed's error in free runs through them, and that of its baselines.
        laws: the run of named laws whose primitives it builds on, if any.
        evolution: how `evolve` made it, if it did.

    Example:
        >>> print(*hcrl.fit_dynamics("workshop.csv").formulas(), sep="\\n")
    """

    seeds: tuple[int, ...]
    config: ConfigDict
    layout: Layout
    units: Units
    equations: tuple[tuple[Equation, ...], ...]
    validation: np.ndarray
    examples: Trajectories
    warnings: tuple[str, ...] = ()
    errors: dict[str, float] = field(default_factory=dict)
    laws: Dynamics | None = None
    evolution: Evolution | None = None

    held_out = None

    @property
    def diverged_at(self) -> np.ndarray:  # type: ignore[override]
        return np.full(len(self.seeds), HEALTHY)

    @cached_property
    def primitives(self) -> tuple[str, ...]:
        """The names of the rules and abstractions of all seeds, the best seed's first."""
        seeds = sorted(self.seeds, key=lambda seed: seed != self.best_seed)
        return tuple(dict.fromkeys(each.name for seed in seeds for each in self.formulas(seed)))

    def formulas(self, seed: int | None = None) -> list[Formula]:
        """Every primitive of one seed, in words.

        Args:
            seed: by default the best one.

        Returns:
            Each one's `name`, `layer`, the `kind` of entity that it changes, and its `text`. The
            abstractions that rules share come first.

        Example:
            >>> [each.text for each in run.formulas() if each.kind == "door"]
            ['if event_1: on = 1']
        """
        layout, equations = self.layout, self.equations_of(seed)
        shared = {
            p[1]: p[2] for each in equations for rule in each.rules for p in named_parts(rule)
        }
        found = [
            Formula(
                name,
                layer_of_tests([test], layout),
                None,
                written(test, layout.columns, layout.axes),
            )
            for name, test in sorted(shared.items())
        ]
        return found + [
            Formula(
                rule.name, layer_of(rule, each, layout), each.kind, described(rule, each, layout)
            )
            for each in equations
            for rule in each.rules
        ]

    @property
    def shortfalls(self) -> list[str]:
        return [
            *super().shortfalls,
            *(each for each in self.warnings if each.startswith(UNEXPLAINED)),
        ]

    def without_rules(self) -> "Rules":
        """The untrained model, to which nothing changes."""
        return replace(self, equations=((),) * len(self.seeds))

    def equations_of(self, seed: int | None) -> tuple[Equation, ...]:
        return self.equations[seed_index(self.seeds, self.usable(seed))]

    def engine(self, seed: int | None) -> Engine:
        engine = Engine(self.equations_of(seed), self.primitives)
        return (
            replace(engine, propose=partial(library.with_proposals, self.laws))
            if self.laws
            else engine
        )

    def scenes(self, part: Trajectories, known: Trajectories | None = None) -> Scenes:
        """Hidden properties are inferred from `known`, or else from all of `part`."""
        hidden = library.hidden_of(self.laws, known or part) if self.laws else None
        return scenes_of(part, self.layout, hidden)

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        return self.layout.roles

    @property
    def properties(self) -> list[str]:
        return self.laws.properties if self.laws else list(self.layout.features)

    def in_data(self, values: np.ndarray, part: Trajectories) -> np.ndarray:
        """States like `part`'s from values [column, row]."""
        states, features = part.states.copy(), self.layout.features
        states[..., columns_of(features, part.features)] = values[: len(features)].T.reshape(
            *states.shape[:3], -1
        )
        return states

    def free_run(
        self, known: Trajectories, is_given: np.ndarray, alive: np.ndarray, seed: int
    ) -> np.ndarray:
        return answers.free_run(self, known, is_given, alive, seed)

    def counterfactuals(
        self,
        data: Trajectories,
        plans: Plans,
        seed: int | None = None,
        samples: int = 0,
        acted: Trajectories | None = None,
    ) -> Outcomes:
        return answers.counterfactuals(self, data, plans, seed, acted or data)

    def relations(self, part: Trajectories, seed: int) -> list[list[Relation]]:
        return answers.relations(self, part, seed)
