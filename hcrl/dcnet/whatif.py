"""`whatif`: the answer, how sure it is, and the chain of primitives behind it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.interventions import Intervention, parse_all, plan_edits
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.outcomes import Outcomes, counterfactuals, properties
from hcrl.dcnet.run import Dynamics
from hcrl.errors import InputError
from hcrl.storage import Location

SAMPLES = 6


class Link(NamedTuple):
    """A node that the intervention `change`s: "prevented", "caused" or "altered".

    `first` and `last` are the steps that it starts from. What acts on itself is its own source.
    """

    first: float
    last: float
    primitive: str
    source: str
    target: str
    change: str


@dataclass(frozen=True, eq=False)
class WhatIf:
    """What `whatif` returns.

    Attributes:
        counterfactual: the likeliest outcome, with its graphs. A removed entity is absent.
        deviation: like its states; their root mean square error over sampled worlds, or None.
        chains: for each episode, the nodes that differ from the factual ones, in order of time.
    """

    do: tuple[str, ...]
    seed: int
    factual: Trajectories
    counterfactual: Trajectories
    deviation: np.ndarray | None
    chains: list[list[Link]]
    warnings: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Each entity's last state with and without the intervention, as JSON can hold it."""
        episodes = [
            {
                "episode": str(name),
                "entities": self._endings(index, present),
                "chain": [link._asdict() for link in self.chains[index]],
            }
            for index, (name, present) in enumerate(
                zip(self.factual.episodes, self.factual.present, strict=True)
            )
        ]
        return {"do": self.do, "seed": self.seed, "episodes": episodes, "warnings": self.warnings}

    def _endings(self, index: int, present: np.ndarray) -> dict[str, Any]:
        arrays = {"factual": self.factual.states, "counterfactual": self.counterfactual.states}
        arrays |= {} if self.deviation is None else {"deviation": self.deviation}
        found = {}
        for entity in np.flatnonzero(present.any(0)):
            last = np.flatnonzero(present[:, entity])[-1]
            values = {key: array[index, last, entity] for key, array in arrays.items()}
            found[str(self.factual.entities[index, entity])] = {
                "step": float(self.factual.steps[index, last]),
                "removed": bool(np.isnan(values["counterfactual"]).all()),
                **{
                    key: dict(zip(self.factual.features, row.tolist(), strict=True))
                    for key, row in values.items()
                },
            }
        return found


def whatif(
    run: Dynamics,
    data: Trajectories | Location,
    do: str | Sequence[str],
    *,
    episode: object = None,
    seed: int | None = None,
    samples: int = SAMPLES,
) -> WhatIf:
    """`hcrl.whatif` documents the arguments."""
    if samples < 0:
        raise InputError(f"samples is {samples}, but must be 0 or more.")
    seed, plan, data = run.best_seed if seed is None else seed, parse_all(do), run.read(data)
    data = data if episode is None else data.take(data.find([episode]))
    applies = applies_to(run, data, plan)
    outcomes = counterfactuals(run, data, [plan * int(each) for each in applies], seed, samples)
    notes = run.notes_on(data)
    if not applies.all():
        notes.append(
            f"{(~applies).sum()} episode(s) lack an entity or a step that the intervention names, "
            f"and stay as they were: {listed(data.episodes[~applies])}."
        )
    if (is_lost := _is_lost(data, outcomes.trajectories)).any():
        notes.append(
            f"The outcome is not finite in episode(s) {listed(data.episodes[is_lost])}. "
            "Intervene with values nearer to those that the run learnt from."
        )
    if outcomes.overflows:
        notes.append(
            f"In {outcomes.overflows} step(s), more primitives would act on one entity than its "
            f"{run.config.slots} slots hold, and the least likely are left out. Train with more."
        )
    if seed in run.diverged:
        notes.append(f"Seed {seed} diverged in training; do not use it.")
    chains = [_chain(run, data, outcomes, index) for index in range(len(data))]
    answer = outcomes.trajectories, outcomes.deviation, chains
    return WhatIf(tuple(item.text for item in plan), seed, data, *answer, tuple(notes))


def applies_to(run: Dynamics, data: Trajectories, plan: Sequence[Intervention]) -> np.ndarray:
    """The episodes that have all that the plan names. It is an error if none has."""
    errors = {}
    for index in range(len(data)):
        try:
            plan_edits(data.take([index]), [plan], properties(run), run.primitives)
        except InputError as error:
            errors[index] = error
    if len(errors) == len(data):
        raise errors[0]
    return ~np.isin(np.arange(len(data)), list(errors))


def _is_lost(factual: Trajectories, outcome: Trajectories) -> np.ndarray:
    """[episode]: whether an entity that is not removed lacks a value that it had."""
    lacks = (np.isnan(outcome.states) & ~np.isnan(factual.states)).any((1, 3))
    return np.asarray((lacks & outcome.present.any(1)).any(1))


def _firings(nodes: Nodes, index: int) -> set[tuple[int, ...]]:
    """Each fired node of an episode, as its step, primitive, source and target."""
    active = np.asarray(nodes.active[index])
    step, target, _ = np.nonzero(active)
    columns = step, nodes.primitive[index][active], nodes.source[index][active], target
    return set(map(tuple, np.stack(columns, 1).tolist()))


def _chain(run: Dynamics, data: Trajectories, outcomes: Outcomes, index: int) -> list[Link]:
    was, now = data.states[index], outcomes.trajectories.states[index]
    differs = ~np.isclose(was, now, rtol=0, atol=0, equal_nan=True).all(-1)
    is_gone = np.isnan(now).all(-1)
    before, after = _firings(outcomes.factual, index), _firings(outcomes.nodes, index)
    steps: dict[tuple[int, int, int, str], list[int]] = defaultdict(list)
    for node in sorted(before | after):
        step, row, source, target = node
        change = "prevented" if node not in after else "altered" if node in before else "caused"
        is_routine = change == "altered" and source == target
        if differs[step + 1, target] and not is_gone[step + 1, target] and not is_routine:
            steps[row, source, target, change].append(step)
    names, labels = data.entities[index].tolist(), data.steps[index].tolist()
    return sorted(
        Link(labels[part[0]], labels[part[-1]], run.primitives[row], names[i], names[j], change)
        for (row, i, j, change), own in steps.items()
        for part in stretches(own)
    )


def stretches(steps: Sequence[int]) -> list[np.ndarray]:
    """Rising steps, split where one is missing."""
    return np.split(np.array(steps), np.flatnonzero(np.diff(steps) > 1) + 1)
