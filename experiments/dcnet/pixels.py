"""Collisions from pixels: HCP-DCNet on what perception makes of the videos, asked in words.

Training sees pixels, depth, masks, the camera, the objects' colour, shape and charge words, and
in one protocol the true graphs. True states serve only to score.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

import hcrl
from experiments.dcnet.cells import defaults
from experiments.store import missing, record, retire
from hcrl import metrics
from hcrl.core.errors import InputError
from hcrl.data.interventions import parse_all
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds.entities import Episodes
from hcrl.dcnet.fitting import fit_dynamics
from hcrl.dcnet.outcomes import counterfactuals
from hcrl.dcnet.scoring import evaluate_dynamics, per_seed
from hcrl.perception import Meaning, Perception
from hcrl.perception.answering import MOVED, holds
from hcrl.perception.backbones import RESNET, Arrays, cached, load_resnet
from hcrl.perception.config import make_config
from hcrl.perception.grounding import meaning_of, reading_of
from hcrl.perception.run import Engine
from hcrl.perception.sight import FEATURES, Sight, see
from hcrl.perception.training import train_reader, train_slots
from hcrl.sweeps.cells import fingerprint

SETTING, SEEDS = "collisions from pixels", (0, 1, 2)
# Whether each method trains with the true graphs. `hcrl watch` does without.
_METHODS = {"hcp-nometa": True, "hcp-nometa without graphs": False}
_COMMAND, _FEATURES_FOLDER = "make table NAME=table2", "perception"
_MOVES = "If {} {}, would {} have moved?"
_CHANGES = {"had been heavier": "{}.mass*=3", "had been removed": "remove {}"}


def default_settings() -> dict[str, Any]:
    """What decides a default run from pixels."""
    return defaults("collisions") | {"watch": make_config().to_dict(), "seeds": SEEDS}


def perceived(world: Episodes, cache: Path) -> tuple[Trajectories, Trajectories]:
    """The training and the test episodes as perceived, with the world's labels and true graphs."""
    if world.world != "collisions":
        raise InputError(f"Only collisions can be perceived, and not {world.world}.")

    def make() -> Arrays:
        engine, training = _engine(world, cache)
        test = _sights(world, "test", cache)
        return {"train": engine.states(training).states, "test": engine.states(test).states}

    name = f"states-{fingerprint([world.config.to_dict(), make_config().to_dict(), SEEDS])}"
    (folder := cache / _FEATURES_FOLDER).mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / f"{name}.lock"):
        states = cached(folder, lambda: name, make)
    train, test = (
        replace(data, states=states[split], features=FEATURES, source=f"{SETTING} ({split})")
        for split, data in (("train", world.train), ("test", world.split().data))
    )
    return train, test


def trained(train: Trajectories, out: Path, **settings: Any) -> hcrl.Dynamics:
    """Dynamics on perceived episodes, with as many slots as their graphs need."""
    causes = int(np.sum(np.asarray(train.graphs), 2).max())
    settings["slots"] = max(make_config().dynamics.slots, causes)
    return fit_dynamics(train, out=out, seeds=SEEDS, settings=settings, supervised=True)


