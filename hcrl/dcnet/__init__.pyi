from . import types as types
from .graph.drawing import to_dot as to_dot, to_networkx as to_networkx
from .graph.episode import (
    ExecutionGraph as ExecutionGraph,
    Node as Node,
    execution_graph as execution_graph,
)
from .graph.passes import abstract as abstract, merge as merge, prune as prune, simplify as simplify
from .graph.scm import SCM as SCM, to_scm as to_scm
from .primitives.pair import Pair as Pair
from .primitives.primitive import Law as Law, Primitive as Primitive
from .primitives.seed import SEED_LIBRARY as SEED_LIBRARY
from .run import context as context, primitive as primitive
