"""However a what-if is taken in batches, it gives what routing every target at every step does."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import hcrl
from hcrl.dcnet import buckets, counterfactual

EDITS = "ball_0.vx=1@2", "remove ball_1", "cut ball_0->ball_1", "disable collision"


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.counterfactual.states, theirs.counterfactual.states, atol=2e-3)
    assert ours.chains == theirs.chains


def test_targets_that_are_not_routed_would_have_done_as_recorded(run, episodes, monkeypatch):
    dense = replace(run, programs={})
    found = [hcrl.whatif(run, episodes, do, samples=0) for do in EDITS]
    monkeypatch.setattr(counterfactual, "_may_differ", lambda *_: jnp.array(True))
    monkeypatch.setattr("hcrl.dcnet.outcomes.worlds", lambda *all_: counterfactual.worlds(*all_))
    for do, ours in zip(EDITS, found, strict=True):
        assert any(ours.chains)
        assert_same(ours, hcrl.whatif(dense, episodes, do, samples=0))


@pytest.mark.slow
def test_worlds_in_turn_and_an_accelerators_blocks_give_the_same_answer(run, episodes, monkeypatch):
    expected = hcrl.whatif(run, episodes, EDITS[0])
    monkeypatch.setattr(counterfactual, "_MOST_GATES", 0)
    monkeypatch.setattr(counterfactual, "_is_cpu", lambda: False)
    monkeypatch.setattr("hcrl.dcnet.outcomes.worlds", lambda *all_: counterfactual.worlds(*all_))
    found = hcrl.whatif(replace(run, programs={}), episodes, EDITS[0])
    assert_same(found, expected)
    np.testing.assert_allclose(found.deviation, expected.deviation, atol=2e-3)


@pytest.mark.slow
def test_vectorised_programs_with_too_few_slots_give_the_same_answer(run, episodes, monkeypatch):
    expected = hcrl.whatif(run, episodes, EDITS[0])
    monkeypatch.setattr(buckets, "_MANY_PAIRS", 0)
    narrow = replace(run, model=run.model.with_slots(2), programs={})
    assert_same(hcrl.whatif(narrow, episodes, EDITS[0]), expected)
    assert {key[1:] for key in narrow.programs} >= {(2, True), (4, True)}
