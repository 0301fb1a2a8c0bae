"""Choosing interventions for a simulator: the constrained policy over experiments (Eq. 15).

Random interventions on the first step of known episodes are imagined with the model in hand. The
reward of one is how much it teaches, and its cost that it leaves the range of the data.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from etils import epath
from scipy.optimize import brentq
from scipy.special import log_softmax, softmax

from hcrl.core.errors import InputError
from hcrl.core.storage import digest
from hcrl.data.interventions import parse_all
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.layers import Rng
from hcrl.dcnet.rules.expressions import SOURCE, TARGET, uses
from hcrl.dcnet.rules.fitting import step_losses
from hcrl.dcnet.rules.grammar import SIGN, TRUTH, Grammar
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.rules.scenes import ABSENT
from hcrl.dcnet.rules.truths import bound
from hcrl.dcnet.scenes.encoding import columns_of
from hcrl.dcnet.storage import episode_arrays
from hcrl.runs.format import read_tree, write_tree

Simulator = Callable[[Trajectories, list[str]], Trajectories]
FAMILIES = "remove", "move", "approach", "kick", "set", "rewire"
# How far past the data's range a value may go, as a share of that range, and the policy's trust
# region in nats.
_MARGIN, _RADIUS = 0.1, 2.5
_NAMES = "features", "action_names"
_CANDIDATES, _RIDGE = 96, 4.0


class Experiment(NamedTuple):
    """An episode's place in the data, and what is done to it."""

    episode: int
    family: str
    do: list[str]


class Result(NamedTuple):
    experiment: Experiment
    outcome: Trajectories
    reward: float
    is_unsafe: bool


def random_experiment(run: Rules, data: Trajectories, rng: Rng) -> Experiment | None:
    """Values are drawn from those that an entity of the same kind has in some episode."""
    layout, place = run.layout, int(rng.integers(len(data)))
    own, other = data.take([place]), data.take([rng.integers(len(data))])
    columns = columns_of(layout.features, data.features)
    there = np.flatnonzero(own.present[0, 0])
    if not len(there):
        return None
    entity, family = rng.choice(there), str(rng.choice(FAMILIES))
    name, first = own.entities[0, entity], own.states[0, 0][:, columns]
    alike = other.states[0][:, other.kinds[0] == own.kinds[0, entity]].reshape(
        -1, len(data.features)
    )
    alike = alike[~np.isnan(alike).all(1)][:, columns]
    if family == "remove" or not len(alike):
        return Experiment(place, "remove", [f"remove {name}"]) if len(there) > 1 else None
    values, references = alike[rng.integers(len(alike))], dict(layout.links)
    amounts = [
        c for c in (*layout.counts, *layout.others, *layout.statics) if c not in layout.labels
    ]
    chosen: Any = {
        "kick": layout.rates,
        "set": rng.permutation(amounts)[:1],
        "rewire": rng.permutation(
            [c for c in references if first[entity, c] >= max(layout.least_label, 0)]
        )[:1],
    }.get(family, layout.positions)
    if family == "approach":
        values = values + (first[rng.choice(there)] - values) * rng.uniform(0.6, 0.9)
    elif family == "rewire" and len(chosen) and references[chosen[0]] < len(values):
        values[chosen[0]] = first[rng.choice(there), references[chosen[0]]]
    do = [
        f"{name}.{layout.features[column]}={values[column]:.15g}"
        for column in chosen
        if column < len(values) and abs(values[column] - first[entity, column]) > 0
    ]
    return Experiment(place, family, do) if do else None


def constrained_policy(rewards: np.ndarray, costs: np.ndarray, limit: float) -> np.ndarray:
    """CPO's step from the uniform policy over some actions, solved exactly.

    It gives the chances with the highest expected reward, among those within the trust region
    whose expected cost is at most `limit`. If none is, it gives those with the lowest cost.
    """

    def within_region(values: np.ndarray) -> np.ndarray:
        values = (values - values.max()) / (np.ptp(values) + 1e-300)

        def excess(sharpness: float) -> float:
            logs = log_softmax(sharpness * values)
            return float(np.exp(logs) @ logs + np.log(len(values)) - _RADIUS)

        return softmax(values * (brentq(excess, 0, 1e4) if excess(1e4) > 0 else 1e4))

    def overrun(multiplier: float) -> float:
        return float(within_region((1 - multiplier) * rewards - multiplier * costs) @ costs - limit)

    multiplier = 0 if overrun(0) <= 0 else 1 if overrun(1) >= 0 else brentq(overrun, 0, 1) + 1e-9
    return within_region((1 - multiplier) * rewards - multiplier * costs)


