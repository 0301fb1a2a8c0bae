"""One meta-episode: choose an action, try it in the sandbox, and keep it or roll it back."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from hcrl.dcnet.evolution import policy as cpo
from hcrl.dcnet.evolution.actions import ACTIONS
from hcrl.dcnet.evolution.lab import Context, Lab, Measure, Trial
from hcrl.dcnet.evolution.performance import PerformanceGraph
from hcrl.dcnet.evolution.record import ACCEPTED, IDLE, UNSAFE, USELESS, Entry, Evolution
from hcrl.dcnet.evolution.surgery import Variant, switched_off
from hcrl.dcnet.layers import Params, Rng
from hcrl.dcnet.sampling import Rows, joined
from hcrl.dcnet.scenes.encoding import pick

TRAINING, BLEND, AXIOMS = "(training)", "(neural share)", "(axioms)"
# A gain that counts as a full success, and a loss that a smaller library is worth.
_SUCCESS, _SLIGHT, _MOST_SOUGHT = 0.02, 1e-3, 20_000
_LEAST_EFFECT = 0.0005, 0.004


class Progress(NamedTuple):
    """All that a checkpoint holds. `states` [episode + 1, feature] are the meta-states so far."""

    variant: Variant
    policy: Params
    states: np.ndarray
    record: Evolution
    sought: Rows


def begin(lab: Lab, rng: Rng) -> Progress:
    state = _state(lab, lab.start, lab.first, np.ones(len(ACTIONS)))
    least = np.clip((1 - lab.first.scores.mean()) / 10, *_LEAST_EFFECT)
    graph = PerformanceGraph(lab.tasks.names, float(least))
    graph = graph.observe(_record(lab, lab.start, lab.first, 0))
    record = Evolution(lab.config.to_dict(), lab.floors.tolist(), _names(lab.start), [], graph)
    policy = cpo.init_policy(rng, len(state), len(ACTIONS))
    return Progress(lab.start, policy, state[None], record, pick(lab.pool, slice(0)))


def advance(lab: Lab, now: Progress, measure: Measure, rng: Rng) -> tuple[Progress, Measure]:
    """`measure` is that of the variant in hand."""
    policy, log, graph = _planned(lab, now, rng), now.record.log, now.record.graph
    chances = np.exp(np.asarray(cpo.log_probabilities(policy, now.states[-1]), float))
    action = list(ACTIONS)[index := rng.choice(len(ACTIONS), p=chances / chances.sum())]
    failures = Counter(
        each.subject for each in log if each.action == action and each.outcome != ACCEPTED
    )
    pool = joined(lab.pool, now.sought) if len(now.sought.target) else lab.pool
    trial = ACTIONS[action](Context(lab, now.variant, measure, pool, graph, failures, rng))
    variant, after, sought = now.variant, measure, now.sought
    trained = sum(each.steps for each in log if each.outcome == ACCEPTED)
    if trial is None:
        trial, outcome, reason = Trial(variant, ""), IDLE, "there is nothing to try"
    else:
        tried = lab.measure(trial.variant)
        outcome, reason = _verdict(lab, trial, tried, measure, is_smaller=action == "remove")
        if outcome == ACCEPTED:
            variant, after, trained = trial.variant, tried, trained + trial.steps
        if outcome == ACCEPTED or action != "add":
            steps = trained + trial.steps * (outcome != ACCEPTED)
            graph = graph.observe(_record(lab, trial.variant, tried, steps))
        if trial.sought is not None:
            sought = pick(joined(sought, trial.sought), slice(-_MOST_SOUGHT, None))
    graph = _probed(lab, variant, after, graph, trained)

    gain, promise = lab.loss(measure) - lab.loss(after), now.states[-1, -len(ACTIONS) :].copy()
    promise[index] = (promise[index] + np.clip(gain / _SUCCESS, 0, 1)) / 2
    state = _state(lab, variant, after, promise)
    novelty = np.linalg.norm(now.states - state, axis=1).min()
    cost = 1 + trial.steps / lab.config.steps
    reward = gain - lab.config.cost_weight * cost + lab.config.novelty_weight * novelty  # Eq. 14
    entry = Entry(
        action=action,
        subject=trial.subject,
        outcome=outcome,
        reason=reason,
        steps=trial.steps,
        reward=float(reward),
        loss=lab.loss(after),
        scores=after.scores.tolist(),
        primitives=_names(variant),
    )
    record = replace(now.record, log=[*log, entry], graph=graph)
    return Progress(variant, policy, np.vstack([now.states, state]), record, sought), after


def _planned(lab: Lab, now: Progress, rng: Rng) -> Params:
    """The random policy stays as it began: uniform."""
    if lab.config.policy == "random":
        return now.policy
    log, states = now.record.log, now.states
    seen = cpo.Transitions(
        states[:-1],
        np.array([list(ACTIONS).index(each.action) for each in log]),
        states[1:],
        np.array([each.reward for each in log]),
        np.array([each.outcome == UNSAFE for each in log]),
    )
    forecast = cpo.fit_forecast(seen, len(ACTIONS))
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    return jax.device_get(cpo.plan(now.policy, forecast, states[-1], lab.config.risk, key))


def _verdict(
    lab: Lab, trial: Trial, tried: Measure, before: Measure, *, is_smaller: bool
) -> tuple[str, str]:
    if broken := lab.broken(tried):
        return UNSAFE, broken
    if trial.rejection or lab.loss(tried) >= lab.loss(before) + _SLIGHT * is_smaller:
        return USELESS, trial.rejection or "the validation loss does not fall"
    return ACCEPTED, ""


def _probed(
    lab: Lab, variant: Variant, measure: Measure, graph: PerformanceGraph, trained: int
) -> PerformanceGraph:
    """Intervene on the model: switch off the primitive that has gone longest without that."""

    def last_probed(row: int) -> int:
        name = variant.laws[row].name
        is_on = [name in record for record in graph.records]
        since = is_on.index(True)
        return max((i for i, on in enumerate(is_on) if not on and i > since), default=-1)

    fired = measure.predicted.nodes.primitive[measure.predicted.nodes.active]
    if rows := sorted(set(np.unique(fired).tolist()), reverse=True):
        graph = graph.observe(_record(lab, variant, measure, trained))
        probe = switched_off(variant, min(rows, key=last_probed))
        graph = graph.observe(_record(lab, probe, lab.measure(probe), trained))
    return graph


def _names(variant: Variant) -> list[str]:
    return [law.name for row, law in variant.laws.items() if variant.model.bank.enabled[row]]


def _record(lab: Lab, variant: Variant, measure: Measure, trained: int) -> dict[str, float]:
    first = {law.name: len(law.needs) for law in lab.start.laws.values()}
    axioms = sum(
        len(law.needs) - first[law.name] for law in variant.laws.values() if law.name in first
    )
    levers = {
        TRAINING: np.log1p(trained / lab.config.discovery_steps),
        BLEND: variant.model.bank.blend,
        AXIOMS: axioms,
    }
    values = levers | dict(zip(lab.tasks.names, measure.scores, strict=True))
    return dict.fromkeys(_names(variant), 1.0) | {key: float(each) for key, each in values.items()}


def _state(lab: Lab, variant: Variant, measure: Measure, promise: np.ndarray) -> np.ndarray:
    """Each from 0 to 1: the loss, the misses, the least room above a floor, the library's fill,
    and how well each action has lately done.
    """
    margin = (measure.scores - lab.floors).min() / (2 * lab.config.tolerance + 1e-6)
    fill = len(variant.laws) / len(variant.model.library.laws)
    own = lab.loss(measure), measure.misses / (lab.first.misses + 1e-6), margin, fill
    return np.clip([*own, *promise], 0, 1).astype(np.float32)
