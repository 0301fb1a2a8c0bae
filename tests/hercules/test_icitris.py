from dataclasses import replace

import jax
import numpy as np
import pytest

import hcrl
from hcrl.hercules import instantaneous
from hcrl.hercules.fitting import plan_levels
from hcrl.hercules.instantaneous import follows_present
from hcrl.hercules.kinds.icitris import causal_order, has_clear_effect
from hcrl.run_kinds import kind_of
from hcrl.training.monitor import Monitor


@pytest.mark.slow
def test_fit_finds_the_variables_and_their_graph_by_itself(tmp_path, tiny):
    sizes = {"variables": 3, "levels": "single", "frames": 4000, "triplets": 1}
    world = hcrl.generate("sensors", seed=10, instantaneous_graph="2>0,0>1", **sizes)
    settings = tiny | {"autoencoder.latents": 3, "level.steps": 600}
    asked = {"out": tmp_path, "seeds": 1, "settings": settings, "progress": False}
    hcrl.fit(world.levels, **asked)

    run = hcrl.restore(tmp_path)
    assert run.levels[0].kind is hcrl.ICITRIS
    assert (run.levels[0].instantaneous_graph[0] != world.instantaneous_graph).sum() <= 1
    # Noise in c0's latent can leave a trace of the path from c2 to c1.
    edges = set(kind_of(run).summary(run)["level 1, same step"])
    assert edges - {"c2 -> c1"} == {"c0 -> c1", "c2 -> c0"}
    [latents], [assignment], _ = hcrl.encode(run, world.test)
    for block, factor in enumerate(world.test.factors.T):
        assert np.corrcoef(latents[:, assignment == block].T, factor)[0, 1] ** 2 > 0.85
    assert hcrl.diagnose(run, world.levels[0]).ok
    with pytest.raises(hcrl.InputError, match="choice of kind"):
        hcrl.fit(world.levels, kind="hercules", **asked)


def test_data_without_such_effects_keeps_the_papers_kind(sensor_run):
    assert [level.kind.name for level in sensor_run.levels] == ["hercules", "hercules"]
    assert not sensor_run.levels[-1].instantaneous_graph.any()


@pytest.mark.parametrize("frozen", [False, True])
def test_effects_that_only_a_fine_level_shows_send_fit_back(
    sensor_run, sensor_world, monkeypatch, frozen
):
    def add_level(run, plan, monitor):
        level = sensor_run.levels[len(run.levels)]
        if plan.kind is hcrl.ICITRIS:
            params, history = {"gains": np.triu(np.ones((2, 4, 4)), 1)}, {"nll": -np.ones((2, 1))}
            level = replace(level, kind=plan.kind, params=params, history=history)
        return replace(run, levels=(*run.levels, level))

    monkeypatch.setattr(instantaneous, "add_level", add_level)
    monkeypatch.setattr(instantaneous, "_symptom", lambda run, *_: "flow" in run.levels[-1].params)
    coarse, plans = (
        replace(sensor_run, levels=sensor_run.levels[:1]),
        plan_levels(sensor_world.levels),
    )
    run = instantaneous.add_chosen_level(coarse, plans[frozen:], Monitor())
    assert [level.kind.name for level in run.levels] == [
        "hercules" if frozen else "icitris",
        "icitris",
    ]
    assert any("--kind icitris" in note for note in run.warnings) == frozen


def test_a_shared_past_is_not_taken_for_an_effect_within_the_step():
    past, noise, own = np.random.default_rng(0).normal(size=(3, 2000, 2))
    present = np.tanh(past) + 0.5 * noise
    assert follows_present(own, present, past) == 0
    assert follows_present(np.tanh(past) + 0.3 * own, present, past) == 0
    assert follows_present(present + 0.5 * own, present, past) == pytest.approx(0.5, abs=0.06)


def test_gains_order_the_groups_and_count_as_an_effect_only_one_way():
    gains = np.array([[0, 0.5, 0.01], [0.1, 0, 0.02], [0.4, 0.03, 0]])
    assert jax.jit(causal_order)(gains).tolist() == [1, 2, 0]
    assert has_clear_effect({"gains": np.stack([gains, gains + gains.T])}).tolist() == [True, False]
