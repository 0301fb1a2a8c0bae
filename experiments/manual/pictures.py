"""The tutorials' pictures, from what their commands leave in runs/."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

_HELD, _SHOWN = (12, 15), slice(6, 26)


def recovery(scores: dict) -> Figure:
    """The R² of each block for each true factor, as a mean over seeds."""
    figure, r2 = Figure((4.2, 3.2), layout="constrained"), np.mean(scores["r2"], 0).clip(0)
    axes = figure.subplots()
    axes.imshow(r2, cmap="Blues", vmin=0, vmax=1)
    for (row, column), value in np.ndenumerate(r2):
        colour = "white" if value > 0.5 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(r2.shape[1]), scores["factors"])
    axes.set_yticks(range(r2.shape[0]), scores["names"])
    axes.set(xlabel="true setting", ylabel="learned variable")
    return figure


def what_if(recorded: pd.DataFrame, answer: pd.DataFrame) -> Figure:
    figure = Figure((8.4, 2.4), layout="constrained")
    for axes, sensor in zip(figure.subplots(1, 3), ("vis_1", "angle_1", "angle_2"), strict=True):
        axes.axvspan(*_HELD, color="0.9", label="blue is held")
        axes.plot(answer[sensor][_SHOWN], color="C1", label="what if")
        axes.plot(recorded[sensor][_SHOWN], color="C0", linestyle="--", label="recorded")
        axes.set(title=sensor, xlabel="row", xticks=range(8, 25, 4))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def heater() -> Figure:
    files = "examples/heater/train/sine30_1", "examples/heater/rerun/sine120_2", "runs/heater"
    recorded, rerun, answer, band = (pd.read_csv(f"{name}.csv") for name in (*files, "runs/band"))
    axes = (figure := Figure((8.4, 3), layout="constrained")).subplots()
    axes.plot(recorded.T1, color="0.6", label="recorded")
    axes.fill_between(band.index, band.T1_low, band.T1_high, color="C1", alpha=0.3, linewidth=0)
    axes.plot(answer.T1, color="C1", label="what if")
    axes.plot(rerun.T1, color="C0", linestyle="--", label="real rerun")
    axes.set(xlabel="seconds", ylabel="T1, °C")
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    tables = map(pd.read_csv, ("examples/light_tunnel/fine.csv", "runs/what_if.csv"))
    drawn = {
        "recovery": recovery(json.loads(Path("runs/tunnel/scores/level_2.json").read_bytes())),
        "what_if": what_if(*tables),
        "heater": heater(),
    }
    for name, picture in drawn.items():
        picture.savefig(f"docs/tutorial_{name}.png", dpi=90, metadata={"Software": None})
