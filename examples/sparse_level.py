"""A kind of level that needs no targets: it finds the directions whose changes are sparse.

Changes are sparse along the causal variables when interventions move one at a time.

    hcrl fit log.csv --out runs/sparse --kind examples/sparse_level.py --set level.sparsity=2
    hcrl diagnose runs/sparse log.csv --plugin examples/sparse_level.py
"""

import jax.numpy as jnp
from jax import Array

import hcrl
from hcrl import Parent, Transitions

Params = dict[str, Array]


def matrix(params: Params, parent: Parent) -> Array:
    """Only latents in one block of the level before may mix."""
    return params["matrix"] * parent.mask


def init(key: Array, steps: Transitions, parent: Parent) -> Params:
    """Start by giving each latent's changes unit size."""
    return {"matrix": jnp.diag(1 / (steps.after - steps.before).std((0, 1)))}


def forward(params: Params, latents: Array, parent: Parent) -> Array:
    return latents @ matrix(params, parent)


def inverse(params: Params, latents: Array, parent: Parent) -> Array:
    return latents @ jnp.linalg.inv(matrix(params, parent))


def loss(params: Params, steps: Transitions, key: Array, parent: Parent) -> tuple[Array, dict]:
    """The negative log-likelihood of the changes under a Laplace distribution."""
    size = jnp.abs(forward(params, steps.after - steps.before, parent)).sum(-1).mean()
    log_det = jnp.linalg.slogdet(matrix(params, parent))[1]
    return parent.settings.sparsity * size - log_det, {"size": size}


SPARSE = hcrl.LevelKind(
    name="sparse",
    init=init,
    loss=loss,
    forward=forward,
    inverse=inverse,
    blocks=lambda params, parent: jnp.arange(len(parent.mask)),
    settings={"sparsity": hcrl.Setting(1.0, "weight of the L1 penalty on changes", above=0)},
)
