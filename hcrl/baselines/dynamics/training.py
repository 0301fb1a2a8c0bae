"""Training any rival in the one loop. Each trial has its own seed, learning rate and weight."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from hcrl.baselines.dynamics import dags
from hcrl.baselines.dynamics.method import Array, Method, Row
from hcrl.dcnet.config import make_config
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import Leaf
from hcrl.training.loop import HEALTHY, Metrics, Trainer, train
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
    """The parameters are one long vector, which compiles in far less time than a tree."""

    vector: Array
    opt_state: optax.OptState
    multipliers: dags.Multipliers
    step: Array


def train_trials(
    method: Method, rows: Row, trials: Sequence[Trial], budget: Budget
) -> list[tuple[Params, bool]]:
    """Each trial's parameters, and whether it diverged."""
    unread = {name: None for name in ("past", "evidence") if name not in method.recalls}
    rows = rows._replace(view=rows.view._replace(**unread))
    example, seeds = jax.tree.map(lambda leaf: leaf[0], rows), [trial.seed for trial in trials]
    first = [method.init(np.random.default_rng(seed), example, budget.units) for seed in seeds]
    numbers = np.array([trial[1:] for trial in trials], np.float32)
    result = train(
        partial(_trainer, method, budget.steps, first[0]),
        rows,
        seeds,
        steps=budget.steps,
        batch_size=budget.batch_size,
        given=(np.stack([_packed(each) for each in first]), *numbers.T),
    )
    found = zip(result.state.vector, numbers[:, 1], result.diverged != HEALTHY, strict=True)
    return [(_unpacked(first[0], v) | {"weight": w}, bool(lost)) for v, w, lost in found]


def _packed(params: Params) -> np.ndarray:
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])


def _unpacked(like: Params, vector: Leaf) -> Params:
    leaves, structure = jax.tree.flatten(like)
    split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split
    parts = split(vector, np.cumsum([leaf.size for leaf in leaves[:-1]]))
    shaped = (part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True))
    return jax.tree.unflatten(structure, shaped)


def _trainer(method: Method, steps: int, like: Params, given: tuple[Array, ...]) -> Trainer:
    """HCP-DCNet's optimiser, with the trial's learning rate."""
    (first, learning_rate, weight), ours = given, make_config()
    is_kernel = jax.tree.map_with_path(lambda p, x: np.full_like(x, p[-1].key == "kernel"), like)
    decay: Any = ours.weight_decay * _packed(is_kernel)
    config = ConfigDict(ours.to_dict() | {"learning_rate": learning_rate})
    tx = adamw(config, steps, decay=lambda _: decay)

    def loss(vector: Array, state: State, rows: Row, key: Array) -> tuple[Array, Array]:
        params = _unpacked(like, vector) | {"weight": weight}
        rows = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(jnp.float32), rows)
        keys = jax.random.split(key, len(rows.weight))
        value = jnp.mean(sum(jax.vmap(partial(method.loss, params))(rows, keys).values()))
        violation = method.constraint(params) if method.constraint else jnp.zeros(())
        return value + dags.penalty(state.multipliers, violation), violation

    def step(state: State, rows: Row, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, violation), grads = gradient(state.vector, state, rows, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.vector)
        is_due = (state.step + 1) % max(steps // _DUAL_STEPS, 1) == 0
        raised = dags.ascend(state.multipliers, violation)
        multipliers = jax.tree.map(partial(jnp.where, is_due), raised, state.multipliers)
        after = State(state.vector + updates, opt_state, multipliers, state.step + 1)
        return after, {"loss": value}

    return Trainer(lambda *_: State(first, tx.init(first), dags.Multipliers(), jnp.int32(0)), step)
