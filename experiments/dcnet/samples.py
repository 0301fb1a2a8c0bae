"""`make table NAME=samples`: how many episodes of Stack each method needs."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments import store, writer
from experiments.dcnet import baselines, ours
from experiments.dcnet.pages import MISSING, cell
from experiments.dcnet.scores import HEADS, NAMES, TRIVIAL, UNEVOLVED, Column, gather
from hcrl.baselines.dynamics import prepare
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds import entities as entity_worlds
from hcrl.dcnet import scoring
from hcrl.dcnet.fitting import fit_dynamics
from hcrl.training.devices import release_programs

WORLD, SIZES, TARGET = "stack", (30, 100, 300, 1000), 0.3
_METHODS, _METRICS = (UNEVOLVED, "dreamerv2", "citris"), ("cf_accuracy", "shd", "edge_f1")
_RULE = (
    "A baseline's best is its best mean over the sizes, and it needs the fewest episodes at which "
    "it has that. Ours needs those at which its mean first reaches it, with straight lines between "
    f"the logarithms of the sizes. The target is {TARGET:.0%} fewer, in counterfactual accuracy; "
    "the paper reports about 30% on its own Stack."
)
_log = logging.getLogger("hcrl")


def table(args: Namespace) -> None:
    if not args.write_only:
        run(args.results, args.cache, args.only or ())
    found = store.read(args.results / "samples.csv").reindex(
        columns=[*store.COLUMNS, "episodes", "hardware"]
    )
    found, machines = found[found.metric.isin(_METRICS)], " and ".join(sorted(set(found.hardware)))
    caption = (
        f"Written by `make table NAME=samples`, at `small` scale, from runs on {machines}. Each "
        "method trains on the first episodes of Stack, with the true graphs, for the same number "
        "of steps at every size. Figures are mean ± deviation over seeds, and then each seed."
    )
    parts: dict[str, pd.DataFrame | str] = {
        "Findings": f"![Three curves](samples_small.png)\n\n{_RULE}\n\n{_findings(found)}"
    }
    tabled = gather(args.results)
    trivial = tabled[tabled.method.isin(TRIVIAL) & (tabled.setting == WORLD)]
    parts |= {HEADS[metric]: _sheet(found, trivial, metric) for metric in _METRICS}
    files = {"md": writer.markdown("Sample efficiency", caption, parts), "png": _curves(found)}
    writer.publish(args.out, "samples_small", files)


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """At the full size, a method's scores are those that `NAME=table2` ran, if there are any."""
    path, world = folder / "samples.csv", entity_worlds.generate_episodes(WORLD)
    for size in SIZES:
        setting = f"{WORLD}, {size} episodes"
        for name in _METHODS:
            owner, file = (ours, "ours.csv") if name == UNEVOLVED else (baselines, "baselines.csv")
            settings = owner.settings_of(WORLD, name)
            store.retire(folder / file, settings, setting=WORLD, method=name)
            store.retire(path, settings | {"seeds": baselines.SEEDS}, setting=setting, method=name)
        tabled = gather(folder).query("setting == @WORLD and metric in @_METRICS")
        tabled = tabled[tabled.table != "dynamics"]
        for name in store.missing(path, setting, _METHODS, only):
            _log.info("%s / %s", setting, name)
            lines = tabled.loc[tabled.method == name, ["seed", "metric", "value"]]
            if size != world.config.episodes or lines.empty:
                trained = _fit(name, world.train.take(slice(size)), folder, cache / setting)
                lines = pd.concat(
                    store.lines(baselines.brief_scores(each, world.split())).assign(seed=seed)
                    for seed, each in trained.items()
                )
                release_programs()
            labels = {"setting": setting, "method": name, "episodes": size, "split": "test"}
            store.record(path, lines.assign(**labels), "make table NAME=samples")


def _fit(name: str, data: Trajectories, folder: Path, out: Path) -> dict[int, scoring.Predictor]:
    if name != UNEVOLVED:
        trained = baselines.fit(name, baselines.tuned(folder, [name])[name], prepare(data))
        keeps = baselines.kept(folder, WORLD, name)
        return {seed: replace(baseline, keeps_noise=keeps) for seed, baseline in trained.items()}
    run = fit_dynamics(data, out=out, seeds=baselines.SEEDS, supervised=True, progress=False)
    return {seed: scoring.Seed(run, seed) for seed in run.seeds}


def episodes_needed(merit: pd.Series, goal: float) -> float:
    """Where a curve over sizes first reaches `goal`: its first size at the least, or infinity."""
    if not (reached := np.flatnonzero(merit >= goal)).size:
        return np.inf
    around = merit.iloc[max(reached[0] - 1, 0) : reached[0] + 1]
    return float(np.exp(np.interp(goal, around, np.log(around.index.to_numpy(float)))))


def _findings(found: pd.DataFrame) -> str:
    lines = []
    for metric in _METRICS:
        sign, own = Column(WORLD, metric).sign, found[found.metric == metric]
        merit = sign * own.groupby(["episodes", "method"]).value.mean().unstack()
        merit = merit.reindex(index=SIZES, columns=_METHODS).round(4)
        for name in _METHODS[1:]:
            start = f"- {HEADS[metric]}, against {NAMES[name]}:"
            if merit[[UNEVOLVED, name]].isna().any(axis=None):
                lines.append(f"{start} {MISSING} at every size yet.")
                continue
            goal, theirs = merit[name].max(), merit[name].idxmax()
            ours = episodes_needed(merit[UNEVOLVED], goal)
            saved, bound = 1 - ours / theirs, "at most " * bool(np.isclose(ours, SIZES[0]))
            outcome = (
                f"needs {bound}{ours:.0f}, which is {abs(saved):.0%} "
                f"{'fewer' if saved >= 0 else 'more'}"
                if np.isfinite(ours)
                else "never reaches that"
            )
            lines.append(
                f"{start} its best is {abs(goal):.3f}, at {theirs} episodes. Ours {outcome}: "
                f"**{'meets' if saved >= TARGET else 'misses'} the target**."
            )
    return "\n".join(lines)


def _sheet(found: pd.DataFrame, trivial: pd.DataFrame, metric: str) -> pd.DataFrame:
    def both(name: str, size: int) -> str:
        own = found.value[
            (found.metric == metric) & (found.method == name) & (found.episodes == size)
        ]
        values = own.to_numpy(float)
        return f"{cell(values)} ({cell(values, every_seed=True)})" if len(own) else MISSING

    rows = [[NAMES[name], *(both(name, size) for size in SIZES)] for name in _METHODS]
    trivial = trivial[trivial.metric == metric]
    rows += [[each.method, *[f"{each.value:.3f}"] * len(SIZES)] for each in trivial.itertuples()]
    return pd.DataFrame(rows, columns=["method", *(f"{size:,} episodes" for size in SIZES)])


def _curves(found: pd.DataFrame) -> bytes:
    figure = Figure((11, 3.2), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(_METRICS)), _METRICS, strict=True):
        for name in _METHODS:
            own = found[(found.metric == metric) & (found.method == name)]
            means = own.groupby("episodes").value.mean()
            [line] = axes.plot(means.index, means, label=NAMES[name])
            axes.plot(own.episodes, own.value, ".", color=line.get_color(), alpha=0.6)
        axes.set(xlim=(0.8 * SIZES[0], 1.25 * SIZES[-1]), xscale="log", xlabel="episodes")
        axes.set_ylabel(HEADS[metric])
        axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(buffer := BytesIO(), format="png", dpi=120)
    return buffer.getvalue()
