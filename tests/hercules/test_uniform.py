"""One program trains every default level, as a program for each level would."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import hcrl
from hcrl.hercules import growing, uniform
from hcrl.hercules.hierarchy import move
from hcrl.hercules.kinds import assignment
from hcrl.training.loop import Loop, State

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


@pytest.mark.slow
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


def test_a_checkpoint_without_padding_takes_the_same_step_once_upgraded():
    random = np.random.default_rng(0)
    slots, tx = np.ones((5, 4), bool), optax.flatten(optax.adam(0.1))

    def stepped(state):
        def loss(params):
            chances = assignment.probabilities(params["assignment"])[:, [0, 1, 2, -1]]
            return jnp.square(chances @ params["prior"] - params["actions"]).sum()

        updates, moments = tx.update(jax.grad(loss)(state.params), state.opt_state)
        return State(optax.apply_updates(state.params, updates), moments)

    def seed():
        own = assignment.init(slots, random.normal(size=(5, 4)))
        params = {"actions": random.normal(size=5), "assignment": own, "prior": random.random(4)}
        return stepped(State(params := jax.tree.map(jnp.asarray, params), tx.init(params)))

    saved = jax.tree.map(lambda *each: np.stack(each), seed(), seed())
    found = jax.vmap(stepped)(uniform.upgraded(saved))
    assert found.params["assignment"]["logits"].shape == (2, 5, 9)
    expected = uniform.upgraded(jax.device_get(jax.vmap(stepped)(saved)))
    chex.assert_trees_all_close(found, expected, atol=1e-6)
    chex.assert_trees_all_equal(uniform.upgraded(expected), expected)
