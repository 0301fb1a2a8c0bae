"""The lagged causal graph between a level's variables, or between the columns of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.data import Sequences
from hcrl.data.groups import FEWEST_TRANSITIONS
from hcrl.data.io.spelling import dot_text
from hcrl.data.names import listed
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data, as_sequences, for_run
from hcrl.hercules.layout import NOISE
from hcrl.hercules.outcome import usable
from hcrl.runs.seeds import TrainedRun
from hcrl.structural.discovery import gains
from hcrl.structural.mechanisms import ALONE, make_config
from hcrl.structural.variables import Variables, of_columns, of_level, readings

_REPEATS = 3


@dataclass(frozen=True, eq=False)
class Graph:
    """What `graph` returns. Matrices are [cause, effect], with the effect one step later.

    Attributes:
        gains: for each seed, what knowing the cause adds to predicting the effect, in nats a step.
        least_gain: what makes an edge.
        level: counted from 1, or None for a table's own columns.
        coarser: the graph of the level before, if there is one.
        disagreements: where this graph, with its variables merged, differs from `coarser`.
    """

    names: tuple[str, ...]
    gains: np.ndarray
    least_gain: float
    level: int | None = None
    coarser: "Graph | None" = None
    disagreements: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def strength(self) -> np.ndarray:
        """The median gain."""
        return np.asarray(np.median(self.gains, 0))

    @property
    def confidence(self) -> np.ndarray:
        """The share of seeds that find each edge."""
        return np.asarray((self.gains > self.least_gain).mean(0))

    @property
    def adjacency(self) -> np.ndarray:
        return self.strength > self.least_gain

    @property
    def edges(self) -> list[tuple[str, str]]:
        """(cause, effect) names, self-edges included."""
        return [(self.names[i], self.names[j]) for i, j in np.argwhere(self.adjacency)]

    def summary(self) -> dict[str, Any]:
        """The graph as JSON can hold it."""
        return {
            "level": self.level,
            "names": list(self.names),
            "edges": [list(edge) for edge in self.edges],
            "confidence": self.confidence.tolist(),
            "strength": self.strength.tolist(),
            "disagreements": list(self.disagreements),
            "warnings": list(self.warnings),
            "coarser": self.coarser and self.coarser.summary(),
        }

    def to_networkx(self) -> nx.DiGraph:
        """Each edge has its `strength` and `confidence`."""
        network = nx.DiGraph()
        network.add_nodes_from(self.names)
        for i, j in np.argwhere(self.adjacency):
            strength, confidence = float(self.strength[i, j]), float(self.confidence[i, j])
            network.add_edge(self.names[i], self.names[j], strength=strength, confidence=confidence)
        return network

    def to_dot(self) -> str:
        """Text for Graphviz. An edge that some seed lacks is dashed."""
        lines = [f"  {i} [label={dot_text(name)}];" for i, name in enumerate(self.names)]
        for i, j in np.argwhere(self.adjacency):
            style = ", style=dashed" * bool(self.confidence[i, j] < 1)
            lines.append(f'  {i} -> {j} [label="{self.confidence[i, j]:.0%}"{style}];')
        return "\n".join(["digraph {", *lines, "}\n"])


def graph(
    source: Run | Data,
    data: Data | None = None,
    *,
    level: int | None = None,
    settings: Settings | None = None,
) -> Graph:
    """Learn which variables cause which, one step later.

    Args:
        source: a run, whose variables are read from `data`; or the variables themselves, as an
            array [row, variable], `Sequences` or a path. Targets are matched to columns by name.
        data: with a run, sequences with their targets.
        level: of the run; the last by default. The levels before it get graphs too.
        settings: changes to the defaults, such as `{"least_gain": 0.01}`.

    Returns:
        The graph, with each edge's strength and the share of seeds that find it.

    Example:
        >>> hcrl.graph(run, "fine.csv").edges
        [('shoulder', 'shoulder'), ('shoulder', 'elbow'), ('elbow', 'elbow')]
    """
    config = make_config(settings)
    if not isinstance(source, TrainedRun):
        if data is not None or level is not None:
            raise InputError("Data and a level go with a run. Give the variables alone, or a run.")
        return _of_table(as_sequences(source), config)
    Run.check(source, "source")
    if data is None:
        raise InputError("A run's graph is learnt from sequences. Give some after the run.")
    run, sequences, found = usable(source, level), for_run(source, data), None
    for number, each in enumerate(run.up_to(level), 1):
        own = _learn(of_level(run, sequences, number), config)
        notes = tuple(_disagreements(own, found, each.blocks.parents)) if found else ()
        found = replace(own, level=number, coarser=found, disagreements=notes)
    return found or own


def _of_table(data: Sequences, config: ConfigDict) -> Graph:
    """Between its readings a slow sensor is unobserved, so no edge into it can be judged.

    Whatever reveals its value then seems to cause what it drives, so the edges into those variables
    are judged on the steps just after a reading.
    """
    variables = of_columns(data)
    found, (is_read, periods) = _learn(variables, config), readings(data)
    if not (slow := periods > 1).any():
        return found
    names, at, kept = np.array(found.names), variables.transitions, found.gains * ~slow
    notes = [
        f"{data.source}: {listed(names[slow])} report only about every {periods.max()} rows, so "
        f"their causes are left out. --stride {periods.max()} finds the graph at that pace, from "
        f"{periods.max() * (FEWEST_TRANSITIONS + 1):,} rows or more."
    ]
    drives = found.adjacency & slow[:, None] & ~slow
    driven, fresh = drives.any(0), at[is_read[at - 1][:, drives.any(1)].all(1)]
    if driven.any() and len(fresh) >= FEWEST_TRANSITIONS:
        kept = np.where(driven, _learn(variables._replace(transitions=fresh), config).gains, kept)
    elif driven.any():
        notes.append(
            f"{data.source}: other edges into {listed(names[driven])} may stand in for the unread "
            f"values of {listed(names[drives.any(1)])}. Telling them apart takes "
            f"{FEWEST_TRANSITIONS} rows with those readings, and there are {len(fresh)}."
        )
    return replace(found, gains=kept, warnings=(*found.warnings, *notes))


def _learn(variables: Variables, config: ConfigDict) -> Graph:
    """A lone seed's variables get several networks, so that there is still a vote."""
    variables = variables.take([0] * _REPEATS) if len(variables.values) == 1 else variables
    found = gains(variables, range(len(variables.values)), config)[:, ALONE]
    return Graph(variables.names, found, config.least_gain, warnings=variables.warnings)


def _disagreements(fine: Graph, coarse: Graph, parents: Sequence[int]) -> Iterator[str]:
    """A coarse edge must stand exactly where a fine one joins parts of its two ends."""
    if NOISE in parents:
        return
    member = np.array(parents)[:, None] == np.arange(len(coarse.names))
    merged = member.T @ fine.adjacency @ member
    for i, j in np.argwhere(merged != coarse.adjacency):
        ends = f"{coarse.names[i]} -> {coarse.names[j]}"
        yield (
            f"This level has an edge within {ends}, and the level before has none."
            if merged[i, j]
            else f"The level before has {ends}, and this level has no edge between their parts."
        )
