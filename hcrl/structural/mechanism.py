"""The structural mechanism: each column follows from its causes' last values, and from its noise.

Values are standardised. The history is the difference from a record, so that where there is none
it is exact. A free run is the difference from a record of zeros.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from hcrl.causal import mechanism as causal
from hcrl.structural.identification.criterion import START
from hcrl.structural.series import Series
from hcrl.training.programs import Program

Params = dict[str, Any]
ALONE, INTERVENED = 0, 1
QUANTILES, STEPS_AT_ONCE = 512, 256


class Equation(NamedTuple):
    """value = mean + (least + softplus(spread)) * noise, in one regime of one column.

    Mean and spread, the last axis, are linear in the inputs and in the last hidden layer. The first
    axis of the weights is the member: the fit to all rows, and then the jackknife's.

    Attributes:
        taps: [input, 2]; a column and a lag.
        ranges: [input, 2]; the hidden layers see each input clipped to these.
        layers: `weights_0` and `biases_0`, and so on.
        ar, ma, draws: the ARMA model of the noise, and equally likely values of its innovation.
        validation: the negative log-likelihood of a held-out row.
    """

    column: int
    regime: int
    taps: np.ndarray
    ranges: np.ndarray
    linear: np.ndarray
    bias: np.ndarray
    layers: dict[str, np.ndarray]
    out: np.ndarray
    least: float
    ar: np.ndarray
    ma: np.ndarray
    draws: np.ndarray
    validation: float


class Wiring(NamedTuple):
    """What all seeds and members share.

    Attributes:
        equation: [regime, column]; its place among the equations, or -1: it stays as recorded.
        source, lag, is_used: [equation, input].
        bounds: [2, column], which no value passes.
        negligible: a difference below this has died out.
    """

    equation: Any
    source: Any
    lag: Any
    is_used: Any
    bounds: Any
    negligible: Any

    @property
    def depth(self) -> int:
        """The number of columns on the longest chain within a step."""
        depth = np.ones(self.equation.shape[1], int)
        for _ in depth:
            deepest = np.r_[(depth[self.source] * (self.is_used & (self.lag == 0))).max(1), 0]
            new = 1 + deepest[self.equation].max(0)
            if np.array_equal(new, depth):
                break
            depth = new
        return int(depth.max())


def _padded(arrays: Sequence[Any]) -> np.ndarray:
    """Stacked, with zeros up to the largest size on each axis."""
    arrays = [np.asarray(each) for each in arrays]
    found = np.zeros(
        (len(arrays), *np.max([each.shape for each in arrays], 0).astype(int).clip(1)),
        arrays[0].dtype,
    )
    for own, each in zip(found.reshape(len(arrays), *found.shape[1:] or [1]), arrays, strict=True):
        own[tuple(map(slice, each.shape)) or 0] = each
    return found


def pack(
    seeds: Sequence[Sequence[Equation]], bounds: np.ndarray, negligible: float
) -> tuple[Wiring, Params]:
    """Each seed's equations as arrays [seed, member, equation, ...]."""
    first, places = seeds[0], np.full((2, bounds.shape[1]), -1)
    for place, each in enumerate(first):
        places[each.regime, each.column] = place
    taps, is_used = (
        _padded([f(each.taps) for each in first])
        for f in (np.array, lambda x: np.ones(len(x), bool))
    )
    wiring = Wiring(
        places, taps[..., 0], taps[..., 1], is_used, bounds.astype("f4"), np.float32(negligible)
    )

    def leaves(each: Equation) -> Params:
        shared = {name: getattr(each, name) for name in ("ranges", "least", "ar", "ma")}
        found = {
            name: np.broadcast_to(x, (len(each.bias), *np.shape(x))) for name, x in shared.items()
        }
        found |= {"linear": each.linear, "bias": each.bias, "out": each.out}
        return found | each.layers

    every = jax.tree.map(lambda *x: _padded(x), *(leaves(each) for own in seeds for each in own))
    return wiring, jax.tree.map(
        lambda x: np.ascontiguousarray(
            x.reshape(len(seeds), -1, *x.shape[1:]).swapaxes(1, 2), "f4"
        ),
        every,
    )


class Action(NamedTuple):
    """All that comes from outside in a step.

    Attributes:
        heard: [equation, input], in the record. An input that is `cut` hears nothing else.
        recorded, flags, is_set, imposed: [column]. What is set is `imposed` off the record.
        begins: whether a recording begins. A free run's has rested at its first values.
    """

    heard: Any
    cut: Any
    recorded: Any
    flags: Any
    is_set: Any
    imposed: Any
    begins: Any


class History(NamedTuple):
    """[lag, column], newest first: the differences, and the ARMA state of the drawn noise."""

    changes: Any
    noise: Any
    innovations: Any


