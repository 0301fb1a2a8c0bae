"""The recurrent state-space model, with one state for each entity.

The recurrent state filters the target's last steps. Messages from the other entities take the
place of the action, and the graph network decodes the change from both states. PlaNet (Hafner et
al., 2019) has Gaussian latents and free nats, and DreamerV2 (Hafner et al., 2021) categorical
latents and KL balancing. The weight is that of the divergence.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from hcrl.baselines.dynamics import network
from hcrl.baselines.dynamics.method import Code, Method, Row, View
from hcrl.baselines.dynamics.views import squash
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

_VARIABLES, _CLASSES, _TOWARDS_POSTERIOR = 4, 8, 0.8
_ONE_HOT = _VARIABLES * _CLASSES
# PlaNet's 3 free nats for 30 latents, in proportion.
_SIZE, _FREE_NATS = 8, 0.8


class Latent(NamedTuple):
    """A family of stochastic states of some `size`, each member given by `statistics` numbers.

    Attributes:
        typical: the state that stands for a member when nothing is drawn.
        divergence: the cost of a posterior against a prior.
    """

    size: int
    statistics: int
    sample: Callable[[Array, Array], Array]
    typical: Callable[[Array], Array]
    divergence: Callable[[Array, Array], Array]


def _method(latent: Latent) -> Method:
    init, encode = partial(_init, latent), partial(_encode, latent)
    change, loss = partial(_change, latent), partial(_loss, latent)
    return Method(init, encode, change, loss, weights=(0.3, 3.0), recalls=("past",))


def _init(latent: Latent, rng: Rng, row: Row, units: int) -> Params:
    values, memory = len(row.change), units // 2
    return network.init(rng, row, units, context=memory + latent.size) | {
        "cell": network.init_gru(rng, latent.size + values, memory),
        "action": init_dense(rng, units, memory),
        "prior": init_mlp(rng, (memory, memory, latent.statistics), 0.3),
        "posterior": init_mlp(rng, (memory + values, memory, latent.statistics), 0.3),
    }


def posterior(params: Params, state: Array, squashed: Array) -> Array:
    return mlp(params["posterior"], jnp.concatenate([state, squashed]))


def _encode(latent: Latent, params: Params, view: View) -> Code:
    def advance(state: Array, trace: Array) -> tuple[Array, None]:
        before, squashed = jnp.split(trace, 2)
        stochastic = latent.typical(posterior(params, state, squashed))
        return network.gru(params["cell"], state, jnp.concatenate([stochastic, before])), None

    start = jnp.zeros_like(params["action"]["bias"])
    return network.encode(params, view)._replace(memory=jax.lax.scan(advance, start, view.past)[0])


def deterministic(params: Params, code: Code, view: View, edges: Array) -> Array:
    return jnp.tanh(dense(params["action"], network.gather(code, view, edges))) + code.memory


def _change(latent: Latent, params: Params, code: Code, view: View, edges: Array) -> Array:
    state = deterministic(params, code, view, edges)
    imagined = latent.typical(mlp(params["prior"], state))
    return network.change(params, code, view, edges, jnp.concatenate([state, imagined]))


def _loss(latent: Latent, params: Params, row: Row, key: Array) -> Metrics:
    code = _encode(latent, params, row.view)
    state = deterministic(params, code, row.view, row.causes)
    inferred, prior = posterior(params, state, squash(row.change)), mlp(params["prior"], state)

    def decode(stochastic: Array) -> Array:
        context = jnp.concatenate([state, stochastic])
        return network.change(params, code, row.view, row.causes, context)

    return {
        "reconstruction": network.miss(decode(latent.sample(inferred, key)), row),
        "divergence": params["weight"] * latent.divergence(inferred, prior),
        **network.costs(params, code, row, decode(latent.typical(prior))),
    }


def _log_probabilities(logits: Array) -> Array:
    return jax.nn.log_softmax(logits.reshape(_VARIABLES, _CLASSES))


def _probabilities(logits: Array) -> Array:
    return jnp.exp(_log_probabilities(logits)).ravel()


def _sample_categorical(logits: Array, key: Array) -> Array:
    """One-hot, with the gradient of the probabilities passed straight through."""
    classes = jax.random.categorical(key, _log_probabilities(logits))
    drawn = jax.nn.one_hot(classes, _CLASSES).ravel()
    return drawn + _probabilities(logits) - stop_gradient(_probabilities(logits))


def _categorical_kl(posterior: Array, prior: Array) -> Array:
    weights = _probabilities(posterior)
    return weights @ (_log_probabilities(posterior) - _log_probabilities(prior)).ravel()


def _balanced_kl(posterior: Array, prior: Array) -> Array:
    """The prior moves towards the posterior faster than the posterior towards the prior."""
    of_prior = _categorical_kl(stop_gradient(posterior), prior)
    of_posterior = _categorical_kl(posterior, stop_gradient(prior))
    return _TOWARDS_POSTERIOR * of_prior + (1 - _TOWARDS_POSTERIOR) * of_posterior


CATEGORICAL = Latent(_ONE_HOT, _ONE_HOT, _sample_categorical, _probabilities, _balanced_kl)
DREAMER = _method(CATEGORICAL)


def _moments(statistics: Array) -> tuple[Array, Array]:
    return statistics[:_SIZE], network.log_scale(statistics[_SIZE:])


def _mean(statistics: Array) -> Array:
    return statistics[:_SIZE]


def _sample_gaussian(statistics: Array, key: Array) -> Array:
    mean, log_scale = _moments(statistics)
    return mean + jnp.exp(log_scale) * jax.random.normal(key, mean.shape)


def _kl_beyond_free_nats(posterior: Array, prior: Array) -> Array:
    return jax.nn.relu(network.gaussian_kl(*_moments(posterior), *_moments(prior)) - _FREE_NATS)


GAUSSIAN = Latent(_SIZE, 2 * _SIZE, _sample_gaussian, _mean, _kl_beyond_free_nats)
PLANET = _method(GAUSSIAN)
