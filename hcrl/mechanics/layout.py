"""Which features are a body's position, orientation and their rates, and the units of each."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import listed, name_key, positions, words
from hcrl.data.trajectories import Trajectories
from hcrl.mechanics.algebra import rotation, times, turn_between

_COORDINATE = re.compile(
    r"((?:pos|position|centre|center|centroid|com|loc|location|coord) ?|p|q|)"
    r"(?:[xyz]|row|col|column)( (?:px|pixels?|[cmu]?m|pos|position|coord|coordinate)|)"
)
_ANGLE = re.compile(r"(.+ )?(angle|theta|phi|yaw|heading|rot|rotation|orientation|θ)( .+)?")
_RATE = re.compile(r"(.+ )?(rate|vel|velocity|speed|dot|d)( .+)?")
_ALIGNED, _SPAN, _MOST_NAMES, _FEWEST_LEVELS = 0.85, 3, 12, 32


@dataclass(frozen=True)
class Layout:
    """A state is a position, a velocity, a pose, a spin and other changing values, in that order.

    Attributes:
        features: the data's features. The other tuples of numbers index them.
        rates, spins: empty if the data has none, and then they are estimated.
        poses: nothing, an angle, or a quaternion with its scalar first.
        period: a whole turn in the angle's unit, and `wraps` whether the data jumps back by one.
        in_body: whether `spins` are in the body's frame.
        names: the entities that recur in most episodes, and so may have properties of their own.
    """

    features: tuple[str, ...]
    actions: tuple[str, ...]
    kinds: tuple[str, ...]
    names: tuple[str, ...]
    positions: tuple[int, ...]
    rates: tuple[int, ...]
    poses: tuple[int, ...]
    spins: tuple[int, ...]
    others: tuple[int, ...]
    counts: tuple[int, ...]
    statics: tuple[int, ...]
    period: float = 2 * np.pi
    wraps: bool = False
    in_body: bool = False

    @property
    def axes(self) -> int:
        return len(self.positions)

    @property
    def turns(self) -> int:
        """How many values a spin has."""
        return min(len(self.poses), 3)

    @cached_property
    def parts(self) -> tuple[slice, ...]:
        """Where a state has its position, velocity, pose, spin and other values."""
        sizes = self.axes, self.axes, len(self.poses), self.turns, len(self.others)
        ends = np.cumsum(sizes).tolist()
        return tuple(slice(end - size, end) for end, size in zip(ends, sizes, strict=True))

    @cached_property
    def columns(self) -> np.ndarray:
        """The feature behind each value of a state, or -1 for one that is estimated."""
        rates, spins = self.rates or (-1,) * self.axes, self.spins or (-1,) * self.turns
        return np.array([*self.positions, *rates, *self.poses, *spins, *self.others], int)

    @property
    def mass(self) -> int | None:
        """Which of the statics is named as a mass, if one is."""
        names = [words(self.features[i]).split() for i in self.statics]
        return next(
            (i for i, own in enumerate(names) if {"mass", "m"} & set(own[:1]) or "mass" in own),
            None,
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that share a shape: the kinds or, without kinds, the names of bodies that turn."""
        return self.names if self.kinds == ("",) and self.poses and self.names else self.kinds

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The features in each role, and the actions, by name."""
        roles = {
            "positions": self.positions,
            "rates": self.rates,
            "orientation": self.poses,
            "spin": self.spins,
            "others": tuple(i for i in self.others if i not in self.counts),
            "counts": self.counts,
            "statics": self.statics,
        }
        named = {role: tuple(self.features[i] for i in own) for role, own in roles.items()}
        return named | {"actions": self.actions}


def find_layout(data: Trajectories, space: tuple[str, ...] = ()) -> Layout:
    """Of episodes in one part. `space` names the positions, or is ("none",)."""
    states, names = data.states, [words(name) for name in data.features]
    changes = (np.fmax.reduce(states, 1) > np.fmin.reduce(states, 1)).any((0, 1))
    counts = [i for i in np.flatnonzero(changes).tolist() if _is_count(states[..., i])]
    free = [i for i in np.flatnonzero(changes).tolist() if i not in counts]
    poses, spins, in_body = _quaternion(states, names, free)
    free = [i for i in free if i not in (*poses, *spins)]
    angles = {i: period for i in free if (period := _period(states[..., i], names[i]))}
    axes = _named(data, space) if space else _axes(states, names, free, list(angles))
    if poses and len(axes) != 3:
        free, poses, spins = sorted([*free, *poses, *spins]), [], []
    candidates, free = free, [i for i in free if i not in axes]
    axes, rates = _with_rates(states, axes, free, is_fixed=bool(space or poses))
    free = [i for i in candidates if i not in axes]
    has_rates = None not in rates and len(set(rates)) == len(rates)
    free = [i for i in free if not (has_rates and i in rates)]
    period, wraps = 2 * np.pi, False
    if len(axes) == 2 and (poses := poses or [i for i in free if i in angles][:1]):
        period, angle = angles[poses[0]], states[..., poses[0]]
        wraps = bool((np.abs(np.diff(angle, axis=1)) > 0.75 * period).any())
        free.remove(poses[0])
        spin = _rate_of(wrapped(np.diff(angle, axis=1), period), states, free)
        spins = [] if spin is None else [spin]
    exists = data.present.any(1)
    seen = Counter(name_key(name) for name in data.entities[exists].tolist())
    recurring = sorted(name for name, count in seen.items() if count > max(len(data) / 4, 1))
    others = sorted({*free, *counts} - {*spins, *axes})
    return Layout(
        features=tuple(data.features),
        actions=tuple(data.action_names),
        kinds=tuple(sorted({name_key(kind) for kind in set(data.kinds[exists].tolist())})),
        names=tuple(recurring) if 1 < len(recurring) <= _MOST_NAMES else (),
        positions=tuple(axes),
        rates=tuple(i for i in rates if i is not None) if has_rates else (),
        poses=tuple(poses),
        spins=tuple(spins),
        others=tuple(others),
        counts=tuple(i for i in counts if i in others),
        statics=tuple(i for i in np.flatnonzero(~changes).tolist() if i not in axes),
        period=period,
        wraps=wraps,
        in_body=in_body and bool(spins),
    )


def wrapped(change: np.ndarray, period: float) -> np.ndarray:
    """The shortest way round."""
    return (change + period / 2) % period - period / 2


def agreement(change: np.ndarray, rate: np.ndarray) -> tuple[float, float]:
    """The cosine between the changes [episode, step - 1, ...] and a rate, and the slope.

    Both are summed over a few steps, so that noise in the positions counts for little.
    """
    span, mean = min(_SPAN, change.shape[1]), (rate[:, 1:] + rate[:, :-1]) / 2
    a, b = (
        np.lib.stride_tricks.sliding_window_view(each, span, 1).sum(-1) for each in (change, mean)
    )
    known = ~np.isnan(a + b) & (a != 0)
    if not known.any():
        return 0.0, 1.0
    known &= np.abs(a) <= np.quantile(np.abs(a[known]), 0.98)
    a, b = a[known], b[known]
    large = np.abs(b) > np.abs(b).mean()
    slope = float(np.median(a[large] / b[large])) if large.any() else 1.0
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-300)), slope


def _is_count(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return bool((values % 1 == 0).all() and np.ptp(values) < _FEWEST_LEVELS)


def _rate_of(
    change: np.ndarray, states: np.ndarray, among: list[int], least: float = _ALIGNED
) -> int | None:
    cosines = [agreement(change, states[..., i])[0] for i in among]
    return among[int(np.argmax(cosines))] if max(cosines, default=0) > least else None


def _with_rates(
    states: np.ndarray, axes: list[int], free: list[int], is_fixed: bool
) -> tuple[list[int], list[int | None]]:
    """Beside axes that have rates, one that only jitters is left out, or takes its likeliest."""
    changes = [np.diff(states[..., i], axis=1) for i in axes]
    rates = [_rate_of(change, states, free) for change in changes]
    if None not in rates or set(rates) == {None}:
        return axes, rates
    sizes = np.sqrt([np.nanmean(change**2) for change in changes])
    for k in [k for k, rate in enumerate(rates) if rate is None]:
        rest = [i for i in free if i not in rates]
        rates[k] = _rate_of(changes[k], states, rest, _ALIGNED / 3)
    kept = [
        k
        for k, rate in enumerate(rates)
        if is_fixed or (rate is not None) or sizes[k] > sizes.max() / 5
    ]
    return [axes[k] for k in kept], [rates[k] for k in kept]


def _period(values: np.ndarray, name: str) -> float | None:
    """A whole turn, if the feature is named like an angle or jumps by a turn where it wraps."""
    change = np.abs(np.diff(values, axis=1))
    width = np.nanmax(values) - np.nanmin(values)
    for period in (2 * np.pi, 360.0):
        jumps, between = (change > 0.75 * period).sum(), (np.abs(change / period - 0.5) < 0.1).sum()
        if 0.95 * period < width <= 1.001 * period and jumps > 3 * between + 2:
            return None if _COORDINATE.fullmatch(name) else period
    if not _ANGLE.fullmatch(name) or _RATE.fullmatch(name):
        return None
    # Radians change by less than half a turn in a step, and seldom start several turns from 0.
    first = np.abs(values[:, 0][np.isfinite(values[:, 0])])
    starts_far = np.nanmax(np.abs(values)) <= 360 and len(first) and np.median(first) > 4 * np.pi
    is_fast = np.quantile(change[change > 0], 0.75) > np.pi
    return 360.0 if "deg" in name or is_fast or starts_far else 2 * np.pi


def _named(data: Trajectories, space: tuple[str, ...]) -> list[int]:
    if [name_key(name) for name in space] == ["none"]:
        return []
    chosen = [i for i in positions(space, data.features) if i is not None]
    if len(set(chosen)) != len(space) or len(space) > 3:
        raise InputError(
            f"Setting space is {listed(space)}. Name up to 3 different features among "
            f"{listed(data.features, 30)}, or give 'none'."
        )
    return chosen


def _axes(states: np.ndarray, names: list[str], free: list[int], angles: list[int]) -> list[int]:
    """Those named like coordinates; or else those that have a rate; or else those that persist."""
    changes = {i: np.diff(states[..., i], axis=1) for i in free}
    groups = defaultdict(list)
    for i in free:
        if match := _COORDINATE.fullmatch(names[i]):
            groups[match.groups()].append(i)
    # Of several sets of coordinates, such as x, px and x_mm, the fullest with the plainest names.
    for key in sorted(groups, key=lambda key: (-len(groups[key]), len("".join(key)))):
        others = (i for i in free if i not in groups[key])
        if all(_rate_of(changes[i], states, groups[key]) is None for i in others):
            return sorted(groups[key], key=lambda i: names[i])[:3]
    plain = [i for i in free if i not in angles]
    is_rate = {_rate_of(changes[i], states, plain) for i in angles}
    # Where only angles and their rates change, the angles are the coordinates.
    free = plain if set(plain) - is_rate else free
    pairs = [(i, j) for i, j in product(free, free) if i != j]
    cosines = {(i, j): agreement(changes[i], states[..., j])[0] for i, j in pairs}
    used: list[int] = []
    for pair in sorted(pairs, key=lambda pair: -cosines[pair]):
        used += pair * (cosines[pair] > _ALIGNED and not set(pair) & set(used))
    steady = [i for i in free if agreement(changes[i][:, 3:], changes[i][:, :-2])[0] > 0.6]
    return sorted(used[::2] or steady)[:3]


def _quaternion(
    states: np.ndarray, names: list[str], free: list[int]
) -> tuple[list[int], list[int], bool]:
    """Four neighbours of unit length; their spin, if there is one; and whether it is the body's."""
    for start in range(len(names) - 3):
        four = list(range(start, start + 4))
        lengths = np.linalg.norm(states[..., four], axis=-1)
        if len(set(four) & set(free)) < 2 or not (np.abs(lengths - 1) < 0.02).any():
            continue
        if (np.abs(lengths - 1) < 0.02).sum() < 0.99 * np.isfinite(lengths).sum():
            continue
        orders = [four, four[3:] + four[:3]]
        orders.sort(key=lambda order: "w" not in names[order[0]][-1:] + names[order[0]][:1])
        rest = [i for i in free if i not in four]
        for order in orders:
            turn = turn_between(states[:, :-1][..., order], states[:, 1:][..., order])
            inverse = rotation(states[:, :-1][..., order], 3).swapaxes(-1, -2)
            for in_body, own in ((False, turn), (True, times(inverse, turn))):
                spins = [_rate_of(own[..., k], states, rest) for k in range(3)]
                if None not in spins and len(set(spins)) == 3:
                    return order, [i for i in spins if i is not None], in_body
        return orders[0], [], False
    return [], [], False
