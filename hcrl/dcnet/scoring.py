"""Scoring a dynamics run on held-out episodes, beside the trivial answers."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hcrl import metrics
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.interventions import Intervention, parse, parse_all
from hcrl.data.trajectories.questions import answer, read_questions, scenarios
from hcrl.dcnet import trivial
from hcrl.dcnet.calibration import NORMAL_QUANTILE, errors, explained
from hcrl.dcnet.counterfactual import foretell
from hcrl.dcnet.outcomes import counterfactuals, graphs_of
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import columns_of
from hcrl.runs.files import Location

Scores = dict[str, Any]
MEANINGS = {
    "observation_mse": "error of the next state, in typical steps ↓",
    "coverage": "share of effects within their 90% interval",
    "shd": "wrong edges in an episode's summary graph ↓",
    "edge_f1": "over the steps' edges, given each step's outcome ↑",
    "foreseen_edge_f1": "the same, before the outcome is seen ↑",
    "cf_accuracy": "balanced between changed and unchanged answers ↑",
    "consistency": "agreement between answers that logic ties together ↑",
    "effect_mse": "error of an intervention's effect on the last states ↓",
}
_RELATED_SCENARIOS = 100


def per_seed(scores: Scores) -> dict[str, list[float]]:
    return {name: scores[name] for name in MEANINGS if name in scores}


def evaluate_dynamics(
    run: Dynamics,
    test: Trajectories,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> Scores:
    """Each score is a list over seeds. Graphs are scored if `test` has them.

    `twins` are the true outcomes of the questions' distinct pairs of episode and intervention.
    """
    asked: pd.DataFrame | None = (
        read_questions(questions) if isinstance(questions, str | os.PathLike) else questions
    )
    by_seed = []
    for seed in run.seeds:
        scores = _of_steps(run, test, seed)
        if asked is not None and len(asked):
            scores |= _of_questions(run, test, seed, asked, twins)
        by_seed.append(scores)
    return {
        "test": test.source,
        "seeds": list(run.seeds),
        **{name: [scores[name] for scores in by_seed] for name in by_seed[0]},
        "trivial": trivial.scores(run, test, asked, twins),
        "diverged": list(run.diverged),
        "warnings": run.notes_on(test),
    }


def _of_steps(run: Dynamics, test: Trajectories, seed: int) -> dict[str, float]:
    params, (scenes, _) = run.params_of(seed), run.scenes(test)
    noise = run.over_episodes(explained, params, scenes)
    states, foreseen = run.over_episodes(foretell, params, scenes)
    guess, truth = (trivial.standardised(run, each, test) for each in (states, scenes.state[:, 1:]))
    primitive, error = errors(run, noise)
    is_covered = error <= NORMAL_QUANTILE * np.asarray(params["calibration"])[primitive] + 1e-6
    scores = {
        "observation_mse": metrics.observation_mse(guess, truth),
        "coverage": float(is_covered.mean()) if len(error) else np.nan,
    }
    if test.graphs is not None:
        graphs = graphs_of(noise.nodes)
        scores["shd"] = metrics.shd(graphs.any(1), test.graphs.any(1))
        scores["edge_f1"] = metrics.edge_f1(graphs, test.graphs)
        scores["foreseen_edge_f1"] = metrics.edge_f1(graphs_of(foreseen), test.graphs)
    return scores


def _of_questions(
    run: Dynamics,
    test: Trajectories,
    seed: int,
    questions: pd.DataFrame,
    twins: Trajectories | None,
) -> dict[str, float]:
    index, pairs = scenarios(questions)
    data, plans = test.take(test.find(list(pairs.episode))), list(map(parse_all, pairs.do))
    outcomes = counterfactuals(run, data, plans, seed).trajectories
    answers = answer(questions, outcomes, index)
    scores = {"cf_accuracy": metrics.cf_accuracy(answers, questions.answer, questions.factual)}
    few, is_asked = slice(_RELATED_SCENARIOS), index < _RELATED_SCENARIOS
    asked = questions[is_asked], index[is_asked], answers[is_asked]
    scores["consistency"] = _consistency(
        run, data.take(few), outcomes.take(few), plans[few], seed, *asked
    )
    if twins is not None:
        ends = (trivial.endings(run, each) for each in (outcomes, twins, data))
        scores["effect_mse"] = metrics.effect_mse(*ends)
    return scores


def _consistency(
    run: Dynamics,
    data: Trajectories,
    outcomes: Trajectories,
    plans: Sequence[list[Intervention]],
    seed: int,
    questions: pd.DataFrame,
    index: np.ndarray,
    answers: np.ndarray,
) -> float:
    """Setting a value to what it would be anyway changes no answer, and contact is mutual."""

    def under(plans: Sequence[list[Intervention]]) -> np.ndarray:
        return answer(questions, counterfactuals(run, data, plans, seed).trajectories, index)

    further = [[*plan, *more] for plan, more in zip(plans, _idle(run, outcomes), strict=True)]
    given, related = (
        [answers, np.asarray(questions.factual)],
        [under(further), under(_idle(run, data))],
    )
    is_mutual = np.asarray(questions.ask == "acts")
    mirrored = questions.assign(entity=questions.about, about=questions.entity)[is_mutual]
    given.append(answers[is_mutual])
    related.append(answer(mirrored, outcomes, index[is_mutual]))
    return metrics.consistency(np.concatenate(given), np.concatenate(related))


def _idle(run: Dynamics, data: Trajectories) -> list[list[Intervention]]:
    """For each episode, an intervention that sets a random value to what it is."""
    rng, schema, plans = np.random.default_rng(0), run.model.schema, []
    names = [schema.features[i] for i in schema.columns[: schema.changing]]
    for episode, states in enumerate(data.states[..., columns_of(names, data.features)]):
        known = np.argwhere(~np.isnan(states))
        step, entity, feature = known[rng.integers(len(known))]
        value, moment = float(states[step, entity, feature]), float(data.steps[episode, step])
        plans.append(
            [parse(f"{data.entities[episode, entity]}.{names[feature]}={value!r}@{moment!r}")]
        )
    return plans
