"""`whatif`: the answer, how sure it is, and the chain of primitives behind it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcrl.causal.chains import Link, links
from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.interventions import Intervention, parse_all
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import plan_edits, with_actions
from hcrl.data.trajectories.plans import Plan, planned
from hcrl.dcnet import intervals
from hcrl.dcnet.buckets import padded, trimmed
from hcrl.dcnet.entity_run import EntityRun, Outcomes, Plans

SAMPLES = 6


class Runaway(InputError):
    """No episode has an answer, since the outcome of each runs away."""


@dataclass(frozen=True, eq=False)
class WhatIf:
    """What `whatif` returns.

    Attributes:
        counterfactual: the likeliest outcome, with its graphs. A removed entity is absent.
        deviations: like it, with each state's deviation, or None if `samples` was 0.
        low, high: like it; the ends of a 90% interval that includes the model's own error.
        unanswered: the episodes whose outcome ran away. They have no counterfactual states.
        chains: for each episode, the nodes that differ from the factual ones, in order of time.
    """

    do: tuple[str, ...]
    seed: int
    factual: Trajectories
    counterfactual: Trajectories
    deviations: Trajectories | None
    unanswered: tuple[str, ...]
    chains: list[list[Link]]
    warnings: tuple[str, ...]

    @property
    def low(self) -> Trajectories | None:
        return self.deviations and intervals.shifted(self.counterfactual, self.deviations, -1)

    @property
    def high(self) -> Trajectories | None:
        return self.deviations and intervals.shifted(self.counterfactual, self.deviations, 1)

    @property
    def deviation(self) -> np.ndarray | None:
        """Like `counterfactual.states`. It is NaN where most of the sampled worlds ran away."""
        return None if self.deviations is None else self.deviations.states

    def summary(self) -> dict[str, Any]:
        """Each entity's last state with and without the intervention, as JSON can hold it."""
        unanswered = set(self.unanswered)
        episodes: list[Any] = [None] * len(self.factual)
        for number, places in enumerate(self.factual.places):
            names = self.factual.parts[number].episodes.tolist()
            for place, name, entities in zip(places, names, self._endings(number), strict=True):
                episodes[place] = {
                    "episode": name,
                    "answered": name not in unanswered,
                    "entities": {} if name in unanswered else entities,
                    "chain": [link._asdict() for link in self.chains[place]],
                }
        return {"do": self.do, "seed": self.seed, "episodes": episodes, "warnings": self.warnings}

    def _endings(self, number: int) -> list[dict[str, Any]]:
        """Those of each episode of one part."""
        factual = self.factual.parts[number]
        sides = {"factual": factual, "counterfactual": self.counterfactual.parts[number]}
        has_deviation: Any = np.zeros(len(factual), bool)
        if self.deviations is not None:
            sides["deviation"] = self.deviations.parts[number]
            has_deviation = sides["deviation"].present.any((1, 2))
        present, found = factual.present, [dict[str, Any]() for _ in factual.episodes]
        lasts = present.shape[1] - 1 - present[:, ::-1].argmax(1)
        for index, entity in np.argwhere(present.any(1)):
            last = lasts[index, entity]
            values = {key: side.states[index, last, entity] for key, side in sides.items()}
            found[index][str(factual.entities[index, entity])] = {
                "step": float(factual.steps[index, last]),
                "removed": bool(np.isnan(values["counterfactual"]).all()),
                **{
                    key: dict(zip(factual.features, row.tolist(), strict=True))
                    for key, row in values.items()
                    if key != "deviation" or has_deviation[index]
                },
            }
        return found


