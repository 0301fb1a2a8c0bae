"""Inputs that only stand in for a noisy reading of another (errors in variables).

If a cause is read with noise, whatever is correlated with it helps to predict its effect. Here the
regression is on each input's expected true value, given all that was selected. A stand-in then
adds nothing, and a real cause still does.
"""

import numpy as np
from scipy import linalg, optimize

from hcrl.structural.discovery.selection import Selection, Terms, inputs_of
from hcrl.structural.discovery.terms import REACH, impulse, line

_MOST_NOISE = 0.97


class NoisyInputs:
    """Regressions on parts of `terms`, in which each sensor's noise has a fitted variance."""

    def __init__(self, selection: Selection, terms: Terms, exact: np.ndarray) -> None:
        self.regression, inputs = selection.regression, inputs_of(terms)
        near = [given._replace(lag=given.lag + step) for given in inputs for step in (1, 2)]
        near += [given._replace(lag=given.lag - 1) for given in inputs if given.lag > 1]
        self.instruments = sorted({*inputs, *(given for given in near if not given.span)})
        clock = [term for term in terms if not term.inputs]
        self.basis = np.concatenate(
            [*map(self.regression.places, [*map(line, self.instruments), *clock]), [1]]
        )
        gram = self.regression.gram[np.ix_(self.basis, self.basis)] / self.regression.count
        self.precision = np.linalg.inv(gram + 1e-9 * np.eye(len(gram)))
        self.shapes: dict[int, np.ndarray] = {}
        for source in sorted({given.source for given in inputs if not exact[given.source]}):
            own = np.zeros((len(gram), REACH))
            for i, given in enumerate(self.instruments):
                own[i] = impulse(given) * (given.source == source)
            shape = own @ own.T
            largest = linalg.eigvals(self.precision @ shape).real.max()
            self.shapes[source] = shape * _MOST_NOISE / largest

    def gain(self, terms: Terms, noisy: list[int]) -> tuple[float, np.ndarray]:
        """The deviance that noise on `noisy` sources saves, and each one's share of its limit."""
        found, count = self.regression.solve(terms), self.regression.count
        if not noisy:
            return 0.0, np.zeros(0)
        every = np.r_[0, found.columns, self.basis]
        gram, size = self.regression.gram[np.ix_(every, every)] / count, len(found.columns)
        chosen = (self.basis[:, None] == found.columns).astype(np.float64)
        changes = np.array([self.precision @ self.shapes[source] @ chosen for source in noisy])
        floor = self.regression.floor[0, 0]

        def deviance(shares: np.ndarray) -> tuple[float, np.ndarray]:
            mix = np.vstack([np.zeros(size), np.eye(size), -np.tensordot(shares, changes, 1)])
            crossed = gram @ mix
            weights = np.linalg.solve(mix.T @ crossed + 1e-10 * np.eye(size), crossed[0])
            left = gram[:, 0] - crossed @ weights
            variance = max(gram[0, 0] - crossed[0] @ weights, 0) + floor
            slopes = 2 * (changes @ weights) @ left[1 + size :] / variance
            return count * np.log(variance / found.covariance[0, 0]), count * slopes

        best = optimize.minimize(
            deviance,
            np.full(len(noisy), 0.3),
            jac=True,
            bounds=[(0, 1)] * len(noisy),
            method="SLSQP",
            options={"ftol": 0.02},
        )
        return max(-float(best.fun), 0), best.x