def mechanism(params: Params, wiring: Wiring, depth: int, *, is_free: bool) -> causal.Mechanism:
    """Its noise is a step's residual, with an innovation that is drawn on top of it."""

    def expected(inputs: Array, flags: Array) -> tuple[Array, Array]:
        hidden = inputs.clip(params["ranges"][..., 0], params["ranges"][..., 1])
        for i in range(sum(key.startswith("weights") for key in params)):
            hidden = jax.nn.silu(
                (hidden[..., None] * params[f"weights_{i}"]).sum(1) + params[f"biases_{i}"]
            )
        mean, spread = (
            (inputs * params["linear"][..., i]).sum(1)
            + (hidden * params["out"][..., i]).sum(1)
            + params["bias"][:, i]
            for i in range(2)
        )
        own = jnp.where(flags, wiring.equation[INTERVENED], wiring.equation[ALONE])
        return mean[own], (params["least"] + jax.nn.softplus(spread))[own]

    def abduct(_: History, action: Action, after: Array) -> Array:
        mean, scale = expected(action.heard, action.flags)
        return (after - mean) / scale

    def step(history: History, action: Action, noise: tuple[Array, Array]) -> tuple[History, Array]:
        own = jnp.where(action.flags, wiring.equation[INTERVENED], wiring.equation[ALONE])
        ar, ma = (params[name][own].T for name in ("ar", "ma"))
        drawn = (ar * history.noise).sum(0) + (ma * history.innovations).sum(0) + noise[1]
        change = jnp.where(action.is_set, action.imposed, 0)
        earlier = jnp.where(action.begins, change * is_free, history.changes)
        low, high = (
            f(bound, action.recorded) if not is_free else bound
            for f, bound in zip((jnp.minimum, jnp.maximum), wiring.bounds, strict=True)
        )
        is_heard = wiring.is_used & ~action.cut & (wiring.lag != START)
        lagged = earlier[(wiring.lag - 1).clip(0), wiring.source]
        for _ in range(depth):
            moved = jnp.where(
                is_heard, jnp.where(wiring.lag == 0, change[wiring.source], lagged), 0
            )
            mean, scale = expected(action.heard + moved, action.flags)
            new = (mean + scale * (noise[0] + drawn)).clip(low, high) - action.recorded
            if not is_free:
                new *= (own >= 0) & moved.any(1)[own] & (jnp.abs(new) > wiring.negligible)
            change = jnp.where(action.is_set, action.imposed, new)

        def shifted(newest: Array, older: Array) -> Array:
            return jnp.concatenate([newest[None], older[:-1]])

        noises = (
            jnp.where(action.is_set, 0, shifted(*pair))
            for pair in ((drawn, history.noise), (noise[1], history.innovations))
        )
        return History(shifted(change, earlier), *noises), change

    return causal.Mechanism(abduct, step)


@Program
def abduct(params: Params, wiring: Wiring, steps: Action) -> Array:
    """[step, column]: the noise under which one member repeats the record."""
    own = mechanism(params, wiring, 1, is_free=False)
    return causal.over_steps(own.abduct, STEPS_AT_ONCE, steps.begins, steps, steps.recorded)


def _roll(
    params: Params,
    history: History,
    innovations: Array,
    wiring: Wiring,
    steps: Action,
    residuals: Array | None,
    depth: int,
) -> tuple[History, Array]:
    def of_member(params: Params, history: History, innovations: Array) -> tuple[History, Array]:
        own = mechanism(params, wiring, depth, is_free=residuals is not None)
        noise = abduct(params, wiring, steps) if residuals is None else residuals
        return causal.roll_out(own, history, steps, (noise, innovations))

    return jax.vmap(of_member)(params, history, innovations)


@cache
def _rolling(depth: int) -> Program:
    return Program(partial(_roll, depth=depth))


def roll(
    params: Params,
    wiring: Wiring,
    parts: Iterable[tuple[Action, np.ndarray | None, np.ndarray | None]],
) -> Iterator[np.ndarray]:
    """The differences [member, step, column] over each part of `STEPS_AT_ONCE` steps in turn.

    A part is the actions, and for a free run the residuals and each member's innovations. Without
    those, each member keeps the noise that it abducts from the record.
    """
    members, columns = len(params["bias"]), wiring.equation.shape[1]
    sizes = max(wiring.lag.max(), 1), params["ar"].shape[-1], params["ma"].shape[-1]
    history = History(*(np.zeros((members, size, columns), "f4") for size in sizes))
    none, depth = np.zeros((members, STEPS_AT_ONCE, columns), "f4"), wiring.depth
    params = jax.device_put(params)
    for steps, residuals, innovations in parts:
        if residuals is None and not (steps.imposed.any() or np.any(history.changes)):
            yield none
            continue
        drawn = none if innovations is None else innovations
        history, found = _rolling(depth)(params, history, drawn, wiring, steps, residuals)
        yield np.asarray(found)


def in_parts(count: int) -> Iterator[np.ndarray]:
    """The places up to `count`, `STEPS_AT_ONCE` at a time. The last is repeated to fill up."""
    for start in range(0, count, STEPS_AT_ONCE):
        yield np.arange(start, start + STEPS_AT_ONCE).clip(max=count - 1)


def record(wiring: Wiring, series: Series, values: np.ndarray, rows: np.ndarray) -> Action:
    """The actions that leave some rows of `values` [row, column] as they are."""
    at = rows[:, None, None]
    earlier = np.where(
        wiring.lag == START, series.first_rows[at], series.earlier(at, wiring.lag.clip(0))
    )
    heard, shape = values[earlier, wiring.source] * wiring.is_used, (len(rows), values.shape[1])
    return Action(
        heard=heard,
        cut=np.zeros(heard.shape, bool),
        recorded=values[rows],
        flags=series.flags[rows][:, series.owner],
        is_set=np.zeros(shape, bool),
        imposed=np.zeros(shape, "f4"),
        begins=series.first_rows[rows] == rows,
    )
