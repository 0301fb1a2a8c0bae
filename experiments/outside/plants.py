"""Random plants whose graphs and counterfactuals are known: the benchmark for logs.

Plants 0 to 19 are reported, and were fixed before any tuning. Tune on those from 100 on.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import signal

from hcrl import Sequences

REPORTED, TUNING = range(20), range(100, 120)
LONGEST_LAG, _SETTLING = 6, 300
_SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x,
    "saturating": lambda x: 1.3 * np.tanh(1.5 * x),
    "curved": lambda x: 0.7 * x + 0.3 * np.minimum(x**2, 9),
    "even": lambda x: 1.4 * np.sqrt(x**2 + 0.1),
    "threshold": lambda x: 1.6 * np.maximum(x, 0),
}
_SHAPE_SHARES = 0.56, 0.15, 0.12, 0.05, 0.12


class Link(NamedTuple):
    """`partner` is another cause, which scales this one's effect."""

    cause: int
    effect: int
    lag: int
    weight: float
    shape: str
    partner: int | None = None


@dataclass(frozen=True)
class Plant:
    """Actions come first. A sensor is a linear filter of its causes' shapes, with process noise.

    Attributes:
        poles: [variable, 2], the coefficients of its own last two values.
        gain, offset: bring each sensor's drive to a mean of 0 and a deviation of about 1.
        overridden: the sensors that are now and then held at a value, with a flag.
    """

    number: int
    actions: int
    rows: int
    links: tuple[Link, ...]
    poles: np.ndarray
    gain: np.ndarray
    offset: np.ndarray
    process_noise: np.ndarray
    sensor_noise: np.ndarray
    units: np.ndarray
    overridden: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return [f"{'u' if i < self.actions else 'y'}{i}" for i in range(len(self.poles))]

    @property
    def edges(self) -> set[tuple[str, str]]:
        return {(self.names[link.cause], self.names[link.effect]) for link in self.links}

    def record(
        self, seed: int, rows: int | None = None, held: tuple[int, float] | None = None
    ) -> Sequences:
        """Recording 0 is for training, and alone has overrides.

        `held` is a row and a level in deviations, at which the first action then stays. The noise
        is that of the same recording without it.
        """
        rng, count = np.random.default_rng([self.number, seed]), (rows or self.rows) + _SETTLING
        x = np.zeros((count, len(self.poles)))
        x[:, : self.actions] = _programmes(rng, count, self.actions)
        if held:
            x[_SETTLING + held[0] :, 0] = held[1]
        is_heavy = self.number % 3 == 0
        noise = rng.laplace(size=x.shape) / np.sqrt(2) if is_heavy else rng.normal(size=x.shape)
        forced = np.full(x.shape, np.nan)
        for sensor in self.overridden if seed == 0 else ():
            for start in rng.integers(_SETTLING, count, 4):
                forced[start : start + 10, sensor] = rng.uniform(-1.5, 1.5)
        into = [[link for link in self.links if link.effect == j] for j in range(x.shape[1])]
        drift = self.process_noise * noise - self.offset
        for t in range(LONGEST_LAG, count):
            for j in range(self.actions, x.shape[1]):
                own = self.poles[j, 0] * x[t - 1, j] + self.poles[j, 1] * x[t - 2, j]
                free = own + self.gain[j] * _drive(into[j], x, t) + drift[t, j]
                x[t, j] = free if np.isnan(forced[t, j]) else forced[t, j]
        seen = ((x + self.sensor_noise * rng.normal(size=x.shape) + 4) * self.units)[_SETTLING:]
        flags = ~np.isnan(forced[_SETTLING:, list(self.overridden)])
        return Sequences(
            observations=seen[:, self.actions :],
            observation_names=self.names[self.actions :],
            actions=seen[:, : self.actions],
            action_names=self.names[: self.actions],
            targets=flags,
            target_names=[self.names[j] for j in self.overridden],
            source=f"plant {self.number}",
        )


def _drive(links: list[Link], x: np.ndarray, t: int | np.ndarray) -> np.ndarray:
    total = np.zeros(np.shape(t))
    for link in links:
        factor = 1 if link.partner is None else 1 + 0.6 * np.tanh(x[t - link.lag, link.partner])
        total = total + link.weight * factor * _SHAPES[link.shape](x[t - link.lag, link.cause])
    return total


