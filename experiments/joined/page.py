"""The page of these experiments: every seed, under the figure that each must reach."""

from argparse import Namespace
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from experiments import store, writer
from experiments.dcnet.samples import episodes_needed
from experiments.joined import counterfactuals, planning, runner, trust

Section = Callable[[pd.DataFrame], tuple[str, pd.DataFrame]]


def table(args: Namespace) -> None:
    if not args.write_only:
        runner.run(args.results, args.cache, args.only or ())
    found = store.read(args.results / runner.FILE)
    caption = (
        f"Written by `{runner.COMMAND}`, at `small` scale, from runs on "
        f"{' and '.join(sorted(set(found.get('hardware', []))))}. A cell has a figure for each "
        "seed. [Causal graphs](../graphs.md#results), [Diagnosis](../diagnosis.md#results) and "
        "[Levels](../levels.md#without-targets) give the methods."
    )
    parts: dict[str, pd.DataFrame | str] = {}
    for title, (methods, section) in _SECTIONS.items():
        own = found[found.method.str.startswith(methods)]
        finding, sheet = section(own) if len(own) else ("Not run.", None)
        parts[title] = finding + ("" if sheet is None else f"\n\n{writer.rows(sheet)}")
    writer.publish(args.out, "joined_small", {"md": writer.markdown("Both halves", caption, parts)})


def _seeds(lines: pd.DataFrame, *labels: str, digits: int = 3) -> pd.DataFrame:
    """A row for each system and label, and a column for each metric."""

    def cell(values: pd.Series) -> str:
        return ", ".join(f"{value:.{digits}f}".removesuffix("." + "0" * digits) for value in values)

    cells = lines.groupby(["setting", *labels, "metric"], sort=False).value.agg(cell)
    return cells.unstack(fill_value="", sort=False).reset_index().astype(str)


def _mean(lines: pd.DataFrame, metric: str) -> float:
    return float(lines.value[lines.metric == metric].mean())


def _graphs(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    alone, voted = lines[lines.seed >= 0], lines[lines.seed < 0]
    finding = (
        f"Mean SHD, of 36 possible edges, is **{_mean(alone, 'shd'):.2f}** for a seed alone and "
        f"{_mean(voted, 'shd'):.2f} for their vote. The target is at most 1."
    )
    both = pd.concat([voted, alone[alone.metric == "shd"].assign(metric="shd by seed")])
    return finding, _seeds(both)


def _what_if(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    keys = [lines.setting.str.split().str[0], "read", "metric", "answer"]
    means = lines.groupby(keys, sort=False).value.mean().unstack()
    swap = means[[counterfactuals.ONCE, counterfactuals.HELD]].min(axis=1)
    ratios = [
        f"- {kind}, read from {read}, {metric.replace('_', ' ')}: **{ratio:.2f}**"
        for (kind, read, metric), ratio in (means[counterfactuals.BRIDGE] / swap).items()
    ]
    lead = "The bridge's mean error over that of the better swap. The target is at most 0.5.\n"
    return "\n".join([lead, *ratios]), _seeds(lines, "read", "answer", digits=4)


def _quality(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    runs = lines.pivot_table("value", ["setting", "method", "seed"], "metric")
    truth = runs.r2_diag - runs.r2_sep
    default, good, bad = runs.ok.xs(f"quality: {trust.GOOD}", level=1), truth >= 0.9, truth < 0.7
    finding = (
        f"Over {len(runs)} runs, the score's rank correlation with R² diag minus sep is "
        f"**{spearmanr(runs.score, truth).statistic:.2f}**. The target is 0.8. It passes "
        f"{default.sum():.0f} of {len(default)} default runs, {runs.ok[good].sum():.0f} of the "
        f"{good.sum()} whose true figure is 0.9 or more, and {runs.ok[bad].sum():.0f} of the "
        f"{bad.sum()} below 0.7."
    )
    return finding, _seeds(lines.assign(run=lines.method.str.removeprefix("quality: ")), "run")


def _faults(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    ok, named = (lines.value[lines.metric == metric] for metric in ("ok", "named"))
    finding = (
        f"It fails **{(ok == 0).sum()} of {len(ok)}** runs on broken data, and names the right "
        f"fault in {named.sum():.0f}."
    )
    return finding, _seeds(lines.assign(fault=lines.method.str.removeprefix("fault: ")), "fault")


def _tunnel(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    passes = lines[lines.metric == "ok"].groupby("variable", sort=False).value.sum()
    counts = ", ".join(f"{name} {count:.0f}" for name, count in passes.items())
    return f"Seeds in which each variable passes: {counts}.", _seeds(lines, "variable", digits=2)


def _advice(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    scores = lines[lines.metric == "r2_diag"]
    curves = scores.groupby(["steps", "method"]).value.mean().unstack()
    curves = curves.reindex(columns=[planning.ADVISED, planning.UNIFORM])
    ours, uniform = (episodes_needed(curves[name], planning.GOAL) for name in curves)
    bound = "at most " * bool(np.isclose(ours, curves.index[0]))
    uniform = uniform if np.isfinite(uniform) else np.nan
    finding = (
        f"Mean R² diag reaches {planning.GOAL} after {bound}{ours:.0f} advised steps, and after "
        f"{uniform:.0f} uniform ones: **{1 - ours / uniform:.0%} fewer**. The target is 30%. The "
        f"advice asks for {_mean(lines, 'advised_steps'):.0f} steps."
    )
    sizes = scores.assign(metric=scores.steps.map("{:.0f} steps".format))
    return finding, _seeds(sizes, "method")


def _biscuit(lines: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    return f"Mean R² diag is **{_mean(lines, 'r2_diag'):.3f}**. The target is 0.9.", _seeds(lines)


_SECTIONS: dict[str, tuple[str | tuple[str, ...], Section]] = {
    "The graph from learned variables": ("graph", _graphs),
    "Counterfactuals five steps ahead": ("what if", _what_if),
    "The diagnosis on runs of mixed quality": ("quality", _quality),
    "The diagnosis on broken data": ("fault", _faults),
    "The diagnosis on the light tunnel": ("diagnosis", _tunnel),
    "Following the advice": ((planning.ADVISED, planning.UNIFORM), _advice),
    "BISCUIT": ("biscuit", _biscuit),
}
