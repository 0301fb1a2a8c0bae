"""The headline figures of the README and of the page of results, from the result files."""

from pathlib import Path

import pandas as pd
from scipy.stats import spearmanr

from experiments import store
from experiments.dcnet import composition
from experiments.dcnet.pages import cell
from experiments.dcnet.scores import BASELINES, FULL, NAMES, TRIVIAL, UNEVOLVED, gather
from experiments.dcnet.withholding import RANDOM
from experiments.outside import bodies, body_tables, log_tables
from experiments.outside.body_baselines import GRAPH_NETWORK, NRI

_HERE = Path(__file__).parents[1]
_RESULTS = _HERE / "results"
_WORLDS = "push", "stack", "chain", "si_blocks", "collisions"
# No result file holds this one: the R² of a network that is trained on the true settings.
_NETWORK = "interaction-network"
_SUPERVISED_TUNNEL = "a supervised fit: 0.81"


def table(name: str) -> pd.DataFrame:
    return _TABLES[name]()


def _results(name: str) -> pd.DataFrame:
    return store.read(_RESULTS / f"{name}.csv")


def _paper(family: str) -> pd.DataFrame:
    return pd.read_csv(_HERE / family / "paper.csv")


def _where(lines: pd.DataFrame, **labels: str) -> pd.DataFrame:
    found = lines[(lines[list(labels)] == pd.Series(labels)).all(axis=1)]
    if found.empty:
        raise LookupError(f"No result has the labels {labels}. Run its experiment first.")
    return found


def _mean(lines: pd.DataFrame, metric: str, **labels: str) -> float:
    return float(_where(lines, metric=metric, **labels).value.mean())


def _seeds(lines: pd.DataFrame, metric: str, **labels: str) -> str:
    return cell(_where(lines, metric=metric, **labels).value.to_numpy(), every_seed=True)


def _percent(share: float) -> str:
    return f"{round(100 * share)}%".replace("-", "−")


def _papers_voronoi(metric: str) -> str:
    values = _where(_paper("hercules"), method="hercules").set_index("setting")[metric]
    graphs = values[["graph 1", "graph 2", "graph 3"]]
    return f"{graphs.min():.2f} to {graphs.max():.2f}"


def _diagnosed() -> pd.DataFrame:
    """A row for each run of mixed quality, with its score by the diagnosis and by the truth."""
    lines = _results("joined")
    lines = lines[lines.method.str.startswith("quality")]
    runs = lines.pivot_table("value", ["setting", "method", "seed"], "metric").reset_index()
    return runs.assign(truth=runs.r2_diag - runs.r2_sep, default=runs.method == "quality: default")


def _rank_correlation(runs: pd.DataFrame) -> str:
    return f"{spearmanr(runs.score, runs.truth).statistic:.2f}".replace("-", "−")


def _beside_best_baseline(setting: str) -> tuple[str, str, str]:
    """Counterfactual accuracies: ours, and the best baseline's, with its name."""
    values = _where(gather(_RESULTS), setting=setting, metric="cf_accuracy").groupby("method").value
    best = values.mean()[list(BASELINES)].idxmax()
    return cell(values.get_group(FULL).to_numpy()), cell(values.get_group(best).to_numpy()), best


def _headlines() -> pd.DataFrame:
    rows = [
        *_variable_headlines(),
        log_tables.headline(),
        _body_headline(),
        *_mechanism_headlines(),
    ]
    task = "task, at `small` scale on a CPU; mean of 3 seeds"
    return pd.DataFrame(rows, columns=[task, "hcrl", "beside it", "what it rests on"])


