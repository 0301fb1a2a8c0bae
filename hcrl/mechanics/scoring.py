"""Scoring a run of general primitives on held-out episodes."""

import os
from typing import Any

import numpy as np
import pandas as pd

from hcrl import metrics
from hcrl.core.storage import Location
from hcrl.data.interventions import parse_all
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.questions import answer, read_questions, scenarios
from hcrl.data.trajectories.windows import held
from hcrl.dcnet import trivial
from hcrl.dcnet.forecasts import STILL, rollout_scores
from hcrl.dcnet.scenes.encoding import columns_of, pick
from hcrl.mechanics.answers import nodes_of, record_of, understood
from hcrl.mechanics.interventions import edges_of
from hcrl.mechanics.mechanism import explain
from hcrl.mechanics.pretrained import Adapted
from hcrl.mechanics.run import Mechanics


def evaluate(
    run: Mechanics | Adapted,
    test: Trajectories | Location,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> dict[str, Any]:
    """Each score is a list over seeds. `hcrl.evaluate` documents the arguments."""
    test = run.read(test)
    if isinstance(questions, str | os.PathLike):
        questions = read_questions(questions, test.reading)
    scores, by_seed = rollout_scores(run, test), [dict[str, float]() for _ in run.seeds]
    if test.has_graphs:
        for own, seed in zip(by_seed, run.seeds, strict=True):
            own |= trivial.graph_scores([_graphs(run, part, seed) for part in test.parts], test)
        nothing = [np.zeros_like(part.graphs) for part in test.parts]
        scores["trivial"]["no edges"] = trivial.graph_scores(nothing, test)
    if isinstance(questions, pd.DataFrame) and len(questions):
        for own, seed in zip(by_seed, run.seeds, strict=True):
            own |= _of_questions(run, test, questions, twins, seed)
        scores["trivial"][STILL] |= _of_questions(run, test, questions, twins, None)
    return {
        "test": test.source,
        "seeds": list(run.seeds),
        **{name: [own[name] for own in by_seed] for name in by_seed[0]},
        **scores,
        "diverged": list(run.diverged),
        "warnings": run.notes_on(test),
    }


def _of_questions(
    run: Mechanics | Adapted,
    test: Trajectories,
    questions: pd.DataFrame,
    twins: Trajectories | None,
    seed: int | None,
) -> dict[str, float]:
    """Without a seed, those of "nothing changes". What has no answer counts as wrong."""
    index, pairs = scenarios(questions)
    outcome = data = test.take(test.find(list(pairs.episode)))
    given = questions.factual
    if seed is not None:
        outcome, *_, is_lost = run.counterfactuals(data, list(map(parse_all, pairs.do)), seed)
        given = np.where(
            is_lost[index, 0], questions.answer == 0, answer(questions, outcome, index)
        )
    scores = {"cf_accuracy": metrics.cf_accuracy(given, questions.answer, questions.factual)}
    if twins is not None:
        scores["effect_mse"] = metrics.effect_mse(
            *(_endings(run, each) for each in (outcome, twins, data))
        )
    return scores


def _graphs(run: Mechanics | Adapted, part: Trajectories, seed: int) -> np.ndarray:
    if not isinstance(run, Mechanics):
        return np.asarray(run.counterfactuals(part, [[]] * len(part), seed).trajectories.graphs)
    motion, bodies, _ = understood(run, part, params := run.weights_of(seed))
    trace = run.over_episodes(explain, params, bodies, record_of(motion)).trace
    nodes = (nodes_of(run.model, pick(trace, i), alive)[0] for i, alive in enumerate(motion.alive))
    return np.array([edges_of(own, *motion.alive.shape[1:]) for own in nodes])


def _endings(run: Mechanics | Adapted, data: Trajectories) -> np.ndarray:
    """Each entity's last position, in typical steps."""
    columns = columns_of(run.roles["positions"], data.features)
    ends = [held(part.states[..., columns])[:, -1] for part in data.parts]
    if isinstance(run, Mechanics):
        return data.merged(ends, np.nan) / run.model.constants["scale"][0]
    return data.merged(ends, np.nan) / (run.world.schema.speed * run.world.schema.unit)
