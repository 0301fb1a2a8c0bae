"""Inputs that predict a variable only because they stand in for a drift, or for a noisy cause."""

from functools import cache

import networkx as nx
import numpy as np

from hcrl.structural.discovery.selection import Terms, dropped, inputs_of, quantile
from hcrl.structural.discovery.sensor_noise import NoisyInputs
from hcrl.structural.discovery.state import Discovery
from hcrl.structural.discovery.terms import Input, Term, line

_NOISE_PRICE, _CLEAR_NOISE = 2.0, 15.0
# A link has passed its own test by then, so a milder level does for the one beside a slow shape.
_WAVES, _LEVEL, _AT_REST = 16, 0.0005, 0.8


def without_drift(work: Discovery, target: int) -> None:
    """Drop the noisy sensors that only tell where a shared drift has got to.

    A drift of any shape would also fit the slow response to an exact input, which is kept.
    """
    search, terms = work.searches[target], work.terms[target]
    inputs, drifts = inputs_of(terms), [t for t in work.regressors.clock if t.kind == "drift"]
    noisy = {i.source for i in inputs if _is_noisy(work, i.source)} - search.required - {target}
    if not (noisy and drifts):
        return
    bare = dropped(terms, lambda given: given.source in noisy)
    drift = min(drifts, key=lambda term: search.cost(bare | {term}))
    other = search.descend(terms | {drift}, inputs.__contains__)
    if drift in other and search.cost(other) < search.cost(terms):
        gone = noisy - {given.source for given in inputs_of(search.pruned(other))}
        work.terms[target] = dropped(terms, lambda given: given.source in gone)


def without_trends(work: Discovery) -> None:
    """Drop the causes whose whole evidence is a slow shape or one shift, which time may give both.

    A cause is kept if something that was set, such as an action, gave it that shape.
    """
    series, regressors = work.series, work.regressors
    is_set = series.is_action | series.rests(_AT_REST)
    network = nx.DiGraph((i.source, j) for j, own in work.terms.items() for i in inputs_of(own))
    driven = {j for i in network if is_set[i] for j in (i, *nx.descendants(network, i))}
    waves = [term for term in regressors.clock if term.kind == "drift" and term.number <= _WAVES]
    smooth = {*waves[-1:], *(term for term in regressors.clock if term.kind in ("level", "trend"))}
    smooth |= set([term for term in regressors.clock if term.kind == "season"][:1])
    for target, search in work.searches.items():
        sources = {given.source for given in inputs_of(work.terms[target])}
        for source in sorted(sources - driven - search.required - {target}):
            terms = work.terms[target] | smooth | {_shift(work, source), _shift(work, target)}
            own = [given for given in inputs_of(terms) if given.source == source]
            without = dropped(terms, own.__contains__)
            freedom = sum(len(search.regression.places(term)) for term in terms - without)
            statistic = search.regression.robust_statistic(terms, without)
            if statistic < quantile(_LEVEL, freedom):
                work.terms[target] = dropped(work.terms[target], own.__contains__)


def _shift(work: Discovery, source: int) -> Term:
    """A step, where one fits the source best, with a few rows of its own for the transient."""
    x = work.regressors.values(Input(source, 0))[0]
    counts = np.arange(1, len(x))
    place = int((np.cumsum(x - x.mean())[:-1] ** 2 / (counts * counts[::-1])).argmax())
    steps = np.arange(len(x)) > np.arange(place - 1, place + 4)[:, None]
    work.regressors.clock[term := Term("shift", (), place)] = 1.0 * steps
    return term


def _is_noisy(work: Discovery, source: int) -> bool:
    """Whether its changes tend to be undone in the next step."""
    changes = np.diff(work.regressors.values(Input(source, 0)))
    undone = (changes[:, 1:] * changes[:, :-1]).sum() < -0.2 * np.square(changes).sum()
    return bool(undone and not work.series.is_action[source])


def _network(work: Discovery) -> nx.MultiGraph:
    network = nx.MultiGraph()
    network.add_nodes_from(work.sources)
    for j, terms in work.terms.items():
        network.add_edges_from((i.source, j, (j, i)) for i in inputs_of(terms) if i.source != j)
    return network


def without_stand_ins(work: Discovery) -> None:
    """Drop the inputs that noise on another input explains as well, weakest first."""
    exact = work.series.is_action | work.series.is_static
    targets = [j for j in work.searches if work.terms[j] and not exact[j]]
    models = {j: NoisyInputs(work.searches[j], work.terms[j], exact) for j in targets}

    @cache
    def cost(target: int, terms: Terms, price: float) -> float:
        noisy = sorted({i.source for i in inputs_of(terms)} & models[target].shapes.keys())
        plain, (gain, shares) = (
            work.searches[target].cost(terms),
            models[target].gain(terms, noisy),
        )
        prices = [_NOISE_PRICE if source == target else price for source in noisy]
        own = (
            models[target].gain(terms, [target])[0]
            if target in noisy and price > _NOISE_PRICE
            else 0
        )
        return plain - max(gain - np.dot(prices, shares > 0.02), own - _NOISE_PRICE, 0)

    def shows_noise(target: int) -> bool:
        own = dropped(work.terms[target], lambda i: i.source == target and i != Input(target, 1))
        if line(Input(target, 1)) not in own:
            return False
        return models[target].gain(own, [target])[0] > _CLEAR_NOISE

    is_noisy = 5 * sum(map(shows_noise, targets)) >= len(targets)
    network = _network(work)

    def best(target: int) -> tuple[float, int, Input | None]:
        search, terms = work.searches[target], work.terms[target]
        price = _NOISE_PRICE + (0 if is_noisy else search.threshold(Input(target, 4)))
        options: list[tuple[float, int, Input | None]] = [(0.0, target, None)]
        for given in inputs_of(terms):
            if given not in kept[target]:
                less = dropped(terms, given.__eq__)
                rise = cost(target, less, price) - cost(target, terms, price)
                options += [(rise, target, given)] * bool(rise < 0)
        return min(options)

    kept: dict[int, set[Input]] = {j: set() for j in targets}
    pending = {j: best(j) for j in targets}
    while pending and (choice := min(pending.values(), key=lambda x: x[:2]))[2]:
        _, target, given = choice
        assert given
        if given.source != target:
            network.remove_edge(given.source, target, (target, given))
            # A stand-in is tied to the variable by some other way.
            if not nx.has_path(network, given.source, target):
                network.add_edge(given.source, target, (target, given))
                kept[target].add(given)
        if given not in kept[target]:
            work.terms[target] = dropped(work.terms[target], given.__eq__)
        pending[target] = best(target)