def _variable_headlines() -> list[tuple[str, str, str, str]]:
    quick, runs = _results("quick"), _diagnosed()
    scenes = "teapot", "seven shapes"
    ours = (_mean(quick, "r2_diag", setting=name) for name in scenes)
    theirs = _where(_paper("hercules"), method="hercules").set_index("setting").r2_diag
    graphs = _where(_results("joined"), method="graph").query("seed >= 0")
    return [
        (
            "[Variables from Voronoi images](docs/results.md#two-levels), R² diag",
            f"{_mean(quick, 'r2_diag', setting='voronoi_citris'):.2f}",
            f"the paper: {_papers_voronoi('r2_diag')}",
            "tuned on this data",
        ),
        (
            "[From rendered scenes](docs/results.md#rendered-scenes): the teapot, and seven shapes",
            ", ".join(f"{value:.2f}" for value in ours),
            "the paper: " + ", ".join(f"{theirs[name]:.2f}" for name in scenes),
            "tuned on other samples of these worlds",
        ),
        (
            "[From a light tunnel's real sensors](docs/results.md#two-levels)",
            f"{_mean(quick, 'r2_diag', setting='light_tunnel'):.2f}",
            _SUPERVISED_TUNNEL,
            "tuned on this data; its time order and targets are constructed",
        ),
        (
            "[The graph between learned variables](docs/graphs.md#results), wrong edges of 36",
            f"{_mean(graphs, 'shd'):.2g}",
            "",
            f"three Voronoi systems, learnt to R² {runs.r2_diag[runs.default].mean():.2f}",
        ),
        (
            "[Ranking runs without ground truth](docs/results.md#diagnosis), "
            "Spearman with the truth",
            _rank_correlation(runs),
            "",
            f"{(~runs.default).sum()} of the {len(runs)} runs are spoilt on purpose; "
            f"it does not rank the other {runs.default.sum()}",
        ),
    ]


def _body_headline() -> tuple[str, str, str, str]:
    lines = _results("bodies")
    ours, theirs = (
        [_mean(lines, "error", setting=world, method=method) for world in ("cube", "pendulum")]
        for method in (body_tables.OURS, GRAPH_NETWORK)
    )
    return (
        "[Free runs of a real tossed cube, in widths, and a real double pendulum]"
        "(docs/mechanics.md#results)",
        "{:.3f}, {:.1f}".format(*ours),
        "a graph network: {:.3f}, {:.1f}".format(*theirs),
        "held-out recordings; designed with these two in view, and tuned on their validation parts",
    )


def _bodies() -> pd.DataFrame:
    """hcrl's mean over seeds, and that of the better learnt baseline."""
    lines = _results("bodies")
    means = lines.pivot_table("value", ["setting", "metric"], "method")

    def pair(world: str, metric: str) -> str:
        if (world, metric) not in means.index:
            return ""
        own = means.loc[world, metric]
        others = own[[GRAPH_NETWORK, NRI]]
        best = others.max() if metric == "relations" else others.min()
        return " / ".join(
            f"{x:.3g}" if x >= 1 else f"{x:.3f}" for x in (own[body_tables.OURS], best) if x == x
        )

    columns = {
        "error": "rollout error ↓",
        "relations": "relations right ↑",
        "remove": "removal ↓",
        "kick": "kick ↓",
        "coverage": "90% intervals cover",
    }
    rows = [[f"`{world}`", *(pair(world, metric) for metric in columns)] for world in bodies.WORLDS]
    return pd.DataFrame(rows, columns=["world", *columns.values()])


def _mechanism_headlines() -> list[tuple[str, str, str, str]]:
    ours, best, _ = _beside_best_baseline("collisions")
    filmed = _mean(_results("pixels"), "cf_accuracy", method=UNEVOLVED)
    theirs = _mean(_paper("dcnet"), "cf_accuracy", setting="collisions", method=FULL)
    rules = _where(_results("workshop"), setting="workshop", split="test")
    falls = composition.falls(_results("discovery"), "run").groupby("setting").mean().drop("none")
    return [
        (
            "[Counterfactual accuracy on collisions](docs/results.md#beside-the-baselines), "
            "from states",
            ours,
            f"the best of nine baselines: {best}",
            "a lead within one deviation; all train on true graphs, and the baselines for fewer "
            "steps",
        ),
        (
            "[The same from video with depth](docs/results.md#video-and-words)",
            f"{filmed:.2f}",
            f"the paper: {theirs:.2f}",
            "exact depth and masks, and questions as a table",
        ),
        (
            "[On the workshop](docs/rules.md#results), with switches, events and goals",
            f"{_mean(rules, 'cf_accuracy', method=FULL):.3f}",
            f"an interaction network: {_mean(rules, 'cf_accuracy', method=_NETWORK):.3f}",
            "our own world, whose laws the grammar can express; only the network has true graphs",
        ),
        (
            "[Error that evolution removes](docs/evolution.md#results), by finding a law",
            ", ".join(map(_percent, falls)),
            "beyond twice the training",
            f"free runs; our own worlds, one for each of: {', '.join(falls.index)}",
        ),
    ]


