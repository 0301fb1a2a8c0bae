import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hcrl.hercules.kind import Transitions
from hcrl.hercules.kinds import assignment
from hcrl.hercules.kinds.prior import made_prior
from hcrl.nets.flow import BlockFlow
from tests.plain_level import plain_flow, plain_made_prior


@pytest.mark.parametrize(
    ("latents", "units", "perfect"), [(5, 3, False), pytest.param(32, 16, True, id="paper")]
)
def test_the_likelihood_and_its_gradient_are_those_of_the_plain_version(latents, units, perfect):
    rng, key = np.random.default_rng(0), jax.random.key(0)
    blocks, pair = rng.integers(2, size=latents), rng.standard_normal((2, 6, 3, latents), "f4")
    together, targets = blocks[:, None] == blocks, np.float32(rng.random((6, 1)) < 0.5)
    prior = made_prior(units, perfect, 1.0, jnp.float32)
    shapes = jax.eval_shape(
        lambda: {
            "flow": BlockFlow.init(key, pair[0, 0], together, layers=2, units=units, gain=1.0),
            "prior": prior.init(key, latents, 2),
            "psi": assignment.init(np.ones((latents, 2), bool), np.zeros((latents, 2))),
        }
    )
    spread = 1 / np.sqrt(latents * units)
    params = jax.tree.map(lambda x: np.float32(rng.normal(0, spread, x.shape)), shapes)
    params["flow"]["linear"]["start"] += np.eye(latents, dtype="f4")

    def outcome(flow, nll):
        def loss(params):
            moved, log_det = flow(params["flow"], pair, together)
            batch = Transitions(*moved, targets, None)
            return nll(params["prior"], params["psi"], batch, key).sum() - log_det[1].mean()

        return jax.jit(jax.value_and_grad(loss))(params)

    fast = outcome(lambda p, x, mask: BlockFlow(p, mask).forward_and_log_det(x), prior.nll)
    plain = outcome(plain_flow, lambda *given: plain_made_prior(*given, perfect))
    assert np.abs(plain[1]["flow"]["affine"]["hidden"]).max() > 0.01
    chex.assert_trees_all_close(fast, plain, rtol=1e-4, atol=1e-5)
