from pathlib import Path

import pytest

import hcrl

STORED = Path(__file__).parents[1] / "runs/format_1_dynamics"


@pytest.fixture(scope="session")
def run():
    """`fit_dynamics` with default settings and one seed, on the collisions of seed 10."""
    return hcrl.restore(STORED)


@pytest.fixture(scope="session")
def world():
    return hcrl.generate("collisions", seed=3, test_episodes=11, interventions=1)


@pytest.fixture(scope="session")
def episodes(world):
    return world.split().data
