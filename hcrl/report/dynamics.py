"""The report on a dynamics run: its graph over time, fact beside counterfactual, and evolution."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hcrl.data.interventions import parse_all
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import columns_of
from hcrl.dcnet.scoring import MEANINGS, per_seed
from hcrl.dcnet.whatif import Runaway, WhatIf, applies_to, whatif
from hcrl.report import curves
from hcrl.report.page import figure_uri, fill
from hcrl.runs.scores import Results

_EPISODES, _MOST_COLUMNS, _MOST_LANES, _MOST_PANELS = 3, 80, 200, 4
_ROW = 26


class Story(NamedTuple):
    """One episode. `lanes` say in which columns a source, target and primitive fire."""

    steps: list[float]
    lanes: dict[tuple[str, str, str], np.ndarray]
    answer: WhatIf
    colours: dict[str, str]
    pictures: list[tuple[str, str]]


def sections(
    run: Dynamics,
    results: Results,
    episodes: Trajectories | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    """The HTML of each section, by its name. `hcrl.render_report` documents the options."""
    found = {"summary": fill("dynamics/summary.html", run=run)}
    return found | shared_sections(run, results, episodes, episode, do)


def shared_sections(
    run: EntityRun,
    results: Results,
    episodes: Trajectories | None,
    episode: object,
    do: Sequence[str],
) -> dict[str, str]:
    """Those that every run on entities has."""
    data = run.examples if episodes is None else episodes
    data = data.take(slice(_EPISODES) if episode is None else data.find([episode]))
    data = data.take(applies_to(run, data, parse_all(do)))
    stories, unanswered = [], []
    for index in range(0 if run.has_diverged.all() else len(data)):
        try:
            stories.append(_story(run, data.take([index]), do))
        except Runaway as error:
            unanswered.append(str(error))

    def section(name: str, **own: object) -> str:
        return fill(f"dynamics/{name}.html", run=run, **own)

    scores = results.scores[0] if results.scores else {}
    by_seed = {name: np.array(values, float) for name, values in per_seed(scores).items()}
    plots = curves.plots(getattr(run, "history", {}), run.diverged_at, curves.seed_colours(run))
    found = {
        "graphs": section("graphs", stories=stories),
        "counterfactuals": section("counterfactuals", stories=stories, unanswered=unanswered),
        "scores": section("scores", scores=scores, by_seed=by_seed, meanings=MEANINGS),
        "evolution": evolution_section(run, run.evolution) if run.evolution else "",
        "training": curves.section(run, [curves.Stage("Dynamics", "", plots)]) if plots else "",
        "settings": section("settings"),
    }
    return {name: html for name, html in found.items() if html}


def _story(run: EntityRun, episode: Trajectories, do: Sequence[str]) -> Story:
    nodes, names = run.counterfactuals(episode, [[]]).factual[0](), episode.entities[0].tolist()
    exists = episode.present[0].any(0)
    sources = [source for _, _, source, target in nodes if source != target]
    busiest = (np.bincount(sources, minlength=len(names)) + exists).argmax()
    answer = whatif(run, episode, do or [f"remove {names[busiest]}"], samples=0)
    colours = {names[i]: curves.seed_colour(i) for i in np.flatnonzero(exists).tolist()}
    width = -(-(episode.steps.shape[1] - 1) // _MOST_COLUMNS)
    steps = episode.steps[0, :-1:width].tolist()
    lanes: dict[tuple[str, str, str], np.ndarray] = defaultdict(lambda: np.zeros(len(steps), bool))
    # Edges between entities come first, in order of time.
    for step, primitive, source, target in sorted(
        nodes, key=lambda node: (node[2] == node[3], node[0])
    ):
        lanes[names[source], names[target], run.primitives[primitive]][step // width] = True
    return Story(
        steps, dict(list(lanes.items())[:_MOST_LANES]), answer, colours, _pictures(run, answer)
    )


def _pictures(run: EntityRun, answer: WhatIf) -> list[tuple[str, str]]:
    """Paths in the first two axes of space, and other changing features over time."""
    roles, data = run.roles, answer.factual
    shown = [*roles["positions"], *roles["counts"], *roles["others"]]
    plane = shown[:2] if len(roles["positions"]) >= 2 else []
    panels = list(filter(None, [plane, *([name] for name in shown[len(plane) :])]))
    found = []
    for names in panels[:_MOST_PANELS]:
        figure = Figure(figsize=(7, 3.2), layout="constrained")
        both = figure.subplots(1, 2, sharex=True, sharey=True)
        for axes, side in zip(both, ("factual", "counterfactual"), strict=True):
            values = getattr(answer, side).states[0][..., columns_of(names, data.features)]
            _draw(axes, side, data.steps[0], values)
        across = names[0] if len(names) > 1 else "step"
        found.append((f"{names[-1]} against {across}", figure_uri(figure)))
    return found


def _draw(axes: Axes, title: str, steps: np.ndarray, values: np.ndarray) -> None:
    for entity, series in enumerate(values.swapaxes(0, 1)):
        across = series[:, 0] if series.shape[1] > 1 else steps
        known = ~np.isnan(series[:, -1])
        style: dict[str, Any] = {"color": curves.seed_colour(entity), "lw": 1.4, "markersize": 5}
        if known.any():
            axes.plot(across[known], series[known, -1], "-o", markevery=[-1], **style)
    axes.set_title(title, fontsize=9)
    curves.dress(axes)


class Arrow(NamedTuple):
    """From a height among the causes to one among the tasks."""

    start: int
    end: int
    width: float
    effect: float


def evolution_section(run: EntityRun, record: Evolution) -> str:
    """The library's growth, and each lever's total effect on each task where it is large enough.

    Levers stand on the left and tasks on the right, each at its height.
    """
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
    drawing = {"causes": left, "tasks": right, "arrows": arrows, "height": height}
    return fill("dynamics/evolution.html", run=run, growth=_growth(record), drawing=drawing)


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
