"""Training any rival in the one loop. Each trial has its own seed, learning rate and weight."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from hcrl.baselines.dynamics import dags
from hcrl.baselines.dynamics.method import Array, Method, Row
from hcrl.dcnet.config import make_config
from hcrl.dcnet.layers import Params
from hcrl.training.loop import Metrics, Result, Trainer, train
from hcrl.training.optimisers import adamw

_DUAL_STEPS = 20


class Trial(NamedTuple):
    seed: int
    learning_rate: float
    weight: float


class Budget(NamedTuple):
    """By default, HCP-DCNet's on continuous data."""

    steps: int = 1500
    batch_size: int = 128
    units: int = 64


class State(NamedTuple):
    params: Params
    opt_state: optax.OptState
    multipliers: dags.Multipliers
    step: Array


def train_trials(method: Method, rows: Row, trials: Sequence[Trial], budget: Budget) -> Result:
    unread = {name: None for name in ("past", "evidence") if name not in method.recalls}
    rows = rows._replace(view=rows.view._replace(**unread))
    example = jax.tree.map(lambda leaf: leaf[0], rows)

    def start(trial: Trial) -> tuple[Params, np.float32]:
        params = method.init(np.random.default_rng(trial.seed), example, budget.units)
        return params | {"weight": np.float32(trial.weight)}, np.float32(trial.learning_rate)

    given = jax.tree.map(lambda *each: np.stack(each), *map(start, trials))
    build, seeds = partial(_trainer, method, budget.steps), [trial.seed for trial in trials]
    return train(build, rows, seeds, steps=budget.steps, batch_size=budget.batch_size, given=given)


def _trainer(method: Method, steps: int, given: tuple[Params, Array]) -> Trainer:
    (first, learning_rate), ours = given, make_config()
    tx = adamw(
        ConfigDict(ours.to_dict() | {"learning_rate": learning_rate}),
        steps,
        decay=lambda path: ours.weight_decay * (path[-1] == "kernel"),
    )

    def loss(params: Params, state: State, rows: Row, key: Array) -> tuple[Array, Metrics]:
        params = params | {"weight": first["weight"]}
        rows = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(jnp.float32), rows)
        terms = jax.vmap(partial(method.loss, params))(
            rows, jax.random.split(key, len(rows.weight))
        )
        metrics = jax.tree.map(jnp.mean, terms)
        if method.constraint:
            metrics["constraint"] = dags.penalty(state.multipliers, method.constraint(params))
        return jnp.asarray(sum(metrics.values())), metrics

    def step(state: State, rows: Row, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, metrics), grads = gradient(state.params, state, rows, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params, multipliers = optax.apply_updates(state.params, updates), state.multipliers
        if method.constraint:
            is_due = (state.step + 1) % max(steps // _DUAL_STEPS, 1) == 0
            raised = dags.ascend(multipliers, method.constraint(params))
            multipliers = jax.tree.map(partial(jnp.where, is_due), raised, multipliers)
        return State(params, opt_state, multipliers, state.step + 1), {"loss": value, **metrics}

    return Trainer(lambda *_: State(first, tx.init(first), dags.Multipliers(), jnp.int32(0)), step)
