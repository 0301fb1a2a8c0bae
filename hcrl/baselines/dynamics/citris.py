"""CITRIS (Lippe et al., 2022): a flow, a prior given the targets, and a target classifier.

The flow unmixes the target's change. There are two interventions: another entity acts on it, or
an action does. Each latent is assigned to one or to neither, and its prior hears of that one alone.
The weight is that of the likelihood and the classifier.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcrl.baselines.dynamics import dags, network
from hcrl.baselines.dynamics.method import Code, Method, Row, View
from hcrl.baselines.dynamics.views import squash
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

_TARGETS, _UNITS, _ASSIGNMENT_RATE, _NOISE_BONUS = 2, 16, 5.0, 0.01


def init(rng: Rng, row: Row, units: int) -> Params:
    values = len(row.change)
    return network.init(rng, row, units) | {
        "flow": np.zeros((values, values), np.float32),
        "assignment": np.zeros((1 + _TARGETS, values), np.float32),
        "driven": init_dense(rng, units, values, 0.02),
        "scales": init_dense(rng, units, 2 * values, 0.02),
        "classifier": init_mlp(rng, (values, _UNITS, _TARGETS)),
    }


def flow(params: Params) -> tuple[Array, Array]:
    """A matrix of determinant 1, from its LU factors, and its inverse."""
    lower, upper = jnp.tril(params["flow"], -1), jnp.triu(params["flow"], 1)
    unit = jnp.eye(len(lower))
    return (unit - lower) @ (unit - upper), dags.propagation(upper) @ dags.propagation(lower)


def assignment(params: Params) -> Array:
    """The chance [block, latent] of belonging to no target, to the first, or to the second."""
    return jax.nn.softmax(_ASSIGNMENT_RATE * params["assignment"], 0)


def _prior(params: Params, code: Code, view: View, edges: Array) -> tuple[Array, Array]:
    """Each latent's mean and log-scale [block, latent], if it were in each block."""
    unmix, nobody = flow(params)[0], jnp.zeros_like(edges)
    own, heard = (network.gather(code, view, each) for each in (nobody, edges))
    alone, acted = (network.change(params, code, view, each) @ unmix for each in (nobody, edges))
    means = jnp.stack([alone, acted, alone + view.is_driven * dense(params["driven"], own)])
    calm, driven = jnp.split(dense(params["scales"], own), 2)
    scales = [calm, dense(params["scales"], heard)[: len(calm)], calm + view.is_driven * driven]
    return means, network.log_scale(jnp.stack(scales))


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    """The prior's mean over the assignment, as in training."""
    return (assignment(params) * _prior(params, code, view, edges)[0]).sum(0) @ flow(params)[1]


def _classifier_cost(params: Params, latent: Array, targets: Array) -> Array:
    """The classifier reads every target from every block. A block should show only its own."""
    frozen, blocks = jax.lax.stop_gradient, assignment(params) * squash(latent)
    learning = mlp(params["classifier"], frozen(blocks))
    judging = mlp(frozen(params["classifier"]), blocks)
    uninformed = frozen(jax.nn.sigmoid(mlp(params["classifier"], jnp.zeros_like(latent))))
    wanted = jnp.where(jnp.eye(1 + _TARGETS, _TARGETS, -1, bool), targets, uninformed)
    cost = optax.sigmoid_binary_cross_entropy
    return (cost(learning, jnp.broadcast_to(targets, wanted.shape)) + cost(judging, wanted)).mean()


def loss(params: Params, row: Row, key: Array) -> Metrics:
    code, chances = network.encode(params, row.view), assignment(params)
    (means, scales), (unmix, mix) = _prior(params, code, row.view, row.causes), flow(params)
    latent, targets = row.change @ unmix, 1.0 * jnp.stack([row.causes.any(), row.view.is_driven])
    laplace = jnp.abs(latent - means) * jnp.exp(-scales) + scales
    likelihood = (chances * laplace).sum() - _NOISE_BONUS * chances[0].sum()
    return {
        "likelihood": params["weight"] * likelihood,
        "classifier": params["weight"] * _classifier_cost(params, latent, targets),
        **network.costs(params, code, row, (chances * means).sum(0) @ mix),
    }


METHOD = Method(init, network.encode, change, loss, weights=(0.03, 0.3))
