"""The report's part on evolution: the library's growth, and the performance graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.run import Dynamics
from hcrl.report import curves
from hcrl.report.page import fill
from hcrl.report.pictures import figure_uri

_ROW = 26


class Arrow(NamedTuple):
    """From a height among the causes to one among the tasks."""

    start: int
    end: int
    width: float
    effect: float


class Drawing(NamedTuple):
    """Causes stand on the left and tasks on the right, each with its height."""

    causes: dict[str, int]
    tasks: dict[str, int]
    arrows: list[Arrow]
    height: int


def section(run: Dynamics, record: Evolution) -> str:
    """The section's HTML."""
    return fill(
        "dynamics/evolution.html", run=run, growth=_growth(record), drawing=_drawing(record)
    )


def _growth(record: Evolution) -> list[tuple[str, str]]:
    """Captions and plots."""
    sizes = [len(names) for names in (record.primitives, *(e.primitives for e in record.log))]
    series: dict[str, Sequence[float]] = {
        "Primitives in the library": sizes,
        "Validation loss, relative to the first": [1, *(entry.loss for entry in record.log)],
    }
    found = []
    for caption, values in series.items():
        figure = Figure(figsize=(4.4, 2.5), layout="constrained")
        axes = figure.subplots()
        axes.step(np.arange(len(values)), values, where="post", color=curves.seed_colour(0))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=values is sizes, min_n_ticks=1))
        axes.set_xlabel("meta-episode", fontsize=8)
        curves.dress(axes)
        found.append((caption, figure_uri(figure)))
    return found


def _drawing(record: Evolution) -> Drawing:
    """Each lever's total effect on each task, where it is large enough to count."""
    graph = record.graph
    effects = {
        (lever, task): effect
        for lever in sorted(graph.levers)
        for task, effect in graph.effects(lever).items()
        if abs(effect) >= graph.least
    }
    causes, tasks = (list(dict.fromkeys(edge[side] for edge in effects)) for side in (0, 1))
    height = _ROW * max(len(causes), len(tasks), 1)
    left, right = (
        {name: int((row + 0.5) * height / len(names)) for row, name in enumerate(names)}
        for names in (causes, tasks)
    )
    largest = max(map(abs, effects.values()), default=1)
    arrows = [
        Arrow(left[lever], right[task], 1 + 5 * abs(effect) / largest, effect)
        for (lever, task), effect in effects.items()
    ]
    return Drawing(left, right, arrows, height)
