"""Abduction, action and prediction over padded blocks, and the way back to observations."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from hcrl.causal import mechanism as causal
from hcrl.data.records import unpack
from hcrl.hercules.latents import decode
from hcrl.structural.bridge.run import Bridge
from hcrl.structural.mechanisms import Params, next_step, routed
from hcrl.training.devices import exact_jit

# A difference below this share of a latent's deviation has died out.
_NEGLIGIBLE = 1e-3
_ROWS_AT_ONCE = 256
# A pixel keeps its recorded detail unless the decoder changes it by about this much of 255.
_REPAINTED = 48


class Action(NamedTuple):
    """The record before and after a step [block, width], its targets, and the edits on it."""

    before: Any
    after: Any
    flags: Any
    is_set: Any
    imposed: Any
    cut: Any


def mechanism(params: Params, nodes: Array, held: Array) -> causal.Mechanism:
    """Its history is the difference from the record, so that where there is none it is exact.

    Its noise is a step's residual, with the deviation that it was drawn at.
    """

    def expected(change: Array, action: Action) -> tuple[Array, Array, Array]:
        heard = action.before + jnp.where(action.cut.T[..., None], 0, change)
        fired = routed(nodes, action.flags[None])
        mean, scale = next_step(params, heard[:, None], action.flags[None], fired)
        return mean[0], scale[0], fired[:, 0]

    def abduct(change: Array, action: Action, after: Array) -> tuple[Array, Array]:
        mean, scale, _ = expected(change, action)
        return after - mean, scale

    def step(change: Array, action: Action, noise: tuple[Array, Array]) -> tuple[Array, Array]:
        (mean, scale, fired), (residual, factual_scale) = expected(change, action), noise
        moved = mean + residual * scale / factual_scale - action.after
        is_reached = (fired & ~action.cut.T & change.any(1)).any(1)
        keeps = is_reached & (jnp.abs(moved * held).max(1) > _NEGLIGIBLE)
        imposed = action.imposed - action.after
        change = jnp.where(action.is_set[:, None], imposed, moved * keeps[:, None]) * held
        return change, change

    return causal.Mechanism(abduct, step)


@exact_jit
def _roll(params: Params, nodes: Array, held: Array, change: Array, steps: Action) -> Array:
    own = mechanism(params, nodes, held)
    noise = causal.over_steps(own.abduct, None, jnp.zeros_like(steps.before), steps, steps.after)
    return causal.roll_out(own, change, steps, noise)[1]


def differences(
    run: Bridge,
    seed: int,
    values: np.ndarray,
    flags: np.ndarray,
    source: np.ndarray,
    cut: np.ndarray,
) -> np.ndarray:
    """What the edits add to one episode's `values` [row, block, width].

    Each step keeps its recorded noise, in units of the mechanism's deviation. A block that no
    changed node reaches stays exactly as it was.
    """
    is_set, params = source >= 0, run.weights_of(seed)
    imposed = np.take_along_axis(values, source.clip(0)[..., None], 0)
    found = np.where(is_set[..., None], imposed - values, 0)
    for start in range(1, len(values), _ROWS_AT_ONCE):
        at = np.arange(start, start + _ROWS_AT_ONCE).clip(max=len(values) - 1)
        if found[start - 1].any() or is_set[at].any():
            rows = Action(
                values[at - 1], values[at], flags[at], is_set[at], imposed[at], cut[at - 1]
            )
            part = _roll(params, run.nodes, run.padding.held[0], found[start - 1], rows)
            found[start : start + _ROWS_AT_ONCE] = part[: len(values) - start]
    return found


def in_latents(run: Bridge, difference: np.ndarray) -> np.ndarray:
    """[row, block, width] to [row, latent]."""
    index, held, _, scale = (leaf[0] for leaf in run.padding)
    found = np.zeros((len(difference), run.variables.latents), np.float32)
    found[:, index[held]] = (difference * scale)[:, held]
    return found


def observed(run: Bridge, recorded: np.ndarray, was: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Observations whose latents went from `was` to `now`.

    What the autoencoder does not hold is noise too, and is kept: all of it in a sensor, and in an
    image wherever the picture stays about the same.
    """
    found, changed = np.array(recorded), np.flatnonzero((was != now).any(1))
    images, sensors = unpack(found)
    for start in range(0, len(changed), 4 * _ROWS_AT_ONCE):
        at = changed[start : start + 4 * _ROWS_AT_ONCE]
        before, after = (unpack(decode(run.variables, z[None, at])[0]) for z in (was, now))
        if images is not None:
            old, new = np.asarray(before[0], np.float64), np.asarray(after[0], np.float64)
            kept = (1 - np.abs(new - old).max(-1, keepdims=True) / _REPAINTED).clip(0)
            images[at] = (new + kept * (images[at] - old)).round().clip(0, 255)
        if sensors is not None:
            sensors[at] += np.asarray(after[1], np.float64) - np.asarray(before[1], np.float64)
    return found
