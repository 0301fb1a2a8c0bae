"""HCP-DCNet and its ablations in Table II: all trained with the true graphs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import pandas as pd

import hcrl
from experiments import store
from experiments.dcnet import pixels
from experiments.dcnet.cells import WORLDS, defaults, scored
from experiments.dcnet.scores import FULL, UNEVOLVED, UNTRAINED
from hcrl.data.worlds.entities import Episodes, generate_episodes
from hcrl.data.worlds.entities.episodes import Split
from hcrl.dcnet import scoring
from hcrl.dcnet.evolution.config import make_config
from hcrl.sweeps import dynamics
from hcrl.training.devices import release_programs

_SETTINGS: dict[str, dict[str, Any]] = {
    UNTRAINED: {"steps": 1, "learning_rate": 1e-12, "recognition_steps": 0},
    UNEVOLVED: {},
    FULL: {},
    "hcp-singlechannel": {"symbolic": False},
    "hcp-flat": {"primitives": "flat"},
}
# On counts, Flat has one executor for three. This width gives it as many parameters.
_FLAT_CODE = {"si_blocks": 76}
_NETWORKS = {"formulas": False}
_log = logging.getLogger("hcrl")


def trained(
    world: str, cache: Path, name: str = UNEVOLVED, **settings: Any
) -> tuple[hcrl.Dynamics, Episodes]:
    config = hcrl.experiment_config(world)
    config.update(supervised=True, **settings)
    episodes = generate_episodes(world)
    return dynamics.fit(config, episodes.train, cache / f"{world} {name}"), episodes


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    """Score each method in each setting, unless ours.csv has it. Only the full model evolves."""
    path = folder / "ours.csv"
    for setting in (*WORLDS, pixels.SETTING):
        # From pixels, `pixels.run` scores NoMeta, and in words too.
        methods = [name for name in _SETTINGS if (setting, name) != (pixels.SETTING, UNEVOLVED)]
        for method in methods:
            store.retire(path, settings_of(setting, method), setting=setting, method=method)
        for method in store.missing(path, setting, methods, only):
            _log.info("%s / %s", setting, method)
            (base, train, splits), found = _prepared(setting, method, cache), []
            for seed in base.seeds:
                own, out = base, cache / f"{setting} {FULL} {seed}"
                if method == FULL:
                    options: dict[str, Any] = {"settings": _NETWORKS, "supervised": True}
                    own = cast(
                        hcrl.Dynamics, hcrl.evolve(base, train, out=out, seed=seed, **options)
                    )
                found.append(_lines(scoring.Seed(own, seed), splits).assign(seed=seed))
            lines = pd.concat(found).assign(setting=setting, method=method)
            store.record(path, lines, "make table NAME=table2")
            release_programs()


def settings_of(setting: str, method: str) -> dict[str, Any]:
    base = pixels.default_settings() if setting == pixels.SETTING else defaults(setting)
    evolving = make_config(_NETWORKS).to_dict() if method == FULL else None
    return base | _changes(setting, method) | {"evolve": evolving}


def _changes(setting: str, method: str) -> dict[str, Any]:
    is_wider = method == "hcp-flat" and setting in _FLAT_CODE
    return _SETTINGS[method] | ({"code": _FLAT_CODE[setting]} if is_wider else {})


def _prepared(
    setting: str, method: str, cache: Path
) -> tuple[hcrl.Dynamics, hcrl.Trajectories, dict[str, Split]]:
    """The method before any evolution, its training episodes, and what it is scored on."""
    settings = _changes(setting, method)
    if setting == pixels.SETTING:
        train, test = pixels.perceived(world := hcrl.generate("collisions"), cache)
        out = cache / (f"{setting} {method}" if settings else setting)
        splits = {"test": world.split()._replace(data=test)}
        return pixels.trained(train, out, **settings), train, splits
    base, world = trained(setting, cache, method if settings else UNEVOLVED, **settings)
    return base, world.train, {name: world.split(name) for name in ("test", "combinations")}


def _lines(predictor: scoring.Seed, splits: dict[str, Split]) -> pd.DataFrame:
    record = predictor.run.evolution
    about = {"added": len(record.added), "removed": len(record.removed)} if record else {}
    return scored(predictor, splits, about)
