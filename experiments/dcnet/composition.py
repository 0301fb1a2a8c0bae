"""`make table NAME=composition`: the workshop, open discovery, and chosen interventions."""

from argparse import Namespace

import numpy as np
import pandas as pd

from experiments import store, writer
from experiments.dcnet import discovery, interventions, workshop
from experiments.dcnet.pages import MISSING
from experiments.dcnet.scores import BASELINES, FULL, NAMES, UNTRAINED
from experiments.outside.unknown_laws import WORLDS

METHODS = {
    FULL: "rules",
    **{name: f"rules, from {count} episodes" for name, count in workshop.FEWER.items()},
    **{name: NAMES[name] for name in workshop.ABLATIONS if name != FULL},
    workshop.UNROUTED: "rules, the router's weights at 0",
    UNTRAINED: "untrained",
    **BASELINES,
}
_CAPTION = (
    "Written by `make table NAME=composition`, at `small` scale, from runs on {machines}. A cell "
    "has a figure for each seed. [Rules](../rules.md#results) and "
    "[Evolution](../evolution.md#results) give the methods."
)


def table(args: Namespace) -> None:
    if not args.write_only:
        workshop.run(args.results, args.only or ())
        discovery.run(args.results, args.cache, args.only or ())
        interventions.run(args.results, args.only or ())
    rules, laws, asked = found = [
        store.read(args.results / f"{name}.csv")
        for name in ("workshop", "discovery", "interventions")
    ]
    parts: dict[str, pd.DataFrame | str] = {}
    if len(rules):
        parts["Workshop"] = of_workshop(
            rules[rules.setting == workshop.WORLD], METHODS, is_whole=True
        )
        parts["SI-Blocks"] = of_workshop(
            rules[rules.setting == "si_blocks"], {FULL: "rules"}, is_whole=True
        )
    if len(laws):
        parts["Laws in no vocabulary"] = of_discovery(laws)
        own = laws.drop_duplicates(["setting", "seed"])[["setting", "seed", "law"]].astype(str)
        own["law"] = own.law.str.replace("*", "·")
        parts["The new primitive that gains most"] = own.set_axis(
            ["world", "seed", "formula"], axis=1
        )
    if set(asked.method) == set(interventions.POLICIES):
        parts["Interventions needed"] = of_interventions(asked)
        parts["Error after so many interventions"] = _curves(asked)
    machines = " and ".join(sorted({name for each in found for name in each.get("hardware", [])}))
    page = writer.markdown("Composition", _CAPTION.format(machines=machines or "no machine"), parts)
    writer.publish(args.out, "composition_small", {"md": page})


def _cell(values: pd.Series | np.ndarray, form: str = ".3f") -> str:
    return ", ".join(format(value, form) for value in values).replace("-0%", "0%").replace("-", "−")


def of_workshop(
    lines: pd.DataFrame, methods: dict[str, str], is_whole: bool = False
) -> pd.DataFrame:
    """Counterfactual accuracy on each split, and each model's own graphs."""
    splits = workshop.SPLITS if is_whole else workshop.SPLITS[:2]
    columns = {f"accuracy, `{split}` ↑": (split, "cf_accuracy", ".3f") for split in splits}
    columns |= {"own edge F1 ↑": ("test", "predicted_edge_f1", ".3f")}
    columns |= {"CPU seconds": ("test", "seconds", ".0f")}
    rows = []
    for method, name in methods.items():
        own = lines[lines.method == method]
        cells = [
            _cell(own.value[(own.split == split) & (own.metric == metric)], form)
            for split, metric, form in columns.values()
        ]
        if len(own) or is_whole:
            rows.append([name, *(cells if len(own) else [MISSING] * len(cells))])
    return pd.DataFrame(rows, columns=["method", *columns])


def falls(lines: pd.DataFrame, error: str) -> pd.Series:
    """By world and seed, the share of an error that evolution removes."""
    values = lines.pivot_table("value", ["setting", "seed"], "metric")
    return 1 - values[f"{error} after"] / values[f"{error} before"]


def of_discovery(lines: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for world, law in (
        (world, law) for world, law in WORLDS.items() if world in set(lines.setting)
    ):
        own = lines[lines.setting == world]
        before, added = (own.value[own.metric == metric] for metric in ("run before", "added"))
        removed = (_cell(falls(own, error), ".0%") for error in ("run", "step"))
        rows.append([law, _cell(before), *removed, _cell(added, ".0f")])
    heads = (
        "error of free runs after more training",
        "of that, removed ↑",
        "of a step's squared error ↑",
    )
    return pd.DataFrame(rows, columns=["the further law", *heads, "primitives added"])


def of_interventions(lines: pd.DataFrame) -> pd.DataFrame:
    """A seed's goal is the error that the random policy ends with."""
    errors = lines[lines.metric == "error"].pivot_table(
        "value", "interventions", ["method", "seed"]
    )
    last = lines[lines.interventions == errors.index[-1]]
    goals, rows = errors["random"].iloc[-1], []
    for policy in interventions.POLICIES:
        reached = errors[policy] <= goals
        needed = (f"{own.idxmax():.0f}" if own.any() else "more" for _, own in reached.items())
        unsafe = last.value[(last.method == policy) & (last.metric == "unsafe")]
        rows.append(
            [policy, ", ".join(needed), _cell(errors[policy].iloc[-1]), _cell(unsafe, ".0%")]
        )
    heads = (
        "policy",
        "interventions to reach the random policy's last error ↓",
        "last error ↓",
        "unsafe ↓",
    )
    return pd.DataFrame(rows, columns=heads)


def _curves(lines: pd.DataFrame) -> pd.DataFrame:
    errors = lines[lines.metric == "error"].groupby(["interventions", "method"]).value.agg(_cell)
    return errors.unstack().rename(index=int).reset_index().astype(str)
