"""An experiment on a world of entities: its config, and training and scoring it."""

from typing import Any

from ml_collections import ConfigDict

from hcrl.core.storage import Location
from hcrl.data.trajectories.questions import scenarios
from hcrl.data.worlds import default_config
from hcrl.data.worlds import entities as entity_worlds
from hcrl.dcnet.config import make_config
from hcrl.dcnet.fitting import fit_dynamics
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scoring import evaluate_dynamics


def entity_config(world: str) -> ConfigDict:
    """The settings of `hcrl dynamics`, with `seeds`, `supervised` and the world's `data`."""
    own = {"seeds": (0, 1, 2), "supervised": False, "world": world}
    data = {"data": default_config(world).to_dict()}
    return ConfigDict(own | data | make_config().to_dict()).lock()


def train(config: ConfigDict, out: Location) -> tuple[Dynamics, entity_worlds.Episodes]:
    settings = {key: config[key] for key in make_config()}
    world = entity_worlds.generate_episodes(config.world, config.data.to_dict())
    options = {"seeds": config.seeds, "settings": settings, "supervised": config.supervised}
    return fit_dynamics(world.train, out=out, **options), world


def score(run: Dynamics, world: entity_worlds.Episodes, split: str = "test") -> dict[str, Any]:
    data, questions = world.split(split)
    _, pairs = scenarios(questions)
    twins = world.replay(split, list(pairs.episode), list(pairs.do)) if len(pairs) else None
    return evaluate_dynamics(run, data, questions, twins)
