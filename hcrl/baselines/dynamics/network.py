"""The graph network that every baseline is built around, and its two supervised heads for edges.

By itself it is the interaction network (Battaglia et al., 2016).
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.nn import silu

from hcrl.baselines.dynamics.method import Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng, dense, init_dense, init_mlp, mlp
from hcrl.training.trainer import Metrics

EDGE_WEIGHT, _COUNT_WEIGHT = 3.0, 10.0
_NEVER, _LOGIT_SCALE, _FINE, _COARSE = -30.0, 3.0, 0.01, 0.1


def init(
    rng: Rng, row: Row, units: int, *, extra: int = 0, context: int = 0, rules: int = 1
) -> Params:
    """With `extra` more readings of a pair, a `context` for its effect, and `rules` of each."""
    (terms, values), half = row.view.basis.shape[1:], units // 2
    params = {
        "relation": init_mlp(rng, (row.view.pairs.shape[1] + extra, units, units), 1.4),
        "next_edges": init_mlp(rng, (units, half, rules), 0.3),
        "pair": init_dense(rng, units, units),
        "others": init_dense(rng, units, units, 0.5),
        "gains": init_dense(rng, units, rules * terms * values, 0.02),
        "outcome": init_dense(rng, units + row.seen.shape[1], half, 1.4),
        "baselines": init_dense(rng, half, half, 0.5),
        "edge": init_mlp(rng, (half, half, 1), 0.3),
    }
    return params | ({"context": init_dense(rng, context, units, 0.5)} if context else {})


def relate(params: Params, readings: Array) -> Array:
    return silu(mlp(params["relation"], readings))


def rule_logits(params: Params, pairs: Array, view: View) -> Array:
    """[source, rule]."""
    return jnp.where(
        view.is_other[:, None], _LOGIT_SCALE * mlp(params["next_edges"], pairs), _NEVER
    )


def encode(params: Params, view: View) -> Code:
    pairs = relate(params, view.pairs)
    return Code(pairs, rule_logits(params, pairs, view)[:, 0])


def gather(code: Code, view: View, edges: Array) -> Array:
    """The sum of the messages that reach the target: its own, and one along each edge."""
    return (view.is_own + 1.0 * edges * view.is_other) @ code.pairs


def effects(
    params: Params, code: Code, view: View, edges: Array, context: Array | None = None
) -> Array:
    """[source, rule, value]; what each source does to the target, and 0 where it has no edge."""
    shared = dense(params["others"], gather(code, view, edges))
    if context is not None:
        shared += dense(params["context"], context)
    gains = dense(params["gains"], silu(dense(params["pair"], code.pairs) + shared))
    gains = gains.reshape(len(gains), -1, *view.basis.shape[1:])
    passes = view.is_own + 1.0 * edges * view.is_other
    return (gains * (passes[:, None, None] * view.basis)[:, None]).sum(2)


def change(
    params: Params, code: Code, view: View, edges: Array, context: Array | None = None
) -> Array:
    return effects(params, code, view, edges, context).sum((0, 1))


def explain(params: Params, code: Code, view: View, seen: Array) -> Array:
    """The logits [source] of each edge, once the outcome is seen. Sources compete for it."""
    hidden = silu(dense(params["outcome"], jnp.concatenate([code.pairs, seen], -1)))
    hidden += dense(params["baselines"], (1.0 * view.is_other) @ hidden / len(hidden))
    logits = jax.lax.stop_gradient(code.logits) + _LOGIT_SCALE * mlp(params["edge"], hidden)[:, 0]
    return jnp.where(view.is_other, logits, _NEVER)


def costs(params: Params, code: Code, row: Row, guess: Array) -> Metrics:
    """That of a `guess` at the change, and the edges' before the outcome is seen and after."""
    found, weight = {"change": miss(guess, row)}, EDGE_WEIGHT * row.weight * row.view.is_other
    logits = {"forecast": code.logits, "edges": explain(params, code, row.view, row.seen)}
    for name, each in logits.items():
        found[name] = weight @ optax.sigmoid_binary_cross_entropy(each, 1.0 * row.causes)
    return found


def miss(guess: Array, row: Row) -> Array:
    """The cost of a guess at the change.

    It has heavy tails, since a change is either next to nothing or a hard knock. Counts are
    rounded, so there only large errors matter, and none past the limit at which one stopped.
    """
    error = guess - row.change
    error = jnp.where(error * row.stopped > 0, 0, error)
    size = jnp.sqrt(error**2 + _FINE**2) - _FINE
    whole = _COUNT_WEIGHT * optax.huber_loss(error)
    return jnp.where(row.is_count, whole, jnp.log1p(size / _COARSE) + size).sum()


def gaussian_kl(mean: Array, log_scale: Array, prior_mean: Array, prior_log_scale: Array) -> Array:
    ratio = log_scale - prior_log_scale
    apart = (mean - prior_mean) * jnp.exp(-prior_log_scale)
    return ((jnp.exp(2 * ratio) + apart**2 - 1) / 2 - ratio).sum()


def log_scale(raw: Array) -> Array:
    """The log of a deviation, between about 0.02 and 7."""
    return 3 * jnp.tanh(raw / 3) - 1


def init_gru(rng: Rng, inputs: int, units: int) -> Params:
    return {
        "input": init_dense(rng, inputs, 3 * units),
        "state": init_dense(rng, units, 3 * units),
    }


def gru(params: Params, state: Array, inputs: Array) -> Array:
    given = jnp.split(dense(params["input"], inputs), 3, -1)
    kept = jnp.split(dense(params["state"], state), 3, -1)
    reset, update = (jax.nn.sigmoid(given[i] + kept[i]) for i in range(2))
    return state + update * (jnp.tanh(given[2] + reset * kept[2]) - state)


def _gated_change(params: Params, code: Code, view: View, edges: Array) -> Array:
    """The weight is how far edges gate the messages. At 0 all pairs are heard, as in the paper."""
    return change(params, code, view, 1 - params["weight"] * ~edges)


def _loss(params: Params, row: Row, key: Array) -> Metrics:
    code = encode(params, row.view)
    return costs(params, code, row, _gated_change(params, code, row.view, row.causes))


INTERACTION_NETWORK = Method(init, encode, _gated_change, _loss, weights=(0.0, 1.0))
