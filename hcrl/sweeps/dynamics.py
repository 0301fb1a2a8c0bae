"""Experiments with HCP-DCNet, on a world of entities or on a user's trajectories."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Part
from hcrl.core.settings import Declared, Setting
from hcrl.core.storage import Location, digest
from hcrl.data.io.files import file_errors
from hcrl.data.io.track_files import read_trajectories
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.questions import read_questions, scenarios
from hcrl.data.worlds.entities import Episodes, generate_episodes
from hcrl.dcnet.config import choose_primitives, declared_settings, names
from hcrl.dcnet.fitting import fit_dynamics, labels_of
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scoring import evaluate_dynamics, per_seed
from hcrl.runs.scores import Scores, keep_scores
from hcrl.sweeps.cells import Cell
from hcrl.sweeps.method import READING, Method, reading_of
from hcrl.training.devices import processors

OWN_FILES = "trajectories"
_FILES = {
    "train": Setting("", "the episodes to learn from"),
    "graphs": Setting("", "their true edges, for `supervised`"),
    "test": Setting("", "episodes to score on"),
    "test_graphs": Setting("", "their true edges"),
    "questions": Setting("", "what-if questions about them, with the true answers"),
}
_OWN = {
    "supervised": Setting(False, "train with the true graphs"),
    "laws": Setting("", "the names of your own primitives, to use beside the seed library"),
}
_SEEDS_A_DEVICE = 4


class Datasets(NamedTuple):
    train: Trajectories
    test: Trajectories | None
    questions: pd.DataFrame | None = None
    twins: Trajectories | None = None


def _laws(values: Mapping[str, Any], parts: Sequence[Part]) -> tuple[Primitive, ...]:
    return choose_primitives(names(values.get("laws", "")), parts, values)


def _settings(values: Mapping[str, Any], parts: Sequence[Part]) -> Declared:
    return {**_OWN, **declared_settings(_laws(values, parts))}


def of_world(world: Episodes, split: str = "test") -> Datasets:
    """With the simulator's own answers to the questions of one split."""
    data, questions = world.split(split)
    _, pairs = scenarios(questions)
    twins = world.replay(split, list(pairs.episode), list(pairs.do)) if len(pairs) else None
    return Datasets(world.train, data, questions, twins)


def _load(config: ConfigDict) -> Datasets:
    if config.world != OWN_FILES:
        return of_world(generate_episodes(config.world, config.data.to_dict()))
    if not (paths := config.data).train:
        raise InputError("The config names no data. Set data.train to a path.")
    train = read_trajectories(paths.train, paths.graphs or None, reading_of(paths))
    if not paths.test:
        return Datasets(train, None)
    test = read_trajectories(paths.test, paths.test_graphs or None, remembered=train.reading)
    questions = read_questions(paths.questions, test.reading) if paths.questions else None
    return Datasets(train, test, questions)


def _marks(config: ConfigDict, load: Callable[[], Datasets]) -> tuple[str, str] | None:
    found: list[Any] = []
    if config.knowledge:
        with file_errors(path := Path(config.knowledge).expanduser()):
            found += path.stat().st_size, path.stat().st_mtime_ns
    if config.world == OWN_FILES:
        train, test, questions, _ = load()
        for data in (train, *([test] if test else [])):
            found += [x for p in data.parts for x in (p.states, p.actions, p.kinds, p.graphs)]
            found.append(repr(labels_of(data)))
        found.append(None if questions is None else questions.to_csv())
    return (digest(found), "") if found else None


def fit(config: ConfigDict, train: Trajectories, out: Location) -> Dynamics:
    laws = _laws(config.to_dict(), config.plugins)
    settings = {key: config[key] for key in declared_settings(laws)}
    options = {"seeds": config.seeds, "settings": settings, "supervised": config.supervised}
    return fit_dynamics(train, out=out, laws=laws, **options)


def score(run: Dynamics, data: Datasets) -> list[Scores]:
    return [evaluate_dynamics(run, data.test, data.questions, data.twins)] if data.test else []


def _train_wave(
    wave: list[Cell], data: Datasets, sweep: epath.Path, out: epath.Path
) -> tuple[str, dict[str, list]]:
    config = ConfigDict(wave[0].config.to_dict() | {"seeds": tuple(cell.seed for cell in wave)})
    run = fit(config, data.train, out)
    metrics = {
        "loss": run.validation.tolist(),
        "diverged": run.has_diverged.astype(float).tolist(),
        "failed": (run.has_diverged | run.learnt_nothing).astype(float).tolist(),
    }
    for scores in score(run, data):
        keep_scores(out, scores)
        metrics = per_seed(scores) | metrics
    return "hcp-dcnet", metrics


DYNAMICS = Method(
    files={**_FILES, **READING},
    settings=_settings,
    load=_load,
    marks=_marks,
    fit=lambda config, data, out: fit(config, data.train, out),
    score=score,
    wave_size=lambda config, data: config.wave or _SEEDS_A_DEVICE * processors(),
    train_wave=_train_wave,
)
