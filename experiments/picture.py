"""`make picture`: the README's picture, from the default run on Voronoi images."""

from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

import hcrl
from experiments.joined.counterfactuals import DONOR, FRAMES, STEP
from experiments.joined.systems import VORONOI, fitted, world
from hcrl.data.worlds import Benchmark
from hcrl.structural.graph import Graph

_SHOWN = range(STEP - 1, STEP + 4)


def draw(cache: Path) -> Figure:
    truth, run = world(VORONOI[0]), fitted(VORONOI[0], cache).pick(0)
    out = cache / f"{VORONOI[0]} bridge 0"
    bridge = hcrl.fit_dynamics(truth.levels[-1], variables=run, out=out)
    figure = Figure((11, 3), layout="constrained")
    cells = figure.add_gridspec(1, 3, width_ratios=(4.2, 2.4, 4.4))
    panels = [figure.add_subfigure(cells[i]) for i in range(3)]
    _levels(panels[0], run, truth)
    _graph(panels[1], bridge.graph)
    _what_if(panels[2], bridge, truth)
    return figure


def _levels(panel: SubFigure, run: hcrl.Run, truth: Benchmark) -> None:
    panel.suptitle("Variables, coarse to fine (R²)")
    for level, axes in enumerate(panel.subplots(1, len(run.levels)), 1):
        scores = hcrl.evaluate(run, truth.test, level)
        axes.imshow(np.transpose(scores["r2"][0]), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(scores["names"])), scores["names"], size=9)
        axes.set_yticks(range(len(scores["factors"])), scores["factors"], size=9)
        axes.set(xlabel=f"blocks of level {level}", ylabel="true factor" if level == 1 else "")


def _graph(panel: SubFigure, graph: Graph) -> None:
    panel.suptitle("Their causal graph")
    axes, edges = panel.subplots(), graph.to_networkx()
    style = {"node_color": "#c6dbef", "node_size": 600, "with_labels": True}
    between = [(cause, effect) for cause, effect in edges.edges if cause != effect]
    nx.draw_circular(edges, ax=axes, edgelist=between, connectionstyle="arc3,rad=0.1", **style)
    for own, _ in nx.selfloop_edges(edges):
        axes.annotate("↻", nx.circular_layout(edges)[own], (11, 7), textcoords="offset points")
    axes.margins(0.1)


def _what_if(panel: SubFigure, bridge: hcrl.Bridge, truth: Benchmark) -> None:
    """The variable with the most effects is changed, in a fresh episode."""
    column, system = int(bridge.graph.adjacency.sum(1).argmax()), truth.system
    name, level = bridge.names[column], len(truth.levels)
    recorded = system.sequence(level, 1000, forced := system.unforced(FRAMES))
    forced[STEP, column] = np.asarray(recorded.factors)[DONOR, column]
    rows = {
        "recorded": recorded,
        "hcrl's answer": hcrl.whatif(
            bridge, recorded, f"{name}=frame({DONOR})@{STEP}"
        ).counterfactual,
        "true twin": system.sequence(level, 1000, forced),
    }
    panel.suptitle(f"What if {name} had differed in frame {STEP}?")
    grid = panel.subplots(len(rows), len(_SHOWN))
    for line, (label, data) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(label, rotation=0, ha="right", va="center")
        for axes, frame in zip(line, _SHOWN, strict=True):
            _frame(axes, data.observations[frame], str(frame) if label == "true twin" else "")


def _frame(axes: Axes, image: np.ndarray, label: str) -> None:
    axes.imshow(image)
    axes.set(xticks=[], yticks=[], xlabel=label)


if __name__ == "__main__":
    draw(Path("runs/dynamics")).savefig("docs/overview.png", dpi=130, metadata={"Software": None})
