"""Factors of any kind: their checks, their statistics, and an output head that predicts each."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy  # Its `stats`, which is slow to import, loads at first use.
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError

KINDS = ("continuous", "circular", "categorical")
MIN_ROWS = 20


def check_factors(factors: ArrayLike, kinds: Sequence[str], min_rows: int = MIN_ROWS) -> np.ndarray:
    """Return ground truth as float64 [rows, factors], which keeps the detail of 1e6 ± 1."""
    table = np.asarray(factors, dtype=np.float64)
    if table.ndim != 2 or table.shape[1] != len(kinds) or not len(kinds):
        raise InputError(
            f"factors has shape {table.shape}, and there are {len(kinds)} kinds. "
            "Pass an array [rows, factors] and one kind for each column."
        )
    if len(table) < min_rows:
        raise InputError(f"factors has {len(table)} rows. Pass at least {min_rows}.")
    for index, (column, kind) in enumerate(zip(table.T, kinds, strict=True)):
        _check_column(column, kind, index)
    return table


def check_latents(latents: ArrayLike, rows: int, axes: Sequence[str]) -> np.ndarray:
    """Return latents as float64. `axes` names their axes, of which rows is the last but one."""
    array = np.asarray(latents, dtype=np.float64)
    if array.ndim != len(axes) or array.shape[-2] != rows or not array.size:
        raise InputError(
            f"latents has shape {array.shape}. Pass an array [{', '.join(axes)}] "
            f"with the same {rows} rows as the factors."
        )
    return array


def _check_column(column: np.ndarray, kind: str, index: int) -> None:
    if kind not in KINDS:
        raise InputError(f"Factor {index} has the kind {kind!r}. Use one of {', '.join(KINDS)}.")
    if (bad := ~np.isfinite(column)).any():
        row = bad.argmax()
        raise InputError(f"Factor {index} is {column[row]} in row {row}. Drop or fill that row.")
    if kind == "categorical" and (bad := column != np.round(column)).any():
        row = bad.argmax()
        raise InputError(
            f"Factor {index} is categorical, but is {column[row]} in row {row}. "
            "Number its classes with integers, or call it continuous."
        )


def standardise(table: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and variance 1. A constant column becomes zeros."""
    shifted = table - table[0]
    spread = shifted.std(axis=0)
    return (shifted - shifted.mean(axis=0)) / np.where(spread > 0, spread, 1.0)


def ranks(table: np.ndarray) -> np.ndarray:
    """Rank each column from 1; ties share their mean rank."""
    return scipy.stats.rankdata(table, axis=0)


def spearman(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlate the ranks of corresponding columns; 0 where either is constant."""
    return np.mean(standardise(ranks(first)) * standardise(ranks(second)), axis=0)


def embed(column: np.ndarray, kind: str, like: np.ndarray | None = None) -> np.ndarray:
    """Write a factor as vectors: itself, (sin, cos), or one-hot over its or `like`'s classes."""
    if kind == "circular":
        return np.stack([np.sin(column), np.cos(column)], axis=1)
    if kind == "categorical":
        return (column[:, None] == np.unique(column if like is None else like)).astype(float)
    return column[:, None]


def halves(rows: int) -> list[np.ndarray]:
    """Split row numbers at random, the same way on every call: one half to fit, one to score."""
    return np.array_split(np.random.default_rng(0).permutation(rows), 2)


def typical(factors: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
    """The constant prediction of each factor: its mean, circular mean or mode."""
    return np.array([_typical(*pair) for pair in zip(factors.T, kinds, strict=True)])


def _typical(column: np.ndarray, kind: str) -> float:
    if kind == "circular":
        return float(np.arctan2(np.sin(column).mean(), np.cos(column).mean()))
    if kind == "categorical":
        classes, counts = np.unique(column, return_counts=True)
        return float(classes[counts.argmax()])
    return float(column.mean())


@dataclass(frozen=True)
class Head:
    """Turns one factor into regression or classification targets, and outputs back into it.

    Attributes:
        seen: the factor's values in the training rows, which fix its unit, range and classes.
        outputs: this head's columns of the output layer.
    """

    kind: str
    seen: np.ndarray
    outputs: slice

    def loss(self, outputs: Array, targets: Array) -> Float[Array, " rows"]:
        """Cross-entropy for classes; squared error for a standardised value or (sin, cos)."""
        outputs, targets = outputs[:, self.outputs], targets[:, self.outputs]
        if self.kind == "categorical":
            return optax.softmax_cross_entropy(outputs, targets)
        return jnp.square(outputs - targets).sum(axis=1)

    def decode(self, outputs: np.ndarray | jax.Array) -> Float[np.ndarray, " rows"]:
        """Predict the factor in its own unit, within the range seen; angles lie in [0, 2π]."""
        own = np.asarray(outputs, dtype=np.float64)[:, self.outputs]
        if self.kind == "categorical":
            value = np.unique(self.seen)[own.argmax(axis=1)]
        elif self.kind == "circular":
            value = np.arctan2(own[:, 0], own[:, 1]) % (2 * np.pi)
        else:
            value = self.seen.mean() + self.seen.std() * own[:, 0]
            value = value.clip(self.seen.min(), self.seen.max())
        return np.where(np.isfinite(own).all(axis=1), value, np.nan)


def make_heads(
    factors: Float[np.ndarray, "rows factors"], kinds: Sequence[str]
) -> tuple[list[Head], Float[np.ndarray, "rows outputs"]]:
    """Return a head for each factor, and the targets of the whole output layer."""
    heads, targets, start = [], [], 0
    for column, kind in zip(factors.T, kinds, strict=True):
        target = embed(standardise(column) if kind == "continuous" else column, kind)
        heads.append(Head(kind, column, slice(start, start + target.shape[1])))
        targets.append(target)
        start += target.shape[1]
    return heads, np.concatenate(targets, axis=1, dtype=np.float32)


def head_losses(
    heads: Sequence[Head],
    outputs: Float[Array, "rows outputs"],
    targets: Float[Array, "rows outputs"],
) -> Float[Array, "rows factors"]:
    """Each head's loss on each row."""
    return jnp.stack([head.loss(outputs, targets) for head in heads], axis=1)


def balanced_loss(losses: Float[Array, "rows factors"]) -> Float[Array, ""]:
    """Average the logarithm of each head's loss.

    Halving any head's error is then worth the same, so factors that cannot be predicted do not
    drown the last digits of those that can.
    """
    return jnp.log(losses.mean(axis=0) + 0.01).mean()
