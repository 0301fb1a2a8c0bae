"""Links within a step: which pairs have one, and which way it points."""

from collections.abc import Iterable
from functools import cache, partial

import networkx as nx
import numpy as np

from hcrl.structural.discovery import orientation
from hcrl.structural.discovery.orientation import Edge
from hcrl.structural.discovery.selection import Terms, dropped, inputs_of
from hcrl.structural.discovery.state import Discovery
from hcrl.structural.discovery.terms import Input, line

_MOST_NEIGHBOURS, _CONFOUNDED, _STRONG = 5, 6.0, 0.1


def add_same_step(work: Discovery) -> None:
    """Find the pairs that move together within a step, and then the best way to point them."""
    lagged, pairs = dict(work.terms), dict[frozenset[int], float]()
    for target, search in work.searches.items():
        terms = search.descend(lagged[target], partial(work.allows, target, work.sources))
        for given in inputs_of(terms):
            if given.lag == 0 and not work.series.is_static[given.source]:
                saved = search.cost(dropped(terms, given.__eq__)) - search.cost(terms)
                pair = frozenset((given.source, target))
                pairs[pair] = max(pairs.get(pair, 0), saved)
    skeleton = nx.Graph()
    for a, b in sorted(pairs, key=pairs.__getitem__, reverse=True):
        if all(end not in skeleton or skeleton.degree[end] < _MOST_NEIGHBOURS for end in (a, b)):
            skeleton.add_edge(a, b)

    @cache
    def fitted(target: int, parents: frozenset[int]) -> Terms:
        if not parents or target not in work.searches:
            return lagged.get(target, frozenset())
        search, allowed = work.searches[target], partial(work.allows, target, parents)
        own = frozenset(line(i) for i in map(Input, parents, [0] * len(parents)) if allowed(i))
        starts = lagged[target], own | {line(Input(target, 1))}
        return min((search.descend(each, allowed) for each in starts), key=search.cost)

    def gain(cause: int, target: int, *others: int) -> float:
        """In nats a row, of a cause within the step."""
        if not (search := work.searches.get(target)):
            return 0.0
        costs = (search.cost(fitted(target, frozenset(x))) for x in (others, (cause, *others)))
        return (next(costs) - next(costs)) / 2 / search.regression.count

    # Two causes of one effect, such as a controller's aim and its reading, are tied only given it.
    for a, b in list(skeleton.edges):
        effects = sorted(nx.common_neighbors(skeleton, a, b))
        is_free = not {(a, b), (b, a)} & work.rules.required
        is_apart = is_free and effects and max(gain(a, b), gain(b, a)) <= 0
        if is_apart and any(min(gain(a, c, b), gain(b, c, a)) > _STRONG for c in effects):
            skeleton.remove_edge(a, b)

    @cache
    def cost(target: int, parents: frozenset[int]) -> float:
        if target not in work.searches:
            return 0.0
        terms, search = fitted(target, parents), work.searches[target]
        errors = search.regression.residuals(terms)[:, search.regression.used]
        shape = 2 * errors.shape[1] * orientation.negentropy(errors)
        bias = 20 * work.series.is_action[target] * any(i.lag == 0 for i in inputs_of(terms))
        return search.cost(terms) - shape * (not work.series.is_learned) + bias

    def used(edges: Iterable[Edge]) -> set[Edge]:
        parents = {j: frozenset(a for a, b in edges if b == j) for _, j in edges}
        return {(a, j) for a, j in edges if line(Input(a, 0)) in fitted(j, parents[j])}

    order = _order(work)
    start = [tuple(sorted(pair, key=order.index)) for pair in skeleton.edges]
    for best, *ties in orientation.orient(start, cost, lambda e: e not in work.rules.required):
        turned = {edge[::-1] for each in ties for edge in used(each)}
        for target in sorted({j for _, j in used(best)}):
            parents = frozenset(a for a, b in used(best) if b == target)
            allowed = partial(work.allows, target, parents)
            work.terms[target] = work.searches[target].search(fitted(target, parents), allowed)
        work.found.unsettled += sorted(used(best) & turned)
    for target in work.searches:
        for given in inputs_of(work.terms[target]):
            if given.lag == 0 and given.source in work.searches:
                _try_confounder(work, given.source, target)


def _order(work: Discovery) -> list[int]:
    """Actions first, and required causes before their effects."""
    network = nx.DiGraph()
    network.add_nodes_from(work.sources)
    for cause, effect in sorted(work.rules.required):
        if not nx.has_path(network, effect, cause):
            network.add_edge(cause, effect)
    key = lambda i: (not work.series.is_action[i], i)  # noqa: E731
    return list(nx.lexicographical_topological_sort(network, key))


def _try_confounder(work: Discovery, cause: int, target: int) -> None:
    """A cause acts with its whole value. Shared noise goes with its residual alone."""
    search, terms = work.searches[target], work.terms[target]
    if (cause, target) in work.rules.required or line(Input(cause, 0)) not in terms:
        return
    parents = {given.source for given in inputs_of(terms) if given.lag == 0} - {cause}
    other = search.descend(terms, partial(work.allows, target, parents))
    errors = search.regression.residuals(other)[:, search.regression.used]
    shared = work.searches[cause].regression.residuals(work.terms[cause])
    shared = shared[:, search.regression.used]
    left = errors - np.linalg.lstsq(shared.T, errors.T)[0].T @ shared
    floor, count = search.regression.floor, errors.shape[1]
    before, after = (np.linalg.slogdet(x @ x.T / count + floor)[1] for x in (errors, left))
    cost = search.cost(other) + count * (after - before) + search.threshold(Input(cause, 0))
    if cost < search.cost(terms) - _CONFOUNDED:
        work.terms[target] = other
        work.found.confounded.append((cause, target))
