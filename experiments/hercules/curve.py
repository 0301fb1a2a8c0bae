"""The plot of R² against the number of fine steps."""

from io import BytesIO

import pandas as pd
from matplotlib.figure import Figure

from experiments.hercules.layout import METHODS


def plot(results: pd.DataFrame) -> bytes:
    """A PNG with a line through each method's means, and a dot for each seed."""
    figure = Figure((8, 3.2), layout="constrained")
    titles = {"r2_diag": "R² diag ↑", "r2_sep": "R² sep ↓"}
    for axes, (metric, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for method, own in results[results.metric == metric].groupby("method", sort=False):
            means = own.groupby("fine_steps").value.mean()
            [line] = axes.plot(means.index, means, label=METHODS[method])
            axes.plot(own.fine_steps, own.value, ".", color=line.get_color(), alpha=0.6)
        steps = sorted(set(results.fine_steps))
        axes.set(xscale="log", xlabel="fine steps", ylabel=title)
        axes.set_xticks(steps, [f"{count:,}" for count in steps])
        axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(buffer := BytesIO(), format="png", dpi=120)
    return buffer.getvalue()
