"""An answer about variables, and its explanation: paths, delays and sizes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from hcrl.causal.chains import Link, links
from hcrl.data import Sequences
from hcrl.structural.edits import Edits
from hcrl.structural.graph import Graph
from hcrl.structural.model import Bridge, StructuralModel
from hcrl.structural.series import Series

# A change of this share of a variable's deviation is worth telling; so is a value this share of
# the training data's range outside it.
_NOTICEABLE, _OUTSIDE = 0.05, 0.05


@dataclass(frozen=True, eq=False)
class Replay:
    """What `whatif` returns for a `StructuralModel` or a `Bridge`.

    Attributes:
        names: the variables, and then the actions.
        episodes: the label and the rows of each.
        counterfactual: the episodes asked about, with the imposed values flagged as targets.
        low, high: [row, sensor]; the ends of a 90% interval for each value, with the model's own
            error. None for images.
        latents: for a `Bridge`, [row, latent] of the counterfactual, as `encode` gives them.
        effects: [row, variable]; how far each has moved, in units of its deviation.
        changes: for a log, the same with its sign, in the variable's own unit.
        chains: for each episode, the links that pass the change on, in order of time.
    """

    do: tuple[str, ...]
    seed: int
    names: tuple[str, ...]
    episodes: list[tuple[str, slice]]
    factual: Sequences
    counterfactual: Sequences
    low: np.ndarray | None
    high: np.ndarray | None
    latents: np.ndarray | None
    effects: np.ndarray
    changes: np.ndarray | None
    chains: list[list[Link]]
    graph: Graph
    warnings: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Which variables change, when, by how much and along which path, as JSON can hold it."""
        episodes = [
            {
                "episode": name,
                "variables": dict(self._changes(rows, own)),
                "chain": [link._asdict() for link in own],
            }
            for (name, rows), own in zip(self.episodes, self.chains, strict=True)
        ]
        return {"do": self.do, "seed": self.seed, "episodes": episodes, "warnings": self.warnings}

    def _changes(self, rows: slice, own: list[Link]) -> Iterator[tuple[str, dict[str, Any]]]:
        frames, paths = self.factual.places()[1][rows], self._paths(own)
        order = sorted(
            range(len(self.names)), key=lambda i: len(paths.get(self.names[i], ((), ()))[0])
        )
        for i in order:
            effects, name = self.effects[rows, i], self.names[i]
            if not (shown := frames[effects > _NOTICEABLE].tolist()):
                continue
            path, lags = paths.get(name, ([name], []))
            found = {"first": shown[0], "last": shown[-1], "largest": float(effects.max())}
            found |= {"half": frames[(2 * effects >= effects.max()).argmax()].item()}
            found |= {"path": path, "lags": lags}
            if self.changes is not None:
                peak = rows.start + effects.argmax()
                found |= {
                    "change": self.changes[peak, i].item(),
                    "peak": frames[effects.argmax()].item(),
                }
                if self.low is not None and self.high is not None and i < self.low.shape[1]:
                    was = self.factual.observations[peak, i]
                    found |= {
                        "low": float(self.low[peak, i] - was),
                        "high": float(self.high[peak, i] - was),
                    }
            yield name, found

    def _paths(self, own: list[Link]) -> dict[str, tuple[list[str], list[int]]]:
        """For each variable, the quickest way from an intervention, and the lag of each link."""
        lags = {link[:2]: link.lag for link in reversed(self.graph.links)}
        network, roots = nx.DiGraph(), {link.source for link in own if link.change == "caused"}
        network.add_nodes_from(roots)
        for link in own:
            lag = lags.get((link.source, link.target), 0)
            network.add_edge(link.source, link.target, lag=lag, weight=lag + 0.01)
        paths = nx.multi_source_dijkstra_path(network, roots) if roots else {}
        return {
            name: (path, [network.edges[pair]["lag"] for pair in itertools.pairwise(path)])
            for name, path in paths.items()
        }


def chain(
    run: StructuralModel,
    series: Series,
    effects: np.ndarray,
    edits: Edits,
    rows: slice,
    frames: list[int],
) -> list[Link]:
    """Of one episode. For a log, each link is given once, from the first row that it passes on."""
    shows, is_set, names = (
        effects[rows] > _NOTICEABLE * series.is_learned,
        edits.is_set[rows],
        series.names,
    )
    lags, nodes, found = {link[:2]: link.lag for link in reversed(run.graph.links)}, run.nodes, []

    def stretches(steps: np.ndarray, *node: str) -> list[Link]:
        whole = (
            np.arange(steps[0], steps[-1] + 1) if len(steps) and not series.is_learned else steps
        )
        return links(whole, frames, *node)

    for name, own in zip(names, is_set.T, strict=True):
        found += stretches(np.flatnonzero(own), "intervention", name, name, "caused")
    for i, j in np.argwhere(nodes.any(0) & np.outer(shows.any(0), shows.any(0))):
        lag = lags.get((names[i], names[j]), 0)
        sent = shows[:, i].copy()
        for cut in (own - rows.start for own, *ends in edits.cuts if ends == [i, j]):
            sent[cut[(cut >= 0) & (cut < len(sent))]] = False
        hears = nodes[series.flags[rows, j].astype(int), i, j] & shows[:, j] & ~is_set[:, j]
        steps = np.flatnonzero(sent[: max(len(sent) - lag, 0)] & hears[lag:])
        found += stretches(
            steps, "persistence" if i == j else "influence", names[i], names[j], "altered"
        )
    return sorted(found, key=lambda link: (link.first, link.change != "caused", link))


def extrapolation_notes(
    run: StructuralModel, values: np.ndarray, counts: np.ndarray, frames: np.ndarray
) -> Iterator[str]:
    """Where those of `values` [row, column] that count leave the range of the training data."""
    low, high, owner = run.columns.low, run.columns.high, run.columns.owner
    beyond = (np.maximum(low - values, values - high) - _OUTSIDE * (high - low)) * counts
    for variable in np.unique(owner[(beyond > 0).any(0)]):
        own = beyond * (owner == variable)
        row, column = np.unravel_index(own.argmax(), own.shape)
        sizes = f", {low[column]:.4g} to {high[column]:.4g}, and reaches {values[row, column]:.4g}"
        is_block = isinstance(run, Bridge) and variable < len(run.names)
        yield (
            f"From row {frames[(own > 0).any(1).argmax()]}, {run.graph.names[variable]} leaves "
            f"the range of the training data{sizes * (not is_block)}. The answer extrapolates, and "
            "may be further off than its interval says."
        )
