"""Columns that say nothing of their own: copies, second sensors of one thing, and sums.

Left in, each would hide the others' links, since none adds anything to the rest.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hcrl.structural.discovery.terms import in_stretches
from hcrl.structural.series import Series

_MOST_ROWS, _LAGS = 20_000, 3
# What an exact relation leaves, as a share of the column's change in a step: rounding.
_EXACT, _PART = 1e-4, 0.02
# The least correlation of two sensors of one thing, in one unit and in any.
_ALIKE, _VERY_ALIKE, _SAME_UNIT = 0.9, 0.98, 0.03
_WHITE, _TELLS, _SHARED, _CLEARLY = 0.15, 3.5, 0.3, 0.02


class Derived(NamedTuple):
    """A column that is `offset` plus a weighted sum of `parts`: exactly, or as a second sensor."""

    column: int
    parts: tuple[int, ...]
    weights: tuple[float, ...]
    offset: float
    is_exact: bool


def _residual(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Of `y` [..., row] on `x` [column, row] and a constant."""
    x = np.vstack([x, np.ones(x.shape[1])])
    return y - np.linalg.lstsq(x.T, y.T)[0].T @ x


def _derived(series: Series, column: int, parts: list[int], is_exact: bool) -> Derived:
    """A second sensor is matched in spread, which its own noise does not flatten."""
    values = series.values[in_stretches(np.flatnonzero(series.places), _MOST_ROWS)]
    centred = values - values.mean(0)
    weights = np.linalg.lstsq(centred[:, parts], centred[:, column])[0]
    if not is_exact:
        weights = np.sign(weights) * series.scale[column] / series.scale[parts]
    offset = float(values[:, column].mean() - values[:, parts].mean(0) @ weights)
    return Derived(column, tuple(parts), tuple(weights.tolist()), offset, is_exact)


def find_derived(series: Series) -> list[Derived]:
    """For a table's columns. No derived column is a part of another."""
    lags = _LAGS if (series.places >= _LAGS).sum() > len(series) / 3 else 1
    rows = in_stretches(np.flatnonzero(series.places >= lags), _MOST_ROWS)
    window = np.stack([series.standard[:, rows - lag] for lag in range(lags + 1)], 1)
    kept = sorted(np.flatnonzero(series.varies).tolist(), key=lambda i: not series.is_action[i])
    exact = []
    while relation := _exact_relation(window, kept, series):
        exact.append(_least_basic(window, relation, series))
        kept.remove(exact[-1])
    copies = dict(_second_sensors(window, [i for i in kept if not series.is_action[i]], series))
    found = [_derived(series, column, [first], False) for column, first in copies.items()]
    for column in exact:
        parts = _parts(window, column, kept)
        found.append(_derived(series, column, parts, True))
    return sorted(found, key=lambda each: (each.is_exact, each.column))


def _parts(window: np.ndarray, column: int, others: list[int]) -> list[int]:
    now = window[:, 0] - window[:, 0].mean(1, keepdims=True)
    weights = np.abs(np.linalg.lstsq(now[others].T, now[column])[0])
    least = min(_PART * np.std(window[column, 0] - window[column, 1]), weights.max() / 2)
    return [i for i, weight in zip(others, weights, strict=True) if weight > max(least, 1e-6)]


def _exact_relation(window: np.ndarray, columns: list[int], series: Series) -> list[int]:
    """The first column that earlier ones determine, with those. Rounding is allowed for."""
    moving = [i for i in columns if not series.is_static[i]]
    if len(moving) < 2 or window.shape[2] < 2 * len(moving):
        return []
    now = window[moving, 0] - window[moving, 0].mean(1, keepdims=True)
    left = np.diagonal(np.linalg.qr(now.T, mode="r")) ** 2 / now.shape[1]
    change = (window[moving, 0] - window[moving, 1]).var(1)
    for place in np.flatnonzero(left < _EXACT * change.clip(max=1)):
        return [*_parts(window, moving[place], moving[:place]), moving[place]]
    return []


def _least_basic(window: np.ndarray, relation: list[int], series: Series) -> int:
    """The column without which the others' news is least correlated."""
    sensors = [i for i in relation if not series.is_action[i]] or relation
    if len(relation) == 2:
        return sensors[-1]
    news = _residual(window[relation, 0], window[relation, 1:].reshape(-1, window.shape[2]))

    def independence(column: int) -> float:
        own = news[[i != column for i in relation]] + 1e-12
        return float(np.nan_to_num(np.linalg.slogdet(np.corrcoef(own))[1], nan=-np.inf))

    # An action may be a controller's sum, if leaving it out makes the others clearly more apart.
    return max(reversed(relation), key=lambda i: independence(i) - _CLEARLY * (i not in sensors))


def _second_sensors(
    window: np.ndarray, columns: list[int], series: Series
) -> Iterator[tuple[int, int]]:
    """(sensor, the better sensor of the same thing). They differ by white noise alone.

    A cause and its effect within a step may too, but then the effect says nothing about what the
    cause does next. Such a pair counts only if both are in one unit.
    """
    columns = [i for i in columns if not series.is_static[i] and window[i, 0].std() > 0]
    news = {i: _residual(window[i, 0], window[i, 1:]) + 1e-12 for i in columns}
    alike, taken = (
        np.atleast_2d(np.corrcoef(window[columns, 0])) if columns else np.eye(1),
        set[int](),
    )
    for a, b in combinations(sorted(columns, key=lambda i: news[i].var()), 2):
        correlation = alike[columns.index(a), columns.index(b)]
        if abs(correlation) < _ALIKE or {a, b} & taken or series.flags[:, [a, b]].any():
            continue
        gap = window[b] - np.sign(correlation) * window[a]
        is_white = all(abs(np.corrcoef(gap[0], each)[0, 1]) < _WHITE for each in gap[1:])
        ratio = series.scale[b] / series.scale[a] * correlation
        means = series.values[:, [a, b]].mean(0)
        is_one_unit = abs(ratio - 1) < _SAME_UNIT and np.ptp(means) < 0.2 * series.scale[a]
        tells = [_tells(window[i], window[j]) for i, j in ((a, b), (b, a))]
        is_mutual = abs(correlation) > _VERY_ALIKE and (min(tells) > _TELLS or max(tells) < _TELLS)
        # Columns that only share a drift or a cycle have news of their own.
        is_shared = abs(news[a] @ news[b]) > _SHARED * np.linalg.norm(news[a]) * np.linalg.norm(
            news[b]
        )
        if is_white and is_shared and (is_one_unit or is_mutual):
            taken.add(b)
            yield b, a


def _tells(one: np.ndarray, other: np.ndarray) -> float:
    """The t statistic of `other`'s last value in predicting `one`, given its own past."""
    y, x = _residual(np.vstack([one[0], other[1]]), one[1:])
    return float(abs(x @ y) / (np.linalg.norm(x) * y.std() + 1e-12))
