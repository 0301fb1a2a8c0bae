import jax
import numpy as np
import pytest

from hcrl import Sequences
from hcrl.hercules.kinds.allocation import allocate
from hcrl.hercules.layout import Blocks, split_by_targets

ROWS = 6000


def guess(responds, children, blocks=None, mixing=None):
    """Allocate a linear system whose source i responds to the group `responds[i]`, or to none."""
    rng, size = np.random.default_rng(0), len(responds)
    groups = [group for family in children for group in family]
    targets = (rng.integers(len(groups) + 1, size=(ROWS, 1)) == np.arange(len(groups))) & np.isin(
        range(len(groups)), responds
    )
    before = rng.normal(size=(ROWS, size))
    hit = np.pad(targets, ((0, 0), (0, 1)))[:, responds]
    after = np.where(hit, 0, 0.5 * before + 0.3 * np.roll(before, 1, 1)) + np.where(
        hit, 1, 0.3
    ) * rng.normal(size=before.shape)
    mixing = rng.normal(size=(size, size)) * (1 if mixing is None else mixing)
    data = Sequences(after, targets, [group[0] for group in groups])
    parent = jax.tree.map(
        lambda x: x[0], split_by_targets(blocks or Blocks.whole(1, size), children, data)
    )
    found = jax.jit(allocate)(
        jax.random.key(0), before @ mixing, after @ mixing, targets.astype("f4"), parent
    )
    power = np.asarray(mixing @ found.unmixing) ** 2
    slot_of_source = np.array(responds) % (len(groups) + 1)
    purity = (power * (slot_of_source[:, None] == found.slot)).sum(0) / power.sum(0)
    return found, purity


def test_it_unmixes_a_linear_system_and_finds_sizes_that_it_was_not_told():
    found, purity = guess([0, 0, 0, 1, -1], [[("arm",), ("lamp",)]])
    assert sorted(found.slot.tolist()) == [0, 0, 0, 1, 2]
    assert sorted(found.slot[found.reserved].tolist()) == [0, 1, 2]
    assert purity.min() > 0.98


def test_a_group_gets_a_latent_for_each_variable_even_if_one_does_not_respond():
    found, _ = guess([0, 1, 1, -1], [[("a", "b"), ("c",)]])
    assert sorted(found.slot[found.reserved].tolist()) == [0, 0, 1]


def test_a_group_that_is_never_intervened_on_takes_the_rest():
    found, _ = guess([0, -1, -1, -1], [[("a",), ("b", "c")]])
    assert sorted(found.slot.tolist()) == [0, 1, 1, 1]


def test_a_later_level_stays_within_its_parents():
    owner = np.array([[0, 1, 0, 1]])
    parents = Blocks(("a+b", "c+d"), owner, (-1, -1), (("a", "b"), ("c", "d")), owner)
    same = owner == owner.T
    found, purity = guess([0, 2, 1, 3], [[("a",), ("b",)], [("c",), ("d",)]], parents, same)
    assert not found.unmixing[~same].any()
    assert (found.slot // 2).tolist() == [0, 1, 0, 1]
    assert purity == pytest.approx(1, abs=0.02)


def test_a_lasting_factor_that_no_target_touches_is_held_in_the_noise_slot():
    """Like a score, it jumps on the very steps at which the ball is put back."""
    rng, states = np.random.default_rng(0), np.zeros((ROWS, 2))
    hit, served = rng.random((2, ROWS)) < [[0.2], [0.03]]
    for t in range(1, ROWS):
        ball = rng.normal() if hit[t] else 0.95 * states[t - 1, 0] * ~served[t] + rng.normal(0, 0.1)
        states[t] = ball, (states[t - 1, 1] + served[t]) % 5
    data = Sequences(states, hit[:, None], ["ball"])
    parent = jax.tree.map(lambda x: x[0], split_by_targets(Blocks.whole(1, 2), [[("ball",)]], data))
    found = jax.jit(allocate)(
        jax.random.key(0), states[:-1], states[1:], hit[1:, None] * 1.0, parent
    )
    assert found.slot.tolist() == [0, 1] and found.reserved.all()
