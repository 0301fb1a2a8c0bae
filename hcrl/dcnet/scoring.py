"""Scoring a dynamics run, or any other predictor, on held-out episodes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import pandas as pd

from hcrl import metrics
from hcrl.core.storage import Location
from hcrl.data.interventions import Intervention, parse_all
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.questions import answer, read_questions, scenarios
from hcrl.dcnet import trivial
from hcrl.dcnet.calibration import errors, explained
from hcrl.dcnet.counterfactual import predict_steps
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.forecasts import rollout_scores
from hcrl.dcnet.intervals import NORMAL_QUANTILE
from hcrl.dcnet.model import Model
from hcrl.dcnet.outcomes import counterfactuals, graphs_of
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Units, pick

Scores = dict[str, Any]
MEANINGS = {
    "rollout_error": "mean distance from the truth in free runs, in the data's unit ↓",
    "rollout_coverage": "share of those runs' values within their 90% interval",
    "observation_mse": "error of the next state, in typical steps ↓",
    "coverage": "share of effects within their 90% interval",
    "shd": "wrong edges in an episode's summary graph ↓",
    "edge_f1": "over the steps' edges, given each step's outcome ↑",
    "predicted_edge_f1": "the same, before the outcome is seen ↑",
    "cf_accuracy": "balanced between changed and unchanged answers ↑",
    "effect_mse": "error of an intervention's effect on the last states ↓",
}


class Steps(NamedTuple):
    """What a predictor makes of each recorded step.

    Attributes:
        states: the next ones, in the model's units.
        graphs, predicted: the edges once the step's outcome is seen, and before.
        own: for scores that only this predictor has, the values that each is the mean of.
    """

    states: np.ndarray
    graphs: np.ndarray
    predicted: np.ndarray
    own: dict[str, np.ndarray]


class Predictor(Protocol):
    """One trained seed of any method. Its `model` gives the units that errors are taken in."""

    @property
    def model(self) -> Model | Units: ...

    def steps(self, data: Trajectories) -> Steps: ...

    def counterfactuals(
        self, data: Trajectories, plans: Sequence[Sequence[Intervention]]
    ) -> Trajectories:
        """Each episode under its own plan, with its graphs."""

    def stepper(self, data: Trajectories) -> Callable[[], object]:
        """A compiled call that predicts the first step of the first episode."""


@dataclass(frozen=True, eq=False)
class Seed:
    """One seed of HCP-DCNet as a `Predictor`."""

    run: Dynamics
    seed: int

    @property
    def model(self) -> Model:
        return self.run.model

    def steps(self, data: Trajectories) -> Steps:
        run = self.run
        params, (scenes, _) = run.params_of(self.seed), run.model.scenes(data)
        noise = run.over_episodes(explained, params, scenes)
        states, predicted = run.over_episodes(predict_steps, params, scenes)
        primitive, error = errors(run, noise)
        is_covered = error <= NORMAL_QUANTILE * np.asarray(params["calibration"])[primitive] + 1e-6
        return Steps(states, graphs_of(noise.nodes), graphs_of(predicted), {"coverage": is_covered})

    def counterfactuals(
        self, data: Trajectories, plans: Sequence[Sequence[Intervention]]
    ) -> Trajectories:
        return counterfactuals(self.run, data, plans, self.seed).trajectories

    def stepper(self, data: Trajectories) -> Callable[[], object]:
        first = pick(self.run.model.scenes(data)[0], np.s_[0, :2])
        arguments = jax.device_put((self.run.params_of(self.seed), first))
        program = self.run.program(predict_steps)
        return lambda: program(*arguments)


def step_ms(predictor: Predictor, data: Trajectories) -> float:
    """The milliseconds to predict one scene's next state and edges: `step_ms(Seed(run, 0), x)`."""
    step = predictor.stepper(data.take(slice(1)))
    return metrics.time_per_step(lambda: jax.block_until_ready(step()), repeats=200)


def per_seed(scores: Scores) -> dict[str, list[float]]:
    return {name: scores[name] for name in MEANINGS if name in scores}


