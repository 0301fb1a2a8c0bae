"""Rules, their ablations and the baselines on the world that needs all four layers."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

import hcrl
from experiments import store
from experiments.dcnet import baselines
from experiments.dcnet.discovery import COMMAND, SEEDS
from experiments.dcnet.scores import FULL, UNEVOLVED, UNTRAINED
from hcrl.baselines.dynamics import METHODS, Budget, Inputs, Trial, fit_baseline, prepare
from hcrl.data.worlds import default_config
from hcrl.data.worlds.entities import Episodes, generate_episodes
from hcrl.dcnet import scoring
from hcrl.dcnet.rules.scoring import RulesSeed
from hcrl.training.devices import release_programs

WORLD, SPLITS = "workshop", ("test", "combinations", "chains", "objects")
ABLATIONS: dict[str, dict[str, Any]] = {
    FULL: {},
    "hcp-singlechannel": {"symbolic": False},
    UNEVOLVED: {"compose": False},
    "hcp-flat": {"primitives": "flat"},
}
UNROUTED = "hcp-unrouted"
FEWER = {f"{FULL}, {count} episodes": count for count in (250, 25)}
# A baseline's steps take at least as long as a seed of rules does.
BUDGET = Budget(steps=5000)
_log = logging.getLogger("hcrl")


@cache
def _world(name: str = WORLD, seed: int = 0) -> Episodes:
    return generate_episodes(name, {"seed": seed})


def run(folder: Path, only: Sequence[str] = ()) -> None:
    path = folder / "workshop.csv"
    cells = [(WORLD, name) for name in (*ABLATIONS, *FEWER, *METHODS)] + [("si_blocks", FULL)]
    for world, name in cells:
        own = {"budget": BUDGET._asdict()} if name in METHODS else ABLATIONS.get(name, {})
        store.retire(
            path, {"data": default_config(world).to_dict(), **own}, setting=world, method=name
        )
        if store.missing(path, world, [name], only):
            _log.info("%s / %s", world, name)
            found = _of_baseline(name) if name in METHODS else _of_rules(world, name)
            store.record(path, pd.concat(found).assign(setting=world), COMMAND)
            release_programs()


def _scored(
    predictor: scoring.Predictor, world: Episodes, splits: Sequence[str], **labels: object
) -> Iterator[pd.DataFrame]:
    yield store.lines(scoring.score(predictor, *world.split()), split="test", **labels)
    for split in (each for each in splits[1:] if each in world.splits):
        scores = scoring.of_questions(predictor, *world.split(split))
        yield store.lines(scores, split=split, **labels)


def _of_rules(name: str, method: str) -> Iterator[pd.DataFrame]:
    world, settings = _world(name), {"model": "rules", **ABLATIONS.get(method, {})}
    data = world.train.take(slice(FEWER.get(method)))
    for seed in SEEDS:
        started = time.process_time()
        rules = hcrl.fit_dynamics(data, seeds=[seed], settings=settings)
        assert isinstance(rules, hcrl.Rules)
        about = {"seconds": time.process_time() - started, "primitives": len(rules.primitives)}
        yield store.lines(about, split="test", method=method, seed=seed)
        splits = SPLITS if method == FULL else SPLITS[:2]
        yield from _scored(RulesSeed(rules, seed), world, splits, method=method, seed=seed)
        if (name, method) == (WORLD, FULL):
            for other, own in ((UNROUTED, _unrouted(rules)), (UNTRAINED, rules.without_rules())):
                yield from _scored(RulesSeed(own, seed), world, SPLITS[:2], method=other, seed=seed)


def _unrouted(rules: hcrl.Rules) -> hcrl.Rules:
    """With every edge's weight at 0, so that only the rules that need no test fire."""
    [equations] = rules.equations
    own = (replace(e, rules=tuple(rule for rule in e.rules if not rule.tests)) for e in equations)
    return replace(rules, equations=(tuple(own),))


@cache
def _inputs() -> Inputs:
    return prepare(_world().train)


def _of_baseline(name: str) -> Iterator[pd.DataFrame]:
    """The first seed trains at each point of the grid, and another world's questions choose."""
    method, held_out = METHODS[name], _world(seed=baselines.TUNING_DATA["seed"]).split()
    grid = [Trial(SEEDS[0], *point) for point in product(baselines.RATES, method.weights)]
    tried = fit_baseline(method, _inputs(), grid, BUDGET._replace(steps=BUDGET.steps // 3))
    options = list(product(range(len(grid)), (True, False)))
    merits = [
        scoring.of_questions(replace(tried[index], keeps_noise=keeps), *held_out)["cf_accuracy"]
        for index, keeps in options
    ]
    index, keeps = options[merits.index(max(merits))]
    started = time.process_time()
    trained = fit_baseline(method, _inputs(), [grid[index]._replace(seed=s) for s in SEEDS], BUDGET)
    about = {"seconds": (time.process_time() - started) / len(SEEDS), **grid[index]._asdict()}
    del about["seed"]
    for seed, baseline in zip(SEEDS, trained, strict=True):
        yield store.lines(about, split="test", method=name, seed=seed)
        own = replace(baseline, keeps_noise=keeps)
        yield from _scored(own, _world(), SPLITS[:2], method=name, seed=seed)
