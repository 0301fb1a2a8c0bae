"""Every training step lowers for CUDA and TPU. Each stage is lowered, and then left untrained."""

import re
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import jax
import numpy as np
import pytest

import hcrl
from experiments.outside import sprites
from hcrl.baselines import fit_vae
from hcrl.baselines.dynamics import METHODS, Trial, fit_baseline, prepare
from hcrl.baselines.settings import VAES
from hcrl.training.loop import Loop, Result
from hcrl.training.placement import Shards
from tests.mechanics import worlds

ONE = {"seeds": 1, "progress": False}
slow = pytest.mark.slow


class Enough(Exception):
    pass


def lowered(work, stages):
    """The modules of the first `stages` loops of `work()`, traced as on an accelerator."""
    modules = []

    def run(loop, *_):
        with patch.object(jax, "default_backend", lambda: "gpu"):
            module = loop.traced().lower(lowering_platforms=("cuda", "tpu"))
        modules.append(text := module.as_text())
        assert not re.search(r"callback|[<x]f64\b|stablehlo\.(infeed|outfeed|send|recv)", text)
        if len(modules) == stages:
            raise Enough
        state, diverged = loop.placement.fetch(loop.init())
        names = module.out_info[1]
        return Result(state, {name: np.ones((len(diverged), 1)) for name in names}, diverged)

    shards = patch("hcrl.training.loop.place", Shards)
    with shards, patch.object(Loop, "run", run), suppress(Enough):
        work()
    assert len(modules) == stages
    return modules


@pytest.fixture(scope="module")
def frames():
    return sprites.world(600, 10, side=32)[0]


@pytest.fixture(scope="module")
def episodes():
    return hcrl.generate("collisions", episodes=20, test_episodes=1, steps=16).train


def driven(data):
    actions = np.random.default_rng(0).normal(size=(len(data), 2))
    return replace(data, targets=None, target_names=(), actions=actions, action_names=["a", "b"])


@pytest.mark.parametrize(
    ("kind", "preset"),
    [
        ("hercules", "quick"),
        ("hercules", "paper"),
        pytest.param("icitris", "quick", marks=slow),
        pytest.param("biscuit", "quick", marks=slow),
    ],
)
def test_a_level(sensor_world, kind, preset):
    data = driven(sensor_world.levels[0]) if kind == "biscuit" else sensor_world.levels[0]
    settings = {"autoencoder.kind": "none", "precision": "mixed"}
    [module] = lowered(
        lambda: hcrl.fit(data, kind=kind, preset=preset, settings=settings, **ONE), 1
    )
    assert "HIGHEST" in module and ("bf16" in module or kind == "biscuit")


@slow
def test_the_state_of_a_driven_system(frames):
    settings = {"autoencoder.kind": "dense"}
    lowered(lambda: hcrl.fit(driven(frames), kind="state", settings=settings, **ONE), 2)


@pytest.mark.parametrize(
    ("kind", "stages"),
    [
        ("dense", 1),
        ("conv", 1),
        pytest.param("objects", 1, marks=slow),
        pytest.param("scene", 2, marks=slow),
    ],
)
def test_an_encoder(frames, kind, stages):
    settings = {"autoencoder.kind": kind, "autoencoder.latents": 16, "precision": "mixed"}
    modules = lowered(lambda: hcrl.fit(frames, settings=settings, **ONE), stages)
    assert "bf16" in modules[0] or kind == "objects"


@slow
@pytest.mark.parametrize("method", VAES)
def test_a_variational_baseline(sensor_world, method):
    lowered(lambda: fit_vae(method, sensor_world.levels[0], **ONE), 1)


@slow
@pytest.mark.parametrize("has_graphs", [False, True])
def test_the_laws(episodes, has_graphs):
    """With true graphs, a network that recognises causes is trained too."""
    options = {"settings": {"model": "laws"}, "supervised": has_graphs, **ONE}
    lowered(lambda: hcrl.fit_dynamics(episodes, **options), 1 + has_graphs)


@slow
@pytest.mark.parametrize("world", [lambda *given: worlds.springs(*given)[0], worlds.pendulum])
def test_the_general_primitives(world):
    lowered(lambda: hcrl.fit_dynamics(world(20, 0), settings={"model": "mechanics"}, **ONE), 1)


@slow
@pytest.mark.parametrize("name", METHODS)
def test_a_baseline_of_dynamics(episodes, name):
    inputs = prepare(episodes, rows=200)
    lowered(lambda: fit_baseline(METHODS[name], inputs, [Trial(0, 0.02, 1)]), 1)