def _two_levels() -> pd.DataFrame:
    paper = f"the paper: {_papers_voronoi('r2_diag')}, and sep {_papers_voronoi('r2_sep')}"
    data = {
        "voronoi_citris": ("Voronoi images from the generator of CITRIS", "12,000", paper),
        "voronoi_soft": ("`hcrl generate voronoi --set interventions=soft`", "12,000", ""),
        "light_tunnel": ("Light tunnel", "20,000 and 10,000", _SUPERVISED_TUNNEL),
    }
    lines = _results("quick")
    rows = [
        (name, size, *(_seeds(lines, m, setting=setting) for m in ("r2_diag", "r2_sep")), beside)
        for setting, (name, size, beside) in data.items()
    ]
    heads = ["data", "rows a level", "R² diag, by seed", "R² sep, by seed", "beside it"]
    return pd.DataFrame(rows, columns=heads)


def _small_things() -> pd.DataFrame:
    data = {"pong_citris": ("Pong", "its authors: 1.00, and sep 0.04"), "lamps": ("Lamps", "")}
    return _by_seed(data)


def _scenes() -> pd.DataFrame:
    theirs = _where(_paper("hercules"), method="hercules").set_index("setting")
    data = {
        name: (name.capitalize(), f"the paper: {row.r2_diag:.2f}, and sep {row.r2_sep:.2f}")
        for name, row in theirs.loc[["teapot", "seven shapes"]].iterrows()
    }
    return _by_seed(data | {"sprites": ("Sprites", "")})


def _by_seed(data: dict[str, tuple[str, str]]) -> pd.DataFrame:
    """`data` has each setting's label, and what stands beside its scores."""
    lines = _results("quick")
    rows = [
        (name, *(_seeds(lines, m, setting=setting) for m in ("r2_diag", "r2_sep")), beside)
        for setting, (name, beside) in data.items()
    ]
    return pd.DataFrame(rows, columns=["data", "R² diag, by seed", "R² sep, by seed", "beside it"])


def _control() -> pd.DataFrame:
    data = {
        "pendulum": ("Pendulum", "drawings, 32 × 32"),
        "cartpole": ("CartPole", "drawings, 32 × 32"),
        "acrobot": ("Acrobot", "drawings, 32 × 32"),
        "pendulum_frames": ("Pendulum", "its own frames, 50 × 50"),
        "car_frames": ("MountainCar", "its own frames, 40 × 60"),
        "double_pendulum": ("InvertedDoublePendulum", "five sensors of position"),
    }
    lines, rows = _results("control"), []
    for setting, about in data.items():
        passes = _where(lines, setting=setting, metric="passes").value
        verdicts = ", ".join("yes" if each else "no" for each in passes)
        rows.append((*about, _seeds(lines, "r2_least", setting=setting), verdicts))
    return pd.DataFrame(rows, columns=["task", "seen in", "least R², by seed", "`diagnose` passes"])


def _sensors() -> pd.DataFrame:
    lines, metrics = _results("sensors"), ("r2_diag", "r2_sep")
    systems = lines.groupby(["data.variables", "data.sensors", "data.mixing"])
    rows = [(*map(str, system), *(_seeds(own, m) for m in metrics)) for system, own in systems]
    rows.append(("mean", "", "", *(f"{_mean(lines, m):.3f}" for m in metrics)))
    heads = ["variables", "sensors", "mixing", "R² diag, by seed", "R² sep, by seed"]
    return pd.DataFrame(rows, columns=heads)


