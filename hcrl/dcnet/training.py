"""Stochastic EM for continuous values, and the exact marginal likelihood for counts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model, init_params
from hcrl.dcnet.proposals import Proposals, propose
from hcrl.dcnet.routing.firing import Observed, costs, count_cost, group_logits, infer
from hcrl.dcnet.routing.wiring import total_effect, with_scores
from hcrl.dcnet.sampling import Rows
from hcrl.dcnet.scenes.encoding import pick
from hcrl.dcnet.stepping import LAST_PRICE, logits_given, observe
from hcrl.training.loop import Metrics, Result, Trainer, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw

_FIRST_PRICE = 1.0
# Until these shares of training, counts are explained apart, and a target's own laws come first.
_APART, _OWN_FIRST = 0.3, 0.5
_HEARD, _EDGE_PRICE = 0.5, 0.02
_RATES = {"slopes": 3.0, "constants": 0.5}


class State(NamedTuple):
    params: Params
    opt_state: optax.OptState
    step: Array


def fit_row(model: Model, params: Params, row: Rows, progress: Array, key: Array) -> Metrics:
    """A row's costs. Where all is counts, no nodes need to be chosen."""
    schema, target = model.schema, jnp.asarray(row.target)
    proposals = propose(model, params, row.scene, target)
    observed = observe(model, pick(row.scene, target), jnp.asarray(row.later))
    causes = None if row.causes is None else jnp.asarray(row.causes)
    found = {}
    if schema.counts:
        found["counts"] = row.weight * _counts(model, proposals, observed, causes, progress, key)
    if schema.count.start:
        # As `progress` goes from 0 to 1, the choice of nodes turns from a draw into the best one.
        temperature = jnp.maximum(1 - 2 * progress, 0)
        logits = proposals.logits + temperature * jax.random.logistic(key, proposals.logits.shape)
        logits = logits_given(proposals, logits, causes)
        price = LAST_PRICE + temperature * (_FIRST_PRICE - LAST_PRICE)
        nodes = infer(model, proposals, logits, observed, price, causes, explores=temperature > 0)
        # Nodes are chosen by the sum of their effects, so that must fit as well as the graph does.
        totals = jnp.stack([total_effect(model, params, nodes, proposals), nodes.effect.sum(0)])
        effects, firing = costs(model, proposals, nodes, observed, totals)
        found |= {"effects": effects, "firing": model.config.firing_weight * row.weight * firing}
    return found


def _counts(
    model: Model,
    proposals: Proposals,
    observed: Observed,
    causes: Array | None,
    progress: Array,
    key: Array,
) -> Array:
    """Without true causes, a target's own laws and a random half of the others first learn apart.

    So none hides a cause from another. Then they predict together, and an edge has a price, which
    no mere bystander is worth.
    """
    own = proposals.is_own
    # The negative log-chance that a source does not act.
    acting = jax.nn.softplus(group_logits(model, proposals.logits)).sum(1) * ~own
    if causes is not None:
        edges = jnp.where(causes, -jnp.log(1e-20 - jnp.expm1(-acting)), acting)
        return count_cost(model, proposals, observed, (own | causes)[None])[0] + edges.sum()
    some = ~own & jax.random.bernoulli(key, _HEARD, own.shape)
    sources = jnp.stack([own, jnp.where(progress < _APART, some, True)])
    alone, rest = count_cost(model, proposals, observed, sources)
    price = _EDGE_PRICE * (progress >= _APART)
    return alone * (progress < _OWN_FIRST) + rest + price * acting.sum()


def batch_loss(
    model: Model, params: Params, rows: Rows, progress: Array, key: Array
) -> tuple[Array, Metrics]:
    each = partial(fit_row, model, with_scores(model, params))
    keys = jax.random.split(key, len(rows.weight))
    metrics = jax.tree.map(jnp.mean, jax.vmap(each, (0, None, 0))(rows, progress, keys))
    return jnp.asarray(sum(metrics.values())), metrics


def make_trainer(model: Model, first: Params) -> Trainer:
    config = model.config
    tx = adamw(
        config,
        config.steps,
        rate=lambda path: _RATES.get(path[0], 1.0),
        decay=lambda path: config.weight_decay * (path[-1] == "kernel"),
    )

    def step(state: State, rows: Rows, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(partial(batch_loss, model), has_aux=True)
        (value, metrics), grads = gradient(state.params, rows, state.step / config.steps, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(params, opt_state, state.step + 1), {"loss": value, **metrics}

    return Trainer(lambda *_: State(first, tx.init(first), jnp.int32(0)), step)


def train_seeds(model: Model, rows: Rows, seeds: Sequence[int], monitor: Monitor) -> Result:
    first = jax.tree.map(lambda *each: np.stack(each), *(init_params(model, s) for s in seeds))
    options = {"steps": model.config.steps, "batch_size": model.config.batch_size, "given": first}
    return train(partial(make_trainer, model), rows, seeds, monitor=monitor, **options)
