"""Tune the rivals on the worlds of one seed, and score them once on those of another."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from experiments.mechanisms import results
from hcrl.baselines.dynamics import (
    ABDUCTIONS,
    METHODS,
    Budget,
    Inputs,
    Rival,
    Trial,
    fit_rival,
    prepare,
)
from hcrl.data import arenas
from hcrl.dcnet import scoring
from hcrl.training.devices import release_programs

PIXELS = "collisions from pixels"
SETTINGS = ("push", "stack", "chain", "collisions", "si_blocks", PIXELS)
SEEDS, RATES = (0, 1, 2), (0.008, 0.024)
BUDGET = Budget()
TUNING_WORLD, TUNING_DATA = "stack", {"seed": 10}
_COMMAND, _TUNED = "make table NAME=table2", ["learning_rate", "weight", "abduction"]
_log = logging.getLogger("hcrl")


class Choice(NamedTuple):
    learning_rate: float
    weight: float
    abduction: str


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """Score each rival in each setting, unless rivals.csv has it."""
    path = folder / "rivals.csv"
    for setting in SETTINGS:
        if not (names := results.missing(path, setting, METHODS, only)):
            continue
        choices, world = tuned(folder, names), arenas.generate(setting.split()[0], None, {})
        train, splits = world.train, {"test": world.split()}
        if setting == PIXELS:
            train, test = import_module("experiments.mechanisms.pixels").perceived(world, cache)
            splits["test"] = splits["test"]._replace(data=test)
        else:
            splits["combinations"] = world.split("combinations")
        inputs = prepare(train)
        for name in names:
            _log.info("%s / %s", setting, name)
            rivals = fit(name, choices[name], inputs)
            found = [_lines(rival, splits).assign(seed=seed) for seed, rival in rivals.items()]
            results.record(path, pd.concat(found).assign(setting=setting, method=name), _COMMAND)
        release_programs()


def fit(name: str, choice: Choice, inputs: Inputs, budget: Budget = BUDGET) -> dict[int, Rival]:
    """A rival for each seed."""
    trials = [Trial(seed, choice.learning_rate, choice.weight) for seed in SEEDS]
    rivals = fit_rival(METHODS[name], inputs, trials, budget)
    return {s: replace(r, abduction=choice.abduction) for s, r in zip(SEEDS, rivals, strict=True)}


def _lines(rival: Rival, splits: dict[str, arenas.benchmark.Split]) -> pd.DataFrame:
    test = splits["test"]
    about = {"parameters": rival.size, "diverged": float(rival.has_diverged)}
    scores = scoring.score(rival, *test) | about | {"step_ms": scoring.step_ms(rival, test.data)}
    lines = [results.lines(scores, split="test")]
    if "combinations" in splits:
        scores = scoring.of_questions(rival, *splits["combinations"], consistency=False)
        lines.append(results.lines(scores, split="combinations"))
    return pd.concat(lines)


def tuned(folder: Path, names: Sequence[str]) -> dict[str, Choice]:
    """Each rival's best point of its grid, which is run first if tuning.csv lacks it."""
    path = folder / "tuning.csv"
    if untuned := results.missing(path, TUNING_WORLD, names):
        world = arenas.generate(TUNING_WORLD, None, TUNING_DATA)
        inputs = prepare(world.train)
        for name in untuned:
            _log.info("tuning %s", name)
            lines = _grid(name, inputs, world.split()).assign(setting=TUNING_WORLD, method=name)
            results.record(path, lines.assign(seed=0, world_seed=TUNING_DATA["seed"]), _COMMAND)
    found = results.read(path)
    return {name: best(found[found.method == name]) for name in names}


def _grid(name: str, inputs: Inputs, held_out: arenas.benchmark.Split) -> pd.DataFrame:
    """Every rate with every weight; then the best of those with the other kinds of abduction."""
    trials = [Trial(0, *point) for point in product(RATES, METHODS[name].weights)]
    rivals = dict(zip(trials, fit_rival(METHODS[name], inputs, trials, BUDGET), strict=True))

    def lines(trial: Trial, abduction: str) -> pd.DataFrame:
        rival = replace(rivals[trial], abduction=abduction)
        scores = scoring.score(rival, held_out.data)
        scores |= scoring.of_questions(rival, *held_out, consistency=False)
        return results.lines(scores, **Choice(*trial[1:], abduction)._asdict())

    first, *others = ABDUCTIONS
    found = [lines(trial, first) for trial in trials]
    winner = Trial(0, *best(pd.concat(found))[:2])
    return pd.concat([*found, *(lines(winner, abduction) for abduction in others)])


def best(lines: pd.DataFrame) -> Choice:
    """The point with the highest sum of counterfactual accuracy and edge F1."""
    counted = lines[lines.metric.isin(["cf_accuracy", "edge_f1"])]
    return Choice(*counted.groupby(_TUNED, sort=False).value.sum().idxmax())