def _diagnosis() -> pd.DataFrame:
    runs = _diagnosed()
    rows = [
        (
            name,
            str(len(own)),
            f"{own.truth.min():.3f} to {own.truth.max():.3f}".replace("-", "−"),
            _rank_correlation(own),
        )
        for name, own in (("all", runs), ("with default settings", runs[runs.default]))
    ]
    heads = ["runs", "number", "true R² diag minus sep", "rank correlation of the score with that"]
    return pd.DataFrame(rows, columns=heads)


def _dynamics() -> pd.DataFrame:
    lines = _results("dynamics")
    paper = _where(_paper("dcnet"), method=FULL).set_index(["metric", "setting"]).value

    def ours(world: str, metric: str, split: str = "test") -> str:
        own = _where(lines, setting=world, method=FULL, split=split)
        means = (_mean(own, metric, protocol=f"{p} graphs") for p in ("with", "without"))
        return " / ".join(f"{mean:.3f}" for mean in means)

    trivial = _where(lines[lines.method.isin(TRIVIAL)], metric="shd", split="test")
    rows = [
        {
            "world": f"`{world}`",
            "SHD ↓": ours(world, "shd"),
            "best trivial SHD": f"{_where(trivial, setting=world).value.min():.3f}",
            "the paper's SHD": str(paper["shd"].get(world, "")),
            "edge F1 ↑": ours(world, "edge_f1"),
            "counterfactual accuracy ↑": ours(world, "cf_accuracy"),
            "the same, twice the objects": ours(world, "cf_accuracy", "objects"),
            "the paper's accuracy": str(paper["cf_accuracy"].get(world, "")),
        }
        for world in _WORLDS
    ]
    return pd.DataFrame(rows)


def _baselines() -> pd.DataFrame:
    rows = []
    for setting in (*_WORLDS, "collisions from pixels"):
        ours, theirs, best = _beside_best_baseline(setting)
        rows.append((setting, ours, theirs, NAMES[best]))
    return pd.DataFrame(rows, columns=["world", "HCP-DCNet", "the best baseline", "which is"])


def _perception() -> pd.DataFrame:
    lines, methods = _results("pixels"), (UNEVOLVED, f"{UNEVOLVED} without graphs")
    scores = {
        "cf_accuracy": "**balanced counterfactual accuracy**",
        "shd": "SHD ↓",
        "edge_f1": "edge F1 ↑",
    }
    rows = [
        (name, *(_seeds(lines, metric, method=method) for method in methods))
        for metric, name in scores.items()
    ]
    errors = {
        "position_error": "mean error of a position; a pixel is 0.09 wide",
        "velocity_error": "mean error of a velocity; speeds are about 1",
    }
    rows += [
        (name, *(f"{_mean(lines, metric, method=method):.4f}" for method in methods))
        for metric, name in errors.items()
    ]
    heads = ["score, by seed", "trained with true graphs", "without, as by `hcrl watch`"]
    return pd.DataFrame(rows, columns=heads)


def _evolution() -> pd.DataFrame:
    falls = _where(_results("evolution"), metric="fall").pivot_table("value", "setting", "method")
    methods = {FULL: "evolution", RANDOM: "with a random policy", UNEVOLVED: "more training alone"}
    cells = falls[list(methods)].map(_percent, na_action="ignore").fillna("")
    return cells.rename(columns=methods).reset_index(names="withheld")


_TABLES = {
    "headlines": _headlines,
    "two_levels": _two_levels,
    "small_things": _small_things,
    "scenes": _scenes,
    "control": _control,
    "sensors": _sensors,
    "diagnosis": _diagnosis,
    "dynamics": _dynamics,
    "baselines": _baselines,
    "bodies": _bodies,
    "perception": _perception,
    "evolution": _evolution,
    "workshop": lambda: composition.of_workshop(
        _where(_results("workshop"), setting="workshop"), composition.METHODS
    ),
    "discovery": lambda: composition.of_discovery(_results("discovery")),
    "interventions": lambda: composition.of_interventions(_results("interventions")),
    **log_tables.TABLES,
}