def _programmes(rng: np.random.Generator, rows: int, count: int) -> np.ndarray:
    """Steps to random levels, on and off, and a smooth wander, in turn."""
    columns = []
    for i in range(count):
        lengths = rng.integers(5, 60, rows)
        steps = np.repeat(rng.uniform(-1.7, 1.7, rows), lengths)[:rows]
        wander = signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=rows))
        columns.append((steps, np.sign(steps), wander)[i % 3])
    return np.column_stack(columns)


def _poles(rng: np.random.Generator) -> tuple[float, float]:
    """A first-order lag, a slow tank, two lags in series, an oscillator, or no memory."""
    first, second, turn = rng.uniform(0.3, 0.9), rng.uniform(0.5, 0.9), rng.uniform(0.2, 0.8)
    kinds = [(first, 0), (rng.uniform(0.97, 0.995), 0), (first + second, -first * second)]
    kinds += [(1.8 * np.cos(turn), -0.81), (0, 0)]
    return kinds[rng.choice(len(kinds), p=[0.5, 0.14, 0.12, 0.08, 0.16])]


def plant(number: int) -> Plant:
    """From 5 variables at a multiple of 20 to 30 just before the next, with 500 to 4,000 rows."""
    rng, size = np.random.default_rng(number), 5 + round(25 * (number % 20) / 19)
    actions, rows = max(1, size // 5), (2000, 500, 4000, 1000, 3000)[number % 5]
    x = np.zeros((4000, size))
    x[:, :actions] = _programmes(rng, len(x), actions)
    poles, (gain, offset, noise) = np.zeros((size, 2)), np.zeros((3, size))
    links: list[Link] = []
    for j in range(actions, size):
        poles[j] = _poles(rng)
        causes = rng.choice(j, min(j, rng.choice([1, 2, 3], p=[0.4, 0.45, 0.15])), replace=False)
        if j - actions < actions and j - actions not in causes:  # Every action drives something.
            causes[0] = j - actions
        own = []
        for cause in causes.tolist():
            is_instant = cause >= actions and rng.random() < (0.1 if poles[j].any() else 0.7)
            lag = 0 if is_instant else rng.choice([1, 1, 1, 2, 3, 4, LONGEST_LAG])
            weight = rng.choice([-1, 1]) * rng.uniform(0.5, 1)
            own.append(Link(cause, j, lag, weight, rng.choice(list(_SHAPES), p=_SHAPE_SHARES)))
        if len(own) > 1 and rng.random() < 0.2:
            own[:2] = own[0]._replace(partner=own[1].cause), own[1]._replace(lag=own[0].lag)
        drive, denominator = _drive(own, x, np.arange(len(x))), [1, *-poles[j]]
        signal_part, noise_part = (
            signal.lfilter([1], denominator, each)
            for each in (drive - drive.mean(), rng.normal(size=len(x)))
        )
        share = rng.uniform(0.1, 0.5)
        gain[j], noise[j] = np.sqrt(1 - share**2) / signal_part.std(), share / noise_part.std()
        offset[j], x[:, j] = gain[j] * drive.mean(), gain[j] * signal_part + noise[j] * noise_part
        links += own
    for link in list(links):  # Some effects act back on their causes, against the change.
        if link.cause >= actions and link.shape == "linear" and rng.random() < 0.12:
            weight = -0.3 * np.sign(link.weight)
            links.append(
                Link(link.effect, link.cause, int(rng.integers(1, 3)), weight, "saturating")
            )
    is_sensor = np.arange(size) >= actions
    sensor_noise = rng.uniform(0.02, 0.15, size) * is_sensor * (number % 2)
    units = 10 ** rng.uniform(-2, 2, size)
    found = Plant(
        number, actions, rows, (*links,), poles, gain, offset, noise, sensor_noise, units, ()
    )
    overridden = rng.choice(np.flatnonzero(is_sensor), 2, replace=False).tolist()
    return replace(found, overridden=tuple(overridden)) if number % 4 == 0 else found
