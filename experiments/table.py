"""`make table NAME=...`: run the rows that have no results yet, and write the table."""

import argparse
import logging
import sys
from pathlib import Path

import pandas as pd

import hcrl
from configs.tables import ROWS, SUMMARIES
from configs.tables.row import Row
from experiments import writer
from experiments.dcnet import composition, evolution, pages, samples
from experiments.hercules import curve, layout, results
from experiments.hercules.judges import Judges, judge_scores
from experiments.hercules.samples import Samples
from experiments.hercules.training import train_row
from experiments.joined import page
from hcrl import cli
from hcrl.baselines.settings import VAES
from hcrl.core.storage import as_path
from hcrl.sweeps.hierarchies import wave_size
from hcrl.training.devices import release_programs

_log = logging.getLogger("hcrl")
# The tables of HCP-DCNet's paper, and ours on both halves. The others are those of HERCULES.
_MECHANISMS = {
    "table2": pages.table2,
    "figure2": pages.figure2,
    "samples": samples.table,
    "evolution": evolution.table,
    "composition": composition.table,
    "joined": page.table,
}


def table(args: argparse.Namespace) -> None:
    if args.name not in _MECHANISMS:
        args.cache = args.cache or Path("runs/tables")
        _of_variables(args)
    elif (args.scale, args.recipe) == ("small", "ours"):
        args.cache = args.cache or Path("runs/dynamics")
        _MECHANISMS[args.name](args)
    else:
        raise hcrl.InputError(f"{args.name} has one scale and recipe. Leave out SCALE and RECIPE.")


def _of_variables(args: argparse.Namespace) -> None:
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
    for row, path in [] if args.write_only else chosen:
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
    data, command = judges.samples, _command(path.stem, args)
    if row.method == "supervised":
        lines = results.judge_lines(*judge_scores(judges.of(row), *data.tests(row)))
        results.record(path, row, args.scale, lines, command)
        return
    levels = data.levels(row)
    size = max(1, wave_size(row.config, tuple(levels)) // (2 if row.method in VAES else 1))
    for start in range(0, len(seeds), size):
        run = train_row(row, seeds[start : start + size], levels, as_path(args.cache))
        test, triplets = data.tests(row)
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
    files: dict[str, str | bytes] = {
        "md": writer.markdown(title, caption, sheets),
        "csv": summary.to_csv(index=False),
        "tex": writer.latex(sheets),
    }
    if args.name == "fine_steps":
        files["png"] = curve.plot(lines)
    writer.publish(args.out, stem, files)


def main(argv: list[str] | None = None) -> int:
    add = (parser := argparse.ArgumentParser(description=__doc__)).add_argument
    add("name", choices=[*SUMMARIES, *ROWS, *_MECHANISMS])
    add("--scale", choices=("small", "paper"), default="small")
    add("--recipe", choices=("ours", "paper"), default="ours")
    add("--only", action="append", help="run only rows with this in 'setting / method / protocol'")
    add(
        "--results",
        type=writer.local_path,
        default="experiments/results",
        help="the folder of each score",
    )
    add(
        "--cache",
        type=writer.local_path,
        help="of the trained models: runs/tables, or runs/dynamics",
    )
    add("--write-only", action="store_true", help="run nothing, and write what has results")
    add("--out", type=writer.local_path, default="docs/tables", help="the folder of the tables")
    return cli.guarded(lambda: table(parser.parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
