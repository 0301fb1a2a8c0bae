import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, xlogy

from hcrl.hercules.kinds.classifier import Classifier, losses, target_rates

ONE_GROUP_OR_NONE = np.eye(4, 3, dtype="f4")


@pytest.fixture(scope="module")
def case():
    rng, model = np.random.default_rng(0), Classifier(8, 3)
    before, after = rng.standard_normal((2, 4, 5), "f4")
    net = model.init(jax.random.key(0), before, after, after)
    net = jax.tree.map(lambda p: p + 0.3 * rng.standard_normal(p.shape, "f4"), net)
    params = {"net": net, "rates": target_rates(ONE_GROUP_OR_NONE)}
    return (
        model,
        params,
        before,
        after,
        ONE_GROUP_OR_NONE,
        np.eye(4, dtype="f4")[rng.integers(4, size=(4, 5))],
    )


def test_rates_are_conditional_on_a_slots_own_target():
    off, on = target_rates(ONE_GROUP_OR_NONE)
    np.testing.assert_allclose(off[:3], (1 - np.eye(3)) / 3)
    np.testing.assert_allclose(on[:3], np.eye(3))
    np.testing.assert_allclose(off[3], 1 / 4)


def test_the_losses_match_their_definition_mask_by_mask(case):
    model, params, before, after, targets, members = case
    taught = judged = 0
    for slot, mask in enumerate([*np.moveaxis(members, -1, 0), np.ones_like(after)]):
        p = expit(model.apply(params["net"], before, after, mask))
        for j in range(3):
            label, weight = targets[:, j], 3
            taught -= (xlogy(label, p[:, j]) + xlogy(1 - label, 1 - p[:, j])).mean() / 3
            if slot not in (j, 4):
                label, weight = 1 / 4 if slot == 3 else (1 - targets[:, slot]) / 3, 1
            judged -= weight * (xlogy(label, p[:, j]) + xlogy(1 - label, 1 - p[:, j])).mean() / 3
    np.testing.assert_allclose(losses(*case), (taught, judged), rtol=1e-4)


def test_one_loss_trains_the_classifier_alone_and_the_other_everything_else(case):
    model, *inputs = case
    gradients = jax.jacrev(lambda *args: jnp.stack(losses(model, *args)), (0, 2, 4))(*inputs)
    moved = [
        sum(np.abs(x).reshape(2, -1).sum(1) for x in jax.tree.leaves(g)) > 0 for g in gradients
    ]
    np.testing.assert_array_equal(moved, [[True, False], [False, True], [False, True]])
