"""`fit_dynamics` with rules: induce each seed's equations, and rank the seeds on held-out steps."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.storage import write_json
from hcrl.data.names import listed, without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.ragged import Ragged
from hcrl.data.trajectories.splits import held_out_of, split
from hcrl.data.trajectories.windows import first_steps
from hcrl.dcnet import forecasts, intervals
from hcrl.dcnet.config import names
from hcrl.dcnet.entity_run import NOTHING_LEARNT, EntityRun
from hcrl.dcnet.rules import library, storage
from hcrl.dcnet.rules.abstraction import abstracted
from hcrl.dcnet.rules.grammar import Grammar
from hcrl.dcnet.rules.induction import all_equations, induce, steps_of
from hcrl.dcnet.rules.layout import find_layout
from hcrl.dcnet.rules.problem import rule_cost
from hcrl.dcnet.rules.rule import Equation
from hcrl.dcnet.rules.run import UNEXPLAINED, Rules
from hcrl.dcnet.rules.scenes import Scenes, cells_of, joined
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Units, aligned, columns_of, find_units
from hcrl.dcnet.scenes.schema import find_schema
from hcrl.runs.format import damage_check
from hcrl.training.monitor import Monitor, progress_bar

MOST_ENTITIES = 64
# The most rows that are learnt from, and the error in typical steps from which a step is missed.
_MOST_ROWS, _NOTICED = 600_000, 0.02
_FEWEST = 5


def untrained(
    data: Trajectories, seeds: Sequence[int], config: ConfigDict, laws: Dynamics | None = None
) -> tuple[Rules, Trajectories]:
    """A run without rules, and the episodes that it is to learn from."""
    if (size := data.extents[:, 1].max()) > MOST_ENTITIES:
        raise InputError(
            f"{data.source} has an episode of {size} entities, and rules are learnt from those of "
            f"up to {MOST_ENTITIES}. Train on smaller ones: a run answers for any size."
        )
    learnt, kept = split(data.changed(graphs=None))
    if laws:
        schema = laws.model.schema
        layout = find_layout(learnt, schema, library.hidden_names(laws))
        units = Units(schema, laws.model.constants)
    else:
        schema = find_schema(learnt, names(config.space))
        layout = find_layout(learnt, schema, finds_space=not config.space)
        units = Units(schema, find_units(learnt, schema))
    notes = (*data.warnings, *[forecasts.IN_SAMPLE] * (len(kept) == len(data)))
    examples = replace(held_out_of(kept), graphs=None)
    blank = Rules(
        tuple(seeds),
        config,
        layout,
        units,
        ((),) * len(seeds),
        np.zeros(len(seeds)),
        examples,
        notes,
    )
    return replace(blank, laws=laws), learnt


def retyped(run: Rules, parts: Sequence[Trajectories]) -> Rules:
    """With the types that these episodes show, which a few may have left open."""
    ends = np.cumsum([len(part) for part in parts])
    places = [np.arange(end - len(part), end) for part, end in zip(parts, ends, strict=True)]
    ordered = []
    for part in parts:
        states, actions, _ = aligned(part, run.layout)
        own: dict[str, Any] = {"features": run.layout.features, "action_names": run.layout.actions}
        ordered.append(
            replace(first_steps(part, len(states[0])), states=states, actions=actions, **own)
        )
    new = find_layout(Ragged(ordered, places), run.units.schema, run.layout.hidden)
    names = "flags", "links", "least_label", "mobile"
    return replace(run, layout=replace(run.layout, **{name: getattr(new, name) for name in names}))


def scenes_to_learn(run: Rules, data: Trajectories, more: Sequence[Trajectories] = ()) -> Scenes:
    """All of `more`, and of large `data` evenly spaced episodes, or the start of each."""
    size, most = (
        max(part.states.shape[2] for part in data.parts),
        _MOST_ROWS // (4 if run.laws else 1),
    )
    share = min(most / sum(len(part) * part.states.shape[1] * size for part in data.parts), 1)
    parts = list(more)
    for part in data.parts:
        count = max(round(share * len(part)), 1)
        length = int(np.ceil(1.5 * share * len(part) / count * part.states.shape[1]))
        own = part.take(np.linspace(0, len(part) - 1, count).round().astype(int))
        parts.append(first_steps(own, max(length, 2)))
    every, propose = map(run.scenes, parts), run.engine(None).propose
    return joined([propose(each, np.arange(0, len(each.kinds), each.size)) for each in every])


def grammar_of(run: Rules) -> Grammar:
    config, laws = run.config, library.laws_of(run.laws) if run.laws else ()
    return Grammar(run.layout, config.symbolic, config.primitives != "flat", config.compose, laws)


def _step_errors(
    run: Rules, seed: int, data: Trajectories
) -> Iterator[tuple[Equation, np.ndarray, np.ndarray]]:
    """For each part and equation, the sizes of each step's error and change, in typical steps."""
    schema, constants = run.units
    unit = constants["scale"][schema.places]
    unit[list(run.layout.counts)] = 1
    for scenes in map(run.scenes, data.parts):
        later, following = run.engine(seed).foresee(scenes)[0], scenes.following
        for equation in all_equations(run.layout):
            cells = cells_of(equation.columns, steps_of(scenes, following, equation))
            gaps = np.stack([later[cells], scenes.values[cells]]) - following[cells]
            sizes = np.linalg.norm(gaps / unit[list(equation.columns), None], axis=1)
            yield equation, np.nan_to_num(sizes[0], nan=np.inf), sizes[1]


