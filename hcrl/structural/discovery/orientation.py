"""The directions of links within a step: the acyclic choice of least cost, and its near ties."""

import heapq
from collections.abc import Callable, Iterable, Iterator

import networkx as nx
import numpy as np

Edge = tuple[int, int]
Cost = Callable[[int, frozenset[int]], float]

# A direction is settled if the other costs this much more: a likelihood ratio of 400.
_DECISIVE, _EXPLORED, _MOST_TRIED = 12.0, 40.0, 300


def negentropy(residuals: np.ndarray) -> float:
    """How far residuals [width, row] are from Gaussian, in nats a row (Hyvärinen, 1998).

    With the wrong direction, residuals are mixtures and so nearer to it.
    """
    x = residuals / (residuals.std(1, keepdims=True) + 1e-12)
    even, odd = (np.logaddexp(x, -x) - np.log(2)).mean(1), (x * np.exp(-(x**2) / 2)).mean(1)
    return float((79.047 * (even - 0.37457) ** 2 + 7.4129 * odd**2).sum())


def orient(
    start: Iterable[Edge], cost: Cost, may_turn: Callable[[Edge], bool]
) -> Iterator[list[frozenset[Edge]]]:
    """For each connected part of the acyclic `start`, its best orientations, the very best first.

    `cost(variable, parents)` is that of a variable that may use those parents.
    """
    network = nx.DiGraph(sorted(start))
    for part in nx.weakly_connected_components(network):

        def total(edges: frozenset[Edge], part: set[int] = part) -> float:
            return sum(cost(j, frozenset(a for a, b in edges if b == j)) for j in sorted(part))

        first = frozenset(network.subgraph(part).edges)
        found = {first: total(first)}
        queue = [(found[first], sorted(first))]
        while queue and len(found) < _MOST_TRIED + 4 * len(first):
            value, edges = heapq.heappop(queue)
            if value > min(found.values()) + _EXPLORED:
                break
            for edge in filter(may_turn, edges):
                other = frozenset(edges) ^ {edge, edge[::-1]}
                if other not in found and nx.is_directed_acyclic_graph(nx.DiGraph(list(other))):
                    found[other] = total(other)
                    heapq.heappush(queue, (found[other], sorted(other)))
        ranked = sorted(found, key=found.__getitem__)
        yield [each for each in ranked if found[each] < found[ranked[0]] + _DECISIVE]
