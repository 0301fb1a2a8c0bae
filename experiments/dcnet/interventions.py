"""How many interventions the constrained policy needs for a given error, and a random one."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments import store
from experiments.dcnet.discovery import COMMAND, SEEDS
from hcrl.data.worlds.entities import generate_episodes
from hcrl.dcnet.evolution.config import make_config
from hcrl.dcnet.evolution.experiments import Experimenter
from hcrl.dcnet.evolution.open_discovery import rounds
from hcrl.dcnet.rules.fitting import total_loss

POLICIES, WORLD = ("cpo", "random"), "workshop"
# Each seed starts from a few episodes of a world of its own.
EPISODES, INTERVENTIONS, FIRST_WORLD = 4, 32, 0
_log = logging.getLogger("hcrl")


def run(folder: Path, only: Sequence[str] = ()) -> None:
    path = folder / "interventions.csv"
    settings = {"episodes": EPISODES, "interventions": INTERVENTIONS, "risk": make_config().risk}
    for policy in POLICIES:
        store.retire(path, settings, setting=WORLD, method=policy)
    for policy in store.missing(path, WORLD, POLICIES, only):
        _log.info("%s / %s", WORLD, policy)
        found = pd.concat(
            each for seed in SEEDS for each in curve(policy, seed, FIRST_WORLD + seed)
        )
        store.record(path, found.assign(setting=WORLD, method=policy), COMMAND)


def curve(policy: str, seed: int, world_seed: int) -> Iterator[pd.DataFrame]:
    """After each round, the loss on test steps as a share of that of "nothing changes"."""
    world = generate_episodes(
        WORLD, {"seed": world_seed, "episodes": EPISODES, "test_episodes": 60}
    )
    test, config = world.twins((), split="test"), make_config({"policy": policy})
    # So few episodes may lack a kind, about which the rules can then not be asked.
    test = test.take(np.isin(test.kinds, ["", *world.train.kinds.flat]).all(1))

    def simulator(episode: hcrl.Trajectories, do: list[str]) -> hcrl.Trajectories:
        return world.twins(do, [int(episode.episodes[0])], "train")

    start = hcrl.fit_dynamics(
        world.train, seeds=[seed], settings={"model": "rules"}, progress=False
    )
    assert isinstance(start, hcrl.Rules)
    whole = total_loss(start.without_rules(), seed, test)
    asker = Experimenter(world.train, simulator, config.risk if policy == "cpo" else None)
    for found in rounds(start, world.train, asker, INTERVENTIONS):
        unsafe = np.mean([each.is_unsafe for each in asker.results] or [False])
        scores = {"error": total_loss(found, seed, test) / whole, "unsafe": float(unsafe)}
        yield store.lines(scores, seed=seed, interventions=len(asker.results))
