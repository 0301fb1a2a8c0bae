"""The role of each feature, found from how it changes and never from its name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import listed, name_key, positions
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.ragged import tiled

HIDDEN = ("mass", "friction")
HISTORY = 2
MOST_AXES, MOST_CHANGING, _MOST_LEVELS = 3, 64, 32
_ALIGNED, _SAMPLED_EPISODES = 0.85, 400
Axis = tuple[int, int]


@dataclass(frozen=True)
class Schema:
    """The layout of the model's state: positions, their rates, others, counts, statics, hidden.

    Attributes:
        features: the data's features. The other tuples of numbers index them.
        positions, rates: the axes of space. Without rates, the positions' last changes stand in.
        others: the other continuous features that change.
        counts: those that change between a few whole numbers.
        statics: those that never change within an episode.
        labels: which of the statics are whole numbers, by which entities may be linked.
        traits: what the data has, such as "space" or "floor". A floor is on the last axis.
    """

    features: tuple[str, ...]
    actions: tuple[str, ...]
    kinds: tuple[str, ...]
    positions: tuple[int, ...]
    rates: tuple[int, ...]
    others: tuple[int, ...]
    counts: tuple[int, ...]
    statics: tuple[int, ...]
    labels: tuple[int, ...]
    traits: tuple[str, ...] = ()

    @property
    def axes(self) -> int:
        return len(self.positions)

    @property
    def position(self) -> slice:
        return slice(0, self.axes)

    @property
    def rate(self) -> slice:
        return slice(self.axes, 2 * self.axes)

    @property
    def other(self) -> slice:
        return slice(self.rate.stop, self.rate.stop + len(self.others))

    @property
    def count(self) -> slice:
        return slice(self.other.stop, self.other.stop + len(self.counts))

    @property
    def static(self) -> slice:
        return slice(self.changing, self.changing + len(self.statics))

    @property
    def changing(self) -> int:
        """How many of the state's values change, and so have effects on them."""
        return self.count.stop

    @property
    def width(self) -> int:
        return self.static.stop + len(HIDDEN)

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The features in each role, and the actions, by name."""
        roles = "positions", "rates", "others", "counts", "statics"
        named = {role: tuple(self.features[i] for i in getattr(self, role)) for role in roles}
        return named | {"actions": self.actions}

    @cached_property
    def columns(self) -> np.ndarray:
        """The feature behind each value of the state but the hidden; a derived rate's position."""
        rates = self.rates or self.positions
        return np.array([*self.positions, *rates, *self.others, *self.counts, *self.statics], int)

    @cached_property
    def places(self) -> np.ndarray:
        """Each feature's place in the state."""
        return np.unique(self.columns, return_index=True)[1]

    @cached_property
    def groups(self) -> np.ndarray:
        """One-hot [group, changing value]: the position, the rate, and each other value alone."""
        space = [0] * self.axes + [1] * self.axes
        first = 2 * bool(self.axes)
        index = np.array([*space, *range(first, first + self.changing - len(space))])
        return (np.arange(index.max() + 1)[:, None] == index).astype(np.float32)

    @cached_property
    def is_count(self) -> np.ndarray:
        """[changing value]."""
        return np.arange(self.changing) >= self.count.start


def find_schema(data: Trajectories, space: tuple[str, ...] = ()) -> Schema:
    """`space` names the positions, or is ("none",); by default they are found."""
    data = tiled(data)
    states, every = data.states, range(len(data.features))
    highest, lowest = (extreme.reduce(states, axis=1) for extreme in (np.fmax, np.fmin))
    changes = (highest > lowest).any((0, 1))
    if not changes.any():
        raise InputError(
            f"In {data.source}, no feature changes within an episode. Check that an entity keeps "
            "its name, and an episode its label, from step to step."
        )
    if changes.sum() > MOST_CHANGING:
        raise InputError(
            f"{data.source} has {changes.sum()} features that change within an episode, and may "
            f"have {MOST_CHANGING}. Leave some out with --ignore."
        )
    is_whole = [_is_whole(states[..., i]) for i in every]
    continuous = [i for i in every if changes[i] and not is_whole[i]]
    axes = _space(data, continuous, space)
    used = {index for axis in axes for index in axis}
    statics = [i for i in every if not changes[i] and i not in used]
    return Schema(
        features=tuple(data.features),
        actions=tuple(data.action_names),
        kinds=tuple(sorted({name_key(kind) for kind in set(data.kinds[data.present.any(1)])})),
        positions=tuple(position for position, _ in axes),
        rates=tuple(rate for position, rate in axes if rate != position),
        others=tuple(i for i in continuous if i not in used),
        counts=tuple(i for i in every if changes[i] and is_whole[i] and i not in used),
        statics=tuple(statics),
        labels=tuple(place for place, i in enumerate(statics) if is_whole[i]),
    )


