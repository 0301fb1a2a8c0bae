"""Training any baseline in the one loop. Each trial has its own seed, learning rate and weight."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from ml_collections import ConfigDict

from hcrl.baselines.dynamics.method import Method, Row
from hcrl.dcnet.config import make_config
from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import pick
from hcrl.training.loop import HEALTHY, Metrics, Trainer, train
from hcrl.training.optimisers import adamw

_DUAL_STEPS, _GROWTH, _ENOUGH, _MOST_PENALTY = 20, 10.0, 0.25, 1e5


class Trial(NamedTuple):
    """One model to train.

    Attributes:
        seed, learning_rate: of its training.
        weight: that of the method's own term in the loss.
    """

    seed: int
    learning_rate: float
    weight: float


class Budget(NamedTuple):
    """By default, HCP-DCNet's on continuous data."""

    steps: int = 1500
    batch_size: int = 128
    units: int = 64


class Multipliers(NamedTuple):
    """Of the augmented Lagrangian. `violation` is the constraint's value at the last update."""

    alpha: Array | float = 0.0
    rho: Array | float = 1.0
    violation: Array | float = 1e9

    def ascend(self, violation: Array) -> "Multipliers":
        """One dual step. The penalty grows unless the violation has fallen to a quarter."""
        grown = jnp.minimum(_GROWTH * self.rho, _MOST_PENALTY)
        rho = jnp.where(violation > _ENOUGH * self.violation, grown, self.rho)
        return Multipliers(self.alpha + self.rho * violation, rho, violation)


class State(NamedTuple):
    """The parameters are one long vector, which compiles in far less time than a tree."""

    vector: Array
    opt_state: optax.OptState
    multipliers: Multipliers
    step: Array


def train_trials(
    method: Method, rows: Row, trials: Sequence[Trial], budget: Budget
) -> list[tuple[Params, bool]]:
    """Each trial's parameters, and whether it diverged."""
    unread = {name: None for name in ("past", "evidence") if name not in method.recalls}
    rows = rows._replace(view=rows.view._replace(**unread))
    example, seeds = pick(rows, 0), [trial.seed for trial in trials]
    first = [method.init(np.random.default_rng(seed), example, budget.units) for seed in seeds]
    marks = jax.tree.map_with_path(lambda p, x: np.full_like(x, p[-1].key == "kernel"), first[0])
    is_kernel, unravel = ravel_pytree(marks)
    numbers = np.array([(trial.learning_rate, trial.weight) for trial in trials], np.float32)
    result = train(
        partial(_trainer, method, budget.steps, unravel, np.asarray(is_kernel)),
        rows,
        seeds,
        steps=budget.steps,
        batch_size=budget.batch_size,
        given=(np.stack([ravel_pytree(each)[0] for each in first]), *numbers.T),
    )
    found = zip(result.state.vector, numbers[:, 1], result.diverged != HEALTHY, strict=True)
    return [(jax.device_get(unravel(v)) | {"weight": w}, bool(lost)) for v, w, lost in found]


def _trainer(
    method: Method,
    steps: int,
    unravel: Callable[[Array], Params],
    is_kernel: np.ndarray,
    given: tuple[Array, ...],
) -> Trainer:
    """HCP-DCNet's optimiser, with the trial's learning rate."""
    (first, learning_rate, weight), ours = given, make_config()
    config = ConfigDict(ours.to_dict() | {"learning_rate": learning_rate})
    tx = adamw(config, steps, decay=lambda _: ours.weight_decay * is_kernel)

    def loss(vector: Array, state: State, rows: Row, key: Array) -> tuple[Array, Array]:
        params = unravel(vector) | {"weight": weight}
        rows = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(jnp.float32), rows)
        keys = jax.random.split(key, len(rows.weight))
        value = jnp.mean(sum(jax.vmap(partial(method.loss, params))(rows, keys).values()))
        violation = method.constraint(params) if method.constraint else jnp.zeros(())
        alpha, rho, _ = state.multipliers
        return value + (alpha * violation + rho / 2 * violation**2), violation

    def step(state: State, rows: Row, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, violation), grads = gradient(state.vector, state, rows, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.vector)
        is_due = (state.step + 1) % max(steps // _DUAL_STEPS, 1) == 0
        raised = state.multipliers.ascend(violation)
        multipliers = jax.tree.map(partial(jnp.where, is_due), raised, state.multipliers)
        after = State(state.vector + updates, opt_state, multipliers, state.step + 1)
        return after, {"loss": value}

    return Trainer(lambda *_: State(first, tx.init(first), Multipliers(), jnp.int32(0)), step)