def step_losses(run: Rules, seed: int, data: Trajectories) -> dict[str, np.ndarray]:
    """For each value of each kind, the loss of each step, from 0 to 1 for a gross miss."""
    found = defaultdict(list)
    for equation, errors, _ in _step_errors(run, seed, data):
        loss = np.log1p((np.minimum(errors, 1) / _NOTICED) ** 2) / np.log1p(_NOTICED**-2)
        found[equation.title(run.layout)].append(loss)
    return {title: np.concatenate(own) for title, own in found.items()}


def total_loss(run: Rules, seed: int, data: Trajectories) -> float:
    return float(sum(each.sum() for each in step_losses(run, seed, data).values()))


def free_run_errors(run: EntityRun, judge: Rules, seed: int) -> np.ndarray:
    """In free runs through `judge`'s held-out episodes: of positions, counts and the others."""
    data, after = forecasts.trial(judge.examples)
    found = intervals.run_from(run, data, after, seed)
    gaps = np.nan_to_num(run.difference(found.states, data))[(found.ahead > 0) & data.present]
    groups = filter(None, (judge.roles[role] for role in ("positions", "counts", "others")))
    columns = (columns_of(own, data.features) for own in groups)
    return np.array([np.linalg.norm(gaps[:, own], axis=1).sum() for own in columns])


def unexplained(run: Rules) -> list[str]:
    """The values of which the best seed leaves over half the squared held-out change."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for equation, errors, changes in _step_errors(run, run.best_seed, run.examples):
        if equation.columns[0] in run.layout.labels:
            errors, changes = errors > 0, changes > 0
        sums[equation.title(run.layout)] += (
            (errors**2).sum(),
            (changes**2).sum(),
            (changes > 0).sum(),
        )
    return [
        name for name, (left, whole, count) in sums.items() if left > whole / 2 and count >= _FEWEST
    ]


def named(run: Rules, equations: Sequence[Sequence[Equation]]) -> Rules:
    """With these equations for its seeds, and a name for each rule and each shared condition."""
    return replace(run, equations=tuple(abstracted(each, run.layout) for each in equations))


def finished(run: Rules, equations: Sequence[Sequence[Equation]]) -> Rules:
    """With these equations named, ranked by the share of the untrained loss that they leave."""
    blank = run.without_rules()
    run = named(run, equations)
    whole = total_loss(blank, run.seeds[0], run.examples) + 1e-9
    shares = np.array([total_loss(run, seed, run.examples) / whole for seed in run.seeds])
    # Of seeds that are equally right, that with the shortest rules is the best.
    shares += [1e-8 * sum(rule_cost(r) for e in own for r in e.rules) for own in equations]
    notes, run = without(run.warnings, run.shortfalls), replace(run, validation=shares)
    if shares.min() > 0.99:
        notes.append(NOTHING_LEARNT)
    elif missed := unexplained(run):
        notes.append(
            f"{UNEXPLAINED}{listed(missed)}. Those are taken to come from outside, and no "
            "intervention alters them. If they have a cause, add its column or more episodes."
        )
    return forecasts.with_errors(replace(run, warnings=tuple(notes)), blank)


def train(data: Trajectories, seeds: Sequence[int], config: ConfigDict, monitor: Monitor) -> Rules:
    """Each seed's equations are a checkpoint."""
    run, learnt = untrained(data, seeds, config)
    scenes, found = scenes_to_learn(run, learnt), []
    with progress_bar(monitor.label, 0, len(seeds)) as bar:
        for seed in seeds:
            path = monitor.checkpoints and monitor.checkpoints / f"seed_{seed}.json"
            if path and path.exists():
                with damage_check(path):
                    found.append(storage.read_equations(json.loads(path.read_bytes())))
            else:
                found.append(induce(scenes, grammar_of(run), np.random.default_rng(seed)))
                if path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_json(path, storage.describe_equations(found[-1]))
            bar.update()
    return finished(run, found)
