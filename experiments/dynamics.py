"""`make dynamics`: train HCP-DCNet on the worlds, score what has no results yet, and tabulate."""

import argparse
import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hcrl
from experiments import store
from experiments.dcnet.cells import WORLDS, defaults
from experiments.writer import local_path, markdown
from hcrl import cli, metrics
from hcrl.core.storage import as_path, write_bytes
from hcrl.data.worlds.entities import ENTITY_WORLDS, Episodes, generate_episodes
from hcrl.dcnet.scoring import per_seed
from hcrl.report.curves import smooth
from hcrl.runs.outputs import Output
from hcrl.sweeps import dynamics
from hcrl.training.devices import release_programs

PROTOCOLS = {"with graphs": True, "without graphs": False}
_KEYS, _OURS = ["setting", "protocol", "split"], "hcp-dcnet"
_SHEETS = {
    "Graphs": ("shd", "edge_f1", "predicted_edge_f1"),
    "Counterfactuals": ("cf_accuracy", "effect_mse", "removal_error"),
    "Steps": ("observation_mse", "coverage", "samples_to_convergence"),
}


def run_all(args: argparse.Namespace) -> None:
    Output.checked(args.out, "table")
    for world, protocol in product(args.world or WORLDS, args.protocol or PROTOCOLS):
        store.retire(args.results, defaults(world), setting=world, protocol=protocol)
        done = _read(args.results).query("setting == @world and protocol == @protocol").split
        splits = [s for s in ("test", *ENTITY_WORLDS[world].splits) if s in (args.split or [s])]
        if missing := [split for split in splits if split not in set(done)]:
            config = hcrl.experiment_config(world)
            config.update(supervised=PROTOCOLS[protocol], recognition_steps=0)
            episodes = generate_episodes(world)
            run = dynamics.fit(config, episodes.train, args.cache / f"{world} {protocol}")
            for split in missing:
                labels = dict(zip(_KEYS, (world, protocol, split), strict=True))
                lines = _lines(run, episodes, split).assign(**labels)
                store.record(args.results, lines, "make dynamics")
            release_programs()
    write_bytes(as_path(args.out), (page := _page(_read(args.results))).encode())
    print(page)


def _lines(run: hcrl.Dynamics, world: Episodes, split: str) -> pd.DataFrame:
    [scores] = dynamics.score(run, dynamics.of_world(world, split))
    found: dict[str, Any] = per_seed(scores)
    if split == "test":
        steps, losses = smooth(run.history["loss"])
        seen = (steps + 1) * run.config.batch_size
        found["samples_to_convergence"] = [metrics.samples_to_convergence(seen, x) for x in losses]
    if (world.world, split) == ("collisions", "test"):
        found["removal_error"] = [_removal_error(run, world, seed) for seed in run.seeds]
    lines: list[tuple[Any, ...]] = [
        (_OURS, seed, metric, value)
        for metric, values in found.items()
        for seed, value in zip(run.seeds, values, strict=True)
    ]
    lines += [(name, 0, *each) for name, own in scores["trivial"].items() for each in own.items()]
    return pd.DataFrame(lines, columns=["method", "seed", "metric", "value"])


def _removal_error(run: hcrl.Dynamics, world: Episodes, seed: int) -> float:
    """The mean distance of the last places from the true ones, over that of "nothing changes"."""
    factual, twins = world.split().data, world.twins(do := "remove ball_2")
    ours = hcrl.whatif(run, factual, do, seed=seed, samples=0).counterfactual
    gaps = [(each.states - twins.states)[:, -1, :, :2] for each in (ours, factual)]
    return float(np.divide(*np.nanmean(np.linalg.norm(gaps, axis=-1), (1, 2))))


def _read(path: Path) -> pd.DataFrame:
    found = store.read(path)
    return found.reindex(columns=found.columns.union(_KEYS, sort=False))


def _page(found: pd.DataFrame) -> str:
    def cell(values: pd.Series) -> str:
        return ", ".join(f"{value:,.0f}" if value > 999 else f"{value:.3f}" for value in values)

    found = found.assign(protocol=found.protocol.where(found.method == _OURS, "–"))
    found = found.drop_duplicates([*_KEYS, "method", "seed", "metric"])
    sheets = {}
    for title, names in _SHEETS.items():
        own = found[found.metric.isin(names)]
        is_test = own.split == "test"
        for name, part in ((title, own[is_test]), (f"{title}, held-out splits", own[~is_test])):
            rows = ["setting", "split", "method", "protocol"]
            table = part.groupby([*rows, "metric"]).value.agg(cell).unstack(fill_value="")
            sheets[name] = table[[n for n in names if n in table]].reset_index()
    caption = (
        f"Written by `make dynamics`, at `small` scale, from runs on "
        f"{' and '.join(sorted(set(found.hardware)))}. A cell has a figure for each seed. "
        "[Metrics](../metrics.md#dynamics) defines them."
    )
    return markdown("Dynamics", caption, sheets | {"Transfer": _transfer(found)})


def _transfer(found: pd.DataFrame) -> pd.DataFrame:
    ours, rows = found[(found.method == _OURS) & (found.metric == "cf_accuracy")], []
    for (world, protocol), own in ours.groupby(["setting", "protocol"]):
        accuracy = own.groupby("split").value.mean()
        if set(accuracy.index) == {"test", *ENTITY_WORLDS[world].splits}:
            familiar, combined = accuracy.pop("test"), accuracy.pop("combinations")
            kept = metrics.zero_shot_transfer(accuracy, familiar)
            composed = metrics.compositional_generalisation(combined, familiar)
            rows.append((world, protocol, f"{kept:.3f}", f"{composed:.3f}"))
    heads = ["setting", "protocol", "zero-shot transfer", "compositional generalisation"]
    return pd.DataFrame(rows, columns=heads)


def main(argv: list[str] | None = None) -> int:
    add = (parser := argparse.ArgumentParser(description=__doc__)).add_argument
    add("--world", action="append", choices=ENTITY_WORLDS, help="all but workshop by default")
    add("--protocol", action="append", choices=PROTOCOLS)
    add("--split", action="append", help="such as test or objects; all by default")
    add("--results", type=local_path, default="experiments/results/dynamics.csv")
    add("--cache", type=local_path, default="runs/dynamics", help="the folder of the trained runs")
    add("--out", type=local_path, default="docs/tables/dynamics_small.md")
    return cli.guarded(lambda: run_all(parser.parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
