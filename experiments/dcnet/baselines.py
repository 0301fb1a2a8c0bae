"""Tune the baselines on the worlds of one seed, and score them once on those of another."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from experiments import store
from experiments.dcnet import pixels
from experiments.dcnet.cells import scored
from hcrl.baselines.dynamics import (
    METHODS,
    Baseline,
    Budget,
    Inputs,
    Trial,
    fit_baseline,
    prepare,
)
from hcrl.data.worlds import default_config, entities as entity_worlds
from hcrl.data.worlds.entities.episodes import Split
from hcrl.dcnet import scoring
from hcrl.training.devices import release_programs

PIXELS = pixels.SETTING
SETTINGS = ("push", "stack", "chain", "collisions", "si_blocks", PIXELS)
SEEDS, RATES = (0, 1, 2), (0.008, 0.024)
BUDGET = Budget()
# HCP-DCNet takes more steps: twice as many on counts, and elsewhere those of its recognition
# network. So does one baseline in each world, to show what the others lose.
LONGER = {
    "stack": ("ltn", 5500),
    "push": ("interaction-network", 5500),
    "chain": ("dag-gnn", 5500),
    "collisions": ("interaction-network", 5500),
    "si_blocks": ("interaction-network", 3000),
}
TUNING_WORLD, TUNING_DATA = "stack", {"seed": 10}
_COMMAND = "make table NAME=table2"
_log = logging.getLogger("hcrl")


class Choice(NamedTuple):
    learning_rate: float
    weight: float


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """Score each baseline in each setting, unless baselines.csv has it."""
    path = folder / "baselines.csv"
    for setting in SETTINGS:
        for name in METHODS:
            store.retire(path, settings_of(setting, name), setting=setting, method=name)
        if not (names := store.missing(path, setting, METHODS, only)):
            continue
        choices, inputs, splits = tuned(folder, names), *_data(setting, cache)
        held_out = (
            None
            if setting == PIXELS
            else entity_worlds.generate_episodes(setting, TUNING_DATA).split()
        )
        for name in names:
            _log.info("%s / %s", setting, name)
            baselines = fit(name, choices[name], inputs)
            keeps = (
                _noise_helps(baselines[0], held_out)
                if held_out
                else kept(folder, "collisions", name)
            )
            found = pd.concat(
                _lines(replace(baseline, keeps_noise=keeps), splits).assign(seed=seed)
                for seed, baseline in baselines.items()
            )
            labels = {"setting": setting, "method": name, "keeps_noise": keeps}
            store.record(path, found.assign(**labels), _COMMAND)
        release_programs()
    for world, (name, steps) in LONGER.items():
        store.retire(
            path, settings_of(world, name), setting=(setting := longer(world)), method=name
        )
        if store.missing(path, setting, [name], only):
            _log.info("%s / %s", setting, name)
            lines = _trained_longer(world, name, steps, folder, cache)
            store.record(path, lines.assign(setting=setting, method=name), _COMMAND)
            release_programs()


def settings_of(setting: str, name: str) -> dict[str, Any]:
    """Its data, its budget, and the grid that it is tuned on."""
    data = pixels.default_settings() if setting == PIXELS else default_config(setting).to_dict()
    tuning = default_config(TUNING_WORLD).to_dict() | TUNING_DATA
    grid = {"rates": RATES, "weights": METHODS[name].weights, TUNING_WORLD: tuning}
    return {"data": data, "seeds": SEEDS, "budget": BUDGET._asdict(), "tuning": grid}


def longer(world: str) -> str:
    return f"{world}, {LONGER[world][1]} steps"


def _trained_longer(world: str, name: str, steps: int, folder: Path, cache: Path) -> pd.DataFrame:
    inputs, splits = _data(world, cache)
    keeps = kept(folder, world, name)
    baselines = fit(name, tuned(folder, [name])[name], inputs, BUDGET._replace(steps=steps))
    found = pd.concat(
        store.lines(brief_scores(replace(baseline, keeps_noise=keeps), splits["test"]), seed=seed)
        for seed, baseline in baselines.items()
    )
    return found.assign(keeps_noise=keeps, split="test")


def _data(setting: str, cache: Path) -> tuple[Inputs, dict[str, Split]]:
    if setting != PIXELS:
        world = entity_worlds.generate_episodes(setting)
        return prepare(world.train), {name: world.split(name) for name in ("test", "combinations")}
    world = entity_worlds.generate_episodes("collisions")
    train, test = pixels.perceived(world, cache)
    return prepare(train), {"test": world.split()._replace(data=test)}


def fit(name: str, choice: Choice, inputs: Inputs, budget: Budget = BUDGET) -> dict[int, Baseline]:
    """A baseline for each seed."""
    trials = [Trial(seed, *choice) for seed in SEEDS]
    return dict(zip(SEEDS, fit_baseline(METHODS[name], inputs, trials, budget), strict=True))


def _noise_helps(baseline: Baseline, held_out: Split) -> bool:
    options = (replace(baseline, keeps_noise=keeps) for keeps in (True, False))
    with_it, without = (scoring.of_questions(r, *held_out) for r in options)
    return with_it["cf_accuracy"] >= without["cf_accuracy"]


def kept(folder: Path, setting: str, name: str) -> bool:
    """Whether a baseline kept the factual noise in a setting. Until it has run there, it does."""
    found = store.read(folder / "baselines.csv")
    return all(found[(found.setting == setting) & (found.method == name)].get("keeps_noise", []))


def _lines(baseline: Baseline, splits: dict[str, Split]) -> pd.DataFrame:
    about = {"parameters": baseline.size, "diverged": float(baseline.has_diverged)}
    return scored(baseline, splits, about)


def tuned(folder: Path, names: Sequence[str]) -> dict[str, Choice]:
    """Each baseline's best point of its grid, which is run first if tuning.csv lacks it."""
    path = folder / "tuning.csv"
    for name in names:
        store.retire(path, settings_of(TUNING_WORLD, name), setting=TUNING_WORLD, method=name)
    if untuned := store.missing(path, TUNING_WORLD, names):
        world = entity_worlds.generate_episodes(TUNING_WORLD, TUNING_DATA)
        inputs = prepare(world.train)
        for name in untuned:
            _log.info("tuning %s", name)
            lines = _grid(name, inputs, world.split()).assign(setting=TUNING_WORLD, method=name)
            store.record(path, lines.assign(seed=0, world_seed=TUNING_DATA["seed"]), _COMMAND)
    found = store.read(path)
    return {name: best(found[found.method == name]) for name in names}


def _grid(name: str, inputs: Inputs, held_out: Split) -> pd.DataFrame:
    grid = [Choice(*point) for point in product(RATES, METHODS[name].weights)]
    baselines = fit_baseline(METHODS[name], inputs, [Trial(0, *choice) for choice in grid], BUDGET)
    return pd.concat(
        store.lines(brief_scores(baseline, held_out), **choice._asdict())
        for choice, baseline in zip(grid, baselines, strict=True)
    )


def brief_scores(predictor: scoring.Predictor, split: Split) -> dict[str, float]:
    """All but consistency, which takes as long as the rest."""
    answered = scoring.of_questions(predictor, *split)
    return scoring.score(predictor, split.data) | answered


def best(lines: pd.DataFrame) -> Choice:
    """The point with the highest sum of counterfactual accuracy and edge F1."""
    counted = lines[lines.metric.isin(["cf_accuracy", "edge_f1"])]
    return Choice(*counted.groupby(list(Choice._fields), sort=False).value.sum().idxmax())
