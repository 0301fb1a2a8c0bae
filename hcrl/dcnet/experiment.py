"""An experiment on a world of entities: its config, and training and scoring it."""

from typing import Any

from ml_collections import ConfigDict

from hcrl.data import arenas
from hcrl.data.trajectories.questions import scenarios
from hcrl.dcnet.config import make_config
from hcrl.dcnet.fitting import fit_dynamics
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scoring import evaluate_dynamics
from hcrl.storage import Location


def arena_config(world: str) -> ConfigDict:
    """The settings of `hcrl dynamics`, with `seeds`, `supervised` and the world's `data`."""
    own = {"seeds": (0, 1, 2), "supervised": False, "world": world}
    data = {"data": arenas.default_config(world).to_dict()}
    return ConfigDict(own | data | make_config().to_dict()).lock()


def train(config: ConfigDict, out: Location) -> tuple[Dynamics, arenas.Episodes]:
    settings = {key: config[key] for key in make_config()}
    world = arenas.generate(config.world, None, config.data.to_dict())
    options = {"seeds": config.seeds, "settings": settings, "supervised": config.supervised}
    return fit_dynamics(world.train, out=out, **options), world


def score(run: Dynamics, world: arenas.Episodes, split: str = "test") -> dict[str, Any]:
    data, questions = world.split(split)
    _, pairs = scenarios(questions)
    twins = world.replay(split, list(pairs.episode), list(pairs.do)) if len(pairs) else None
    return evaluate_dynamics(run, data, questions, twins)
