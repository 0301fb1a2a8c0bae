"""Open discovery (Definition 13): new primitives, each a condition and a formula.

The run's own primitives are the start. The router may rewire or drop them, since one may have been
standing in for the law that is missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from ml_collections import ConfigDict

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.splits import held_out_of, split
from hcrl.dcnet import forecasts
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.evolution.experiments import Experimenter, Result, Simulator
from hcrl.dcnet.evolution.performance import PerformanceGraph
from hcrl.dcnet.evolution.record import ACCEPTED, IDLE, UNSAFE, Entry, Evolution
from hcrl.dcnet.rules import fitting
from hcrl.dcnet.rules.abstraction import flattened
from hcrl.dcnet.rules.config import make_config
from hcrl.dcnet.rules.expressions import parts, size
from hcrl.dcnet.rules.induction import induce
from hcrl.dcnet.rules.rule import Equation, Rule, described
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.run import Dynamics
from hcrl.training.monitor import progress_bar

FREE, _PREFIX = "free_motion", "discovered_"
# To take another model's place, rules may have these shares of one of its errors, and of all.
_BETTER, _NO_WORSE = 0.7, 1.1
_AT_ONCE, _LEAST_EFFECT = 8, 1e-4


def discover(
    run: EntityRun,
    data: Trajectories,
    seed: int,
    config: ConfigDict,
    simulator: Simulator | None = None,
    progress: bool = False,
) -> Rules | None:
    """`run` with what it lacked, or None if no formula pays. A run of rules always has a result."""
    (start, learnt), risk = _start(run, data, seed), config.risk if config.policy == "cpo" else None
    asker = Experimenter(learnt, simulator, risk) if simulator else None
    budget = config.interventions * bool(asker)
    with progress_bar("discover" if progress else None, 0, 1 - (-budget // _AT_ONCE)) as bar:
        for found in rounds(start, learnt, asker, budget):  # noqa: B007
            bar.update()
    found = fitting.finished(found, [_with_names(found.equations[0], start.equations[0])])
    had = {FREE, *(start if isinstance(run, Rules) else run).primitives}
    theirs, ours = (fitting.free_run_errors(each, start, seed) for each in (run, found))
    shares = (ours + 1e-12) / (theirs + 1e-12)
    if isinstance(run, Rules):
        before = fitting.finished(start, start.equations)
        if not asker and found.validation[0] >= before.validation[0]:
            found, shares = before, np.ones(1)
    elif set(_rule_names(found)) <= had or shares.min() > _BETTER or shares.max() > _NO_WORSE:
        return None
    results = asker.results if asker else []
    return replace(
        found, evolution=_record(found, start, had, results, float(shares.mean()), config)
    )


def rounds(
    run: Rules, data: Trajectories, asker: Experimenter | None, interventions: int
) -> Iterator[Rules]:
    """One seed's rules as learnt from `data`, and again after each few interventions."""
    for number in range(1 - (-interventions // _AT_ONCE)):
        rng = np.random.default_rng([run.seeds[0], 4, number])
        if asker and number:
            asker.ask(run, min(_AT_ONCE, interventions - len(asker.results)), rng)
        outcomes = [each.outcome for each in asker.results] if asker else []
        run = fitting.retyped(run, [*data.parts, *outcomes])
        scenes = fitting.scenes_to_learn(run, data, outcomes)
        equations = induce(scenes, fitting.grammar_of(run), rng, _plain(run.equations[0]))
        yield (run := fitting.named(run, [equations]))


def _start(run: EntityRun, data: Trajectories, seed: int) -> tuple[Rules, Trajectories]:
    """One seed as a run of rules, and the episodes to learn from."""
    if isinstance(run, Rules):
        learnt, kept = split(data.changed(graphs=None))
        own = replace(
            run, seeds=(seed,), equations=(run.equations_of(seed),), validation=np.zeros(1)
        )
        notes = [
            each for each in run.warnings if each != forecasts.IN_SAMPLE or len(kept) == len(data)
        ]
        examples = replace(held_out_of(kept), graphs=None)
        return replace(own, examples=examples, warnings=tuple(notes), evolution=None), learnt
    laws = run.only(seed) if isinstance(run, Dynamics) else None
    return fitting.untrained(data, [seed], make_config(), laws)


def _plain(equations: Sequence[Equation]) -> list[Equation]:
    """Without names."""
    return [
        replace(
            each, rules=tuple(replace(r, tests=flattened(r.tests), name="") for r in each.rules)
        )
        for each in equations
    ]


def _rule_names(run: Rules) -> list[str]:
    return list(dict.fromkeys(rule.name for each in run.equations[0] for rule in each.rules))


def _with_names(equations: Sequence[Equation], earlier: Sequence[Equation]) -> list[Equation]:
    """A rule keeps its name while it keeps its form. One that extends a law has the law's."""

    def form(equation: Equation, rule: Rule) -> tuple[object, ...]:
        terms = frozenset(term for _, term in rule.terms)
        return equation.kind, equation.columns, frozenset(flattened(rule.tests)), terms, rule.sets

    known = {form(each, rule): rule.name for each in earlier for rule in each.rules}
    free = {
        (e.kind, e.columns): e.rules[0].name for e in earlier if e.rules and not e.rules[0].tests
    }
    fresh = (name for n in count(1) if (name := f"{_PREFIX}{n}") not in known.values())

    def named(equation: Equation, rule: Rule) -> Iterator[Rule]:
        if form(equation, rule) in known:
            yield replace(rule, name=known[form(equation, rule)])
            return
        linear = [
            each for each in rule.terms if _is_linear(each[1]) and not (rule.tests or rule.sets)
        ]
        rest = tuple(each for each in rule.terms if each not in linear)
        laws = [
            part[1]
            for test in (*rule.tests, rule.formula)
            for part in parts(test)
            if part[0] in ("law", "fires")
        ]
        if linear:
            yield replace(
                rule, terms=tuple(linear), name=free.get((equation.kind, equation.columns), FREE)
            )
        if rest:
            yield replace(rule, terms=rest, name=laws[-1] if laws else next(fresh))

    return [
        replace(each, rules=tuple(own for rule in each.rules for own in named(each, rule)))
        for each in equations
    ]


def _is_linear(term: tuple) -> bool:
    """In the target's own state and action, as the named laws' free motion is."""
    plain = "*", "next", "axis", "value", "velocity", "position", "number"
    return size(term) <= 1 and all(
        part[0] in plain and "source" not in part for part in parts(term)
    )


def _performance(run: Rules) -> PerformanceGraph:
    """It is exact here: each rule is switched off, and each equation's steps are scored."""
    [equations], tasks = run.equations, [each.title(run.layout) for each in run.equations[0]]

    def scores(without: str) -> dict[str, float]:
        own = (replace(e, rules=tuple(r for r in e.rules if r.name != without)) for e in equations)
        fewer = replace(run, equations=(tuple(own),))
        losses = fitting.step_losses(fewer, run.seeds[0], run.examples)
        return {task: 1 - float(losses[task].sum() / max(len(losses[task]), 1)) for task in tasks}

    whole, lost = scores(""), {name: scores(name) for name in _rule_names(run)}
    found = {}
    for task, score in whole.items():
        gains = {name: score - own[task] for name, own in lost.items()}
        effects = {name: gain for name, gain in gains.items() if abs(gain) > _LEAST_EFFECT}
        found[task] = effects | {"": score - sum(effects.values())}
    return PerformanceGraph(tasks, _LEAST_EFFECT, [whole], found)


def _record(
    run: Rules,
    start: Rules,
    had: set[str],
    results: Sequence[Result],
    loss: float,
    config: ConfigDict,
) -> Evolution:
    """An entry for each intervention, and then for each new rule."""
    graph, have = _performance(run), [name for name in _rule_names(run) if name in had]
    first = list(
        dict.fromkeys(
            [*have, *_rule_names(start), *(name for name, _ in fitting.grammar_of(run).laws)]
        )
    )
    blank = Entry("add", "", ACCEPTED, "", 0, 0, loss, list(graph.records[0].values()), first)
    log, asked = [], replace(blank, action="intervene", loss=1)
    unsafe = replace(asked, outcome=UNSAFE, reason="it left the data's range")
    for experiment, _, reward, is_unsafe in results:
        log.append(
            replace(unsafe if is_unsafe else asked, subject="; ".join(experiment.do), reward=reward)
        )
    for equation in run.equations[0]:
        for rule in (each for each in equation.rules if each.name not in had):
            have, gain = [*have, rule.name], sum(graph.effects(rule.name).values())
            text = f"{rule.name}: {described(rule, equation, run.layout)}"
            log.append(replace(blank, subject=text, reward=gain, primitives=have))
    if len(log) == len(results):
        log.append(replace(blank, outcome=IDLE, reason="no new rule pays", primitives=have))
    return Evolution(config.to_dict(), [], first, log, graph)
