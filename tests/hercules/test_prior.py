import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from hcrl.hercules.kind import Transitions
from hcrl.hercules.kinds import assignment
from hcrl.hercules.kinds.prior import PRIORS, gaussian_nll
from hcrl.nets import made

KEY = jax.random.key(0)


def prior_nll(name, slot_of_latent, perfect=False):
    """The NLL of each latent for one transition, with random weights and a fixed assignment."""
    prior, rng = PRIORS[name](4, perfect, 1.0, jnp.float32), np.random.default_rng(0)
    params = prior.init(KEY, len(slot_of_latent), 3)
    params = jax.tree.map(lambda p: 0.5 * p + 0.2 * rng.standard_normal(p.shape, "f4"), params)
    slots = np.eye(3, dtype=bool)[slot_of_latent]
    psi = assignment.init(slots, jnp.zeros(slots.shape))

    def nll(before, after, targets):
        return prior.nll(
            params,
            psi,
            Transitions(before[None, None], after[None, None], targets[None], None),
            KEY,
        )

    return nll


def test_the_closed_form_equals_the_average_over_all_pairs_of_draws():
    mean, log_scale, after = np.random.default_rng(0).normal(size=(3, 5, 8, 2))
    pairs = -norm.logpdf(after[:, None], mean[:, :, None], np.exp(log_scale)[:, :, None])
    np.testing.assert_allclose(gaussian_nll(mean, log_scale, after), pairs.mean((1, 2)), rtol=1e-4)


@pytest.mark.parametrize("name", PRIORS)
def test_a_prior_is_a_density(name):
    nll, axis = prior_nll(name, [0, 0]), np.linspace(-12, 12, 241, dtype="f4")
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    values = jax.vmap(lambda after: nll(jnp.ones(2), after, jnp.array([1.0, 0.0])).sum())(grid)
    assert np.exp(-values).sum() * 0.1**2 == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", PRIORS)
def test_a_latent_sees_its_own_target_and_the_earlier_latents_of_its_slot(name):
    slot = np.array([0, 1, 2, 0, 1])
    before, after, targets = jax.jacfwd(prior_nll(name, slot), (0, 1, 2))(
        jnp.ones(5), jnp.ones(5), jnp.zeros(2)
    )
    assert before.all()
    np.testing.assert_array_equal(after != 0, np.tril(slot[:, None] == slot))
    np.testing.assert_array_equal(targets != 0, slot[:, None] == np.arange(2))


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("perfect", [False, True])
def test_only_a_perfect_intervention_cuts_a_latent_off_from_the_past(name, perfect):
    past = jax.jacfwd(prior_nll(name, [0, 1, 2], perfect))(
        jnp.ones(3), jnp.ones(3), jnp.array([1.0, 0.0])
    )
    assert past.any(1).tolist() == [not perfect, True, True]


def test_slots_taken_one_by_one_give_the_values_of_all_at_once(monkeypatch):
    arguments = jnp.linspace(-1, 1, 4), jnp.ones(4), jnp.array([1.0, 0.0])
    plain = prior_nll("made", [0, 1, 2, 0], perfect=True)(*arguments)
    monkeypatch.setattr(made, "LARGE", 1)
    np.testing.assert_allclose(
        prior_nll("made", [0, 1, 2, 0], perfect=True)(*arguments), plain, rtol=1e-5
    )


def test_gumbel_draws_are_one_hot_follow_the_softmax_and_respect_the_allowed_slots():
    psi = assignment.init(np.array([[True, True, False]]), jnp.log(jnp.array([[1.0, 3.0, 50.0]])))
    draws = assignment.sample(psi, KEY, (20_000,), 1.0)
    assert set(np.unique(draws)) == {0, 1}
    np.testing.assert_allclose(draws.mean(0), [[0.25, 0.75, 0]], atol=0.01)
    gradient = jax.grad(lambda psi: assignment.sample(psi, KEY, (), 1.0)[0, 0])(psi)
    assert np.sign(gradient["logits"]).tolist() == [[1, -1, 0]]
    assert not gradient["barrier"].any()
