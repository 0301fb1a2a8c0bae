"""A table's results as the paper sets them: a line a row, with mean ± deviation over seeds."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from configs.tables.row import Row

METHODS = {
    "hercules": "HERCULES",
    "citris": "CITRIS",
    "citris-ft": "CITRIS-FT",
    "slowvae": "SlowVAE",
    "ivae": "iVAE",
    "dmsvae": "DMSVAE",
    "leap": "LEAP",
    "supervised": "supervised",
}
_HEADS = {
    "r2_diag": "R² diag ↑",
    "r2_sep": "R² sep ↓",
    "spearman_diag": "Spearman diag ↑",
    "spearman_sep": "Spearman sep ↓",
    "triplet_distance": "triplet distance ↓",
}
_BY_VARIABLE = {"triplet": "Triplet distance of each variable", "r2": "R² of each variable"}
_LABELS = ["setting", "method", "protocol", "seeds"]
# The paper's means. Figures that are illegible in our copy of it are left out.
_PAPER = Path(__file__).with_name("paper.csv")


def summarise(rows: Sequence[tuple[Row, pd.DataFrame]], by_variable: bool) -> pd.DataFrame:
    """The numbers of the table: for each figure its mean, its `_sd` and the paper's."""
    paper, lines = pd.read_csv(_PAPER).set_index(["setting", "method"]), []
    for row, found in rows:
        line = {
            **{"setting": row.setting, "method": row.method, "protocol": row.protocol},
            "seeds": found.seed.nunique(),
            "diverged": int(found.value[found.metric == "diverged"].sum()),
        }
        figures = {metric: found.value[found.metric == metric] for metric in _HEADS}
        for metric in _BY_VARIABLE if by_variable else ():
            each = found[found.metric == metric].groupby("variable", sort=False).value
            figures |= {f"{metric}:{name}": values for name, values in each}
        for name, values in figures.items():
            line |= {name: values.mean(skipna=False), f"{name}_sd": values.std(skipna=False)}
            if name in _HEADS and row.protocol != "fair":
                line[f"{name}_paper"] = paper[name].get((row.setting, row.method))
        lines.append(line)
    return pd.DataFrame(lines).round(4)


def sheets(summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables of text by title: the scores, and those of each variable if they are there."""

    def cell(line: pd.Series, name: str) -> str:
        if pd.isna(line[name]):
            return "–"
        spread, paper = line[f"{name}_sd"], line.get(f"{name}_paper")
        text = f"{line[name]:.3f}" + ("" if pd.isna(spread) else f" ± {spread:.3f}")
        return text if pd.isna(paper) else f"{text} ({paper:.2f})"

    def sheet(heads: dict[str, str]) -> pd.DataFrame:
        cells = {head: summary.apply(cell, axis=1, name=name) for name, head in heads.items()}
        seeds = [
            f"{count} ({lost} diverged)" if lost else str(count)
            for count, lost in zip(summary.seeds, summary.diverged, strict=True)
        ]
        return summary[_LABELS].assign(method=summary.method.map(METHODS), seeds=seeds, **cells)

    tables, figures = {"Scores": sheet(_HEADS)}, [n for n in summary if f"{n}_sd" in summary]
    for metric, title in _BY_VARIABLE.items():
        if names := [name for name in figures if name.startswith(f"{metric}:")]:
            tables[title] = sheet({name: name.partition(":")[2] for name in names})
    return tables
