"""Least squares of one variable on any set of terms, from one growing Gram matrix."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from hcrl.structural.discovery.terms import Input, Regressors, Term

# Errors below this share of a variable's change in a step count as none. A latent's errors are
# the encoder's own, and count as none below this share of its variance.
_COLUMN_FLOOR, LATENT_FLOOR = 1e-4, 0.02
_RIDGE, _HEAVY = 1e-10, 8.0


class Solution(NamedTuple):
    """`columns` are the pool's, the intercept first, and `root` their Cholesky factor."""

    columns: np.ndarray
    root: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray


class Regression:
    """Explains `target` on the rows of `regressors` that are `used`."""

    def __init__(self, regressors: Regressors, target: int, used: np.ndarray) -> None:
        self.regressors, self.target, self.used = regressors, target, used
        y = regressors.values(Input(target, 0))
        self.count, self.width = int(used.sum()), len(y)
        change = (y - regressors.values(Input(target, 1)))[:, used].var(1)
        floor = _COLUMN_FLOOR * change.clip(1e-6, 1)
        self.floor = np.eye(len(y)) * (LATENT_FLOOR if regressors.series.is_learned else floor)
        self._pool, self.gram = np.empty((128, len(used))), np.empty((128, 128))
        self._size = 0
        self._places: dict[Term, np.ndarray] = {}
        self._crossed: dict[int, np.ndarray] = {}
        self._deviances: dict[frozenset[Term], float] = {}
        self._add(np.vstack([y, np.ones(len(used))]))
        left_out = regressors.dictionary[..., ~used]
        self._grams = regressors.grams - left_out @ left_out.swapaxes(1, 2)

    def _add(self, columns: np.ndarray) -> np.ndarray:
        start, end = self._size, self._size + len(columns)
        if (more := end - len(self._pool)) > 0:
            more = max(more, start // 2)
            self._pool = np.pad(self._pool, ((0, more), (0, 0)))
            self.gram = np.pad(self.gram, (0, more))
        self._pool[start:end] = columns * self.used
        self.gram[start:end, :end] = self._pool[start:end] @ self._pool[:end].T
        self.gram[:end, start:end] = self.gram[start:end, :end].T
        self._size = end
        return np.arange(start, end)

    def places(self, term: Term) -> np.ndarray:
        """Its columns' places in `gram`, which begins with the target and the intercept."""
        if term not in self._places:
            self._places[term] = self._add(self.regressors.columns(term))
        return self._places[term]

    def solve(self, terms: Iterable[Term]) -> Solution:
        index = np.concatenate([[self.width], *map(self.places, sorted(terms))])
        rows, width = self.gram[index, : self._size], self.width
        own = rows.take(index, 1)
        own.flat[:: len(own) + 1] += _RIDGE * (self.count + own.diagonal())
        root = lapack.dpotrf(own, lower=True)[0]
        weights = lapack.dpotrs(root, rows[:, :width], lower=True)[0]
        left = (self.gram[:width, :width] - rows[:, :width].T @ weights) / self.count
        return Solution(index, root, weights, left + self.floor)

    def deviance(self, terms: frozenset[Term]) -> float:
        """Twice the negative Gaussian log-likelihood, corrected for small samples."""
        if terms not in self._deviances:
            found = self.solve(terms)
            size = len(found.columns) * self.width
            correction = size * len(found.columns) / max(self.count - len(found.columns) - 1, 1e-3)
            own = found.covariance
            volume = np.log(abs(own[0, 0])) if self.width == 1 else np.linalg.slogdet(own)[1]
            self._deviances[terms] = float(self.count * volume + correction)
        return self._deviances[terms]

    def residuals(self, terms: Iterable[Term]) -> np.ndarray:
        """[width, row], and 0 on the rows that are not used."""
        found = self.solve(terms)
        return self._pool[: self.width] - found.weights.T @ self._pool[found.columns]

    def scan(self, terms: Iterable[Term]) -> np.ndarray:
        """[input, 2]: the score statistic of each input of the dictionary, straight and curved."""
        found, dictionary = self.solve(terms), self.regressors.dictionary
        wanted = [*range(self.width), *found.columns.tolist()]
        if new := [i for i in wanted if i not in self._crossed]:
            products = self._pool[new] @ dictionary.reshape(-1, dictionary.shape[2]).T
            self._crossed.update(zip(new, products, strict=True))
        crossed = np.array([self._crossed[i] for i in wanted])
        own, others = crossed[: self.width], crossed[self.width :]
        whiten = np.linalg.inv(np.linalg.cholesky(found.covariance))
        scores = (whiten @ (own - found.weights.T @ others)).T.reshape(*dictionary.shape[:2], -1)
        known = others.T @ lapack.dtrtri(found.root, lower=True)[0].T
        known = known.reshape(*dictionary.shape[:2], -1)
        left = self._grams - known @ known.swapaxes(1, 2)
        left += 100 * _RIDGE * self.count * np.eye(left.shape[1])

        def statistic(size: int) -> np.ndarray:
            part = scores[:, :size]
            return (part * np.linalg.solve(left[:, :size, :size], part)).sum((1, 2))

        return np.column_stack([statistic(self.regressors.width), statistic(left.shape[1])])

    def robust_statistic(self, terms: frozenset[Term], without: frozenset[Term]) -> float:
        """Wald's statistic of `terms` over `without`, less what rests on a few or on noisy rows.

        Its variance is the larger of the classical one and the jackknife's (HC3). Where errors have
        heavy tails, as with rare events, it is no more than their own distribution bears out.
        """
        found, errors, before = self.solve(terms), self.residuals(terms), self.residuals(without)
        whiten = np.linalg.inv(np.linalg.cholesky(found.covariance))
        gained = whiten @ (before - errors)
        inverse = lapack.dtrtri(found.root, lower=True)[0]
        leverage = np.square(inverse @ self._pool[found.columns]).sum(0).clip(max=1 - 1e-9)
        influence = (gained * (whiten @ errors)).sum(0) / (1 - leverage)
        total = float(np.square(gained).sum())
        statistic = total * min(1, total / (float(influence @ influence) + 1e-300))
        before = before[0, self.used] / (before[0, self.used].std() + 1e-300)
        if self.width > 1 or statistic < 1 or np.mean(np.square(before) ** 2) < _HEAVY:
            return statistic
        return min(statistic, chernoff(gained[0, self.used], before))


def chernoff(weights: np.ndarray, errors: np.ndarray) -> float:
    """Minus twice the log of a bound on the chance of so large a `weights @ errors`.

    The errors have a deviation of 1, and are drawn anew from among themselves. For Gaussian ones
    this is the score statistic.
    """
    weights, errors = weights / np.linalg.norm(weights), errors - errors.mean()
    score = float(weights @ errors)
    tilts = score * np.geomspace(0.02, 2, 16)[:, None] * weights
    reach = np.arcsinh(np.abs(tilts).max() / 1e-3)
    grid = 1e-3 * np.sinh(np.linspace(-reach, reach, 60))
    cumulants = special.logsumexp(grid[:, None] * errors, axis=1) - np.log(len(errors))
    curvature = np.interp(tilts, grid, cumulants / grid**2)
    return float(2 * (tilts @ errors - (curvature * tilts**2).sum(1)).max())
