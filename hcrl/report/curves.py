"""Training curves. Plots hold only numbers; names are left to the page, where they stay text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from hcrl.hercules.hierarchy import Run
from hcrl.report.page import figure_uri, fill
from hcrl.runs.seeds import TrainedRun
from hcrl.training.loop import HEALTHY

_COLOURS = (
    *("#2563eb", "#ea7c0c", "#0d9488", "#9333ea", "#db2777"),
    *("#65a30d", "#0ea5e9", "#92400e", "#ca8a04", "#64748b"),
)
_SHARED, _INK, _GRID = "#334155", "#5b6676", "#e6e9ee"
_POINTS = 300
_WINDOW_SHARE = 0.04
_OPENING_SHARE = 0.02


class Stage(NamedTuple):
    """The autoencoder or a level. `plots` maps each metric to an image, or to None if all NaN."""

    name: str
    note: str
    plots: dict[str, str | None]


def seed_colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def section(run: TrainedRun, stages: Sequence[Stage]) -> str:
    """The report's section on training."""
    return fill("training.html", run=run, stages=stages, colours=seed_colours(run))


def seed_colours(run: TrainedRun) -> list[str]:
    return [seed_colour(index) for index in range(len(run.seeds))]


def stages(run: Run) -> list[Stage]:
    """The autoencoder's curves, then each level's."""
    colours, coder = seed_colours(run), run.autoencoder
    if not coder.history:
        found = [Stage("Autoencoder", "It has no network to train.", {})]
    elif coder.copies < len(run.seeds) or (coder.config.shared and len(run.seeds) == 1):
        shared = plots(coder.history, coder.diverged, [_SHARED])
        found = [Stage("Autoencoder", "One copy, shared by all seeds.", shared)]
    else:
        found = [Stage("Autoencoder", "", plots(coder.history, coder.diverged, colours))]
    for number, level in enumerate(run.levels, 1):
        note = "" if level.history else "It split no group, so nothing was trained."
        note = "It was solved in closed form." if note and level.kind.estimator else note
        found.append(Stage(f"Level {number}", note, plots(level.history, level.diverged, colours)))
    return found


def smooth(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some steps of [copy, step], and a centred moving mean at each; NaN where not finite.

    Windows are summed one by one, as a running sum would lose all that follows a huge value.
    """
    count = values.shape[1]
    steps = np.linspace(0, count - 1, min(count, _POINTS)).round().astype(int)
    reach = int(count * _WINDOW_SHARE / 2)
    finite = np.isfinite(values)
    zeroed = np.where(finite, values, 0).astype(np.float64)
    windows = [slice(step - min(reach, step), step + min(reach, step) + 1) for step in steps]
    means = [zeroed[:, each].sum(1) / finite[:, each].sum(1).clip(min=1) for each in windows]
    return steps, np.where(finite[:, steps], np.stack(means, 1), np.nan)


def value_range(curves: np.ndarray, healthy: np.ndarray) -> tuple[float, float]:
    """What the axis spans. Neither the first steps nor a diverged seed may flatten the rest."""
    settled = curves[:, int(curves.shape[1] * _OPENING_SHARE) :]
    values = next(part for part in (settled[healthy], settled, curves) if np.isfinite(part).any())
    return float(np.nanmin(values)), float(np.nanmax(values))


def plots(
    history: dict[str, np.ndarray], diverged: np.ndarray, colours: Sequence[str]
) -> dict[str, str | None]:
    names = sorted(history, key=lambda name: (name != "loss", name))
    return {name: _plot(history[name], diverged == HEALTHY, colours) for name in names}


def _plot(values: np.ndarray, healthy: np.ndarray, colours: Sequence[str]) -> str | None:
    steps, curves = smooth(values)
    if np.isnan(curves).all():
        return None
    figure = Figure(figsize=(4.4, 2.5))
    axes = figure.add_axes((0.14, 0.17, 0.82, 0.77))
    _scale(axes, *value_range(curves, healthy))
    axes.set_xlim(0, values.shape[1])
    for curve, colour, is_healthy in zip(curves, colours, healthy, strict=True):
        axes.plot(steps, curve, "-" if is_healthy else "--", color=colour, lw=1.2, alpha=0.9)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("step", color=_INK, fontsize=8, labelpad=2)
    dress(axes)
    return figure_uri(figure)


def _scale(axes: Axes, low: float, high: float) -> None:
    if low > 0 and high > 10 * low:
        axes.set_yscale("log")
        axes.set_ylim(low / 1.2, high * 1.2)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        margin = max(0.06 * (high - low), 1e-3 * abs(high)) or 1.0
        axes.set_ylim(low - margin, high + margin)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:.5g}")


def dress(axes: Axes) -> None:
    axes.tick_params(colors=_INK, labelsize=8, length=0)
    axes.grid(color=_GRID)
    axes.spines[:].set_visible(False)