def whatif(
    run: EntityRun,
    data: Trajectories | Location,
    do: str | Sequence[str] = (),
    *,
    plan: Plan | None = None,
    episode: object = None,
    seed: int | None = None,
    samples: int = SAMPLES,
) -> WhatIf:
    """`hcrl.whatif` documents the arguments."""
    if samples < 0:
        raise InputError(f"samples is {samples}, but must be 0 or more.")
    seed, items, data = run.usable(seed), parse_all(do), run.read(data)
    acted = data if plan is None else planned(data, plan)
    if episode is not None:
        data, acted = (each.take(data.find([episode])) for each in (data, acted))
    applies = applies_to(run, data, items)
    plans = [items * int(each) for each in applies]
    outcomes = _in_buckets(run, data, plans, seed, samples, acted)
    is_lost, notes = outcomes.is_lost[:, 0], run.notes_on(data)
    if is_lost[applies].all():
        raise Runaway(_no_answer(data.episodes[is_lost]))
    if not applies.all():
        notes.append(
            f"{(~applies).sum()} episode(s) lack an entity or a step that the intervention names, "
            f"and stay as they were: {listed(data.episodes[~applies])}."
        )
    if is_lost.any():
        notes.append(_no_answer(data.episodes[is_lost]))
    if (is_shaky := outcomes.is_lost.any(1) & ~is_lost).any():
        notes.append(
            f"In {is_shaky.sum()} episode(s), sampled worlds run away, so the answer is less sure "
            f"than its ± says: {listed(data.episodes[is_shaky])}. The ± is over the other worlds, "
            "and is left out where they are fewer than half."
        )
    return WhatIf(
        do=tuple(item.text for item in items),
        seed=seed,
        factual=data,
        counterfactual=outcomes.trajectories,
        deviations=intervals.of_counterfactuals(run, data, outcomes, seed) if samples else None,
        unanswered=tuple(data.episodes[is_lost].tolist()),
        chains=_chains(run, data, outcomes),
        warnings=tuple(notes),
    )


def _in_buckets(
    run: EntityRun, data: Trajectories, plans: Plans, seed: int, samples: int, acted: Trajectories
) -> Outcomes:
    """`run.counterfactuals`, with programs that files of other lengths share."""
    recorded, driven = (
        each.with_parts([padded(part, run.usual_entities) for part in each.parts])
        for each in (data, acted)
    )
    found = run.counterfactuals(recorded, plans, seed, samples, driven)
    return found._replace(
        trajectories=trimmed(found.trajectories, acted),
        deviations=found.deviations and trimmed(found.deviations, acted),
    )


def _no_answer(episodes: np.ndarray) -> str:
    return (
        f"There is no answer for {len(episodes)} episode(s): {listed(episodes)}. The intervention "
        "leads far from all that the run learnt from, where its laws run away. Ask about a "
        "smaller or later change, or train on episodes that are like the outcome."
    )


def applies_to(run: EntityRun, data: Trajectories, plan: Sequence[Intervention]) -> np.ndarray:
    """The episodes that have all that the plan names. It is an error if none has."""
    errors = {}

    def check(part: Trajectories, places: np.ndarray) -> None:
        """All at once, and singly only if one of them fails."""
        try:
            plan_edits(
                *with_actions(part, [plan] * len(part), run.properties),
                run.properties,
                run.primitives,
            )
        except InputError as error:
            if len(part) == 1:
                errors[int(places[0])] = error
            else:
                for index in range(len(part)):
                    check(part.take([index]), places[[index]])

    for part, places in zip(data.parts, data.places, strict=True):
        check(part, places)
    if len(errors) == len(data):
        raise errors[0]
    return ~np.isin(np.arange(len(data)), list(errors))


def _chains(run: EntityRun, data: Trajectories, outcomes: Outcomes) -> list[list[Link]]:
    found = {}
    for part, own, places in zip(data.parts, outcomes.trajectories.parts, data.places, strict=True):
        is_same = np.isclose(part.states, own.states, rtol=0, atol=0, equal_nan=True).all(-1)
        differs = ~is_same & own.present
        for index, place in enumerate(places.tolist()):
            nodes = set(outcomes.factual[place]()), set(outcomes.nodes[place]())
            names = part.entities[index].tolist(), part.steps[index].tolist()
            found[place] = _chain(run, *nodes, differs[index], *names)
    return [found[place] for place in range(len(data))]


def _chain(
    run: EntityRun,
    before: set[tuple[int, ...]],
    after: set[tuple[int, ...]],
    differs: np.ndarray,
    names: list[str],
    labels: list[float],
) -> list[Link]:
    """`differs` [step, entity] is where an entity is in the scene, and not as recorded."""
    steps: dict[tuple[int, int, int, str], list[int]] = defaultdict(list)
    # What acts in the last step acts on padding.
    for node in sorted(node for node in before | after if node[0] + 1 < len(differs)):
        step, row, source, target = node
        change = "prevented" if node not in after else "altered" if node in before else "caused"
        is_routine = change == "altered" and source == target
        if differs[step + 1, target] and not is_routine:
            steps[row, source, target, change].append(step)
    return sorted(
        link
        for (row, i, j, change), own in steps.items()
        for link in links(own, labels, run.primitives[row], names[i], names[j], change)
    )
