"""HCP-DCNet: typed primitives, routed into execution graphs that answer what-if questions."""

from hcrl.dcnet import types
from hcrl.dcnet.graph.drawing import to_dot, to_networkx
from hcrl.dcnet.graph.episode import ExecutionGraph, Node, execution_graph
from hcrl.dcnet.graph.passes import abstract, merge, prune, simplify
from hcrl.dcnet.graph.scm import SCM, to_scm
from hcrl.dcnet.primitives.pair import Pair
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.primitives.seed import SEED_LIBRARY
from hcrl.dcnet.run import context, primitive

Law = Primitive  # The manual's word for one that is written as directions and gains.

__all__ = [
    "SCM",
    "SEED_LIBRARY",
    "ExecutionGraph",
    "Law",
    "Node",
    "Pair",
    "Primitive",
    "abstract",
    "context",
    "execution_graph",
    "merge",
    "primitive",
    "prune",
    "simplify",
    "to_dot",
    "to_networkx",
    "to_scm",
    "types",
]
