"""A mechanism, and the one scan that makes counterfactuals of it: abduction, action, prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

PyTree = Any


class Mechanism(NamedTuple):
    """How a system takes a step. Both functions are pure, and written for one step.

    A history is the window of earlier steps that the next one depends on. An action is all that
    comes from outside in a step: what the record says was done, and any intervention.

    Attributes:
        abduct: (history, action, next state) -> the noise under which `step` gives that state.
        step: (history, action, noise) -> the next history, and a trace of what acted.
    """

    abduct: Callable[[PyTree, PyTree, PyTree], PyTree]
    step: Callable[[PyTree, PyTree, PyTree], tuple[PyTree, PyTree]]


def over_steps(function: Callable[..., PyTree], at_once: int | None, *steps: PyTree) -> PyTree:
    """Map `abduct`, or the like, over leaves [step, ...]: `at_once` at a time, or else singly."""
    if at_once and len(jax.tree.leaves(steps)[0]) <= at_once:
        return jax.vmap(function)(*steps)
    return jax.lax.map(lambda step: function(*step), steps, batch_size=at_once)


def roll_out(
    mechanism: Mechanism, history: PyTree, actions: PyTree, noise: PyTree
) -> tuple[PyTree, PyTree]:
    """From a first history, the last one and each step's trace. Leaves are [step, ...]."""
    return jax.lax.scan(lambda now, step: mechanism.step(now, *step), history, (actions, noise))


def unless_idle(is_live: jax.Array, function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`function(*arguments)`, or zeros for a step that is only padding.

    Under `vmap` a `cond` takes both branches. This one skips the work if the whole batch is idle.
    """
    once = jax.jit(function)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(once, *arguments))
    found = jax.lax.cond(_anywhere(is_live), once, lambda *_: blank, *arguments)
    return jax.tree.map(lambda leaf, zero: jnp.where(is_live, leaf, zero), found, blank)


@custom_vmap
def _anywhere(flags: jax.Array) -> jax.Array:
    return flags.any()


@_anywhere.def_vmap
def _anywhere_in_batch(_: int, __: list[bool], flags: jax.Array) -> tuple[jax.Array, bool]:
    return _anywhere(flags), False