def _is_whole(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return bool(len(values) and (values % 1 == 0).all() and np.ptp(values) < _MOST_LEVELS)


def _space(data: Trajectories, continuous: list[int], named: tuple[str, ...]) -> list[Axis]:
    """Positions with their rates; one without a column for its rate is paired with itself."""
    if [name_key(name) for name in named] == ["none"]:
        return []
    states = data.states[:_SAMPLED_EPISODES]
    found = _with_rates(states, continuous)
    if not named:
        steady = [(i, i) for i in continuous if _persists(states[..., i])]
        return _shared_space(states, found or steady)
    chosen = [i for i in positions(named, data.features) if i is not None]
    if len(set(chosen)) != len(named) or len(named) > MOST_AXES:
        raise InputError(
            f"Setting space is {listed(named)}. Name up to {MOST_AXES} different features among "
            f"{listed(data.features, 30)}, or give 'none'."
        )
    rates = dict(found)
    return [(i, rates[i] if rates.keys() >= set(chosen) else i) for i in chosen]


def alignment(change: np.ndarray, cause: np.ndarray) -> tuple[float, float]:
    """The cosine between two series and the slope of the first on the second, bar a few jumps."""
    known = ~np.isnan(change + cause)
    change, cause = change[known], cause[known]
    if not change.any():
        return 0.0, 1.0
    usual = np.abs(change) <= np.quantile(np.abs(change[change != 0]), 0.98)
    change, cause = change[usual], cause[usual]
    cosine = change @ cause / (np.linalg.norm(change) * np.linalg.norm(cause) + 1e-300)
    large = np.abs(cause) > np.abs(cause).mean() / 2
    return float(cosine), float(np.median(change[large] / cause[large])) if large.any() else 1.0


def rate_alignment(position: np.ndarray, rate: np.ndarray) -> tuple[float, float]:
    """For series [episode, step, ...]. The slope is the length of a step, in the rate's time."""
    return alignment(np.diff(position, axis=1), (rate[:, 1:] + rate[:, :-1]) / 2)


def _with_rates(states: np.ndarray, continuous: list[int]) -> list[Axis]:
    pairs = [(i, j) for i in continuous for j in continuous if i != j]
    cosines = {(i, j): rate_alignment(states[..., i], states[..., j])[0] for i, j in pairs}
    found: list[Axis] = []
    for pair in sorted(pairs, key=lambda pair: -cosines[pair]):
        if cosines[pair] > _ALIGNED and not any(set(pair) & set(other) for other in found):
            found.append(pair)
    return sorted(found)


def _persists(values: np.ndarray) -> bool:
    change = np.diff(values, axis=1)
    return alignment(change[:, 1:], change[:, :-1])[0] > _ALIGNED


def _shared_space(states: np.ndarray, axes: list[Axis]) -> list[Axis]:
    """Tell space from angles and the like: entities that jolt together are close in space.

    An axis along which they are not is kept only if it is as narrow as those along which they are.
    """
    if len(axes) < MOST_AXES:
        return axes
    places = states[..., [position for position, _ in axes]]
    jerk = np.abs(np.diff(places, 2, axis=1))
    step = np.sqrt(np.nanmean(np.diff(places, axis=1) ** 2, (0, 1, 2)))
    jolted = (jerk > step / 2)[..., :2].any(-1)
    episode, moment = np.nonzero(jolted.sum(-1) == 2)
    if len(episode) < 20:
        return axes[:MOST_AXES]
    first, second = np.nonzero(jolted[episode, moment])[1].reshape(-1, 2).T
    ours, theirs = places[episode, moment + 1, first], places[episode, moment + 1, second]
    apart, by_chance = np.abs(ours - theirs), np.abs(ours - np.roll(theirs, len(theirs) // 2, 0))
    is_close = np.median(apart, 0) < 0.6 * np.median(by_chance, 0)
    width = np.quantile(apart, 0.75, axis=0)
    reach = np.quantile(by_chance, 0.98, axis=0)
    if is_close.sum() < 2:
        return axes[:MOST_AXES]
    widest = np.sort(reach[is_close])[:2].max()
    fits = (reach <= 1.5 * widest) & (is_close | (width <= 1.5 * width[is_close].max()))
    return [axis for axis, is_kept in zip(axes, fits, strict=True) if is_kept][:MOST_AXES]
