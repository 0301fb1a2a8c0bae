"""One program trains every default level, as a program for each level would."""

from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

import hcrl
from hcrl.hercules import growing, uniform
from hcrl.hercules.hierarchy import move
from hcrl.training.loop import Loop

SMALL = {"autoencoder.kind": "none", "level.flow_layers": 1, "level.batch_size": 64}


@pytest.fixture(scope="module")
def levels():
    world = hcrl.generate("sensors", variables=4, frames=1500, test_frames=50, triplets=10)
    coarse, fine = (
        replace(each, observations=each.factors, observation_names=()) for each in world.levels
    )
    return coarse, fine


@pytest.mark.parametrize("count", [0, 1, 2])
def test_stacked_flows_move_latents_as_the_levels_do_in_turn(sensor_run, count):
    levels = sensor_run.levels[:count]
    frozen = tuple((level.params, level.parent) for level in levels)
    [kind], [stack] = uniform.stacked(
        [level.kind for level in levels], frozen, sensor_run.levels[0].parent
    )
    codes = np.random.default_rng(0).normal(size=(2, 9, sensor_run.latents)).astype("f4")
    found = jax.vmap(lambda own, z: move(kind.forward, own[0], z, own[1]))(stack, codes)
    np.testing.assert_allclose(found, sensor_run.lift(codes, count) if count else codes, atol=1e-4)


def test_two_levels_take_one_program_and_equal_a_fit_and_a_refinement(levels, monkeypatch):
    traces, advance = [], Loop._advance

    def _advance(*given):
        traces.append(None)
        return advance(*given)

    monkeypatch.setattr(Loop, "_advance", _advance)
    whole = hcrl.fit(levels, seeds=1, settings=SMALL, progress=False)
    assert len(traces) == 1
    first = replace(whole, levels=whole.levels[:1])
    refined = hcrl.refine(first, levels[1], progress=False)
    chex.assert_trees_all_equal(refined.levels[1].params, whole.levels[1].params)

    monkeypatch.setattr(growing, "_is_uniform", lambda *_: False)
    plain = hcrl.refine(first, levels[1], progress=False).levels[1]
    chex.assert_trees_all_equal_shapes(plain.params, whole.levels[1].params)
    np.testing.assert_array_equal(plain.assignment, whole.levels[1].assignment)
    ends = (each.history["loss"][0, -100:].mean() for each in (plain, whole.levels[1]))
    assert next(ends) == pytest.approx(next(ends), abs=0.15)
