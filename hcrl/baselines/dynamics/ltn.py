"""A logic tensor network (Badreddine et al., 2022): learnt predicates that satisfy fuzzy axioms.

For a source s, a target t and a rule r, the predicates are Fires(r, s, t) and Restless(t) before
the step, and Acted(s, t) after it. Acts(s, t) is ∃r Fires(r, s, t). The logic is that of products,
and truths are kept as logarithms. The weight is that of the axioms that use no label.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid

from hcrl.baselines.dynamics import network
from hcrl.baselines.dynamics.method import Code, Method, Row, View
from hcrl.dcnet.layers import Params, Rng, dense, init_dense
from hcrl.training.trainer import Metrics

_RULES, _STILL, _SLACK = 3, 0.03, 1e-6


def negation(truth: Array) -> Array:
    return jnp.log(_SLACK - jnp.expm1(jnp.minimum(truth, 0)))


def exists(truths: Array) -> Array:
    """The probabilistic sum over the last axis."""
    return negation(negation(truths).sum(-1))


def implies(premise: Array, conclusion: Array) -> Array:
    """Reichenbach's 1 - a + ab."""
    return negation(premise + negation(conclusion))


def init(rng: Rng, row: Row, units: int) -> Params:
    return network.init(rng, row, units, rules=_RULES) | {
        "restless": init_dense(rng, units, 1, 0.3),
        "own_rules": init_dense(rng, units, _RULES, 0.3),
    }


def encode(params: Params, view: View) -> Code:
    """The `memory` is the logits [source, rule] of Fires. A target's own rules have no edge."""
    pairs = network.relate(params, view.pairs)
    rules = network.rule_logits(params, pairs, view)
    never = log_sigmoid(-rules).sum(-1)
    logits = jnp.logaddexp(negation(never), log_sigmoid(rules).max(-1) - 10) - never
    own = dense(params["own_rules"], pairs)
    return Code(pairs, logits, jnp.where(view.is_own[:, None], own, rules))


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    """Each rule's effect, by how true it is that this rule is the one that fires."""
    shares = jax.nn.softmax(code.memory)
    return (shares[..., None] * network.effects(params, code, view, edges)).sum((0, 1))


def restless(params: Params, code: Code, view: View) -> Array:
    """The log-truth that the target changes by itself. No label says so."""
    return log_sigmoid(dense(params["restless"], (1.0 * view.is_own) @ code.pairs)[0])


def loss(params: Params, row: Row, key: Array) -> Metrics:
    """∀ is a product, so an axiom's cost is the sum of its instances' negative log-truths."""
    code, view = encode(params, row.view), row.view
    after = network.explain(params, code, view, row.seen)
    acts, acted = log_sigmoid(code.logits), log_sigmoid(after)
    changed = log_sigmoid(4 * jnp.log(jnp.abs(row.change).max() / _STILL + _SLACK))
    alone, is_cause = restless(params, code, view), jnp.where(row.causes, 1.0, -1.0)
    labelled = log_sigmoid(is_cause * code.logits) + log_sigmoid(is_cause * after)
    unlabelled = [
        implies(changed, exists(jnp.append(acted, alone))),  # Changed → ∃s Acted ∨ Restless
        implies(alone, exists(jnp.append(acted, changed))),  # Restless → Changed ∨ ∃s Acted
        implies(acted, acts) @ view.is_other,  # ∀s Acted → Acts
    ]
    return {
        "edges": -network.EDGE_WEIGHT * row.weight * (labelled @ view.is_other),
        "axioms": -params["weight"] * jnp.stack(unlabelled).sum(),
        # Equal(f(t), change), grounded as exp(-distance).
        "change": network.miss(change(params, code, view, row.causes), row),
    }


METHOD = Method(init, encode, change, loss, weights=(0.03, 0.3))
