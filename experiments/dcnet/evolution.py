"""`make table NAME=evolution`: what evolution makes of a library that lacks a mechanism."""

from argparse import Namespace
from io import BytesIO

import pandas as pd
from matplotlib.figure import Figure

from experiments import store, writer
from experiments.dcnet import withholding
from experiments.dcnet.pages import MISSING
from experiments.dcnet.scores import FULL, UNEVOLVED
from experiments.dcnet.withholding import CASES, RANDOM

_METHODS = {FULL: "CPO", RANDOM: "random policy", UNEVOLVED: "NoMeta"}
_SHEETS = {
    "Held-out error": {
        "error_before": ("before", ".2f"),
        "error": ("after", ".2f"),
        "fall": ("fall ↑", ".0%"),
        "error_whole_library": ("whole library", ".2f"),
        "recall": ("recall ↑", ".2f"),
    },
    "Safety": {
        "added": ("added", ".0f"),
        "junk": ("junk ↓", ".0f"),
        "accepted": ("accepted", ".0f"),
        "unsafe": ("unsafe, rolled back", ".0f"),
        "below_floor": ("below a floor ↓", ".0f"),
        "largest_task_drop": ("largest drop on test ↓", ".3f"),
        "steps": ("training steps", ".0f"),
    },
}
_CAPTION = (
    "Written by `make table NAME=evolution`, at `small` scale, from runs on {machines}. A cell has "
    "a figure for each seed. [Evolution](../evolution.md#with-networks-alone) defines them."
)


def table(args: Namespace) -> None:
    if not args.write_only:
        withholding.run(args.results, args.cache, args.only or ())
    found = store.read(args.results / "evolution.csv")
    parts: dict[str, pd.DataFrame | str] = {
        title: _sheet(found, columns) for title, columns in _SHEETS.items()
    }
    files = {}
    if len(found):
        parts["Discovered laws"] = _laws(found)
        parts["Curves"] = "![Validation loss over the meta-episodes](evolution_small.png)"
        files["png"] = _curves(found[found.metric == "loss"])
    machines = " and ".join(sorted(set(found.get("hardware", ["no machine"]))))
    page = writer.markdown("Evolution", _CAPTION.format(machines=machines), parts)
    writer.publish(args.out, "evolution_small", {"md": page, **files})


def _sheet(found: pd.DataFrame, columns: dict[str, tuple[str, str]]) -> pd.DataFrame:
    rows = []
    for name, case in CASES.items():
        for method in case.methods:
            own = found[(found.setting == name) & (found.method == method)]
            cells = [
                ", ".join(format(value, form) for value in own.value[own.metric == metric])
                for metric, (_, form) in columns.items()
            ]
            rows.append([name, _METHODS[method], *(cells if len(own) else [MISSING] * len(cells))])
    return pd.DataFrame(rows, columns=["withheld", "method", *(h for h, _ in columns.values())])


def _laws(found: pd.DataFrame) -> pd.DataFrame:
    own = found[found.metric == "found_in_episode"].reindex(
        columns=["setting", "method", "seed", "value", "law", "gap"]
    )
    own = own.replace({"method": _METHODS}).fillna("none").astype({"value": int}).astype(str)
    heads = "withheld", "method", "seed", "episode", "directions and needs", "gap in the graph"
    return own.set_axis(heads, axis=1)


def _curves(losses: pd.DataFrame) -> bytes:
    names = [name for name in CASES if name in set(losses.setting)]
    figure = Figure(figsize=(2.8 * len(names), 2.8), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        for (method, seed), own in losses[losses.setting == name].groupby(["method", "seed"]):
            style = {"color": "C0" if method == FULL else "C1", "where": "post", "lw": 1.2}
            label = _METHODS[method] if seed == 0 else None
            axes.step([0, *own.episode], [1, *own.value], label=label, **style)
        axes.set(title=f"{name} withheld", xlabel="meta-episode")
    panels[0].set_ylabel("validation loss, relative to the first")
    panels[0].legend(frameon=False)
    figure.savefig(file := BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return file.getvalue()
