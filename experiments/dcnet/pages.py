"""`make table NAME=table2` and `NAME=figure2`: HCP-DCNet's Table II and Figure 2."""

from argparse import Namespace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments import writer
from experiments.dcnet import baselines, ours, pixels
from experiments.dcnet.scores import (
    BASELINES,
    FULL,
    HEADS,
    NAMES,
    TRIVIAL,
    UNEVOLVED,
    Column,
    gather,
    verdicts,
)
from hcrl import metrics

MISSING = "*not run*"
_WORLDS = [setting for setting in baselines.SETTINGS if setting != baselines.PIXELS]
_TABLE = [
    *(
        Column(world, "predicted_edge_f1")
        for world in ("push", "stack", "chain", "si_blocks", "workshop")
    ),
    *(
        Column(world, "cf_accuracy")
        for world in ("si_blocks", "collisions", "workshop", baselines.PIXELS)
    ),
]
_IN_THE_PAPER = [
    *(Column(world, "shd") for world in ("push", "stack", "chain", "si_blocks")),
    *(Column(world, "cf_accuracy") for world in ("si_blocks", "collisions")),
]
_FURTHER = ("predicted_edge_f1", "shd", "edge_f1", "cf_accuracy", "observation_mse")
_PANELS = ("shd", "cf_accuracy", "generalisation", "step_ms")
_PAPER = Path(__file__).with_name("paper.csv")
_RULES = (
    "A loss is a worse mean. An ablation is as good if its mean is better, or worse by no more "
    "than the larger of the two deviations."
)


def table2(args: Namespace) -> None:
    scores = _scores(args)
    further = [Column(setting, metric) for metric in _FURTHER for setting in baselines.SETTINGS]
    paper = pd.read_csv(_PAPER)
    sheets = {"Table II": sheet(scores, _TABLE), **_by_metric(scores, _FURTHER, baselines.SETTINGS)}
    context = sheet(paper, _IN_THE_PAPER, digits=2)
    parts = {
        "Table II": sheets["Table II"],
        "Findings": f"{_RULES}\n\n{verdicts(scores, _TABLE)}",
        **sheets,
        "Findings in the further columns": verdicts(
            scores, [column for column in further if column not in _TABLE]
        ),
        "Baselines with as many steps as HCP-DCNet": _longer(scores),
        "The paper's Table II, on its own worlds: context only": context[
            context.iloc[:, 1] != MISSING
        ],
        **_by_metric(scores, _FURTHER, baselines.SETTINGS, every_seed=True),
    }
    page = writer.markdown("Table II", _caption("table2", scores, sheets["Table II"]), parts)
    files = {"md": page, "csv": _summary(scores, _FURTHER), "tex": writer.latex(sheets)}
    writer.publish(args.out, "table2_small", files)


def figure2(args: Namespace) -> None:
    scores = _with_generalisation(_scores(args))
    shown = (*_PANELS[:2], "combined_accuracy", *_PANELS[2:])
    sheets = _by_metric(scores, shown, _WORLDS)
    columns = [Column(world, metric) for metric in shown for world in _WORLDS]
    parts = {
        "Means over the worlds": (
            "![Four panels of bars](figure2_small.png)\n\nA dot is a seed. Compositional "
            "generalisation is the share of a method's own accuracy above 0.5 that it keeps on "
            "`combinations`. The paper gives its model 45 ms a step, on a V100 and from pixels."
        ),
        "Findings": f"{_RULES}\n\n{verdicts(scores, columns)}",
        **sheets,
        **_by_metric(scores, shown, _WORLDS, every_seed=True),
    }
    page = writer.markdown("Figure 2", _caption("figure2", scores, *sheets.values()), parts)
    files = {"md": page, "csv": _summary(scores, shown), "png": _bars(scores)}
    writer.publish(args.out, "figure2_small", files)


def _scores(args: Namespace) -> pd.DataFrame:
    if not args.write_only:
        only = args.only or ()
        ours.run(args.results, args.cache, only)
        pixels.run(args.results, args.cache, only)
        baselines.run(args.results, args.cache, only)
    return gather(args.results)


def _with_generalisation(scores: pd.DataFrame) -> pd.DataFrame:
    keys = ["setting", "method", "seed"]
    combined, apart = (scores[scores.metric == m] for m in ("combined_accuracy", "cf_accuracy"))
    both = combined.merge(apart[[*keys, "value"]], on=keys, suffixes=("", "_apart"))
    kept = list(map(metrics.compositional_generalisation, both.value, both.value_apart))
    return pd.concat(
        [scores, both.assign(metric="generalisation", value=kept).dropna(subset="value")]
    )


