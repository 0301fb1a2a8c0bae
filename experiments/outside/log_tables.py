"""The manual's tables of the benchmark for logs."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from experiments import store
from experiments.dcnet.pages import cell

RESULTS = Path(__file__).parents[1] / "results/logs.csv"
OURS, OUR_GRAPH, TWO_LAGS, PERSISTENCE = "hcrl", "hcrl graph", "two lags", "persistence"
_BASELINES = "ARX", "SysIdentPy", PERSISTENCE


def _lines(start: str) -> pd.DataFrame:
    lines = store.read(RESULTS)
    return lines[lines.setting.str.startswith(start)]


def by_seed(lines: pd.DataFrame, method: str, metric: str, digits: int = 2) -> str:
    """Each seed's mean over the settings."""
    own = lines[(lines.method == method) & (lines.metric == metric)]
    return cell(own.groupby("seed").value.mean().to_numpy(), digits, every_seed=True)


def graphs() -> pd.DataFrame:
    lines = _lines("plant")
    f1 = lines[lines.metric == "f1"].pivot_table("value", "setting", "method")
    rows = [
        (
            name.removesuffix(" graph"),
            f"{f1[name].mean():.3f}",
            f"{f1[name].min():.2f}",
            str((f1[name] == f1.max(axis=1)).sum()),
            by_seed(lines, name, "seconds", 0),
        )
        for name in (OUR_GRAPH, "PCMCI+", "VAR-LiNGAM")
    ]
    return pd.DataFrame(rows, columns=["", "mean F1", "lowest", "best on", "CPU seconds a plant"])


def runs() -> pd.DataFrame:
    data = {"20 plants": "plant", "the heater": "heater"}
    data |= {
        f"two heaters, {name.replace('_', ' ')}": name for name in ("random_steps", "step_test")
    }
    rows = [
        (
            name,
            *(by_seed(_lines(start), method, "error", 3) for method in (OURS, *_BASELINES)),
            by_seed(_lines(start), OURS, "coverage"),
        )
        for name, start in data.items()
    ]
    heads = ["free-run error", "hcrl, by seed", *_BASELINES, "hcrl's 90% intervals cover"]
    return pd.DataFrame(rows, columns=heads)


def heater() -> pd.DataFrame:
    methods = OURS, TWO_LAGS, *_BASELINES[:2]
    rows = [
        (str(name).split()[1], *(by_seed(own, method, "first_error") for method in methods))
        for name, own in _lines("heater").groupby("setting")
    ]
    return pd.DataFrame(rows, columns=["error in °C, left out", "hcrl, by seed", *methods[1:]])


def what_ifs() -> pd.DataFrame:
    lines = _lines("plant")
    is_long = lines.setting.isin(lines.setting[(lines.metric == "rows") & (lines.value >= 2000)])
    parts = {"all": lines, "2,000 rows or more": lines[is_long], "1,000 or fewer": lines[~is_long]}
    rows = [
        (name, *(by_seed(own, OURS, f"whatif_{key}") for key in ("error", "coverage")))
        for name, own in parts.items()
    ]
    return pd.DataFrame(rows, columns=["plants", "error, by seed", "90% intervals cover"])


def headline() -> tuple[str, str, str, str]:
    ours, *peers = graphs().to_numpy()
    return (
        "[The graph of a plain log](docs/logs.md#results), edge F1",
        f"{float(ours[1]):.2f}",
        ", ".join(f"{name}: {float(f1):.2f}" for name, f1, *_ in peers),
        "20 held-out plants of our own generator; the peers' tests are linear",
    )


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "log_graphs": graphs,
    "log_runs": runs,
    "heater": heater,
    "log_what_ifs": what_ifs,
}
