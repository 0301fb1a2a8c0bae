"""The report on a structural model: its verdict, its graph, step responses and a what-if."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from hcrl.data import Sequences
from hcrl.report.curves import dress, seed_colour
from hcrl.report.graphs import drawing
from hcrl.report.page import figure_uri, fill
from hcrl.runs.scores import Results
from hcrl.structural import predicting
from hcrl.structural.edits import Edits
from hcrl.structural.mechanism import ALONE
from hcrl.structural.model import StructuralModel
from hcrl.structural.series import Series
from hcrl.structural.whatif import differences, whatif

_MOST_CAUSES, _MOST_EFFECTS, _STEPS, _SETTLED, _RECORD = 8, 8, 512, 0.02, "#94a3b8"


class Response(NamedTuple):
    """`plots` has an image for each variable that a lasting step of `size` in the cause reaches."""

    cause: str
    size: float
    plots: dict[str, str]


def sections(
    run: StructuralModel,
    results: Results,
    episodes: Sequences | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    """The HTML of each section, by its name."""
    scores = [(each, predicting.per_seed(each)) for each in results.scores]
    found = {
        "graph": fill("hierarchy/graph.html", graphs=[drawing(run.graph.summary())]),
        **answers(run),
        "what-if": _what_if(run, episodes, episode, do),
        "scores": fill("structural/scores.html", scores=scores) if scores else "",
        "settings": fill("dynamics/settings.html", run=run),
    }
    return {name: html for name, html in ({"verdict": ""} | found).items() if html}


def answers(run: StructuralModel) -> dict[str, str]:
    """The sections that a bridge has too."""
    if run.calibration is None:
        return {}
    errors, verdict = predicting.held_out_errors(run), list(predicting.verdict(run))
    found = {"verdict": fill("structural/verdict.html", run=run, errors=errors, verdict=verdict)}
    if responses := list(_responses(run)):
        found["responses"] = fill("structural/responses.html", responses=responses)
    return found


def _causes(run: StructuralModel) -> dict[int, list[int]]:
    """The variables of one column that have effects, actions first, with all that they reach."""
    network, widths = (
        nx.DiGraph(run.nodes[ALONE]),
        np.bincount(run.columns.owner, minlength=len(run.graph.names)),
    )
    unsettled = {run.graph.names.index(name) for pair in run.graph.unsettled for name in pair}
    single = {i for i in network if widths[i] == 1}
    reach = {i: [j for _, j in nx.bfs_edges(network, i) if j in single] for i in single - unsettled}
    order = sorted(reach, key=lambda i: (i < len(run.names), -len(reach[i]), i))
    actions = [i for i in order if reach[i] and i >= len(run.names)]
    return {i: reach[i] for i in (actions or order)[:_MOST_CAUSES] if reach[i]}


def _responses(run: StructuralModel) -> Iterator[Response]:
    """From the mean of the training data, held there by whatever noise it takes."""
    owner, rows, variables = run.columns.owner, np.zeros(_STEPS, int), len(run.graph.names)
    flags, is_action = np.zeros((_STEPS, variables), bool), np.arange(variables) >= len(run.names)
    values = np.tile(run.columns.mean, (_STEPS, 1))
    still = Series(
        run.graph.names, values, owner, is_action, flags, ~flags, rows, rows, np.arange(_STEPS)
    )
    for cause, effects in _causes(run).items():
        edits, [column] = Edits.none(still), still.columns(cause)
        size = float(f"{run.columns.scale[column] / 2:.1g}")
        edits.is_set[1:, cause], edits.values[1:, column] = True, values[0, column] + size
        (change, width), plots = differences(run, run.best_seed, still, edits), {}
        for effect in effects[:_MOST_EFFECTS]:
            own, band = (each[1:, still.columns(effect)[0]] for each in (change, width))
            moving = np.flatnonzero(np.abs(own - own[-1]) > _SETTLED * np.abs(own).max())
            shown = slice(2 * moving.max(initial=0) + 10)
            plots[run.graph.names[effect]] = _plot(
                np.arange(len(own))[shown], own[shown], (own - band)[shown], (own + band)[shown]
            )
        yield Response(run.graph.names[cause], size, plots)


def _example(run: StructuralModel) -> Sequences:
    sensors, actions = np.hsplit(run.example, [len(run.names)])
    return Sequences(
        sensors,
        observation_names=run.names,
        actions=actions,
        action_names=run.action_names,
        reading=replace(run.reading, stride=1),
        source="the training data",
    )


def _what_if(
    run: StructuralModel, data: Sequences | None, episode: object, do: Sequence[str]
) -> str:
    """By default the cause with most effects is held at its upper quartile from a quarter in."""
    if not (do or (causes := _causes(run))):
        return ""
    data = _example(run) if data is None else data
    episode = data.places()[0][0] if episode is None else episode
    if not do:
        cause, frames = (
            next(iter(causes)),
            data.places()[1][data.places()[0] == data.places()[0][0]],
        )
        level = np.quantile(run.example[:, cause], 0.75, method="higher")
        do = [f"{run.graph.names[cause]}={level:.4g}@{frames[len(frames) // 4]}:"]
    answer = whatif(run, data, do, episode=episode)
    assert answer.low is not None and answer.high is not None
    changed, plots = answer.summary()["episodes"][0]["variables"], {}
    for name in [name for name in changed if name in run.names][:_MOST_EFFECTS]:
        own = (
            x[:, run.names.index(name)]
            for x in (
                answer.counterfactual.observations,
                answer.low,
                answer.high,
                answer.factual.observations,
            )
        )
        plots[name] = _plot(answer.factual.places()[1], *own)
    return fill("structural/what_if.html", answer=answer, changed=changed, plots=plots)


def _plot(
    steps: np.ndarray,
    values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    record: np.ndarray | None = None,
) -> str:
    figure, shown = Figure(figsize=(4.4, 2.5)), slice(None, None, -(-len(steps) // 4000))
    axes = figure.add_axes((0.14, 0.17, 0.82, 0.77))
    if record is not None:
        axes.plot(steps[shown], record[shown], color=_RECORD, lw=0.8)
    axes.fill_between(steps[shown], low[shown], high[shown], color=seed_colour(0), alpha=0.25, lw=0)
    axes.plot(steps[shown], values[shown], color=seed_colour(0), lw=1)
    axes.set_xlabel("row", color=_RECORD, fontsize=8, labelpad=2)
    dress(axes)
    return figure_uri(figure)
