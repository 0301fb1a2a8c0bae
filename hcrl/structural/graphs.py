"""Learning the graph between a level's variables, or between the columns of a table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.data.names import listed
from hcrl.hercules.inputs import Data, as_sequences, for_run
from hcrl.runs.seeds import TrainedRun
from hcrl.structural.config import LEAK, make_config
from hcrl.structural.discovery.orientation import Edge
from hcrl.structural.discovery.redundancy import Derived, find_derived
from hcrl.structural.discovery.search import discover
from hcrl.structural.discovery.state import Rules, Structure
from hcrl.structural.graph import Graph, Link
from hcrl.structural.series import Series, check_steps, of_log, periods

if TYPE_CHECKING:
    from hcrl.hercules.hierarchy import Run

Edges = str | Sequence[str | tuple[str, str]]


class Found(NamedTuple):
    graph: Graph
    structure: Structure
    derived: list[Derived]


def graph(
    source: "Run | Data",
    data: Data | None = None,
    *,
    level: int | None = None,
    require: Edges = (),
    forbid: Edges = (),
    settings: Settings | None = None,
) -> Graph:
    """`hcrl.graph` documents the arguments."""
    config = make_config(settings)
    if not isinstance(source, TrainedRun):
        if data is not None or level is not None:
            raise InputError("Data and a level go with a run. Give the variables alone, or a run.")
        return learn(of_log(as_sequences(source)), config, require, forbid).graph
    # Only a run needs JAX.
    from hcrl.hercules.hierarchy import Run
    from hcrl.hercules.outcome import usable
    from hcrl.structural.variables import as_series, of_level

    Run.check(source, "source")
    if data is None:
        raise InputError("A run's graph is learnt from sequences. Give some after the run.")
    run, sequences, found = usable(source, level), for_run(source, data), None
    for number, each in enumerate(levels := run.up_to(level), 1):
        variables, rules = (
            of_level(run, sequences, number),
            (require, forbid) * (each is levels[-1]),
        )
        seeds = (as_series(variables, i, sequences) for i in range(len(variables.values)))
        own = _voted([learn(series, config, *rules).graph for series in seeds])
        notes = tuple(_disagreements(own, found, each.blocks.parents)) if found else ()
        found = replace(own, level=number, coarser=found, disagreements=notes)
    return found or own


def learn(series: Series, config: ConfigDict, require: Edges = (), forbid: Edges = ()) -> Found:
    """One seed's graph, and all else that the search found."""
    check_steps(series)
    required, forbidden = _edges(require, series), _edges(forbid, series)
    _check_rules(series, required, forbidden)
    with threadpool_limits(1):  # Its matrices are small, and threads only wait for each other.
        derived = [] if series.is_learned else find_derived(series)
        first = {each.column: each.parts[0] for each in derived if len(each.parts) == 1}
        first = {copy: first.get(part, part) for copy, part in first.items()}
        alike = {i: [i, *(c for c in first if first[c] == i)] for i in range(len(series.names))}
        gone = {each.column for each in derived}
        sources = [i for i in np.flatnonzero(series.varies).tolist() if i not in gone]
        rules = Rules(
            error_rate=config.error_rate,
            least_gain=config.least_gain or LEAK * series.is_learned,
            required=frozenset((first.get(a, a), first.get(b, b)) for a, b in required),
            forbidden=frozenset(
                (a, b)
                for a, b in product(sources, sources)
                if set(product(alike[a], alike[b])) & forbidden
                and (
                    len(alike[a]) == 1
                    or all((c, d) in forbidden for c in alike[a] for d in alike[b])
                )
            ),
        )
        structure = discover(series, sources, rules)
    links, names = [], series.names
    for arc in structure.arcs:
        is_open = arc.lag == 0 and (arc.cause, arc.effect) in structure.unsettled
        for a, b in product(alike[arc.cause], alike[arc.effect]):
            if (arc.cause != arc.effect or a == b) and (a, b) not in forbidden:
                sign = arc.sign * _sign(a, derived) * _sign(b, derived)
                link = Link(
                    names[a], names[b], arc.lag, sign, arc.gain, arc.confidence, not is_open
                )
                links += [link, link._replace(cause=names[b], effect=names[a])][: 1 + is_open]
    found = Graph(
        names=names,
        links=tuple(sorted(links, key=lambda link: (*map(names.index, link[:2]), link.lag))),
        gains=np.zeros(0),
        actions=tuple(np.array(names)[series.is_action].tolist()),
        ambiguous=tuple(tuple(names[i] for i in sorted(own)) for own in alike.values() if own[1:]),
        derived={
            names[each.column]: {names[i]: x for i, x in zip(each.parts, each.weights, strict=True)}
            for each in derived
            if len(each.parts) > 1
        },
        confounded=tuple((names[a], names[b]) for a, b in structure.confounded),
    )
    if missing := [edge for edge in required if not found.adjacency[edge]]:
        cause, effect = (names[i] for i in missing[0])
        raise InputError(
            f"{cause}->{effect} cannot be required: one of them is constant, or a copy or a sum of "
            "other columns. Leave that out."
        )
    notes = (*series.warnings, *_notes(series, structure, found))
    return Found(replace(found, gains=found.strength[None], warnings=notes), structure, derived)


