import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hcrl.nets import made
from tests.plain_level import plain_made


def in_rows(params, x, together):
    out = made.made(params, made.as_columns(x), together)
    return jnp.moveaxis(out, -1, 0).reshape(*x.shape, -1)


def test_an_output_depends_on_exactly_the_earlier_inputs_of_its_block():
    blocks = np.array([0, 1, 0, 1, 0])
    together = blocks[:, None] == blocks
    params = made.init_made(jax.random.key(0), together, units=4, outputs=2, gain=1.0)
    jacobian = jax.jacfwd(lambda x: in_rows(params, x, together))(jnp.ones(5))
    np.testing.assert_array_equal(jacobian.any(1).T, np.triu(together, 1))


@pytest.mark.parametrize(("latents", "units"), [(5, 3), (32, 16), (27, 16)])
def test_values_and_gradients_match_the_plain_version(latents, units):
    rng = np.random.default_rng(0)
    blocks = rng.integers(2, size=latents)
    together, x = blocks[:, None] == blocks, rng.standard_normal((3, 7, latents), "f4")
    params = made.init_made(jax.random.key(0), together, units, outputs=2, gain=1.0)
    params = jax.tree.map(lambda p: p + 0.02 * rng.standard_normal(p.shape, "f4"), params)

    def outcome(function):
        loss = lambda params, x: jnp.sin(function(params, x, together)).sum()  # noqa: E731
        return jax.jit(jax.value_and_grad(loss, (0, 1)))(params, x)

    chex.assert_trees_all_close(outcome(in_rows), outcome(plain_made), atol=1e-3, rtol=1e-4)
