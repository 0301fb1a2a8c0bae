"""`make table NAME=...`: run the rows that have no results yet, and write the table."""

import argparse
import logging
import sys
from pathlib import Path

import pandas as pd

import hcrl
from configs.tables import ROWS, SUMMARIES
from configs.tables.row import Row
from experiments.tables import curve, layout, results
from experiments.tables.judges import Judges, judge_scores
from experiments.tables.samples import Samples
from experiments.tables.training import train_row
from hcrl.baselines.settings import VAES
from hcrl.cli import guarded
from hcrl.runs.files import as_path, write_bytes
from hcrl.sweeps.memory import wave_size
from hcrl.training.devices import release_programs, split_cpu

_log = logging.getLogger("hcrl")


def table(args: argparse.Namespace) -> None:
    split_cpu()
    parts = SUMMARIES.get(args.name, (args.name,))
    rows = [
        (row, args.results / f"{part}.csv")
        for part in parts
        for row in ROWS[part](args.scale, args.recipe)
    ]
    wanted = [text.casefold() for text in args.only or [""]]
    chosen = [pair for pair in rows if any(text in pair[0].label for text in wanted)]
    if not chosen:
        raise hcrl.InputError(f"No row is like {wanted[0]!r}. The first is {rows[0][0].label!r}.")
    judges = Judges(Samples())
    for row, path in chosen:
        if seeds := results.missing_seeds(path, row, args.scale):
            _log.info("%s: seed(s) %s", row.label, ", ".join(map(str, seeds)))
            _run(row, seeds, path, judges, args)
            release_programs()
    found = [(row, results.of_row(path, row, args.scale)) for row, path in rows]
    _write([(row, lines) for row, lines in found if len(lines)], len(rows), args)


def _command(name: str, args: argparse.Namespace) -> str:
    options = f" SCALE={args.scale}" * (args.scale != "small")
    return f"make table NAME={name}{options}" + " RECIPE=paper" * (args.recipe == "paper")


def _run(
    row: Row, seeds: tuple[int, ...], path: Path, judges: Judges, args: argparse.Namespace
) -> None:
    """Train as many seeds at once as fit in memory. A VAE's batch has two frames a row."""
    samples, command = judges.samples, _command(path.stem, args)
    if row.method == "supervised":
        lines = results.judge_lines(*judge_scores(judges.of(row), *samples.tests(row)))
        results.record(path, row, args.scale, lines, command)
        return
    levels = samples.levels(row)
    size = max(1, wave_size(row.config, tuple(levels)) // (2 if row.method in VAES else 1))
    for start in range(0, len(seeds), size):
        run = train_row(row, seeds[start : start + size], levels, as_path(args.cache))
        test, triplets = samples.tests(row)
        scores = hcrl.evaluate(run, test, triplets=triplets, judge=judges.of(row))
        results.record(path, row, args.scale, results.lines(scores), command)


def _write(rows: list[tuple[Row, pd.DataFrame]], wanted: int, args: argparse.Namespace) -> None:
    summary = layout.summarise(rows, by_variable=args.name not in SUMMARIES)
    sheets, lines = layout.sheets(summary), pd.concat([lines for _, lines in rows])
    title = args.name.replace("table", "table ").replace("_", " ").capitalize()
    caption = (
        f"Written by `{_command(args.name, args)}`, at `{args.scale}` scale, from runs on "
        f"{' and '.join(sorted(set(lines.hardware)))}. Figures are mean ± deviation over seeds. "
        "The paper's are in brackets, and only indicative: its data and its probe are not ours."
    )
    if args.recipe == "ours":
        caption += (
            " In a setting, all methods and seeds share one autoencoder, which has learnt from the "
            "coarse data; the deviation leaves its variance out."
        )
    if len(rows) < wanted:
        caption += f" **{wanted - len(rows)} of {wanted} rows have no results yet.**"
    stem = f"{args.name}_{args.scale}" + "_paper_recipe" * (args.recipe == "paper")
    files = {
        "md": layout.markdown(title, caption, sheets).encode(),
        "csv": summary.to_csv(index=False).encode(),
        "tex": layout.latex(sheets).encode(),
    }
    if args.name == "fine_steps":
        files["png"] = curve.plot(lines)
    for suffix, content in files.items():
        write_bytes(as_path(args.out / f"{stem}.{suffix}"), content)
    print(files["md"].decode(), f"Written to {args.out / stem}.{{{','.join(files)}}}", sep="\n")


def main(argv: list[str] | None = None) -> int:
    add = (parser := argparse.ArgumentParser(description=__doc__)).add_argument
    add("name", choices=[*SUMMARIES, *ROWS])
    add("--scale", choices=("small", "paper"), default="small")
    add("--recipe", choices=("ours", "paper"), default="ours")
    add("--only", action="append", help="run only rows with this in 'setting / method / protocol'")
    add("--results", type=Path, default="experiments/results", help="the folder of each score")
    add("--cache", type=Path, default="runs/tables", help="the folder of the trained stages")
    add("--out", type=Path, default="docs/tables", help="the folder of the tables")
    return guarded(table, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