def situations(run: Rules, data: Trajectories) -> list[set[int]]:
    """For each episode, the distinct ways in which two entities are linked or in touch.

    A situation is their kinds, their relations, and which of their counts are 0.
    """
    layout, found = run.layout, dict[int, set[int]]()
    relations = [
        each.expression if each.cuts == TRUTH else ("<=", each.expression, ("number", 0.0))
        for each in Grammar(layout).quantities(2)
        if uses(each.expression, "same") or (each.cuts == SIGN and uses(each.expression, "nearest"))
    ]
    relations += [("==", ("value", SOURCE, a), ("value", TARGET, a)) for a, _ in layout.grid]
    for part, places in zip(data.parts, data.places, strict=True):
        scenes = run.scenes(part)
        rows = np.flatnonzero(scenes.kinds != ABSENT)
        view, exists = bound(scenes, rows, min(scenes.size, 2), ())
        holds = [view[each] for each in relations * (scenes.size > 1)]
        code = np.zeros(exists.shape, np.int64)
        for role, own in view.rows.items():
            code = code * len(layout.kinds) + scenes.kinds[own]
            holds += [view["value", role, column] > 0 for column in layout.counts]
        for each in holds:
            code = (2 * code + each) % 2**61
        is_related = exists & (
            np.any(holds[: len(relations)], axis=0) if relations and scenes.size > 1 else True
        )
        episodes = np.broadcast_to(rows // part.states[0, ..., 0].size, code.shape)[is_related]
        codes = code[is_related]
        found |= {
            place: set(codes[episodes == index].tolist()) for index, place in enumerate(places)
        }
    return [found[place] for place in range(len(data))]


@dataclass(eq=False)
class Experimenter:
    """Asks `simulator` about the episodes of `data`. With `risk` at None, it does so at random."""

    data: Trajectories
    simulator: Simulator
    risk: float | None
    results: list[Result] = field(default_factory=list)
    inputs: list[np.ndarray] = field(default_factory=list)

    def _is_unsafe(self, run: Rules, outcomes: Trajectories) -> np.ndarray:
        """For each episode, whether a continuous value leaves the data's range, or has none."""
        roles = run.roles
        names = [*roles["positions"], *roles["rates"], *roles["others"]]
        known = (
            np.concatenate(
                [
                    p.states[..., columns_of(names, p.features)].reshape(-1, len(names))
                    for p in self.data.parts
                ]
            )
            if names
            else np.zeros((1, 0))
        )
        low, high = np.fmin.reduce(known), np.fmax.reduce(known)
        low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
        values = (part.states[..., columns_of(names, part.features)] for part in outcomes.parts)
        beyond = outcomes.merged([((each < low) | (each > high)).any((1, 2, 3)) for each in values])
        return beyond | (outcomes.extents[:, 1] == 0)

    def _forecast(self, inputs: np.ndarray, seen: Sequence[float], first: int) -> np.ndarray:
        """A ridge regression that begins by trusting the input `first`."""
        prior = np.eye(inputs.shape[1])[first]
        known = np.reshape(self.inputs, (-1, len(prior)))
        gram = known.T @ known + _RIDGE * np.eye(len(prior))
        return inputs @ (prior + np.linalg.solve(gram, known.T @ (np.array(seen) - known @ prior)))

    def ask(self, run: Rules, number: int, rng: Rng) -> None:
        """Run so many more experiments. Each is chosen with the outcomes of those before."""
        drawn = (random_experiment(run, self.data, rng) for _ in range(2 * _CANDIDATES))
        options = list(filter(None, drawn))[:_CANDIDATES]
        if not options:
            raise InputError(f"{self.data.source} has nothing to intervene on at its first step.")
        starts = self.data.take([each.episode for each in options])
        imagined = run.counterfactuals(
            starts, [parse_all(each.do) for each in options]
        ).trajectories
        foreseen, is_risky = situations(run, imagined), self._is_unsafe(run, imagined)
        known = (self.data, *(each.outcome for each in self.results))
        visits = Counter(code for data in known for own in situations(run, data) for code in own)
        families = np.array([each.family for each in options])[:, None] == np.array(FAMILIES)

        def novelty(own: set[int]) -> float:
            return float(np.log1p(sum((1 + visits[code]) ** -2 for code in own)))

        for _ in range(number):
            inputs = np.column_stack([list(map(novelty, foreseen)), is_risky, families])
            chances = np.full(len(options), 1 / len(options))
            if self.risk is not None:
                rewards = self._forecast(inputs, [each.reward for each in self.results], 0)
                costs = self._forecast(inputs, [each.is_unsafe for each in self.results], 1)
                # What has been spent beyond the limit is made up for.
                spare = self.risk * (len(self.results) + 1) - sum(e.is_unsafe for e in self.results)
                chances = constrained_policy(
                    rewards, costs.clip(0, 1), np.clip(spare, 0, self.risk / 2)
                )
            index = rng.choice(len(options), p=chances)
            outcome = run.read(self.simulator(starts.take([index]), list(options[index].do)))
            [own] = situations(run, outcome)
            surprise = sum(each.sum() for each in step_losses(run, run.best_seed, outcome).values())
            reward = novelty(own) + np.log1p(surprise) / 4
            self.results.append(
                Result(options[index], outcome, reward, bool(self._is_unsafe(run, outcome)[0]))
            )
            self.inputs.append(inputs[index])
            visits.update(own)
            foreseen[index] = own


def remembered(simulator: Simulator, folder: epath.Path | None) -> Simulator:
    """`simulator`, with its answers checked, and kept in `folder` so that none is asked twice."""
    calls = count()

    def ask(episode: Trajectories, do: list[str]) -> Trajectories:
        key = digest([repr((next(calls), episode.episodes, do))])
        path = folder / f"{key}.npz" if folder else None
        if path and path.exists():
            saved = read_tree(path)
            return Trajectories(**saved | {name: saved[name].tolist() for name in _NAMES})
        outcome = simulator(episode, do)
        if not isinstance(outcome, Trajectories) or len(outcome) != 1:
            raise InputError(
                "The simulator must return Trajectories of one episode: that which it was given, "
                "as it goes under the interventions."
            )
        if path:
            path.parent.mkdir(exist_ok=True)
            names = {name: np.array(getattr(outcome, name), str) for name in _NAMES}
            write_tree(path, episode_arrays(outcome) | names)
        return outcome

    return ask
