"""An experiment's config: its data, its seeds and its model."""

import runpy
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, override
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, Triplets, conform, load_triplets, read
from hcrl.data.files import read_levels
from hcrl.data.worlds import default_config
from hcrl.data.worlds.benchmark import generate_sequences
from hcrl.data.worlds.entities import ENTITY_WORLDS
from hcrl.dcnet.experiment import entity_config
from hcrl.hercules.config import configure, make_config
from hcrl.runs.seeds import check_seeds

_FILES = {"levels": ("",), "test": "", "triplets": ""}
_READING = {
    **dict.fromkeys(("factors", "ignore", "groups", "sep", "decimal", "time", "video"), ""),
    **dict.fromkeys(("header_row", "stride", "stack"), 0),
}


class Datasets(NamedTuple):
    levels: tuple[Sequences, ...]
    test: Sequences | None
    triplets: Triplets | None


def experiment_config(world: str = "files", preset: str = "quick") -> ConfigDict:
    """A locked config to edit: a preset's settings, with `seeds` and `data` beside them.

    `data` holds the settings of a generated `world`. For "files" it holds the paths `levels`,
    `test` and `triplets`, and the options of `hcrl.load`. A world of entities has the settings of
    `fit_dynamics` in place of a preset's, and `supervised`.
    """
    if world in ENTITY_WORLDS:
        return entity_config(world)
    data = _FILES | _READING if world == "files" else default_config(world).to_dict()
    own = {"seeds": (0, 1, 2), "scale": "small", "wave": 0, "score_triplets": False}
    return ConfigDict(own | {"world": world, "data": data} | make_config(preset).to_dict()).lock()


def model_config(config: ConfigDict) -> ConfigDict:
    """The part of an experiment's config that `fit` takes."""
    return make_config(settings={key: config[key] for key in make_config()})


def load_configs(
    path: Location, settings: Settings | None = None, *, sweep: bool = True
) -> list[ConfigDict]:
    """Run a config file, and return what its `sweep()` yields, or else its `get_config()`."""
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no config file {path}. Give a Python file with get_config().")
    try:
        module = runpy.run_path(str(path))
        make = module.get("sweep") if sweep else None
        # A sweep may yield one object again and again, so each is copied as it comes.
        found = [config.to_dict() for config in (make() if make else [module["get_config"]()])]
        if not found or not all(map(_is_whole, found)):
            raise ValueError("it must give at least one config made by hcrl.experiment_config")
    except Exception as error:  # The file is the user's code, which can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join(
            [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)][-1:]
        )
        raise InputError(
            f"{path}{line} is not a usable config: {type(error).__name__}: {error}"
        ) from error
    settings = dict(settings or {})
    if str(settings.get("seeds")).isdigit():  # A count, as with `hcrl fit --seeds`.
        settings["seeds"] = check_seeds(int(settings["seeds"]))
    apply = override if found[0]["world"] in ENTITY_WORLDS else configure
    if sweep and apply is override:
        raise InputError(f"{path} is on a world of entities. Run it with `make train CONFIG=...`.")
    configs = [apply(ConfigDict(config), settings) for config in found]
    for config in configs:
        check_seeds(config.seeds)
    return configs


def _is_whole(config: dict[str, Any]) -> bool:
    world = config["world"] if config.get("world") in ENTITY_WORLDS else "files"
    return config.keys() >= set(experiment_config(world))


def load_data(config: ConfigDict) -> Datasets:
    """Read the config's files, or generate its world."""
    options = config.data.to_dict()
    if config.world != "files":
        world = generate_sequences(config.world, options)
        return Datasets(world.levels, world.test, world.triplets if config.score_triplets else None)
    paths, test, triplets = (options.pop(key) for key in _FILES)
    if not paths or not all(paths):
        raise InputError("The config names no data. Set data.levels to one path for each level.")
    options["groups"] = [entry for entry in options["groups"].split(";") if entry]
    levels = read_levels(
        paths, Reading.parse(**{key: value for key, value in options.items() if value})
    )
    first, truth = levels[0], None
    if test:
        truth = read(test, remembered=levels[-1].reading)
        truth = conform(truth, first.observation_names, first.shape)
        if truth.factors is None:
            raise InputError(f"{test} has no ground truth. Name its columns in data.factors.")
    return Datasets(tuple(levels), truth, load_triplets(triplets) if triplets else None)
