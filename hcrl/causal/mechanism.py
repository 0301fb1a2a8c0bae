"""A mechanism, and the one scan that makes counterfactuals of it: abduction, action, prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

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
