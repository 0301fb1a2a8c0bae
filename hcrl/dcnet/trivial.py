"""The trivial answers that every score stands beside, and the units that errors are taken in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hcrl import metrics
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.questions import scenarios
from hcrl.dcnet.model import Model
from hcrl.dcnet.scenes.encoding import Units, encode

_THRESHOLDS = 40


def next_state_error(
    model: Model | Units, guesses: Sequence[np.ndarray], test: Trajectories
) -> float:
    """`observation_mse`, in typical steps, of a guess at the next states of each part of `test`."""
    guessed, true, changing = [], [], model.schema.changing
    for guess, part in zip(guesses, test.parts, strict=True):
        truth = encode(part, model.schema, model.constants).state[:, 1:]
        recorded = (part.present[:, 1:] & part.present[:, :-1])[..., None]
        guessed.append(np.where(recorded, guess[..., :changing], np.nan))
        true.append(np.where(recorded, truth[..., :changing], np.nan))
    return metrics.observation_mse(_flat(guessed), _flat(true))


def graph_scores(guesses: Sequence[np.ndarray], test: Trajectories) -> dict[str, float]:
    """Of a guess at the graphs of each part of `test`."""
    truths = [np.asarray(part.graphs) for part in test.parts]
    summaries = (
        test.merged([np.asarray(each.any(1)) for each in graphs]) for graphs in (guesses, truths)
    )
    edge_f1 = metrics.edge_f1(_flat(guesses), _flat(truths))
    return {"shd": metrics.shd(*summaries), "edge_f1": edge_f1}


def _flat(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([each.ravel() for each in arrays])


def endings(model: Model | Units, data: Trajectories) -> np.ndarray:
    """Each entity's last position in typical steps; without a space, its last changing values."""
    return data.merged([_endings(model, part) for part in data.parts], np.nan)


def _endings(model: Model | Units, data: Trajectories) -> np.ndarray:
    schema, present = model.schema, data.present
    state = encode(data, schema, model.constants).state[..., : schema.axes or schema.changing]
    last = present.shape[1] - 1 - present[:, ::-1].argmax(1)
    values = np.take_along_axis(state, last[:, None, :, None], 1)[:, 0]
    return np.where(np.expand_dims(present.any(1), -1), values, np.nan)


def scores(
    model: Model | Units,
    test: Trajectories,
    questions: pd.DataFrame | None,
    twins: Trajectories | None,
) -> dict[str, dict[str, float]]:
    """The guesses at graphs are fitted to the test set itself, which can only flatter them."""
    states = [encode(part, model.schema, model.constants).state for part in test.parts]
    error = next_state_error(model, [state[:, :-1] for state in states], test)
    found = {"nothing changes": {"observation_mse": error}}
    if questions is not None and len(questions):
        accuracy = metrics.cf_accuracy(questions.factual, questions.answer, questions.factual)
        found["nothing changes"]["cf_accuracy"] = accuracy
        if twins is not None:
            factual = endings(model, test.take(test.find(list(scenarios(questions)[1].episode))))
            error = metrics.effect_mse(factual, endings(model, twins), factual)
            found["nothing changes"]["effect_mse"] = error
    if test.has_graphs:
        guesses = [_guesses(model, *each) for each in zip(states, test.parts, strict=True)]
        for name in guesses[0]:
            options = zip(*(own[name] for own in guesses), strict=True)
            scored = [graph_scores(option, test) for option in options]
            found[name] = {
                "shd": min(each["shd"] for each in scored),
                "edge_f1": max(each["edge_f1"] for each in scored),
            }
    return found


def _guesses(
    model: Model | Units, state: np.ndarray, test: Trajectories
) -> dict[str, list[np.ndarray]]:
    truth = np.asarray(test.graphs)
    guesses = {"no edges": [np.zeros_like(truth)], "constant graph": _constant(test, truth)}
    if places := model.schema.axes or 2 * (len(model.schema.counts) >= 2):
        guesses["distance threshold"] = _by_distance(state[..., :places], test, truth)
    return guesses


def _possible(test: Trajectories) -> np.ndarray:
    present = test.present[:, :-1]
    return present[..., None] & present[:, :, None] & ~np.eye(present.shape[-1], dtype=bool)


def _constant(test: Trajectories, truth: np.ndarray) -> list[np.ndarray]:
    """Edges between names that have one in enough of their episodes, at every step."""
    possible, names = _possible(test), np.unique(test.entities, return_inverse=True)[1]
    names = names.reshape(test.entities.shape)
    pair = names[:, :, None] * (names.max() + 1) + names[:, None]
    linked, met = (np.bincount(pair.ravel(), each.any(1).ravel()) for each in (truth, possible))
    share = (linked / np.maximum(met, 1))[pair]
    return [possible & (share >= least)[:, None] for least in (0.25, 0.5, 0.75, 0.99)]


def _by_distance(places: np.ndarray, test: Trajectories, truth: np.ndarray) -> list[np.ndarray]:
    """Edges between entities that are close at either end of a step."""
    distance = np.linalg.norm(places[:, :, :, None] - places[:, :, None], axis=-1)
    nearest, possible = np.minimum(distance[:, 1:], distance[:, :-1]), _possible(test)
    limits = np.quantile(nearest[truth] if truth.any() else 0, np.linspace(0, 1, _THRESHOLDS))
    return [possible & (nearest <= limit) for limit in limits]