def evaluate_dynamics(
    run: EntityRun,
    test: Trajectories,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
    predictor: Callable[[Any, int], Predictor] = Seed,
) -> Scores:
    """Each score is a list over seeds. Graphs are scored if `test` has them.

    `twins` are the true outcomes of the questions' distinct pairs of episode and intervention.
    """
    if isinstance(questions, str | os.PathLike):
        questions = read_questions(questions, test.reading)
    test = run.read(test)
    predictors = [predictor(run, seed) for seed in run.seeds]
    by_seed = [score(each, test, questions, twins) for each in predictors]
    notes = [
        f"Seed {seed} has no answer to {share:.1%} of the questions, since their outcomes run "
        "away. They count as wrong, and leave effect_mse without a value."
        for seed, scores in zip(run.seeds, by_seed, strict=True)
        if (share := scores.pop("unanswered", 0))
    ]
    rollouts = rollout_scores(run, test)
    simple = trivial.scores(predictors[0].model, test, questions, twins)
    for name, own in rollouts.pop("trivial").items():
        simple[name] = simple.get(name, {}) | own
    return {
        "test": test.source,
        "seeds": list(run.seeds),
        **{name: [scores[name] for scores in by_seed] for name in by_seed[0]},
        **rollouts,
        "trivial": simple,
        "diverged": list(run.diverged),
        "warnings": [*run.notes_on(test), *notes],
    }


def score(
    predictor: Predictor,
    test: Trajectories,
    questions: pd.DataFrame | None = None,
    twins: Trajectories | None = None,
) -> dict[str, float]:
    """Score one predictor on held-out episodes, as `hcrl.evaluate` scores each seed of a run.

    Args:
        predictor: a baseline from `fit_baseline`, or `Seed(run, seed)`.
        test: the episodes. Graphs are scored if it has them.
        questions: counterfactual questions about them, with their true answers.
        twins: the true outcome of each distinct pair of episode and intervention in `questions`.

    Returns:
        Each score that these allow, by its name.

    Example:
        >>> scoring.score(baseline, *world.split())["cf_accuracy"]
    """
    scores = _of_steps(predictor, test)
    if questions is not None and len(questions):
        scores |= of_questions(predictor, test, questions, twins)
    return scores


def _of_steps(predictor: Predictor, test: Trajectories) -> dict[str, float]:
    every = [predictor.steps(part) for part in test.parts]
    states, graphs, predicted, own = zip(*every, strict=True)
    scores = {"observation_mse": trivial.next_state_error(predictor.model, states, test)}
    for name in own[0]:
        values = np.concatenate([each[name] for each in own])
        scores[name] = float(values.mean()) if len(values) else np.nan
    if test.has_graphs:
        scores |= trivial.graph_scores(graphs, test)
        scores["predicted_edge_f1"] = trivial.graph_scores(predicted, test)["edge_f1"]
    return scores


def of_questions(
    predictor: Predictor,
    test: Trajectories,
    questions: pd.DataFrame,
    twins: Trajectories | None = None,
) -> dict[str, float]:
    """The scores that need questions."""
    index, pairs = scenarios(questions)
    data, plans = test.take(test.find(list(pairs.episode))), list(map(parse_all, pairs.do))
    outcomes = predictor.counterfactuals(data, plans)
    answers = answer(questions, outcomes, index)
    # An outcome is lost if it has no states, though not every entity was removed.
    removed = [len({item.subject for item in plan if item.verb == "remove"}) for plan in plans]
    is_lost = ((outcomes.extents[:, 1] == 0) & (data.extents[:, 1] > removed))[index]
    counted = np.where(is_lost, ~np.asarray(questions.answer, bool), answers)
    scores = {"cf_accuracy": metrics.cf_accuracy(counted, questions.answer, questions.factual)}
    if is_lost.any():
        scores["unanswered"] = float(is_lost.mean())
    if twins is not None:
        ends = (trivial.endings(predictor.model, each) for each in (outcomes, twins, data))
        scores["effect_mse"] = metrics.effect_mse(*ends)
    return scores