def _sign(column: int, derived: Sequence[Derived]) -> int:
    return next((int(np.sign(each.weights[0])) for each in derived if each.column == column), 1)


def _edges(edges: Edges, series: Series) -> set[Edge]:
    found = set()
    for edge in [edges] if isinstance(edges, str) else edges:
        ends = edge.split("->") if isinstance(edge, str) else edge
        if len(ends) != 2:
            raise InputError(
                f"Cannot read the edge {edge!r}. Write it in quotes, as 'CAUSE->EFFECT'."
            )
        found.add((series.find(ends[0]), series.find(ends[1])))
    return found


def _check_rules(series: Series, required: set[Edge], forbidden: set[Edge]) -> None:
    for cause, effect in sorted(required):
        edge = f"{series.names[cause]}->{series.names[effect]}"
        if (cause, effect) in forbidden:
            raise InputError(f"{edge} is both required and forbidden. Keep one.")
        if series.is_action[effect]:
            raise InputError(
                f"{edge} ends in an action, which is set from outside. To read it as a sensor, "
                "leave it out of --actions, and name it without action_."
            )


def _notes(series: Series, structure: Structure, found: Graph) -> Iterator[str]:
    names, source, pace = np.array(series.names), series.source, periods(series)
    if (slow := pace > 1).any():
        yield (
            f"{source}: {listed(names[slow])} report only about every {pace.max()} rows, so only "
            f"actions are tried as their causes. --stride {pace.max()} finds the whole graph."
        )
    for name, parts in found.derived.items():
        terms = (part if abs(x - 1) < 1e-3 else f"{x:.4g} * {part}" for part, x in parts.items())
        yield f"{source}: {name} is the sum of {' and '.join(terms)}, and has no links of its own."
    if structure.feedback:
        pairs = listed(f"{names[action]} follows {names[i]}" for i, action in structure.feedback)
        yield (
            f"{source}: {pairs}, as under a controller. Answers keep an action as it is given; to "
            "model the controller too, leave it out of --actions, and name it without action_."
        )


def _voted(graphs: Sequence[Graph]) -> Graph:
    """The edges that most seeds have, at the lags that half of those have."""
    found: dict[tuple[str, str, int], list[Link]] = defaultdict(list)
    for link in (link for each in graphs for link in each.links):
        found[link[:3]].append(link)
    votes, names, links = sum(each.adjacency.astype(int) for each in graphs), graphs[0].names, []
    for key in sorted(found, key=lambda key: (*map(names.index, key[:2]), key[2])):
        own, count = found[key], np.asarray(votes)[names.index(key[0]), names.index(key[1])]
        most = max(len(each) for other, each in found.items() if other[:2] == key[:2])
        if 2 * count > len(graphs) and 2 * len(own) >= min(count, 2 * most):
            strength = float(np.median([link.strength for link in own]))
            confidence = sum(link.confidence for link in own) / len(graphs)
            settled = 2 * sum(link.settled for link in own) > len(own)
            links.append(Link(*key, 0, strength, confidence, settled))
    pairs = [pair for each in graphs for pair in each.confounded]
    confounded = tuple(pair for pair in dict.fromkeys(pairs) if 2 * pairs.count(pair) > len(graphs))
    gains = np.concatenate([each.gains for each in graphs])
    return replace(graphs[0], links=tuple(links), gains=gains, confounded=confounded)


def _disagreements(fine: Graph, coarse: Graph, parents: Sequence[int]) -> Iterator[str]:
    """A coarse edge must stand exactly where a fine one joins parts of its two ends."""
    from hcrl.hercules.layout import NOISE

    if NOISE in parents:
        return
    blocks = len(coarse.names) - len(coarse.actions)
    member = np.r_[parents, blocks : len(coarse.names)][:, None] == np.arange(len(coarse.names))
    merged = member.T @ fine.adjacency @ member
    for i, j in np.argwhere(merged != coarse.adjacency):
        ends = f"{coarse.names[i]} -> {coarse.names[j]}"
        yield (
            f"This level has an edge within {ends}, and the level before has none."
            if merged[i, j]
            else f"The level before has {ends}, and this level has no edge between their parts."
        )
