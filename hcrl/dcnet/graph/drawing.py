"""An execution graph as a networkx graph, and as DOT."""

from typing import TYPE_CHECKING

import numpy as np

from hcrl.data.io.spelling import dot_text
from hcrl.dcnet.execution import CAUSAL_THRESHOLD
from hcrl.dcnet.graph.episode import ExecutionGraph

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(graph: ExecutionGraph) -> "nx.DiGraph":
    """Give the states and the primitives of a graph to networkx.

    Args:
        graph: what `execution_graph` or `simplify` returned.

    Returns:
        Vertices are (entity, step) states and numbered primitives, each with a `label` and a
        `kind`. An edge's `kind` is "free" from a state to the next, "reads" into a primitive,
        "effect" out of one, and "causal" or "data" between two, where it has the router's `weight`.
        Those may run both ways. An abstract node reads no state.

    Example:
        >>> dcnet.to_networkx(graph).edges(data="kind")
    """
    import networkx as nx

    data, network = graph.data, nx.DiGraph()
    names, steps, present = data.entities[0].tolist(), data.steps[0].tolist(), graph.scene.alive

    def state(step: int, entity: int) -> tuple[str, float]:
        return names[entity], steps[step]

    for step, entity in np.argwhere(present):
        label = f"{names[entity]}@{steps[step]:g}"
        network.add_node(state(step, entity), kind="state", label=label)
        if step and present[step - 1, entity]:
            network.add_edge(state(step - 1, entity), state(step, entity), kind="free")
    for number, node in enumerate(graph.nodes):
        law = graph.run.model.library.laws[node.primitive]
        layer = law.layer if node.constant is None else "event"
        ends = {"source": names[node.source], "target": names[node.target]}
        network.add_node(number, kind="primitive", label=law.name, layer=layer, **ends)
        for step in node.steps:
            network.add_edge(number, state(step + 1, node.target), kind="effect")
            for entity in (node.source, node.target) if node.constant is None else ():
                network.add_edge(state(step, entity), number, kind="reads")
    seated = {seat: i for i, node in enumerate(graph.nodes) for seat in graph.seats[node]}
    edges = graph.execution.edges
    for step, target, index in np.argwhere(edges.weight > 0):
        sender, receiver, weight = (leaf[step, target, index].item() for leaf in edges)
        kind = "causal" if weight > CAUSAL_THRESHOLD else "data"
        pair = seated[step, target, sender], seated[step, target, receiver]
        network.add_edge(*pair, kind=kind, weight=weight)
    return network


def to_dot(graph: ExecutionGraph) -> str:
    """The vertices and edges of `to_networkx(graph)`, as text for Graphviz.

    Primitives are boxes. Free motion and data flow are dashed.

    Example:
        >>> Path("graph.dot").write_text(dcnet.to_dot(graph))
    """
    import networkx as nx

    network = nx.convert_node_labels_to_integers(to_networkx(graph))
    lines = []
    for number, about in network.nodes.items():
        shape = "box" if about["kind"] == "primitive" else "ellipse"
        lines.append(f"  {number} [label={dot_text(about['label'])}, shape={shape}];")
    for first, second, kind in network.edges(data="kind"):
        lines.append(f"  {first} -> {second}{' [style=dashed]' * (kind in ('free', 'data'))};")
    return "\n".join(["digraph {", "  rankdir=LR;", *lines, "}\n"])
