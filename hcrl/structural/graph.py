"""A causal graph over lags, and the forms in which it is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from hcrl.data.io.spelling import dot_text


class Link(NamedTuple):
    """One variable's effect on another, or on itself.

    Attributes:
        lag: in steps; 0 is within a step. A response that is spread over time has its first.
        sign: 1 or -1; 0 where the effect is not monotone, or joins learned variables.
        strength: what knowing the cause at that lag adds to predicting the effect, in nats a step.
        confidence: 1 less the p-value, corrected for all the links that were tried. For a run, the
            mean over its seeds.
        settled: false if the reverse direction fits as well. That link is then listed too.
    """

    cause: str
    effect: str
    lag: int
    sign: int
    strength: float
    confidence: float
    settled: bool = True


@dataclass(frozen=True, eq=False)
class Graph:
    """What `graph` returns. Matrices are [cause, effect], over `names`.

    Attributes:
        links: each effect with its lag.
        gains: [seed, cause, effect]; each seed's strengths, summed over lags.
        actions: those of `names` that are set from outside, and get no incoming link.
        ambiguous: groups of columns that the data cannot tell apart as causes. Each has the links.
        derived: for a column that is a weighted sum of others, and has no links, those weights.
        confounded: pairs whose noise is correlated within a step, though neither acts on the other.
        level: counted from 1, or None for a table's own columns.
        coarser: the graph of the level before, if there is one.
        disagreements: where this graph, with its variables merged, differs from `coarser`.
    """

    names: tuple[str, ...]
    links: tuple[Link, ...]
    gains: np.ndarray
    actions: tuple[str, ...] = ()
    ambiguous: tuple[tuple[str, ...], ...] = ()
    derived: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    confounded: tuple[tuple[str, str], ...] = ()
    level: int | None = None
    coarser: "Graph | None" = None
    disagreements: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def _matrix(self, how: np.ufunc, values: list[float]) -> np.ndarray:
        found = np.zeros((len(self.names), len(self.names)))
        for link, value in zip(self.links, values, strict=True):
            how.at(found, (self.names.index(link.cause), self.names.index(link.effect)), value)
        return found

    @property
    def strength(self) -> np.ndarray:
        """Summed over lags."""
        return self._matrix(np.add, [link.strength for link in self.links])

    @property
    def confidence(self) -> np.ndarray:
        """The highest over lags."""
        return self._matrix(np.maximum, [link.confidence for link in self.links])

    @property
    def adjacency(self) -> np.ndarray:
        return self._matrix(np.maximum, [1.0] * len(self.links)) > 0

    @property
    def edges(self) -> list[tuple[str, str]]:
        """(cause, effect) names, self-edges included."""
        return [(self.names[i], self.names[j]) for i, j in np.argwhere(self.adjacency)]

    @property
    def unsettled(self) -> list[tuple[str, str]]:
        """The pairs that act within a step, in a direction that the data cannot settle."""
        pairs = (sorted(link[:2], key=self.names.index) for link in self.links if not link.settled)
        return list(dict.fromkeys((a, b) for a, b in pairs))

    def summary(self) -> dict[str, Any]:
        """The graph as JSON can hold it."""
        return {
            "level": self.level,
            "names": list(self.names),
            "actions": list(self.actions),
            "edges": [list(edge) for edge in self.edges],
            "links": [link._asdict() for link in self.links],
            **{key: [list(each) for each in getattr(self, key)] for key in _GROUPS},
            "derived": {name: dict(parts) for name, parts in self.derived.items()},
            "confidence": self.confidence.tolist(),
            "strength": self.strength.tolist(),
            "disagreements": list(self.disagreements),
            "warnings": list(self.warnings),
            "coarser": self.coarser and self.coarser.summary(),
        }

    @classmethod
    def from_summary(cls, saved: Mapping[str, Any]) -> "Graph":
        """One level's graph again, with its `strength` as one seed's gains."""
        return cls(
            names=tuple(saved["names"]),
            links=tuple(Link(**link) for link in saved["links"]),
            gains=np.array([saved["strength"]]),
            actions=tuple(saved["actions"]),
            ambiguous=tuple(map(tuple, saved["ambiguous"])),
            derived=saved["derived"],
            confounded=tuple(map(tuple, saved["confounded"])),
            level=saved["level"],
            warnings=tuple(saved["warnings"]),
        )

    def to_networkx(self) -> nx.DiGraph:
        """Each edge has its `strength`, `confidence` and `lags`, and whether it is `settled`."""
        network, strength, confidence = nx.DiGraph(), self.strength, self.confidence
        network.add_nodes_from(self.names)
        for i, j in np.argwhere(self.adjacency):
            own = [link for link in self.links if link[:2] == (self.names[i], self.names[j])]
            facts = {"strength": float(strength[i, j]), "confidence": float(confidence[i, j])}
            lags, settled = [link.lag for link in own], all(link.settled for link in own)
            network.add_edge(self.names[i], self.names[j], **facts, lags=lags, settled=settled)
        return network

    def to_dot(self) -> str:
        """Text for Graphviz. An edge bears its lags, and is dashed if it is in doubt."""
        lines = [
            f"  {i} [label={dot_text(name)}{', shape=box' * (name in self.actions)}];"
            for i, name in enumerate(self.names)
        ]
        for cause, effect, own in self.to_networkx().edges(data=True):
            style = ", style=dashed" * (own["confidence"] < SURE or not own["settled"])
            ends, lags = map(self.names.index, (cause, effect)), ", ".join(map(str, own["lags"]))
            lines.append('  {} -> {} [label="{}"{}];'.format(*ends, lags, style))
        return "\n".join(["digraph {", *lines, "}\n"])


SURE = 0.95
_GROUPS = "ambiguous", "unsettled", "confounded"