def run(results: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """Train and score, unless `results` has the scores."""
    path = results / "pixels.csv"
    for method, supervised in _METHODS.items():
        own = {"supervised": supervised, "questions": [_MOVES, *_CHANGES.items()]}
        retire(path, default_settings() | own, setting=SETTING, method=method)
    for method in missing(path, SETTING, _METHODS, only):
        lines = scores(hcrl.generate("collisions"), cache, _METHODS[method])
        record(path, lines.assign(setting=SETTING, method=method, split="test"), _COMMAND)


def scores(world: Episodes, cache: Path, supervised: bool) -> pd.DataFrame:
    """A line for each seed and metric. A seed's reader and its dynamics answer together."""
    (train, test), (truth, questions) = perceived(world, cache), world.split()
    if supervised:
        dynamics = trained(train, cache / SETTING)
    else:
        out, settings = cache / f"{SETTING} without graphs", make_config().dynamics.to_dict()
        unlabelled = replace(train, graphs=None)
        dynamics = fit_dynamics(unlabelled, out=out, seeds=SEEDS, settings=settings)
    engine = train_reader(*_engine(world, cache), cache / _FEATURES_FOLDER, True)
    whole, sights = Perception.of(dynamics, engine, ""), _sights(world, "test", cache)
    found: dict[str, Any] = per_seed(evaluate_dynamics(dynamics, test, questions))
    for suffix, asked in (("words", world.worded()), ("moves", _whether_they_move(world))):
        given = _answers(whole, sights, test, asked)
        answers = np.where(np.isnan(given), ~asked.answer.to_numpy(bool), given)
        name = "cf_accuracy_from_words" if suffix == "words" else "cf_accuracy_of_moving"
        found[name] = [metrics.cf_accuracy(each, asked.answer, asked.factual) for each in answers]
        found[f"refused_{suffix}"] = np.isnan(given).mean(1)
    errors = test.states - truth.states
    for name, columns in (("position_error", slice(0, 2)), ("velocity_error", slice(2, 4))):
        found[name] = [np.nanmean(np.linalg.norm(errors[..., columns], axis=-1))] * len(SEEDS)
    found["label_accuracy"] = _label_accuracy(whole.engine, sights, world)
    lines = [(seed, name, own[i]) for name, own in found.items() for i, seed in enumerate(SEEDS)]
    return pd.DataFrame(lines, columns=["seed", "metric", "value"])


def _sights(world: Episodes, split: str, cache: Path) -> list[Sight]:
    resnet = load_resnet(RESNET)
    return [see(video, resnet, cache / _FEATURES_FOLDER) for video in world.videos(split)]


def _engine(world: Episodes, cache: Path) -> tuple[Engine, list[Sight]]:
    sights = _sights(world, "train", cache)
    return train_slots(sights, SEEDS, make_config(), cache / _FEATURES_FOLDER, True), sights


def _answers(
    run: Perception, sights: list[Sight], test: Trajectories, asked: pd.DataFrame
) -> np.ndarray:
    """[seed, question], from the text and the video alone; NaN where it is refused."""
    answers, episodes = np.full((len(SEEDS), len(asked)), np.nan), test.find(list(asked.episode))
    meanings: dict[int, dict[int, Meaning]] = {seed: {} for seed in SEEDS}
    for row, text in enumerate(asked.text):
        reading = reading_of(run.engine, sights[episodes[row]], text)
        for seed in SEEDS:
            with suppress(InputError):
                meanings[seed][row] = meaning_of(run.engine, reading, seed)
    for index, (seed, own) in enumerate(meanings.items()):
        cases = {row: (episodes[row], each.do) for row, each in own.items() if each.do}
        places = {case: place for place, case in enumerate(dict.fromkeys(cases.values()))}
        data, plans = test.take([case[0] for case in places]), [parse_all(c[1]) for c in places]
        outcomes = counterfactuals(run, data, plans, seed).trajectories
        for row, case in cases.items():
            answers[index, row] = holds(own[row], outcomes, places[case], run.engine.config.step)
    return answers


def _whether_they_move(world: Episodes) -> pd.DataFrame:
    """The paper's question, and the same for a removal, of objects that are at rest at first.

    The four pairs of factual and counterfactual answer are made equally frequent.
    """
    data, rows = world.split().data, []
    for episode, looks in enumerate(world.looks()):
        names, phrases = data.entities[episode], [f"the {x.colour} {x.shape}" for x in looks]
        resting = np.flatnonzero((data.states[episode, 0, :, 2:4] == 0).all(-1))
        for cause, own, (words, do) in product(range(len(looks)), resting, _CHANGES.items()):
            text = _MOVES.format(phrases[cause], words, phrases[own])
            rows += [(episode, do.format(names[cause]), own, text)] * int(cause != own)
    asked = pd.DataFrame(rows, columns=["episode", "do", "own", "text"])
    twins = world.replay("test", list(asked.episode), list(asked.do))
    for column, states in (("factual", data.states[asked.episode]), ("answer", twins.states)):
        path = states[np.arange(len(asked)), :, asked.own]
        far = np.linalg.norm(path[..., :2] - path[:, :1, :2], axis=-1) > MOVED * path[..., 4]
        asked[column] = far.any(1)
    cells = asked.groupby(["factual", "answer"])
    return cells.sample(cells.size().min(), random_state=0)


def _label_accuracy(engine: Engine, sights: list[Sight], world: Episodes) -> np.ndarray:
    """[seed]: the share of objects whose colour, shape and charge are all named rightly."""
    found = engine.look(sights)[1]
    words = np.stack(
        [np.array(v)[p.argmax(-1)] for v, p in zip(engine.values, found, strict=True)], -1
    )
    right = [
        (words[:, episode, place] == look[:3]).all(-1)
        for episode, looks in enumerate(world.looks())
        for place, look in enumerate(looks)
    ]
    return np.asarray(np.mean(right, 0))
