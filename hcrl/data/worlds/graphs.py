"""Causal graphs: `graph[i, j]` is true if variable i is a parent of j, a step later or at once."""

import re
from typing import Any

import numpy as np

from hcrl.core.errors import InputError

_INSTANTANEOUS_EDGE_PROBABILITY = 0.5


def random_graph(rng: np.random.Generator, variables: int, edge_probability: float) -> np.ndarray:
    """Independent edges, self-edges included, given that every variable has a parent."""
    index = np.arange(variables)
    # Drawing each variable's first parent directly equals redrawing until it has one.
    weights = (1 - edge_probability) ** index
    first = rng.choice(variables, variables, p=weights / weights.sum())
    edges = rng.random((variables, variables)) < edge_probability
    return (index[:, None] == first) | ((index[:, None] > first) & edges)


def instantaneous_graph(rng: np.random.Generator, text: str, variables: int) -> np.ndarray:
    """The acyclic graph that `text` gives. A "random" one follows a random order."""
    if text == "random":
        rank = rng.permutation(variables)
        edges = rng.random((variables, variables)) < _INSTANTANEOUS_EDGE_PROBABILITY
        return edges & (rank[:, None] < rank)
    graph = parse_graph(text, variables, "instantaneous_graph")
    if np.linalg.matrix_power(graph, variables).any():
        raise InputError(
            f"Setting instantaneous_graph has a cycle in {text!r}, and no variable can cause "
            "itself within a step. Move an edge of the cycle to the setting graph."
        )
    return graph


def parse_graph(text: str, variables: int, key: str = "graph") -> np.ndarray:
    """Read edges such as "0>1,1>1"; empty text has none."""
    graph = np.zeros((variables, variables), bool)
    for edge in filter(None, "".join(text.split()).split(",")):
        match = re.fullmatch(r"c?(\d+)-?>c?(\d+)", edge)
        if not match or max(map(int, match.groups())) >= variables:
            raise InputError(
                f"Setting {key} has the edge {edge!r}. Use 'random', or edges such as '0>1,1>1' "
                f"(quoted, in a shell) between variables 0 to {variables - 1}."
            )
        graph[int(match[1]), int(match[2])] = True
    return graph


def format_graph(matrix: Any, variables: int, key: str = "graph") -> str:
    """Write an adjacency matrix as `parse_graph` reads it."""
    graph = np.asarray(matrix, dtype=object)
    if graph.shape != (variables, variables) or not np.isin(graph, (0, 1)).all():
        raise InputError(
            f"Setting {key} must be a {variables} x {variables} matrix of 0 and 1. "
            "Set variables to the matrix's size, or give edges such as '0>1,1>1'."
        )
    return ",".join(f"{parent}>{child}" for parent, child in np.argwhere(graph))