def cell(values: np.ndarray, digits: int = 3, every_seed: bool = False) -> str:
    if every_seed or len(values) == 1:
        return ", ".join(f"{value:.{digits}f}" for value in values)
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def sheet(
    scores: pd.DataFrame, columns: list[Column], digits: int = 3, every_seed: bool = False
) -> pd.DataFrame:
    """A row for each method. A trivial answer has one only where it has a figure."""
    rows, groups = [], scores.groupby(["method", *Column._fields]).indices
    values = scores.value.to_numpy(float)
    for method, name in NAMES.items():
        found = [values[groups.get((method, *column), [])] for column in columns]
        blank = "–" if method in TRIVIAL else MISSING
        if method not in TRIVIAL or any(map(len, found)):
            rows.append([name, *(cell(v, digits, every_seed) if len(v) else blank for v in found)])
    return pd.DataFrame(rows, columns=["method", *(column.head for column in columns)])


def _by_metric(
    scores: pd.DataFrame,
    names: tuple[str, ...],
    settings: tuple[str, ...] | list[str],
    every_seed: bool = False,
) -> dict[str, pd.DataFrame]:
    return {
        HEADS[name] + ", each seed" * every_seed: sheet(
            scores, [Column(setting, name) for setting in settings], every_seed=every_seed
        ).set_axis(["method", *settings], axis=1)
        for name in names
    }


def _longer(scores: pd.DataFrame) -> pd.DataFrame:
    names, parts = ("shd", "edge_f1", "cf_accuracy"), []
    for world, (baseline, steps) in baselines.LONGER.items():
        usual, more = baselines.BUDGET.steps, baselines.longer(world)
        rows = (world, baseline, usual), (more, baseline, steps), (world, FULL, steps)
        for setting, method, count in rows:
            columns = [Column(setting, name) for name in names]
            found = sheet(scores, columns, every_seed=True).set_index("method").loc[NAMES[method]]
            parts.append([world, NAMES[method], f"{count:,}", *found])
    return pd.DataFrame(parts, columns=["world", "method", "steps", *map(HEADS.get, names)])


def _caption(name: str, scores: pd.DataFrame, *sheets: pd.DataFrame) -> str:
    machines = " and ".join(sorted(set(scores.get("hardware", ["no machine"]))))
    caption = (
        f"Written by `make table NAME={name}`, at `small` scale, from runs on {machines}. Figures "
        "are mean ± deviation over seeds, on held-out episodes. All methods train with the true "
        "graphs, but HCP-DCNet on the workshop, where it is [rules](../rules.md). A model's own "
        "edges are those along which it predicts; SHD and edge F1 score a supervised head that has "
        "seen the outcome. [The baselines](../dynamics_baselines.md) and "
        "[the metrics](../metrics.md#dynamics) have pages."
    )
    if lacking := sum(int((each == MISSING).sum().sum()) for each in sheets):
        caption += f" **{lacking} cells have no results yet**, and are marked {MISSING}."
    shown = scores[scores.metric.isin(HEADS)]
    plain = shown[(shown.method == UNEVOLVED) & (shown.table == "dynamics")]
    if len(plain):
        caption += (
            f" On {', '.join(sorted(set(plain.setting)))}, HCP-NoMeta is the run of "
            "`make dynamics`, which has no recognition network."
        )
    if lost := int(scores.value[scores.metric == "diverged"].sum()):
        caption += (
            f" {lost} of the baselines' runs diverged, and count with their last finite state."
        )
    return caption


def _summary(scores: pd.DataFrame, names: tuple[str, ...]) -> str:
    values = scores[scores.metric.isin(names)].groupby(["setting", "method", "metric"]).value
    return values.agg(seeds="count", mean="mean", sd="std").round(4).to_csv()


def _bars(scores: pd.DataFrame) -> bytes:
    """A panel's means are over the worlds that the most methods have run, which it names."""
    figure = Figure((14, 4.6), layout="constrained")
    panels, scores = figure.subplots(1, 4, sharey=True), scores[scores.setting.isin(_WORLDS)]
    for letter, axes, metric in zip("abcd", panels, _PANELS, strict=True):
        found = scores[scores.metric == metric]
        methods = found.groupby("setting").method.nunique()
        shared = list(methods.index[methods == methods.max()])
        axes.set_xlabel(", ".join(shared), fontsize="small")
        for place, method in enumerate(NAMES):
            own = found[(found.method == method) & found.setting.isin(shared)]
            if shared and own.setting.nunique() == len(shared):
                seeds = own.groupby("seed").value.mean()
                colour = "0.75" if method in TRIVIAL else "C0" if method in BASELINES else "C1"
                axes.barh(place, seeds.mean(), color=colour)
                axes.plot(seeds, np.full(len(seeds), place), "k.", markersize=4)
            elif method not in TRIVIAL:
                where = axes.get_yaxis_transform()
                axes.text(0.02, place, "not run", transform=where, va="center", style="italic")
        axes.set_title(f"({letter}) {HEADS[metric]}")
        if metric == "shd" and axes.patches:
            axes.set_xscale("log")
    panels[0].set_yticks(range(len(NAMES)), NAMES.values())
    panels[0].set_ylim(len(NAMES) - 0.5, -0.5)
    figure.savefig(buffer := BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
