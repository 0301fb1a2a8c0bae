"""`vmap_last` and `where_needed`, against `jax.vmap` over every place."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hcrl.core.lanes import vmap_last
from hcrl.core.sparse import Blocks, where_needed
from hcrl.training.devices import cpu_options

RNG = np.random.default_rng(0)
X = RNG.standard_normal((5, 6, 26), "f4")
INDEX = RNG.integers(-2, 9, (5, 4))  # Some count from the end, and some lie past it.
W = RNG.standard_normal((26, 13), "f4")


def summed(x, _):
    def step(total, row):
        return total + row * x[0], total.max()

    return jax.lax.scan(step, jnp.zeros(26), x, reverse=True)


CASES = {
    "elementwise": lambda x, i: jnp.where(x > x[0, 0], jnp.clip(x, -1, i[0]), 2.0) ** i[1],
    "joins": lambda x, i: (jnp.hstack([x[0], W[0]]), jnp.stack([x[1], W[:, 0]], 1), [*x]),
    "cuts": lambda x, i: (x[1::2, 3:20:4], x[::-1], jnp.split(x, [5], 1), x[None].squeeze(0)),
    "shapes": lambda x, i: (x.T.reshape(13, 12), x.ravel("F"), jnp.pad(x, ((1, 0), (0, 2)))),
    "sums": lambda x, i: (x.sum(), x.max(1), x[:, :13].min(1), x[:0].sum(0), x.prod(0)),
    "logic": lambda x, i: ((x > 2).any(1), (x > -2).all(), (x > 0).sum(1), x.cumsum(0)),
    "argmax": lambda x, i: (
        x.argmax(0),
        x.round().argmax(1),
        jnp.log(x).argmax(1),
        (x > 0).argmax(),
    ),
    "fixed lookups": lambda x, i: (x[np.array([3, 0, 3])], x[:, np.array([[1], [5]])]),
    "lookups": lambda x, i: (x[i], x[:, i], x[i, i], x[i[0]], jnp.asarray(W)[i], (x > 0)[i]),
    "filled lookups": lambda x, i: jnp.take(x, i, 0, fill_value=7.0),
    "lookups beside infinities": lambda x, i: (1 / x.round())[i],
    "nested": lambda x, i: jax.vmap(lambda row, j: row[j] + row[i])(x[:4], i),
    "updates": lambda x, i: (x.at[i].add(1.0), x.at[2].set(0), jax.lax.top_k(x, 2)),
    "products": lambda x, i: (x @ W, W.T @ x.T, x @ x.T, W[:6].T @ x, x[0] @ W[:, 0]),
    "products of flags": lambda x, i: (x > 1) @ (x > 1).T,
    "sums of nothing": lambda x, i: x[:0].sum(1),
    "paired products": lambda x, i: jnp.einsum("abc,bcd->dab", x.reshape(3, 4, 13), W[:4, :, None]),
    "custom rules": lambda x, i: (jax.nn.softplus(x), jax.nn.relu(x), jax.nn.softmax(x, 0)),
    "loops": summed,
    "branches": lambda x, i: jax.lax.cond(i[0] > 2, jnp.sin, jnp.cos, x),
    "constants": lambda x, i: (jnp.arange(3), 1.0),
}


@pytest.mark.parametrize("function", CASES.values(), ids=CASES)
def test_the_batch_last_gives_what_the_batch_first_does(function):
    ours = jax.jit(vmap_last(function), compiler_options=cpu_options("once", keeps_barriers=True))
    found, expected = ours(X, INDEX), jax.jit(jax.vmap(function))(X, INDEX)
    chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
    chex.assert_trees_all_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("blocks", [Blocks(4, True), Blocks(7, False)])
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_needed_places_get_their_results_and_the_others_zeros(blocks, share):
    def of_pair(weights, first, second):
        return {"product": (first * second) @ weights, "is_larger": first[0] > second[0]}

    def of_scene(weights, flags, own):
        return where_needed(of_pair, blocks, weights, flags, own[:, None], X[:1, :3])

    flags = np.random.default_rng(1).random((5, 6, 3)) < share
    found = jax.jit(jax.vmap(of_scene, (None, 0, 0)))(W, flags, X)
    product = (X[:, :, None] * X[0, :3]) @ W * flags[..., None]
    np.testing.assert_allclose(found["product"], product, atol=1e-4)
    np.testing.assert_array_equal(found["is_larger"], (X[..., :1] > X[0, :3, 0]) & flags)


def test_the_work_is_that_of_the_needed_places_in_the_whole_batch():
    seen = []

    def noted(_, x):
        jax.debug.callback(seen.append, x)
        return x

    values = np.arange(60.0).reshape(10, 6)
    jax.block_until_ready(
        jax.vmap(lambda x: where_needed(noted, Blocks(3, False), None, x % 10 == 0, x))(values)
    )
    assert sorted(map(float, seen)) == [0, 10, 20, 30, 40, 50]
