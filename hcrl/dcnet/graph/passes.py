"""Prune, merge and abstract (Section V-C). A rewrite stands only if the outputs stay within δ.

δ bounds the change of every value at every step, in typical steps, against the graph passed in.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from hcrl.causal.chains import stretches
from hcrl.core.errors import InputError
from hcrl.dcnet.graph.episode import ExecutionGraph, Node

# The nodes that go, and those that come in their place.
Rewrite = tuple[tuple[Node, ...], tuple[Node, ...]]
_PARALLEL = 0.9


def prune(graph: ExecutionGraph, delta: float = 0.05) -> ExecutionGraph:
    """Drop nodes, the faintest first.

    The arguments and the result are those of `simplify`.

    Example:
        >>> dcnet.prune(graph, delta=0.1).nodes
    """
    return _accept(graph, graph, _drops(graph), delta)


def merge(graph: ExecutionGraph, delta: float = 0.05) -> ExecutionGraph:
    """Fold a node into a stronger one between the same entities, whose effect is parallel.

    The arguments and the result are those of `simplify`.

    Example:
        >>> dcnet.merge(graph, delta=0.1).nodes
    """
    return _accept(graph, graph, _folds(graph), delta)


def abstract(graph: ExecutionGraph, delta: float = 0.05) -> ExecutionGraph:
    """Replace a node that fires step after step by one event, with a constant effect.

    The arguments and the result are those of `simplify`.

    Example:
        >>> dcnet.abstract(graph, delta=0.1).nodes
    """
    return _accept(graph, graph, _events(graph), delta)


def simplify(graph: ExecutionGraph, delta: float = 0.05) -> ExecutionGraph:
    """Apply `merge`, `abstract` and `prune`, within one `delta` in all.

    Args:
        graph: what `execution_graph` returned. It is left as it is.
        delta: how far any value at any step may move from the graph's, in typical steps.

    Returns:
        The graph with each rewrite that keeps its outputs within `delta`.

    Example:
        >>> dcnet.simplify(graph, delta=0.1).nodes
    """
    simpler = graph
    for rewrites in (_folds, _events, _drops):
        simpler = _accept(graph, simpler, rewrites(simpler), delta)
    return simpler


def _accept(
    original: ExecutionGraph, graph: ExecutionGraph, rewrites: Iterable[Rewrite], delta: float
) -> ExecutionGraph:
    if not delta >= 0:
        raise InputError(f"delta is {delta}, but must be 0 or more.")
    for old, new in rewrites:
        if all(node in graph.seats for node in old):
            trial = replace(graph, nodes=(*graph.without(*old).nodes, *new))
            if np.abs(trial.execution.states - original.execution.states).max() <= delta:
                graph = trial
    return graph


def _strength(graph: ExecutionGraph, node: Node) -> float:
    return float(np.linalg.norm(graph.effect_of(node)))


def _drops(graph: ExecutionGraph) -> Iterator[Rewrite]:
    for node in sorted(graph.nodes, key=lambda node: _strength(graph, node)):
        yield (node,), ()


def _folds(graph: ExecutionGraph) -> Iterator[Rewrite]:
    alongside = defaultdict(list)
    for node in sorted(graph.nodes, key=lambda node: -_strength(graph, node)):
        if node.constant is None and _strength(graph, node):
            alongside[node.steps, node.source, node.target].append(node)
    for kept, folded in (pair for nodes in alongside.values() for pair in combinations(nodes, 2)):
        overlap = float((graph.effect_of(kept) * graph.effect_of(folded)).sum())
        if abs(overlap) >= _PARALLEL * _strength(graph, kept) * _strength(graph, folded):
            gain = kept.gain * (1 + overlap / _strength(graph, kept) ** 2)
            yield (kept, folded), (kept._replace(gain=gain),)


def _events(graph: ExecutionGraph) -> Iterator[Rewrite]:
    repeats: dict[tuple[int, ...], dict[int, Node]] = defaultdict(dict)
    for node in graph.nodes:
        if node.constant is None:
            repeats[node.primitive, node.source, node.target][node.steps[0]] = node
    for by_step in repeats.values():
        for steps in stretches(sorted(by_step)):
            yield from _halves(graph, tuple(by_step[step] for step in steps))


def _halves(graph: ExecutionGraph, nodes: tuple[Node, ...]) -> Iterator[Rewrite]:
    """The whole stretch as one event and, should that not stand, each half."""
    if len(nodes) > 1:
        mean = np.concatenate([graph.effect_of(node) for node in nodes]).mean(0)
        steps = tuple(node.steps[0] for node in nodes)
        yield nodes, (nodes[0]._replace(steps=steps, gain=1.0, constant=tuple(mean.tolist())),)
        yield from _halves(graph, nodes[: len(nodes) // 2])
        yield from _halves(graph, nodes[len(nodes) // 2 :])
