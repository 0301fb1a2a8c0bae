"""Pattern mining: a VAE embeds the unexplained transitions, and a mixture groups them."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp
from hcrl.training.devices import exact_jit

Array = jax.Array
FEWEST = 10
_ROWS, _UNITS, _LATENTS, _STEPS, _MOST_PATTERNS = 256, 32, 4, 300, 5


def _posterior(params: Params, features: Array) -> list[Array]:
    return jnp.split(mlp(params["encoder"], features), 2, axis=-1)


def _negative_elbo(params: Params, features: Array, key: Array) -> Array:
    mean, log_variance = _posterior(params, features)
    drawn = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    divergence = (mean**2 + jnp.exp(log_variance) - log_variance - 1).sum()
    return (((mlp(params["decoder"], drawn) - features) ** 2).sum() + divergence) / len(mean) / 2


@exact_jit
def _embedded(params: Params, features: Array, key: Array) -> Array:
    tx = optax.flatten(optax.adam(1e-2))

    def step(carry: tuple, key: Array) -> tuple[tuple, None]:
        updates, moments = tx.update(jax.grad(_negative_elbo)(carry[0], features, key), carry[1])
        return (optax.apply_updates(carry[0], updates), moments), None

    (params, _), _ = jax.lax.scan(step, (params, tx.init(params)), jax.random.split(key, _STEPS))
    return _posterior(params, features)[0]


def find_patterns(features: np.ndarray, rng: Rng) -> list[np.ndarray]:
    """Recurring groups among 256 rows of `features` at most, each as the indices of its rows."""
    from sklearn.mixture import GaussianMixture  # slow to import

    if len(features) < FEWEST:
        return []
    chosen, width = rng.permutation(len(features))[:_ROWS], features.shape[1]
    scaled = (features - features.mean(0)) / np.maximum(features.std(0), 0.3)
    params = {
        "encoder": init_mlp(rng, (width, _UNITS, 2 * _LATENTS), 0.1),
        "decoder": init_mlp(rng, (_LATENTS, _UNITS, width), 0.3),
    }
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    latents = _embedded(params, scaled[np.resize(chosen, _ROWS)].astype(np.float32), key)
    latents = np.asarray(latents, float)[: len(chosen)]
    counts = range(1, min(_MOST_PATTERNS, len(chosen) // FEWEST) + 1)
    with warnings.catch_warnings(action="ignore"):  # Equal rows may leave a component unused.
        fits = [GaussianMixture(n, reg_covar=0.05, random_state=0).fit(latents) for n in counts]
    labels = min(fits, key=lambda fit: fit.bic(latents)).predict(latents)
    return [own for label in np.unique(labels) if len(own := chosen[labels == label]) >= FEWEST]
