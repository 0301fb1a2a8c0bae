"""CoPhyNet (Baradel et al., 2020): confounders from the factual episode, then a rollout with them.

A recurrent network reads each entity's most eventful steps, with its neighbour's, into a vector of
confounders. A learnt stability holds an entity still. The weight is that of the stability's loss.
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hcrl.baselines.dynamics import network
from hcrl.baselines.dynamics.method import Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

_UNITS, _CONFOUNDERS, _STILL = 16, 4, 0.01


def init(rng: Rng, row: Row, units: int) -> Params:
    return network.init(rng, row, units, extra=2 * _CONFOUNDERS) | {
        "clue": init_dense(rng, row.view.evidence.shape[-1], _UNITS, 1.4),
        "cell": network.init_gru(rng, _UNITS, _UNITS),
        "confounders": init_dense(rng, _UNITS, _CONFOUNDERS),
        "stability": init_mlp(rng, (units, _UNITS, 1)),
    }


def confounders(params: Params, evidence: Array) -> Array:
    """[entity, confounder]. The most eventful clue is read last."""
    clues = jax.nn.silu(dense(params["clue"], evidence)).swapaxes(0, 1)

    def read(state: Array, clue: Array) -> tuple[Array, None]:
        return network.gru(params["cell"], state, clue), None

    state, _ = jax.lax.scan(read, jnp.zeros_like(clues[0]), clues, reverse=True)
    return dense(params["confounders"], state)


def encode(params: Params, view: View) -> Code:
    theirs = confounders(params, view.evidence)
    ours = jnp.broadcast_to((1.0 * view.is_own) @ theirs, theirs.shape)
    return network.encode(params, view._replace(pairs=jnp.hstack([view.pairs, ours, theirs])))


def _stability(params: Params, code: Code, view: View, edges: Array) -> Array:
    return mlp(params["stability"], network.gather(code, view, edges))[0]


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    moves = jax.nn.sigmoid(-_stability(params, code, view, edges))
    return moves * network.change(params, code, view, edges)


def loss(params: Params, row: Row, key: Array) -> Metrics:
    code, is_still = encode(params, row.view), (jnp.abs(row.change) < _STILL).all()
    stability = _stability(params, code, row.view, row.causes)
    wrong = optax.sigmoid_binary_cross_entropy(stability, 1.0 * is_still)
    return {
        "stability": params["weight"] * wrong,
        **network.costs(params, code, row, change(params, code, row.view, row.causes)),
    }


METHOD = Method(init, encode, change, loss, weights=(0.1, 1.0), recalls=("evidence",))
